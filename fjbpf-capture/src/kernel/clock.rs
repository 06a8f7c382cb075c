//! Reads the host's clocks, which eBPF reads, as seen from fjbpf's time namespace.

use std::sync::LazyLock;
use std::time::SystemTime;

use fjbpf_model::units::{Birth, Nanos};
use rustix::time::{ClockId, clock_gettime};

/// How far this namespace's monotonic and boot clocks are ahead of the host's.
static AHEAD: LazyLock<[i64; 2]> = LazyLock::new(|| {
    clock_offsets(&std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default())
});

/// The same, from some process's `timens_offsets`.
pub fn clock_offsets(offsets: &str) -> [i64; 2] {
    ["monotonic", "boottime"].map(|clock| {
        let line = offsets.lines().find_map(|line| line.strip_prefix(clock)).unwrap_or_default();
        let mut parts = line.split_whitespace().map(|part| part.parse::<i64>().unwrap_or(0));
        parts.next().unwrap_or(0) * 1_000_000_000 + parts.next().unwrap_or(0)
    })
}

pub fn now() -> Nanos {
    let time = clock_gettime(ClockId::Monotonic);
    Nanos((time.tv_sec * 1_000_000_000 + time.tv_nsec - AHEAD[0]).cast_unsigned())
}

/// What the calling thread has used.
pub fn thread_cpu() -> Nanos {
    std::time::Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default().into()
}

pub fn wall_clock() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
}

/// A start time that eBPF read, as `/proc` gives it.
pub fn birth(boot_nanos: u64) -> Birth {
    Birth(boot_nanos.wrapping_add_signed(AHEAD[1]) / 10_000_000)
}

/// The reverse of that.
pub fn start_time(birth: Birth) -> u64 {
    (birth.0 * 10_000_000).wrapping_add_signed(-AHEAD[1])
}

/// Now, as a start time.
pub fn boot_time() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec - AHEAD[1]).cast_unsigned()
}
