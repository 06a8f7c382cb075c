//! Reads how full the Java heap is at this moment, from each collector's own fields.

use super::HotSpot;
use crate::Memory;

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
        let (collector, heap) = self.collector()?;
        let sum =
            |spaces: [Option<u64>; 3]| spaces.into_iter().try_fold(0_u64, |sum, it| sum.checked_add(it?));
        match collector {
            Collector::G1 => self.follow(heap, &["G1CollectedHeap::_summary_bytes_used"]).or_else(|| {
                self.follow(heap, &["G1CollectedHeap::_allocator", "G1Allocator::_summary_bytes_used"])
            }),
            Collector::Parallel => {
                let young = self.parallel_generation("ParallelScavengeHeap::_young_gen")?;
                let [eden, survivors] = ["PSYoungGen::_eden_space", "PSYoungGen::_from_space"]
                    .map(|it| self.in_mutable_space(young, it));
                sum([eden, survivors, self.parallel_old().map(|old| old.used)])
            }
            Collector::Serial => {
                let young = self.serial_generation(heap, 0)?;
                let spaces = ["DefNewGeneration::_eden_space", "DefNewGeneration::_from_space"];
                let [eden, survivors] = spaces.map(|it| self.in_contiguous_space(young, it));
                sum([eden, survivors, self.serial_old(heap).map(|old| old.used)])
            }
            // Since JDK 26 it is 0 for a moment in each cycle, while the regions are counted afresh.
            Collector::Shenandoah => {
                SHENANDOAHS_COUNT.iter().find_map(|path| self.follow(heap, path)).filter(|used| *used > 0)
            }
            Collector::X => self
                .follow(heap, &["XCollectedHeap::_heap", "XHeap::_page_allocator", "XPageAllocator::_used"]),
            Collector::Z => self.used_by_zgc(heap),
            Collector::Other => None,
        }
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
            (Collector::Parallel, _) => self.parallel_old(),
            (Collector::Serial, heap) => self.serial_old(heap),
            (Collector::Shenandoah, _) => {
                // It keeps a twentieth for itself to copy objects into, and does not count the unused ends of regions.
                whole(self.heap_in_use()?).map(|space| Space { most: space.most - space.most / 10, ..space })
            }
            (Collector::Z | Collector::X | Collector::Other, _) => whole(self.heap_in_use()?),
        }
    }

    fn used_by_zgc(&self, heap: u64) -> Option<u64> {
        let in_allocator = |rest: &[&str]| {
            self.follow(heap, &[&["ZCollectedHeap::_heap", "ZHeap::_page_allocator"], rest].concat())
        };
        in_allocator(&["ZPageAllocator::_used"]).or_else(|| {
            // With NUMA there are several partitions, and the tables do not say how many.
            let first = in_allocator(&["ZPageAllocator::_partitions", "ZPerNUMAZPartition::_addr"]);
            self.follow(
                first.filter(|_| {
                    *self.has_one_partition.get_or_init(|| self.flag("UseNUMA") == Some(false))
                })?,
                &["ZPartition::_used"],
            )
        })
    }

    fn in_mutable_space(&self, generation: u64, space: &str) -> Option<u64> {
        let edge = |edge| self.follow(generation, &[space, edge]);
        edge("MutableSpace::_top")?.checked_sub(edge("MutableSpace::_bottom|ImmutableSpace::_bottom")?)
    }

    /// The field that points to it is static before JDK 27.
    fn parallel_generation(&self, field: &str) -> Option<u64> {
        let holder = if self.tables.is_static(field) { 0 } else { self.collector()?.1 };
        self.follow(holder, &[field])
    }

    fn parallel_old(&self) -> Option<Space> {
        let old = self.parallel_generation("ParallelScavengeHeap::_old_gen")?;
        let used = self.in_mutable_space(old, "PSOldGen::_object_space")?;
        Some(Space { used, most: self.follow(old, &["PSOldGen::_max_gen_size"])? })
    }

    fn in_contiguous_space(&self, generation: u64, space: &str) -> Option<u64> {
        let edge = |edge| self.follow(generation, &[space, edge]);
        edge("ContiguousSpace::_top")?.checked_sub(edge("ContiguousSpace::_bottom|Space::_bottom")?)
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

    fn serial_old(&self, heap: u64) -> Option<Space> {
        let old = self.serial_generation(heap, 1)?;
        Some(Space {
            used: self.in_contiguous_space(
                old,
                "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space",
            )?,
            most: self.follow(old, &["Generation::_reserved", "MemRegion::_word_size"])?.checked_mul(8)?,
        })
    }
}
