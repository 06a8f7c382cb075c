//! The exports for browsers and for other profilers, each read back by a program that this project did not write.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use fjbpf_terminal::Terminal;
use serde_json::{Value, json};

use crate::support::readers::{Picture, read};
use crate::support::recording::{Recording, Way, list, number, row};
use crate::support::{fjbpf, jdk};

pub const HOSTILE: &str = "=1+1 </script><img src=x onerror=\"alert(1)\">;,&\n\x1b[2J";
/// The workload's pool and one of its task types, as they must be shown. No class's name can hold `;`, `[` or `/`.
pub const POOL: &str = r#"=1+1 </script><img src=x onerror="alert(1)">;,&\n\u{1b}[2J任"#;
pub const CLASS: &str = r#"=1+1 <.script><img src=x onerror="alert(1)">,&\n\u{1b}2J任"#;
const FORMATS: [&str; 11] =
    ["folded", "svg", "html", "png", "csv", "xml", "pprof", "firefox", "perfetto", "jfr", "tasks"];
/// Between them they use every flag that chooses stacks.
const FILTERS: [&str; 14] = [
    "--include",
    "Exported**",
    "--exclude",
    "**.awaitDone",
    "--task",
    "Exported$*",
    "--thread",
    "=1+1**",
    "--from",
    "50ms",
    "--to",
    "1h",
    "--pid",
    "PID",
];

/// A copy of the one recording that these tests share.
pub fn recording() -> Recording {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let java = jdk::java(17, &["Exported", HOSTILE]);
        fs::read(&Recording::of_workload_with(Way::Launched, &["--exact", "--alloc"], java).0.path).unwrap()
    });
    let recording = Recording::new();
    fs::write(&recording.path, &*BYTES).unwrap();
    recording
}

pub fn export(recording: &Recording, extension: &str, flags: &[&str]) -> PathBuf {
    let file = recording.path.with_extension(extension);
    jdk::succeed(fjbpf(&["export", "-o"]).arg(&file).args(flags).arg(&recording.path));
    file
}

pub fn report(recording: &Recording, flags: &[&str]) -> Value {
    serde_json::from_str(&recording.text(&[&["--json"], flags].concat())).unwrap()
}

/// Runs a check with no filter, and then with all of them, which must leave some samples and not all.
pub fn whole_and_filtered(recording: &Recording, check: impl Fn(&[&str], &Value)) {
    let whole = recording.report();
    let pid = whole["jvms"][0]["pid"].to_string();
    let flags = FILTERS.map(|word| if word == "PID" { &pid } else { word });
    let part = report(recording, &flags);
    assert!((1..number(&whole["samples"]["total"])).contains(&number(&part["samples"]["total"])));
    check(&[], &whole);
    check(&flags, &part);
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, pointer: &str) -> u64 {
    rows.into_iter().map(|row| row.pointer(pointer).map_or(0, number)).sum()
}

fn those<'a>(rows: &'a Value, key: &'a str, value: impl Into<Value>) -> impl Iterator<Item = &'a Value> {
    let value = value.into();
    list(rows).iter().filter(move |row| row[key] == value)
}

pub fn escaped(name: &Value) -> String {
    text(name).replace('\n', "\\n").replace('\x1b', "\\u{1b}")
}

/// A method's time with its callees', as a percentage of all.
fn total_share(report: &Value, method: &str) -> f64 {
    let total = number(&row(&report["methods"], "name", method)["total_ns"]);
    100.0 * total as f64 / sum(list(&report["methods"]), "/self_ns") as f64
}

fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

#[track_caller]
pub fn assert_says(part: &Value, words: &[&str]) {
    assert!(words.iter().all(|words| text(part).contains(words)), "not all of {words:?} are in {part}");
}

#[test]
#[ignore = "needs root"]
fn pprof_has_each_stack_with_its_lines_its_weights_and_its_labels() {
    let recording = recording();
    whole_and_filtered(&recording, |flags, report| {
        let profile = read("pprof.js", &export(&recording, "pb.gz", flags), &[]);
        let (samples, mut stacks) = (&profile["samples"], BTreeMap::<Vec<String>, u64>::new());
        for sample in list(samples) {
            *stacks.entry(list(&sample["stack"]).iter().map(|it| text(it).into()).collect()).or_default() +=
                number(&sample["values"][0]);
        }
        assert!(stacks == recording.stacks(&[&["--lines"], flags].concat()).into_iter().collect());
        assert_eq!(profile["types"], json!(["samples/count", "cpu/nanoseconds", "cpu/nanoseconds"]));
        assert!(profile["period"] == 1_000_000_000 / 1999 && profile["duration_ns"] == report["duration_ns"]);
        let process = &report["processes"][0];
        assert_eq!(sum(those(samples, "pid", process["pid"].to_string()), "/values/1"), process["cpu_ns"]);
        assert_eq!(profile["comments"].to_string().contains("Filtered by --include"), !flags.is_empty());

        let written =
            recording.path.metadata().unwrap().modified().unwrap().duration_since(UNIX_EPOCH).unwrap();
        assert!((0.0..36e5).contains(&(written.as_millis() as f64 - profile["began_ms"].as_f64().unwrap())));
    });

    let samples = &read("pprof.js", &export(&recording, "pprof", &[]), &[])["samples"];
    let worker = &recording.report()["pools"][0]["workers"][0];
    let tid = worker["tid"].to_string();
    for (label, value, flags) in [
        ("task", "Exported$Split", ["--task", "Exported$Split"]),
        ("task", CLASS, ["--task", "=1+1**"]),
        ("pool", POOL, ["--thread", "=1+1**"]),
        ("thread", &escaped(&worker["name"]), ["--thread", &tid]),
        ("tid", &tid, ["--thread", &tid]),
    ] {
        let labelled = sum(those(samples, label, value), "/values/0");
        assert!(
            labelled > 0 && labelled == report(&recording, &flags)["samples"]["total"],
            "{label} {value}"
        );
    }
    for (flag, kind, key) in
        [("--off-cpu", "off_cpu/nanoseconds", "/self_ns"), ("--alloc", "alloc_space/bytes", "/self_bytes")]
    {
        let profile = read("pprof.js", &export(&recording, "pprof", &[flag]), &[]);
        let total = sum(list(&profile["samples"]), "/values/1");
        assert!(total > 0 && profile["types"][1] == kind, "{flag}");
        assert_eq!(total, sum(list(&report(&recording, &[flag])["methods"]), key), "{flag}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_firefox_profiler_finds_each_threads_samples_and_each_methods_weight() {
    let recording = recording();
    let load = |flags: &[&str], how: &str| {
        read("firefox.js", &export(&recording, "json", &[&["-f", "firefox"], flags].concat()), &[how])
    };
    let by_leaf = |flags: &[&str]| {
        let mut leaves = BTreeMap::<String, u64>::new();
        for (mut stack, weight) in recording.stacks(flags) {
            *leaves.entry(stack.pop().unwrap()).or_default() += weight;
        }
        leaves
    };
    let own = |profile: &Value| {
        let mut leaves = BTreeMap::<String, u64>::new();
        for function in list(&profile["functions"]).iter().filter(|it| it["selfSamples"] != 0) {
            *leaves.entry(text(&function["name"]).into()).or_default() += number(&function["selfSamples"]);
        }
        leaves
    };
    whole_and_filtered(&recording, |flags, whole| {
        let profile = load(flags, "merged");
        assert_eq!(own(&profile), by_leaf(flags));
        let end = profile["range"]["end"].as_f64().unwrap() * 1e6;
        assert!(end > 2e8 && end < number(&whole["duration_ns"]) as f64 + 1e6, "{}", profile["range"]);
        let tiers = recording.stacks(&[&["--tiers"], flags].concat());
        for (category, suffix) in [("compiled", "_[j]"), ("interpreted", "_[0]"), ("kernel", "_[k]")] {
            let expected = tiers.iter().filter(|(stack, _)| stack.last().unwrap().ends_with(suffix));
            let found = sum(those(&profile["categories"], "name", category), "/samples");
            assert_eq!(found, expected.map(|it| it.1).sum::<u64>(), "{category}");
        }
        if flags.is_empty() {
            let worker = &whole["pools"][0]["workers"][0];
            let tid = worker["tid"].to_string();
            let thread = row(&profile["threads"], "tid", &tid);
            assert_eq!(thread["name"], escaped(&worker["name"]));
            // The profiler gives a thread's first sample no time.
            let samples = number(&report(&recording, &["--thread", &tid])["samples"]["total"]);
            assert!((thread["cpuMs"].as_f64().unwrap() - samples as f64 * 0.5).abs() <= 1.0, "{thread}");
            assert!(own(&profile).contains_key(&format!("{CLASS}.compute")));
        }
    });

    let flags = ["--alloc", "--task", "Exported$*"];
    let allocation = load(&flags, "weighted");
    assert!(allocation["weightType"] == "bytes" && own(&allocation) == by_leaf(&flags));
    let flags = ["--off-cpu", "--task", "Exported$Napping"];
    let (blocked, stacks) =
        (load(&flags, "weighted"), recording.stacks(&[&flags[..], &["--lines", "--tiers"]].concat()));
    let (millis, micros) = (own(&blocked).values().sum::<u64>(), stacks.iter().map(|it| it.1).sum::<u64>());
    assert!(blocked["weightType"] == "tracing-ms" && millis >= 50);
    assert!((1000 * millis).abs_diff(micros) <= 501 * stacks.len() as u64, "{millis} ms for {micros} µs");
}

#[test]
#[ignore = "needs root"]
fn perfetto_has_each_workers_states_and_tasks_and_an_arrow_for_each_steal() {
    let recording = recording();
    whole_and_filtered(&recording, |flags, report| {
        let trace = read("perfetto_trace.py", &export(&recording, "pftrace", flags), &[]);
        let (pool, slices) = (&report["pools"][0], &trace["slices"]);
        let in_java = list(&report["threads"]).iter().filter(|group| !group["blocked_ns"].is_null());
        assert_eq!(trace["threads"].as_object().unwrap().len() as u64, sum(in_java, "/count"));
        for worker in list(&pool["workers"]) {
            assert_eq!(trace["threads"][worker["tid"].to_string()], escaped(&worker["name"]));
            let named = |name: String| those(slices, "name", name).filter(|it| it["tid"] == worker["tid"]);
            for (state, key) in [
                ("on CPU", "on_cpu_ns"),
                ("runnable", "runnable_ns"),
                ("blocked", "blocked_ns"),
                ("join", "join_ns"),
                ("GC", "gc_ns"),
                ("idle", "idle_ns"),
            ] {
                let drawn = sum(named(state.into()), "/length")
                    + sum(named(format!("{state} (thinned)")), "/time_ns");
                assert_eq!(drawn, sum(list(&worker["timeline"][key]), ""), "{state} in {}", worker["tid"]);
            }
        }
        let is_workers = |slice: &&Value| list(&pool["workers"]).iter().any(|it| it["tid"] == slice["tid"]);
        let thinned = sum(list(slices).iter().filter(is_workers), "/time_ns");
        assert!(thinned > 0 && thinned == sum(list(&pool["workers"]), "/thinned_ns"));
        for task in list(&pool["tasks"]) {
            assert_eq!(
                sum(those(slices, "name", escaped(&task["type"])), "/cpu_ns"),
                task["cpu_ns"],
                "{task}"
            );
        }
        assert!(those(slices, "task", "Exported$Napping").any(|it| it["name"] == "blocked"));

        assert!(!list(&trace["arrows"]).is_empty() && list(&trace["arrows"]).len() == pool["steals_timed"]);
        if flags.is_empty() {
            // Far fewer are made than the probe's budget allows.
            for cell in list(&pool["steal_matrix"]) {
                let arrows = those(&trace["arrows"], "from", cell["victim_tid"].clone());
                assert_eq!(
                    arrows.filter(|it| it["to"] == cell["thief_tid"]).count(),
                    cell["count"],
                    "{cell}"
                );
            }
            assert!(those(slices, "name", CLASS).all(|it| it["track"] == "tasks (sampled)"));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_png_shows_the_reports_rows_and_spells_out_what_its_font_lacks() {
    let recording = recording();
    let draw = |flags: &[&str]| Picture::decode(&export(&recording, "png", flags));
    whole_and_filtered(&recording, |flags, report| {
        let (picture, methods) = (draw(&[&["-n", "5"], flags].concat()), &report["methods"]);
        let own = number(&row(methods, "name", "Stage.burn")["self_ns"]) as f64;
        let shares = [100.0 * own / sum(list(methods), "/self_ns") as f64, total_share(report, "Stage.burn")];
        let line = picture.description.lines().find(|line| line.ends_with("Stage.burn")).unwrap();
        assert!(line.split_whitespace().take(2).eq(shares.map(|share| format!("{share:.1}%"))), "{line}");
        // These words are the same in every run, and so is what is made of them.
        let seen = picture.recognise();
        assert_says(&seen, &["Hotspots", "1999Hz", "METHOD", "Stage.burn"]);
        assert_eq!(text(&seen).contains("Filteredby"), !flags.is_empty(), "{seen}");
    });
    let tasks = draw(&["--table", "tasks"]);
    assert!(tasks.description.contains(&CLASS.replace('任', "\\u{4efb}")));
    assert_says(&tasks.recognise(), &["4efb"]);
    for (flags, words) in [
        (&["--table", "workers"][..], &*POOL.replace('任', "\\u{4efb}")),
        (&["--alloc"], "long[]"),
        (&["--off-cpu"], "Unsafe.park"),
    ] {
        assert!(draw(flags).description.contains(words), "{flags:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_page_has_each_finding_or_else_what_bounds_the_jvm() {
    for (health, keys) in [
        ("sick", &["/findings/0/place", "/findings/0/evidence", "/findings/0/advice"][..]),
        ("healthy", &["/jvms/0/bounded_by"]),
    ] {
        let recording = Recording::new();
        fs::copy(jdk::tests_dir().join(format!("incidents/saved/lockOrder.{health}.data")), &recording.path)
            .unwrap();
        let (report, page) = (recording.report(), read("html.js", &export(&recording, "html", &[]), &[]));
        keys.iter().for_each(|key| assert_says(&page["findings"], &[text(report.pointer(key).unwrap())]));
    }
}

#[test]
#[ignore = "needs root"]
fn the_page_shows_every_part_offline_and_its_flame_graph_zooms_and_searches() {
    let (recording, wanted) = (recording(), "Exported$Split.compute");
    let (whole, page) = (recording.report(), read("html.js", &export(&recording, "html", &[]), &[wanted]));
    let (samples, pool, split) =
        (&whole["samples"], &whole["pools"][0], row(&whole["tasks"], "type", "Exported$Split"));
    let [total, lost, runs] =
        [&samples["total"], &samples["lost"], &split["count"]].map(|it| grouped(number(it)));
    let figures =
        format!("Event {} Rate 1,999 Hz Samples {total} Lost samples {lost}", text(&whole["event"]));
    assert_says(&page["header"], &[&figures, "Whole stacks"]);
    assert_says(
        &page["hot-spots"],
        &["estimated", &format!("{:.1}%", total_share(&whole, "Stage.burn")), CLASS],
    );
    assert_says(&page["tasks"], &[&format!(" {runs} {} ", split["stolen"]), CLASS]);
    assert_says(&page["sizes"], &[&format!("Exported$Split runs {runs} "), CLASS]);
    assert_says(&page["timeline"], &[POOL, "Thinned"]);
    assert_says(&page["steals"], &[&format!(" {} steals", pool["steals"])]);
    let likely = whole["jvms"][0]["graph"]["speedup"][0]["likely"].as_f64().unwrap();
    assert_says(&page["speed-up"], &["A prediction", &format!("{likely:.1}×")]);

    // Whatever the report has a heading for, the page has a section of that name.
    let report = recording.text(&[]);
    let headings = report.split("\n\n").skip(1).filter_map(|it| it.lines().next());
    let headings: Vec<_> = headings
        .filter(|it| !it.starts_with([' ']) && !it.starts_with("Note:") && *it != "Call tree")
        .collect();
    assert!(headings.len() >= 15, "{headings:?}");
    for heading in headings {
        let mut sections = page.as_object().unwrap().values().filter_map(Value::as_str);
        assert!(sections.any(|it| it.starts_with(&format!("{heading} "))), "the page lacks {heading}");
    }
    assert_says(&page["blocked"], &["Exported$Napping"]);
    assert_says(&page["task-graph"], &["predicted for the program"]);

    let explored = &page["explored"];
    // JavaScript rounds a half upwards, and Rust's formatting to the even digit.
    let matched = (10.0 * total_share(&whole, wanted)).round() / 10.0;
    assert_says(&explored["matched"], &[&format!(", {matched:.1}%")]);
    assert_says(&explored["zoomed"], &[wanted]);
    let shares: Vec<_> = list(&explored["shares"]).iter().map(|share| share.as_f64().unwrap()).collect();
    let [unsearched, found, zoomed, reset] = shares[..] else { panic!("{shares:?}") };
    assert!(unsearched == 0.0 && found > 0.0 && found < 0.9 && zoomed > 0.99 && reset == found, "{shares:?}");
    assert!(text(&explored["steals"]).starts_with(&format!("{} steals", pool["steal_matrix"][0]["count"])));
    let most_blocked = list(&whole["tasks"]).iter().max_by_key(|task| task["blocked_ns"].as_u64()).unwrap();
    assert_eq!(explored["most_blocked"], escaped(&most_blocked["type"]));
    assert!(explored["pixels"].as_object().unwrap().values().all(|count| number(count) > 100), "{explored}");
}

/// These have no section of their own, and the list of what is missing says why.
fn assert_missing(page: &Value, titles: [&str; 2], why: &str) {
    for title in titles {
        let line =
            list(&page["reasons"]).iter().find(|line| text(line).split(':').next().unwrap().contains(title));
        assert_says(line.unwrap_or_else(|| panic!("{title} is not in {}", page["reasons"])), &[why]);
        let mut sections = page.as_object().unwrap().values().filter_map(Value::as_str);
        assert!(!sections.any(|it| it.starts_with(title)), "{title}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_part_of_the_page_with_no_data_says_why_and_what_to_do() {
    let page = read("html.js", &export(&recording(), "html", &["--alloc", "--task", "Exported$*"]), &[]);
    assert_says(&page["header"], &["Filtered by --task 'Exported$*'"]);
    assert_says(&page["hot-spots"], &["Bytes allocated, estimated", "long[]"]);
    assert_says(&page["findings"], &["Export again without"]);
    assert_missing(&page, ["Task sizes", "Predicted speed-up"], "Export again without");

    let no_jvm = Recording::of_run(&Command::new("true"));
    let page = read("html.js", &export(&no_jvm, "html", &["--include", "nothing"]), &[]);
    assert_says(&page["header"], &["Whole stacks not measured"]);
    for (parts, words) in [
        (["Task sizes", "Predicted speed-up"], "--exact"),
        (["Hot spots", "Flame graph"], "ilter less"),
        (["Timeline", "Steals"], "No fork/join pool"),
    ] {
        assert_missing(&page, parts, words);
    }
}

#[test]
fn every_format_is_among_those_tested() {
    let refusal = fjbpf(&["export", "-f", "?"]).output().unwrap().stderr;
    let refusal = String::from_utf8(refusal).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(refusal.contains(&format!("[possible values: {}]", FORMATS.join(", "))), "{refusal}");
}

#[test]
#[ignore = "needs root"]
fn an_svg_opens_at_its_roots_and_zooms_and_searches() {
    let (recording, wanted) = (recording(), "Exported$Napping.compute");
    let (whole, graph) = (recording.report(), read("svg.js", &export(&recording, "svg", &[]), &[wanted]));
    let has = |start: &str| list(&graph["titles"]).iter().any(|title| text(title).starts_with(start));
    assert!(has(&format!("all ({} samples", grouped(number(&whole["samples"]["total"])))));
    assert!(has(&format!("{CLASS}.compute (")));
    assert!(graph["root"]["y"].as_f64().unwrap() < 100.0, "{}", graph["root"]);
    let matched: f64 = text(&graph["matched"]).trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
    assert!((matched - total_share(&whole, wanted)).abs() < 0.06, "{matched}");
    let full = graph["root"]["width"].as_f64().unwrap();
    let shares: Vec<_> = list(&graph["widths"]).iter().map(|width| width.as_f64().unwrap() / full).collect();
    assert!(shares[0] < 0.5 && shares[1] > 0.99 && (shares[2] - shares[0]).abs() < 0.001, "{shares:?}");
}

#[test]
#[ignore = "needs root"]
fn every_format_ends_quietly_at_a_closed_pipe_and_only_text_goes_to_a_terminal() {
    let recording = recording();
    let export = |format: &str, output: &str| {
        let mut command = fjbpf(&["export", "-f", format, "-o", output]);
        command.arg(&recording.path);
        command
    };
    for format in FORMATS {
        let closed = std::io::pipe().unwrap().1;
        let output = export(format, "-").stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");

        let full = export(format, "/dev/full").output().unwrap();
        assert!(
            full.status.code() == Some(1) && full.stderr.starts_with(b"fjbpf: cannot write"),
            "{format}: {full:?}"
        );

        if !["png", "pprof", "perfetto", "jfr"].contains(&format) {
            assert!(!jdk::succeed(&mut export(format, "-")).contains('\x1b'), "{format}");
            continue;
        }
        for output in ["-", "/dev/stdout"] {
            let mut terminal = Terminal::run(&export(format, output));
            terminal.wait_for(&[format, "is binary"]);
            assert_eq!(terminal.finish(), 2);
        }
    }
}

#[test]
fn a_flag_that_a_format_would_ignore_is_refused() {
    for (flags, words) in [
        (&["-o", "a.json"][..], "does not tell the format"),
        (&["-o", "a.pftrace", "--off-cpu"], "--off-cpu does not apply to the format perfetto"),
        (&["-o", "a.tasks", "--alloc"], "--alloc does not apply to the format tasks"),
        (&["-o", "a.tasks", "--from", "1"], "takes only the filters --pid and --task"),
        (&["-o", "a.html", "--table", "tasks"], "it is for png, csv, xml"),
        (&["-o", "a.html", "--lines"], "--lines does not apply"),
        (&["-o", "a.csv", "--rows", "3"], "it is for png"),
    ] {
        let output = fjbpf(&["export"]).args(flags).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(words), "{flags:?}: {message}");
    }
}
