//! Reads and writes the eBPF maps from user space.

use std::io;
use std::os::fd::{AsFd, RawFd};

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, RingBuf};
use bytemuck::{Pod, cast};
use fjbpf_common::kernel::{
    AllocatorTraffic, BlockKey, CarrierKey, CpuState, FrozenLayout, HeapGauge, Interest, KernelEvent,
    LockWatches, References, Schedule, SlotTable, Tally, TallyKey,
};
use fjbpf_common::meter::Meter;
use fjbpf_model::units::{Nanos, Pid};

use super::batch;

/// aya moves plain bytes, and bytemuck gives them their type.
type Bytes<const N: usize> = [u8; N];

type CpuStates = PerCpuArray<MapData, Bytes<{ size_of::<CpuState>() }>>;

fn cpu_states(map: &CpuStates) -> impl Iterator<Item = CpuState> {
    map.get(&0, 0).into_iter().flat_map(|values| values.to_vec()).map(cast)
}

/// The maps that the sampler needs.
pub struct SamplerMaps {
    cpus: CpuStates,
    /// aya would put only events of its own making into such a map, so it is handled as the array that it is.
    cycles: Array<MapData, RawFd>,
}

impl SamplerMaps {
    /// To be called before [`Maps::take`].
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        let Some(Map::PerCpuArray(cpus)) = ebpf.map("CPUS") else { bail!("no map CPUS") };
        let cpus = Map::PerCpuArray(MapData::from_fd(cpus.fd().as_fd().try_clone_to_owned()?)?).try_into()?;
        let Some(Map::PerfEventArray(cycles)) = ebpf.take_map("CYCLES") else { bail!("no map CYCLES") };
        Ok(Self { cpus, cycles: Map::Array(cycles).try_into()? })
    }

    pub fn meters(&self) -> Vec<Meter> {
        cpu_states(&self.cpus).map(|state| state.meter).collect()
    }

    pub fn set_cycle_counter(&mut self, cpu: u32, event: RawFd) -> io::Result<()> {
        self.cycles.set(cpu, event, 0).map_err(io::Error::other)
    }
}

/// What the kernel has had no room for so far.
#[derive(Clone, Copy, Default)]
pub struct Dropped {
    pub samples: u64,
    pub events: u64,
}

/// Without eBPF they hold nothing, and keep nothing that they are given.
#[derive(Default)]
pub struct Maps {
    loaded: Option<Loaded>,
    /// A process has been watched whose threads the kernel may not have met.
    pub(super) needs_survey: bool,
}

struct Loaded {
    kernel_events: RingBuf<MapData>,
    exits: RingBuf<MapData>,
    tallies: HashMap<MapData, Bytes<{ size_of::<TallyKey>() }>, Bytes<{ size_of::<Tally>() }>>,
    cpus: CpuStates,
    interests: HashMap<MapData, u32, Bytes<{ size_of::<Interest>() }>>,
    schedules: HashMap<MapData, Bytes<4>, Bytes<{ size_of::<Schedule>() }>>,
    slots: HashMap<MapData, u32, Bytes<{ size_of::<SlotTable>() }>>,
    carriers: HashMap<MapData, Bytes<{ size_of::<CarrierKey>() }>, u64>,
    frozen_layouts: HashMap<MapData, u32, Bytes<{ size_of::<FrozenLayout>() }>>,
    references: HashMap<MapData, u32, Bytes<{ size_of::<References>() }>>,
    lock_watches: HashMap<MapData, u32, Bytes<{ size_of::<LockWatches>() }>>,
    heap_gauges: HashMap<MapData, u32, Bytes<{ size_of::<HeapGauge>() }>>,
    allocator_traffic: HashMap<MapData, u32, Bytes<{ size_of::<AllocatorTraffic>() }>>,
    blocks: HashMap<MapData, Bytes<{ size_of::<BlockKey>() }>, Bytes<8>>,
}

pub(super) fn take<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).with_context(|| format!("no map {name}"))?.try_into()?)
}

pub(super) fn split<T: Pod>(record: &[u8]) -> Option<(&T, &[u8])> {
    let (head, rest) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::try_from_bytes(head).ok()?, rest))
}

impl Maps {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        let loaded = Loaded {
            kernel_events: take(ebpf, "KERNEL_EVENTS")?,
            exits: take(ebpf, "EXITS")?,
            tallies: take(ebpf, "TALLIES")?,
            cpus: take(ebpf, "CPUS")?,
            interests: take(ebpf, "INTERESTS")?,
            schedules: take(ebpf, "SCHEDULES")?,
            slots: take(ebpf, "SLOTS")?,
            carriers: take(ebpf, "CARRIERS")?,
            frozen_layouts: take(ebpf, "FROZEN_LAYOUTS")?,
            references: take(ebpf, "REFERENCES")?,
            lock_watches: take(ebpf, "LOCK_WATCHES")?,
            heap_gauges: take(ebpf, "HEAP_GAUGES")?,
            allocator_traffic: take(ebpf, "ALLOCATOR_TRAFFIC")?,
            blocks: take(ebpf, "BLOCKS")?,
        };
        Ok(Self { loaded: Some(loaded), needs_survey: false })
    }

    pub fn drain_kernel_events(&mut self) -> Vec<KernelEvent> {
        std::iter::from_fn(|| Some(*split::<KernelEvent>(&self.loaded.as_mut()?.kernel_events.next()?)?.0))
            .collect()
    }

    /// The last state of each thread that has exited.
    pub fn drain_exits(&mut self) -> Vec<Schedule> {
        std::iter::from_fn(|| Some(*split::<Schedule>(&self.loaded.as_mut()?.exits.next()?)?.0)).collect()
    }

    pub(super) fn dropped(&self) -> Dropped {
        let mut all = Dropped::default();
        for cpu in self.loaded.iter().flat_map(|it| cpu_states(&it.cpus)) {
            all.samples += cpu.samples_lost;
            all.events += cpu.events_lost;
        }
        all
    }

    /// Each with its key.
    pub fn schedules(&self) -> Vec<(u32, Schedule)> {
        let all = self
            .loaded
            .iter()
            .flat_map(|it| batch::entries(&it.schedules))
            .map(|(key, schedule)| (cast(key), cast::<_, Schedule>(schedule)));
        all.filter(|(_, schedule)| schedule.watched_since != 0).collect()
    }

    pub fn schedule(&self, key: u32) -> Option<Schedule> {
        self.loaded.as_ref()?.schedules.get(&cast(key), 0).ok().map(cast)
    }

    pub fn tallies(&self) -> Vec<(TallyKey, Tally)> {
        self.loaded
            .iter()
            .flat_map(|it| batch::entries(&it.tallies))
            .map(|(key, tally)| (cast(key), cast(tally)))
            .collect()
    }

    pub fn remove_tally(&mut self, key: TallyKey) {
        if let Some(it) = &mut self.loaded {
            let _ = it.tallies.remove(&cast(key));
        }
    }

    /// Adds [`Interest`] flags to a process.
    pub fn watch(&mut self, pid: Pid, flags: u64, now: Nanos) -> Result<()> {
        let Some(Loaded { interests, .. }) = &mut self.loaded else { return Ok(()) };
        let old = interests.get(&pid.0, 0).map_or(Interest { since: now.0, flags: 0 }, cast);
        let starts_schedule = flags & !old.flags & Interest::SCHEDULE != 0;
        self.needs_survey |= starts_schedule;
        let interest =
            Interest { since: if starts_schedule { now.0 } else { old.since }, flags: old.flags | flags };
        interests.insert(pid.0, cast::<_, Bytes<_>>(interest), 0).context("too many processes to watch")
    }

    pub fn forget(&mut self, pid: Pid) {
        if let Some(it) = &mut self.loaded {
            let _ = it.interests.remove(&pid.0);
        }
    }

    /// Tells the sampler where a process's slots are, or that it has none.
    pub fn set_slots(&mut self, pid: Pid, table: Option<SlotTable>) {
        let Some(Loaded { slots, .. }) = &mut self.loaded else { return };
        // Without them, its tasks are still named from its stacks.
        let _ = match table {
            Some(table) => slots.insert(pid.0, cast::<_, Bytes<_>>(table), 0),
            None => slots.remove(&pid.0),
        };
    }

    /// Tells the sampler the address of a carrier's `JavaThread`, or that the thread is none.
    pub fn set_carrier(&mut self, key: CarrierKey, java_thread: Option<u64>) {
        if let Some(Loaded { carriers, .. }) = &mut self.loaded {
            set(carriers, cast(key), java_thread);
        }
    }

    pub fn set_frozen_layout(&mut self, pid: Pid, layout: Option<FrozenLayout>) {
        if let Some(Loaded { frozen_layouts, .. }) = &mut self.loaded {
            set(frozen_layouts, pid.0, layout.map(cast));
        }
    }

    pub fn set_references(&mut self, pid: Pid, coding: Option<References>) {
        if let Some(Loaded { references, .. }) = &mut self.loaded {
            set(references, pid.0, coding.map(cast));
        }
    }

    pub fn set_lock_watches(&mut self, pid: Pid, watches: Option<LockWatches>) {
        if let Some(Loaded { lock_watches, .. }) = &mut self.loaded {
            set(lock_watches, pid.0, watches.map(cast));
        }
    }

    pub fn set_heap_gauge(&mut self, pid: Pid, gauge: Option<HeapGauge>) {
        if let Some(Loaded { heap_gauges, .. }) = &mut self.loaded {
            set(heap_gauges, pid.0, gauge.map(cast));
        }
    }

    /// The probes on a process's allocators do nothing until this has been called.
    pub fn follow_allocators(&mut self, pid: Pid) -> Result<()> {
        let map = &mut self.loaded.as_mut().ok_or(super::NoRights)?.allocator_traffic;
        map.insert(pid.0, [0; _], 0).context("too many processes' allocators are followed")
    }

    pub fn forget_allocators(&mut self, pid: Pid) {
        if let Some(Loaded { allocator_traffic, .. }) = &mut self.loaded {
            set(allocator_traffic, pid.0, None);
        }
        for (address, _) in self.blocks(pid) {
            self.forget_block(pid, address);
        }
    }

    pub fn allocator_traffic(&self, pid: Pid) -> Option<AllocatorTraffic> {
        self.loaded.as_ref()?.allocator_traffic.get(&pid.0, 0).ok().map(cast)
    }

    /// The sampled blocks that have not been seen to be freed: each one's address, and the time of its sample.
    pub fn blocks(&self, pid: Pid) -> Vec<(u64, Nanos)> {
        let all = self.loaded.iter().flat_map(|it| batch::entries(&it.blocks));
        let all = all.map(|(key, time)| (cast::<_, BlockKey>(key), Nanos(cast(time))));
        all.filter(|(key, _)| key.pid == pid.0.into()).map(|(key, time)| (key.address, time)).collect()
    }

    pub fn forget_block(&mut self, pid: Pid, address: u64) {
        if let Some(Loaded { blocks, .. }) = &mut self.loaded {
            set(blocks, cast(BlockKey { pid: pid.0.into(), address }), None);
        }
    }
}

/// For the maps that describe heaps. If one is full, stacks are marked where their frozen frames would be, running holders have
/// no place, and collections no size.
fn set<K: aya::Pod, V: aya::Pod>(map: &mut HashMap<MapData, K, V>, key: K, value: Option<V>) {
    let _ = match value {
        Some(value) => map.insert(key, value, 0),
        None => map.remove(&key),
    };
}
