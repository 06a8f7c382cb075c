//! Makes and reads the rings that the eBPF programs send samples through.

use std::collections::VecDeque;
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{ArrayOfMaps, Map, MapData, RingBuf};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_RINGBUF;
use fjbpf_common::kernel::{FrozenChunk, MAX_RINGS, RING_SIZE, Sample, trigger};
use fjbpf_hotspot::Chunks;
use fjbpf_model::units::Nanos;

use super::maps::split;

/// CPUs that share a ring may be sending samples at the same time. Beyond these many, the oldest's sample was dropped.
const MAX_WAITING: usize = 64;

/// The rings of samples. Their memory is charged to fjbpf's cgroup as they are made.
#[derive(Default)]
pub struct Rings {
    rings: Vec<RingBuf<MapData>>,
    /// The frozen frames whose samples have not come yet, each with the sample's tid and time.
    frozen: VecDeque<((u32, u64), Chunks)>,
}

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
            Ok(Self { rings: joined.collect::<Result<_>>()?, frozen: VecDeque::new() })
        })
    }

    /// Hands over each ring's samples with their stack bytes and their frozen frames, stopping at the first taken after
    /// `until`.
    pub fn drain(&mut self, until: Nanos, mut each: impl FnMut(&Sample, &[u8], Option<&Chunks>)) {
        for ring in &mut self.rings {
            while let Some(record) = ring.next() {
                if let Some((chunk, bytes)) =
                    split::<FrozenChunk>(&record).filter(|(it, _)| it.trigger == trigger::FROZEN)
                {
                    let mut chunks = take(&mut self.frozen, (chunk.tid, chunk.time));
                    chunks.copies.push(bytes[..bytes.len().min(chunk.len as usize)].to_vec());
                    self.frozen.truncate(MAX_WAITING);
                    self.frozen.push_front(((chunk.tid, chunk.time), chunks));
                } else if let Some((sample, stack)) = split::<Sample>(&record) {
                    let frozen = take(&mut self.frozen, (sample.who.tid, sample.time));
                    let frozen = Some(&frozen).filter(|_| sample.flags & Sample::WITH_FROZEN != 0);
                    each(sample, &stack[..stack.len().min(sample.stack_len as usize)], frozen);
                    if sample.time > until.0 {
                        break;
                    }
                }
            }
        }
    }
}

fn take(waiting: &mut VecDeque<((u32, u64), Chunks)>, sample: (u32, u64)) -> Chunks {
    let place = waiting.iter().position(|(its, _)| *its == sample);
    place.and_then(|place| waiting.remove(place)).map(|(_, chunks)| chunks).unwrap_or_default()
}
