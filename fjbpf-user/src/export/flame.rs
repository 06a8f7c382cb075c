//! Flame graphs, as SVG with zoom and search.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::color::{MultiPalette, Palette};
use inferno::flamegraph::{Direction, Options, from_lines};

use super::folded::{self, Detail};
use crate::profile::{Measure, Profile};

/// The library colours by the tiers' suffixes, and leaves them out of the names.
const TIERS: Detail = Detail { lines: false, tiers: true };

fn draw(title: &str, measure: Measure, lines: &[String], out: &mut dyn Write) -> io::Result<()> {
    let (what, unit) = match measure {
        Measure::Cpu => ("CPU time", "samples"),
        Measure::OffCpu => ("Blocked time", "µs"),
        Measure::Alloc => ("Allocation", "bytes"),
    };
    let mut options = Options::default();
    (options.title, options.count_name) = (format!("{what}{title}"), unit.into());
    (options.colors, options.deterministic) = (Palette::Multi(MultiPalette::Java), true);
    // A browser opens at the top, where an upright graph has only the tips of its few deepest stacks.
    options.direction = Direction::Inverted;
    from_lines(&mut options, lines.iter().map(String::as_str), out)
}

pub fn write(profile: &Profile, measure: Measure, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    // It knows no suffix for interpreted frames.
    let stacks = folded::stacks(profile, measure, Detail { lines: detail.lines, ..TIERS });
    let lines: Vec<_> =
        stacks.iter().map(|(stack, weight)| format!("{} {weight}", stack.replace("_[0]", "_[j]"))).collect();
    draw("", measure, &lines, out)
}

/// Widths are AFTER's. Red has grown and blue has shrunk. `before_weighs` is one of BEFORE's units in AFTER's.
pub fn write_difference(
    [before, after]: [&Profile; 2],
    measure: Measure,
    before_weighs: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut both: BTreeMap<String, [u64; 2]> = BTreeMap::new();
    for (side, (profile, scale)) in [(before, before_weighs), (after, 1.0)].into_iter().enumerate() {
        for (stack, weight) in folded::stacks(profile, measure, Detail::default()) {
            both.entry(stack).or_default()[side] = (weight as f64 * scale).round() as u64;
        }
    }
    let lines: Vec<_> =
        both.iter().map(|(stack, [before, after])| format!("{stack} {before} {after}")).collect();
    draw(": red has grown, blue has shrunk", measure, &lines, out)
}
