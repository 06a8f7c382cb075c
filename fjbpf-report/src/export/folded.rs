//! Writes folded stacks: one line for each, with its frames from root to leaf and its weight.

use std::io::{self, Write};

use fjbpf_analysis::profile::{Measure, Profile};
use fjbpf_model::event::{Frame, FrameKind};
use fjbpf_model::text::printable;

use super::named_tree::NamedTree;

/// What to add to each frame's name.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub lines: bool,
    pub tiers: bool,
}

pub fn write(profile: &Profile, measure: Measure, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let tree = NamedTree::new([profile], measure, |frame| name(frame, detail));
    tree.for_each_line(|stack, [weight]| writeln!(out, "{stack} {weight}"))
}

pub(super) fn name(frame: &Frame, detail: Detail) -> String {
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
    use fjbpf_analysis::profile::testing::profile;

    use super::*;

    #[test]
    fn a_name_cannot_add_a_frame_or_a_line() {
        let mut out = Vec::new();
        write(&profile(&[("M.main M.a;b\nc", 2), ("M.main", 1)]), Measure::Cpu, Detail::default(), &mut out)
            .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "M.main 1\nM.main;M.a:b\\nc 2\n");
    }
}
