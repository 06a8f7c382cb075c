//! Formats figures and untrusted names for people, and parses what they type.

use std::borrow::Cow;
use std::time::Duration;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::units::Nanos;

/// Escapes whatever could move a terminal's cursor, end a line, reorder the text around it or break XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{fffe}' | '\u{ffff}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The packages that a Java name starts with, and the rest.
fn split_packages(name: &str) -> (Vec<&str>, &str) {
    let (mut packages, mut rest) = (Vec::new(), name);
    while let Some((package, after)) = rest.split_once('.')
        && package.starts_with(|c: char| c.is_ascii_lowercase())
        && !package.contains(' ')
        && after.contains(char::is_uppercase)
    {
        packages.push(package);
        rest = after;
    }
    (packages, rest)
}

pub fn without_packages(name: &str) -> &str {
    split_packages(name).1
}

/// Keeps the start of what is wider than `width` columns.
pub fn clip(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}

/// Fits a name into `width` columns. Packages shrink to `j.u.c.ForkJoinTask.fork` and then go, and then the start
/// does. A native function loses its end, since its start tells more.
pub fn shorten(name: &str, width: usize) -> Cow<'_, str> {
    if name.width() <= width {
        return name.into();
    }
    let (packages, short) = split_packages(name);
    let initials: String = packages.iter().flat_map(|package| [&package[..1], "."]).chain([short]).collect();
    if initials.width() <= width {
        return initials.into();
    }
    if short.width() <= width || short.contains("::") {
        return clip(short, width);
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    let tail: Vec<char> = short.chars().rev().take_while(fits).collect();
    (width > 0).then_some('…').into_iter().chain(tail.into_iter().rev()).collect()
}

/// The same for a spreadsheet, which would run a cell that starts like a formula.
pub fn cell(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text }
}

/// Breaks at spaces, and within a word that is longer than `width`.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= width) {
            Some(line) => line.extend([" ", word]),
            None if word.width() <= width => lines.push(word.into()),
            None => {
                lines.push(String::new());
                for letter in word.chars() {
                    match lines
                        .last_mut()
                        .filter(|line| line.width() + letter.width().unwrap_or(0) <= width.max(2))
                    {
                        Some(line) => line.push(letter),
                        None => lines.push(letter.into()),
                    }
                }
            }
        }
    }
    lines
}

fn three_digits(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = if unit == 0 || value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn duration(time: Nanos) -> String {
    three_digits(time.0 as f64, &[" ns", " µs", " ms", " s"])
}

pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let units = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("µs", 1e-6),
        ("μs", 1e-6),
        ("ms", 0.001),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("", 1.0),
    ];
    let seconds = units
        .into_iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a time, such as 10, 10s, 2m or 500ms")
}

/// `K`, `M` and `G` are powers of 1,000, and `Ki`, `Mi` and `Gi` of 1,024. A `B` may follow.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase();
    let text = text.strip_suffix('b').unwrap_or(&text);
    let (text, base) = text.strip_suffix('i').map_or((text, 1000_f64), |text| (text, 1024.0));
    let scaled =
        |(power, unit)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * base.powi(power));
    let size = (0..).zip(["", "k", "m", "g", "t"]).find_map(scaled).filter(|size| (1.0..1e18).contains(size));
    size.map(|size| size as u64).ok_or("give a size above zero, such as 500M, 2G or 2Gi")
}

pub fn bytes(bytes: u64) -> String {
    three_digits(bytes as f64, &[" B", " kB", " MB", " GB", " TB"])
}

/// Rounded, as `1.25 M`.
pub fn amount(value: f64) -> String {
    if value > 0.0 && value < 9.95 {
        format!("{value:.1}")
    } else {
        three_digits(value, &["", " k", " M", " G", " T"])
    }
}

/// The first few, as `a, b, c, d, e and 7 more`.
pub fn some_of(names: &[String]) -> String {
    const NAMED: usize = 5;
    let named = names[..names.len().min(NAMED)].join(", ");
    if names.len() > NAMED {
        format!("{named} and {} more", count((names.len() - NAMED) as u64))
    } else {
        named
    }
}

/// Exact, as `1,250,000`.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Compares runs of digits as numbers, so that `worker-2` comes before `worker-10`.
pub fn natural_order(a: &str, b: &str) -> std::cmp::Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(a).cmp(parts(b))
}

/// Each run of digits in a name, and each run of other characters.
fn runs(mut name: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_number = name.chars().next()?.is_ascii_digit();
        let run;
        (run, name) =
            name.split_at(name.find(|it: char| it.is_ascii_digit() != is_number).unwrap_or(name.len()));
        Some(run)
    })
}

fn is_number(run: &str) -> bool {
    run.starts_with(|it: char| it.is_ascii_digit())
}

/// As `pool-*-thread-*` for `pool-1-thread-20`.
pub fn without_numbers(name: &str) -> String {
    runs(name).map(|run| if is_number(run) { "*" } else { run }).collect()
}

/// Whether [`without_numbers`] makes `pattern` of the name.
pub fn has_pattern(name: &str, pattern: &str) -> bool {
    runs(name).try_fold(pattern, |rest, run| rest.strip_prefix(if is_number(run) { "*" } else { run }))
        == Some("")
}

/// For names that differ only in their numbers: the first, with a `*` for each number that they do not all share.
pub fn common_name<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut common: Vec<_> = runs(names.next().unwrap_or_default()).collect();
    for name in names {
        for (known, _) in common.iter_mut().zip(runs(name)).filter(|(known, run)| *known != run) {
            *known = "*";
        }
    }
    common.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    }

    #[test]
    fn a_group_of_names_keeps_the_numbers_that_they_share() {
        let names = ["http-8080-exec-9", "http-8080-exec-10"];
        assert_eq!(
            [without_numbers(names[0]), common_name(names.into_iter())],
            ["http-*-exec-*", "http-8080-exec-*"]
        );
        assert_eq!(
            ["é-1", "é-22", "é-a1", "é-", "é-1x"].map(|it| has_pattern(it, "é-*")),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn a_formula_stays_text() {
        assert_eq!([cell("=1+1"), cell("\t=1"), cell("a=b")], ["'=1+1", "\\t=1", "a=b"]);
    }

    #[test]
    fn long_names_lose_their_packages_before_their_class() {
        let name = "java.util.concurrent.ForkJoinTask.fork";
        assert_eq!(shorten(name, 30), "j.u.c.ForkJoinTask.fork");
        assert_eq!(shorten(name, 10), "…Task.fork");
        assert_eq!(shorten("任务任务任务", 6), "…任务");
    }

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let sizes = ["4096", "64K", "1.5 MB", "2Gi", "1MiB"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [4096, 64_000, 1_500_000, 2 << 30, 1 << 20]);
        assert!(["0", "-1M", "M", "inf", "NaN", "5x", ""].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn figures_keep_three_digits() {
        let shown = [86, 999_600, 12_340_000, 5_000_000_000_000].map(|nanos| duration(Nanos(nanos)));
        assert_eq!(shown, ["86 ns", "1.00 ms", "12.3 ms", "5000 s"]);
        assert_eq!([amount(0.0), amount(2.54), amount(3_900_000.0)], ["0", "2.5", "3.90 M"]);
        assert_eq!([count(7), count(1_250_000)], ["7", "1,250,000"]);
    }
}
