//! fjbpf's end of the eBPF maps.

use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{ArrayOfMaps, HashMap, Map, MapData, MapError, PerCpuArray, RingBuf};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_RINGBUF;
use bytemuck::{Pod, cast};
use fjbpf_common::kernel::{
    CpuState, Interest, MAX_RINGS, Notice, RING_SIZE, Sample, Schedule, SlotTable, Tally, TallyKey,
};

use crate::units::{Nanos, Pid};

/// aya moves plain bytes, and bytemuck gives them their type.
type Bytes<const N: usize> = [u8; N];

/// Without eBPF they hold nothing, and keep nothing that they are given.
#[derive(Default)]
pub struct Maps {
    loaded: Option<Loaded>,
    /// A process has been watched whose threads the kernel may not have met.
    pub(super) needs_survey: bool,
}

struct Loaded {
    notices: RingBuf<MapData>,
    exits: RingBuf<MapData>,
    tallies: HashMap<MapData, Bytes<{ size_of::<TallyKey>() }>, Bytes<{ size_of::<Tally>() }>>,
    cpus: PerCpuArray<MapData, Bytes<{ size_of::<CpuState>() }>>,
    interests: HashMap<MapData, u32, Bytes<{ size_of::<Interest>() }>>,
    schedules: HashMap<MapData, u32, Bytes<{ size_of::<Schedule>() }>>,
    slots: HashMap<MapData, u32, Bytes<{ size_of::<SlotTable>() }>>,
}

pub(super) fn take<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).with_context(|| format!("no map {name}"))?.try_into()?)
}

fn split<T: Pod>(record: &[u8]) -> Option<(&T, &[u8])> {
    let (head, rest) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::try_from_bytes(head).ok()?, rest))
}

impl Maps {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        let loaded = Loaded {
            notices: take(ebpf, "NOTICES")?,
            exits: take(ebpf, "EXITS")?,
            tallies: take(ebpf, "TALLIES")?,
            cpus: take(ebpf, "CPUS")?,
            interests: take(ebpf, "INTERESTS")?,
            schedules: take(ebpf, "SCHEDULES")?,
            slots: take(ebpf, "SLOTS")?,
        };
        Ok(Self { loaded: Some(loaded), needs_survey: false })
    }

    pub fn drain_notices(&mut self) -> Vec<Notice> {
        std::iter::from_fn(|| Some(*split::<Notice>(&self.loaded.as_mut()?.notices.next()?)?.0)).collect()
    }

    /// The last state of each thread that has exited.
    pub fn drain_exits(&mut self) -> Vec<Schedule> {
        std::iter::from_fn(|| Some(*split::<Schedule>(&self.loaded.as_mut()?.exits.next()?)?.0)).collect()
    }

    pub(super) fn losses(&self) -> (u64, u64) {
        let cpus = self.loaded.iter().flat_map(|it| it.cpus.get(&0, 0)).flat_map(|values| values.to_vec());
        let states = cpus.map(cast::<_, CpuState>);
        states.fold((0, 0), |sum, cpu| (sum.0 + cpu.samples_lost, sum.1 + cpu.notices_lost))
    }

    /// Each with its key. One may come twice, if threads exit meanwhile.
    pub fn schedules(&self) -> Vec<(u32, Schedule)> {
        let all = self
            .loaded
            .iter()
            .flat_map(|it| it.schedules.iter().flatten())
            .map(|(key, schedule)| (key, cast::<_, Schedule>(schedule)));
        all.filter(|(_, schedule)| schedule.began != 0).collect()
    }

    pub fn schedule(&self, key: u32) -> Option<Schedule> {
        self.loaded.as_ref()?.schedules.get(&key, 0).ok().map(cast)
    }

    pub fn tallies(&self) -> Vec<(TallyKey, Tally)> {
        self.loaded
            .iter()
            .flat_map(|it| it.tallies.iter().flatten())
            .map(|(key, tally)| (cast(key), cast(tally)))
            .collect()
    }

    pub fn remove_tally(&mut self, key: TallyKey) {
        self.loaded.iter_mut().for_each(|it| _ = it.tallies.remove(&cast(key)));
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
        self.loaded.iter_mut().for_each(|it| _ = it.interests.remove(&pid.0));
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
}

/// The rings of samples. Their memory is charged to fjbpf's cgroup as they are made.
#[derive(Default)]
pub struct Rings(Vec<RingBuf<MapData>>);

impl Rings {
    pub(super) fn count(cpus: u32) -> u32 {
        cpus.min(MAX_RINGS)
    }

    pub(super) fn create(ebpf: &mut Ebpf, cpus: u32) -> Result<Self> {
        let table = ebpf.take_map("SAMPLES").context("no map SAMPLES")?;
        let Map::ArrayOfMaps(table) = table else { bail!("SAMPLES is no array of maps") };
        let create = |index: u32| {
            let definition = aya_obj::Map::new_from_params(BPF_MAP_TYPE_RINGBUF as u32, 0, 0, RING_SIZE, 0);
            let ring = RingBuf::try_from(Map::RingBuf(MapData::create(definition, "samples", None)?))?;
            let table = Map::ArrayOfMaps(MapData::from_fd(table.fd().as_fd().try_clone_to_owned()?)?);
            ArrayOfMaps::<_, RingBuf<MapData>>::try_from(table)?.set(index, &ring, 0)?;
            Ok(ring)
        };
        // Side by side, since each insertion waits for every CPU, and one such wait then serves them all.
        std::thread::scope(|scope| {
            let rings: Vec<_> =
                (0..Self::count(cpus)).map(|index| scope.spawn(move || create(index))).collect();
            let joined = rings
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.collect::<Result<_>>().map(Self)
        })
    }

    /// Hands over each ring's samples with their stack bytes, stopping at the first taken after `until`.
    pub fn drain(&mut self, until: Nanos, mut each: impl FnMut(&Sample, &[u8])) {
        for ring in &mut self.0 {
            while let Some(record) = ring.next()
                && let Some((sample, stack)) = split::<Sample>(&record)
            {
                each(sample, &stack[..stack.len().min(sample.stack_len as usize)]);
                if sample.time > until.0 {
                    break;
                }
            }
        }
    }
}
