//! Translates the records of the agent's task log into a recording's entries. The two are numbered apart.

use std::sync::LazyLock;

use fjbpf_common::task_log::{self as agent, FLAGS_AT, KEY_AT, VALUE_AT};
use fjbpf_model::event::{Entry, entry};
use fjbpf_model::units::Nanos;

/// The agent's number for something, and the recording's.
type Numbers = (u8, u8);

macro_rules! by_name {
    ($($kind:ident [$($flag:ident)*])*) => {
        &[$(((agent::kind::$kind, entry::kind::$kind), &[$((agent::flag::$flag, entry::flag::$flag)),*])),*]
    };
}

/// Each kind, with the flags that it can have.
const KINDS: &[(Numbers, &[Numbers])] = by_name! {
    CLOCK [FIRST] IDLE [] SPAWN [FORK MOOT] PAUSE [] RESUME [] JOINED [COUNTED MORE FUTURE] BEGIN [DIRECT]
    END [DONE THREW] UNFORK [] REINITIALIZE [] COMPLETE [REJECTED CAUGHT FUTURE] ARRIVE [] GATHER [] QUIET []
};

/// An entry's kind and flags, by the lowest byte of the record's second word.
static BY_BYTE: LazyLock<[Option<(u8, u8)>; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| {
        let (its_kind, its_flags) = (byte as u8 & ((1 << FLAGS_AT) - 1), byte as u8 >> FLAGS_AT);
        let ((_, kind), flags) = KINDS.iter().find(|((agents, _), _)| *agents == its_kind)?;
        Some((*kind, flags.iter().filter(|(agents, _)| its_flags & agents != 0).map(|(_, flag)| flag).sum()))
    })
});

/// `clock_offset` is how far the JVM's clock is ahead of the host's. `None` if the record is of no known kind.
pub fn to_entry([time, word]: [u64; 2], clock_offset: i64) -> Option<Entry> {
    let (kind, flags) = BY_BYTE[usize::from(word as u8)]?;
    let value = if kind == entry::kind::CLOCK { word >> VALUE_AT } else { word >> VALUE_AT & 0xffff };
    let time = Nanos(time.wrapping_sub(clock_offset.cast_unsigned()));
    Some(Entry { time, kind, flags, value, key: (word >> KEY_AT) as u32 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_and_flag_that_the_agent_writes_has_a_number_in_recordings() {
        assert_eq!(KINDS.len(), agent::kind::ALL.len());
        // FUTURE is on two kinds.
        assert_eq!(KINDS.iter().map(|(_, flags)| flags.len()).sum::<usize>(), agent::flag::ALL.len() + 1);
        let word =
            u64::from(agent::kind::BEGIN | agent::flag::DIRECT << FLAGS_AT) | 7 << VALUE_AT | 9 << KEY_AT;
        let expected =
            Entry { time: Nanos(90), kind: entry::kind::BEGIN, flags: entry::flag::DIRECT, value: 7, key: 9 };
        assert_eq!(to_entry([100, word], 10), Some(expected));
    }
}
