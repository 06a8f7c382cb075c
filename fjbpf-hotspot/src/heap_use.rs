//! Reads how full the Java heap is at this moment, from each collector's own fields.

use fjbpf_common::kernel::HeapGauge;

use super::HotSpot;
use crate::Memory;

/// The addresses of the words that hold where a space is filled to, and where it starts.
type Edges = [u64; 2];

/// Where it has kept the bytes in use, from the oldest JDK to the newest.
const SHENANDOAHS_COUNT: [&[&str]; 3] = [
    &["ShenandoahHeap::_used"],
    &["ShenandoahHeap::_global_generation", "ShenandoahGeneration::_used"],
    &["ShenandoahHeap::_free_set", "ShenandoahFreeSet::_total_global_used"],
];

#[derive(Clone, Copy)]
pub struct Space {
    pub used: u64,
    pub most: u64,
}

impl Space {
    pub fn free(self) -> u64 {
        self.most.saturating_sub(self.used)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Collector {
    G1,
    Parallel,
    Serial,
    Shenandoah,
    Z,
    /// JDK 21 to 23 have two collectors called ZGC, and call the older one X.
    X,
    Other,
}

impl HotSpot {
    /// With the address of its `CollectedHeap`. `None` until the JVM has made that.
    pub(crate) fn collector(&self) -> Option<(Collector, u64)> {
        let heap = self.follow(0, &["Universe::_collectedHeap"]).filter(|heap| *heap != 0)?;
        let flags = [
            ("UseG1GC", Collector::G1),
            ("UseParallelGC", Collector::Parallel),
            ("UseShenandoahGC", Collector::Shenandoah),
            ("UseZGC", Collector::Z),
            ("UseConcMarkSweepGC", Collector::Other),
            ("UseEpsilonGC", Collector::Other),
        ];
        let find = || match flags.into_iter().find(|(flag, _)| self.flag(flag) == Some(true)) {
            Some((_, Collector::Z)) if self.flag("ZGenerational") == Some(false) => Collector::X,
            found => found.map_or(Collector::Serial, |(_, collector)| collector),
        };
        Some((*self.collector.get_or_init(find), heap))
    }

    /// Young objects and garbage included. Under G1 it lacks the region that is being filled.
    pub fn heap_in_use(&self) -> Option<u64> {
        // The last space holds only copies, and only during a collection.
        let used = self.heap_gauge()?[..3]
            .iter()
            .try_fold(0_u64, |sum, space| sum.checked_add(self.in_space(*space)?))?;
        // Since JDK 26 Shenandoah's count is 0 for a moment in each cycle, while it is made afresh.
        (used > 0 || self.collector()?.0 != Collector::Shenandoah).then_some(used)
    }

    /// Where that can be read at any time. `None` until the JVM has made its heap.
    pub fn heap_gauge(&self) -> Option<HeapGauge> {
        let (collector, heap) = self.collector()?;
        let at = |path: &[&str]| self.locate(heap, path);
        let counter = match collector {
            Collector::G1 => at(&["G1CollectedHeap::_summary_bytes_used"])
                .or_else(|| at(&["G1CollectedHeap::_allocator", "G1Allocator::_summary_bytes_used"])),
            Collector::Parallel => {
                let young =
                    self.parallel_generation("ParallelScavengeHeap::_young_gen").filter(|it| *it != 0)?;
                let spaces = ["PSYoungGen::_eden_space", "PSYoungGen::_from_space", "PSYoungGen::_to_space"];
                let [eden, from, to] = spaces.map(|it| self.mutable_space(young, it));
                return Some([eden?, from?, self.parallel_old()?.0, to?]);
            }
            Collector::Serial => {
                let young = self.serial_generation(heap, 0).filter(|it| *it != 0)?;
                let spaces = [
                    "DefNewGeneration::_eden_space",
                    "DefNewGeneration::_from_space",
                    "DefNewGeneration::_to_space",
                ];
                let [eden, from, to] = spaces.map(|it| self.contiguous_space(young, it));
                return Some([eden?, from?, self.serial_old(heap)?.0, to?]);
            }
            Collector::Shenandoah => SHENANDOAHS_COUNT.into_iter().find_map(at),
            Collector::X => at(&["XCollectedHeap::_heap", "XHeap::_page_allocator", "XPageAllocator::_used"]),
            Collector::Z => self.used_by_zgc(heap),
            Collector::Other => None,
        };
        Some([[counter?, 0], [0; 2], [0; 2], [0; 2]])
    }

    fn locate(&self, holder: u64, path: &[&str]) -> Option<u64> {
        self.tables.locate(&self.memory, holder, path)
    }

    fn in_space(&self, edges: Edges) -> Option<u64> {
        let [top, bottom] =
            edges.map(|address| if address == 0 { Some(0) } else { self.memory.word(address) });
        top?.checked_sub(bottom?)
    }

    /// Where objects end up that outlive a collection. Young ones are left out, since most are garbage.
    pub fn old_heap(&mut self) -> Option<Space> {
        self.old_heap_from_tables().or_else(|| {
            let readings = self.readings()?;
            Some(Space { used: readings.old_used?, most: readings.old_most? })
        })
    }

    /// The bytes of a G1 region, which is the least that it hands out.
    pub fn heap_region(&self) -> Option<u64> {
        self.follow(0, &["G1HeapRegion::GrainBytes|HeapRegion::GrainBytes"])
    }

    fn old_heap_from_tables(&self) -> Option<Space> {
        let whole = |used| Some(Space { used, most: self.size_flag("MaxHeapSize")? });
        let filled = |(edges, most)| Some(Space { used: self.in_space(edges)?, most });
        match self.collector()? {
            (Collector::G1, heap) => {
                let regions = |set| {
                    self.follow(heap, &[set, "G1HeapRegionSetBase::_length|HeapRegionSetBase::_length"])
                        .or_else(|| {
                            self.follow(
                                heap,
                                &[set, "HeapRegionSetBase::_count", "HeapRegionSetCount::_length"],
                            )
                        })
                };
                // Only JDK 12 to 20 keep the objects from the CDS archive in regions of their own.
                let archived = regions("G1CollectedHeap::_archive_set").unwrap_or(0);
                let regions = regions("G1CollectedHeap::_old_set")?
                    .saturating_add(regions("G1CollectedHeap::_humongous_set")?)
                    .saturating_add(archived);
                whole(regions.checked_mul(self.heap_region()?)?)
            }
            (Collector::Parallel, _) => filled(self.parallel_old()?),
            (Collector::Serial, heap) => filled(self.serial_old(heap)?),
            (Collector::Shenandoah, _) => {
                // It keeps a twentieth for itself to copy objects into, and does not count the unused ends of regions.
                whole(self.heap_in_use()?).map(|space| Space { most: space.most - space.most / 10, ..space })
            }
            (Collector::Z | Collector::X | Collector::Other, _) => whole(self.heap_in_use()?),
        }
    }

    /// The address of its count.
    fn used_by_zgc(&self, heap: u64) -> Option<u64> {
        let path =
            |rest: &[&'static str]| [&["ZCollectedHeap::_heap", "ZHeap::_page_allocator"], rest].concat();
        self.locate(heap, &path(&["ZPageAllocator::_used"])).or_else(|| {
            // With NUMA there are several partitions, and the tables do not say how many.
            let first =
                self.follow(heap, &path(&["ZPageAllocator::_partitions", "ZPerNUMAZPartition::_addr"]));
            let is_only = *self.has_one_partition.get_or_init(|| self.flag("UseNUMA") == Some(false));
            self.locate(first.filter(|_| is_only)?, &["ZPartition::_used"])
        })
    }

    fn mutable_space(&self, generation: u64, space: &str) -> Option<Edges> {
        let edge = |edge| self.locate(generation, &[space, edge]);
        Some([edge("MutableSpace::_top")?, edge("MutableSpace::_bottom|ImmutableSpace::_bottom")?])
    }

    /// The field that points to it is static before JDK 27.
    fn parallel_generation(&self, field: &str) -> Option<u64> {
        let holder = if self.tables.is_static(field) { 0 } else { self.collector()?.1 };
        self.follow(holder, &[field])
    }

    /// With the most that it can hold.
    fn parallel_old(&self) -> Option<(Edges, u64)> {
        let old = self.parallel_generation("ParallelScavengeHeap::_old_gen")?;
        Some((
            self.mutable_space(old, "PSOldGen::_object_space")?,
            self.follow(old, &["PSOldGen::_max_gen_size"])?,
        ))
    }

    fn contiguous_space(&self, generation: u64, space: &str) -> Option<Edges> {
        let edge = |edge| self.locate(generation, &[space, edge]);
        Some([edge("ContiguousSpace::_top")?, edge("ContiguousSpace::_bottom|Space::_bottom")?])
    }

    /// `age` is 0 for the young one, and 1 for the old.
    fn serial_generation(&self, heap: u64, age: u64) -> Option<u64> {
        let name = if age == 0 { "_young_gen" } else { "_old_gen" };
        self.follow(heap, &[&format!("SerialHeap::{name}|GenCollectedHeap::{name}")]).or_else(|| {
            // On JDK 8 they are in an array.
            self.memory.word(
                heap.checked_add(self.tables.place("GenCollectedHeap::_gens").ok()?)?.checked_add(8 * age)?,
            )
        })
    }

    /// With the most that it can hold.
    fn serial_old(&self, heap: u64) -> Option<(Edges, u64)> {
        let old = self.serial_generation(heap, 1)?;
        let space = "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space";
        let most = self.follow(old, &["Generation::_reserved", "MemRegion::_word_size"])?.checked_mul(8)?;
        Some((self.contiguous_space(old, space)?, most))
    }
}
