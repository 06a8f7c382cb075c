//! Folded stacks: one line for each, with its frames from root to leaf and its weight.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::event::{Frame, FrameKind};
use crate::profile::{Measure, Profile};
use crate::text::printable;

/// What to add to each frame's name.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub lines: bool,
    pub tiers: bool,
}

/// Weights are samples on the CPU, microseconds off it, or bytes.
pub fn stacks(profile: &Profile, measure: Measure, detail: Detail) -> BTreeMap<String, u64> {
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for (stack, weight) in profile.weights(measure) {
        let mut names: Vec<_> =
            profile.stacks().leaf_to_root(stack).map(|frame| name(frame, detail)).collect();
        names.reverse();
        let sum = lines.entry(names.join(";")).or_default();
        *sum = sum.saturating_add(if measure == Measure::Cpu { weight.count } else { weight.amount });
    }
    let unit = if measure == Measure::OffCpu { 1000 } else { 1 };
    lines.values_mut().for_each(|weight| *weight = weight.div_ceil(unit));
    lines
}

pub fn write(profile: &Profile, measure: Measure, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    stacks(profile, measure, detail).iter().try_for_each(|(stack, weight)| writeln!(out, "{stack} {weight}"))
}

fn name(frame: &Frame, detail: Detail) -> String {
    let mut name = printable(&frame.name).replace(';', ":");
    if let Some(line) = frame.line.filter(|_| detail.lines) {
        name += &format!(":{line}");
    }
    // The suffixes that flame graph tools colour by.
    name + match frame.kind {
        _ if !detail.tiers => "",
        FrameKind::Interpreted => "_[0]",
        FrameKind::Compiled | FrameKind::ForeignJit => "_[j]",
        FrameKind::Inlined => "_[i]",
        FrameKind::Kernel => "_[k]",
        FrameKind::Stub | FrameKind::Native | FrameKind::Gap | FrameKind::Class => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile;

    #[test]
    fn a_name_cannot_add_a_frame_or_a_line() {
        let mut out = Vec::new();
        write(&profile(&[("M.main M.a;b\nc", 2), ("M.main", 1)]), Measure::Cpu, Detail::default(), &mut out)
            .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "M.main 1\nM.main;M.a:b\\nc 2\n");
    }
}
