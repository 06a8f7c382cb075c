//! Writes flame graphs, as SVG with zoom and search.

use std::io::{self, Write};

use fjbpf_analysis::analysis::diff::Diff;
use fjbpf_analysis::profile::{Measure, Profile};
use inferno::flamegraph::color::{MultiPalette, Palette};
use inferno::flamegraph::{Direction, Options, from_lines};
use rustc_hash::FxHashSet;

use super::folded::{self, Detail};
use super::named_tree::NamedTree;

/// The library colours by the tiers' suffixes, and leaves them out of the names.
const TIERS: Detail = Detail { lines: false, tiers: true };
/// Narrower frames are not drawn, as is the library's own default.
const LEAST_SHARE: f64 = 1e-4;
/// The library takes all its lines at once. If they would be longer than this, the narrowest frames go too.
const MOST_TEXT: usize = 64 << 20;

/// The lines that the library reads, with `weights` at the end of each.
fn lines<const N: usize>(
    mut tree: NamedTree<N>,
    weights: impl Fn(&str, [u64; N]) -> String,
) -> io::Result<Vec<String>> {
    let mut least_share = LEAST_SHARE;
    loop {
        tree.prune(least_share);
        let mut len = 0;
        tree.for_each_line(|stack, _| {
            len += stack.len();
            Ok(())
        })?;
        if len <= MOST_TEXT || least_share > 1.0 {
            break;
        }
        least_share *= 2.0;
    }
    let mut lines = Vec::new();
    tree.for_each_line(|stack, own| {
        lines.push([stack, " ", &weights(stack, own)].concat());
        Ok(())
    })?;
    Ok(lines)
}

fn draw(title: &str, measure: Measure, lines: &[String], out: &mut dyn Write) -> io::Result<()> {
    let (what, unit) = match measure {
        Measure::Cpu => ("CPU time", "samples"),
        Measure::OffCpu => ("Blocked time", "µs"),
        Measure::Wall => ("Wall-clock time", "µs"),
        Measure::Alloc => ("Allocation", "bytes"),
        Measure::Live => ("Objects still alive", "bytes"),
        Measure::NativeMemory => ("Unfreed native memory", "bytes"),
    };
    let mut options = Options::default();
    options.title = format!("{what}{title}");
    options.count_name = unit.into();
    options.colors = Palette::Multi(MultiPalette::Java);
    options.deterministic = true;
    // A browser opens at the top, where an upright graph has only the tips of its few deepest stacks.
    options.direction = Direction::Inverted;
    from_lines(&mut options, lines.iter().map(String::as_str), out)
}

pub fn write(profile: &Profile, measure: Measure, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let detail = Detail { lines: detail.lines, ..TIERS };
    // It knows no suffix for interpreted frames.
    let tree =
        NamedTree::new([profile], measure, |frame| folded::name(frame, detail).replace("_[0]", "_[j]"));
    let lines = lines(tree, |_, [weight]| weight.to_string())?;
    draw("", measure, &lines, out)
}

/// Widths are AFTER's. Red has grown and blue has shrunk, unless the method's change is noise. `before_weighs` is one of BEFORE's units in AFTER's.
pub fn write_difference(
    [before, after]: [&Profile; 2],
    Diff { measure, methods, .. }: &Diff,
    before_weighs: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let noise: FxHashSet<_> =
        methods.iter().filter(|it| it.within_noise == Some(true)).map(|it| &*it.name).collect();
    let tree = NamedTree::new([before, after], *measure, |frame| folded::name(frame, Detail::default()));
    let lines = lines(tree, |stack, [before, after]| {
        let is_noise = stack.rsplit(';').next().is_some_and(|leaf| noise.contains(leaf));
        format!("{} {after}", if is_noise { after } else { (before as f64 * before_weighs).round() as u64 })
    })?;
    draw(": red has grown, blue has shrunk", *measure, &lines, out)
}
