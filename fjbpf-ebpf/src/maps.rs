//! Defines the maps and settings that the programs share with each other and with fjbpf.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, HashMap, LruHashMap, PerCpuArray, PerfEventArray, RingBuf};
use aya_ebpf::helpers::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::btf_map;
use fjbpf_common::kernel::{
    AllocatorCall, AllocatorTraffic, BlockKey, CarrierKey, Config, CpuState, FrozenLayout, HeapGauge,
    Identity, Interest, KernelEvent, LockWatches, MAX_PROBE_SPECS, MAX_RINGS, Payload, ProbeSpec, References,
    Schedule, SlotTable, Tally, TallyKey,
};

#[unsafe(no_mangle)]
pub static CONFIG: Config = bytemuck::zeroed();

/// Reads a setting. The read is volatile, or the compiler would fold in the zero above.
macro_rules! config {
    ($($field:ident).+) => {
        // SAFETY: a field of a static that nothing writes once the programs are loaded.
        unsafe { core::ptr::read_volatile(&raw const $crate::maps::CONFIG.$($field).+) }
    };
}
pub(crate) use config;

/// The rings are made by fjbpf. There are several because one that another CPU is reserving in refuses a
/// reservation in NMI, where counters fire.
#[btf_map]
static SAMPLES: ArrayOfMaps<SampleRing, { MAX_RINGS as usize }> = ArrayOfMaps::new();
type SampleRing = RingBuf<(), { fjbpf_common::arch::LARGEST_PAGE as usize }>;

#[btf_map]
static KERNEL_EVENTS: RingBuf<KernelEvent, { 2 << 20 }> = RingBuf::new();

/// The last state of each thread that has exited.
#[btf_map]
pub static EXITS: RingBuf<Schedule, { 1 << 20 }> = RingBuf::new();

#[btf_map]
pub static TALLIES: HashMap<TallyKey, Tally, 32768> = HashMap::new();

#[btf_map]
pub static PROBES: Array<ProbeSpec, MAX_PROBE_SPECS> = Array::new();

#[btf_map]
pub static CPUS: PerCpuArray<CpuState, 1> = PerCpuArray::new();

/// By CPU: the event that counts its cycles, if any does.
#[btf_map]
pub static CYCLES: PerfEventArray = PerfEventArray::new();

/// By pid.
#[btf_map]
pub static INTERESTS: HashMap<u32, Interest, 16384> = HashMap::new();

/// By the tid in the initial namespace, the only one a thread still has at its last switch.
#[btf_map]
pub static SCHEDULES: HashMap<u32, Schedule, 16384> = HashMap::new();

/// By pid.
#[btf_map]
pub static SLOTS: HashMap<u32, SlotTable, 1024> = HashMap::new();

/// The address of the `JavaThread` of each thread that runs virtual threads.
#[btf_map]
pub static CARRIERS: HashMap<CarrierKey, u64, 8192> = HashMap::new();

/// By pid.
#[btf_map]
pub static FROZEN_LAYOUTS: HashMap<u32, FrozenLayout, 1024> = HashMap::new();

/// By pid.
#[btf_map]
pub static REFERENCES: HashMap<u32, References, 1024> = HashMap::new();

/// By pid, for the JVMs that have contended locks just now.
#[btf_map]
pub static LOCK_WATCHES: HashMap<u32, LockWatches, 256> = HashMap::new();

/// By pid. The loader gets the size of an array of arrays wrong, but not that of a struct.
#[btf_map]
pub static HEAP_GAUGES: HashMap<u32, (HeapGauge,), 1024> = HashMap::new();

/// By pid, for the processes whose allocators are probed.
#[btf_map]
pub static ALLOCATOR_TRAFFIC: HashMap<u32, AllocatorTraffic, 256> = HashMap::new();

/// By the tid in the initial namespace. fjbpf makes room in this map and the next if they are needed.
#[btf_map]
pub static ALLOCATOR_CALLS: LruHashMap<u32, AllocatorCall, 1> = LruHashMap::new();

#[btf_map]
pub static BLOCKS: HashMap<BlockKey, u64, 1> = HashMap::new();

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_smp_processor_id() }
}

/// This CPU's ring of samples.
#[inline(always)]
pub fn sample_ring() -> Option<&'static SampleRing> {
    SAMPLES.get(cpu() % config!(rings).max(1))
}

#[inline(always)]
pub fn cpu_state() -> Option<&'static mut CpuState> {
    // SAFETY: the entry is this CPU's own, and programs do not migrate.
    CPUS.get_ptr_mut(0).map(|state| unsafe { &mut *state })
}

#[inline(always)]
pub fn interest(pid: u32) -> Option<Interest> {
    // SAFETY: a map value stays readable until the program ends.
    INTERESTS.get_ptr(pid).map(|interest| unsafe { *interest })
}

#[inline(always)]
pub fn count_lost_event() {
    if let Some(state) = cpu_state() {
        state.events_lost += 1;
    }
}

#[inline(always)]
pub fn notify(kind: u32, who: &Identity, payload: Payload) {
    if !try_notify(kind, who, now(), payload) {
        count_lost_event();
    }
}

/// Reports without waking fjbpf, which polls: a wake-up would cost the target microseconds.
#[inline(always)]
pub fn try_notify(kind: u32, who: &Identity, time: u64, payload: Payload) -> bool {
    let Some(mut entry) = KERNEL_EVENTS.reserve(0) else { return false };
    entry.write(KernelEvent { time, kind, cpu: cpu(), who: *who, payload });
    entry.submit(BPF_RB_NO_WAKEUP.into());
    true
}

/// A rate that may be exceeded for a while. Its state is the time up to which it has been spent.
pub struct Budget {
    pub per_second: u64,
    pub burst: u64,
}

impl Budget {
    #[inline(always)]
    pub fn spend(&self, spent_until: &mut u64, time: u64, units: u64) -> bool {
        let price = units * (1_000_000_000 / self.per_second);
        let next = (*spent_until).max(time.saturating_sub(self.burst * price)) + price;
        if next <= time {
            *spent_until = next;
        }
        next <= time
    }

    /// Spends one unit, by a chance that falls smoothly once a quarter of the savings are gone.
    ///
    /// [`Self::spend`] takes the first event after a unit has been earned, which in a program that works in bursts is mostly
    /// one that leads a burst. This chance hardly changes within a burst, so it favours none.
    #[inline(always)]
    pub fn spend_by_chance(&self, spent_until: &mut u64, time: u64, random: u32) -> bool {
        let ample = self.burst * 3 / 4 * (1_000_000_000 / self.per_second);
        let level = time.saturating_sub(*spent_until).min(ample) * 256 / ample;
        u64::from(random) < level * level * level * level && self.spend(spent_until, time, 1)
    }
}
