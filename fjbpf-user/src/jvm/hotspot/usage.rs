//! How full a JVM's heap, Metaspace and code cache are at this moment, and whether it is at a safepoint.
//!
//! The performance counters are no help for most of that: they are set only at collections, and can be switched off.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::vmstructs::VmStructs;
use super::{HotSpot, Library};
use crate::process::{Memory, Paged};

/// Variables that the tables for debuggers leave out, by their names in the library's symbol table.
mod symbol {
    pub const SAFEPOINT_STATE: &str = "_ZN20SafepointSynchronize6_stateE";
    pub const COMPILER_STATE: &str = "_ZN13CompileBroker24_should_compile_new_jobsE";
    /// Metaspace's lists of mappings, the one for classes last. From JDK 16 on, a context points to each.
    pub const LISTS: [&str; 2] = ["_ZN9Metaspace11_space_listE", "_ZN9Metaspace17_class_space_listE"];
    pub const CONTEXTS: [&str; 2] = [
        "_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE",
        "_ZN9metaspace16MetaspaceContext20_class_space_contextE",
    ];
    /// The page that loops poll: from JDK 16 on, from JDK 10 on, and before.
    pub const PAGES: [&str; 3] = [
        "_ZN18SafepointMechanism25_poll_page_disarmed_valueE",
        "_ZN18SafepointMechanism20_poll_disarmed_valueE",
        "_ZN2os13_polling_pageE",
    ];
    pub const ALL: [&str; 9] = [
        SAFEPOINT_STATE,
        COMPILER_STATE,
        LISTS[0],
        LISTS[1],
        CONTEXTS[0],
        CONTEXTS[1],
        PAGES[0],
        PAGES[1],
        PAGES[2],
    ];
}

const COMPILER_RUNS: u64 = 1;
const THREAD_IN_JAVA: u64 = 8;
const WORDS_A_PAGE: u64 = 512;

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

pub struct Usage {
    pub jvm: HotSpot,
    tables: VmStructs,
    variables: FxHashMap<String, u64>,
}

impl Usage {
    pub fn new(jvm: HotSpot, library: &Library) -> Result<Self> {
        let tables = VmStructs::read(&Paged::new(&jvm.memory), &library.exports);
        let found = library.file.symbols(|name| symbol::ALL.iter().any(|it| name.starts_with(it.as_bytes())));
        Ok(Self {
            tables: tables.context("its tables for debuggers cannot be read")?,
            variables: found
                .into_iter()
                .map(|(name, at)| (name, at.start.wrapping_add(library.bias)))
                .collect(),
            jvm,
        })
    }

    fn variable(&self, name: &str, width: u64) -> Option<u64> {
        self.jvm.memory.number(*self.variables.get(name)?, width)
    }

    fn follow(&self, holder: u64, path: &[&str]) -> Option<u64> {
        self.tables.follow(&self.jvm.memory, holder, path)
    }

    /// Whether its threads are stopped, or are being asked to stop. `None` if the library has no symbols.
    pub fn is_at_safepoint(&self) -> Option<bool> {
        Some(self.variable(symbol::SAFEPOINT_STATE, 4)? != 0)
    }

    /// Not in native code or the JVM's own, and not blocked.
    pub fn is_in_java(&self, java_thread: u64) -> bool {
        let place = self.tables.place("JavaThread::_thread_state").ok();
        place.and_then(|it| self.jvm.memory.number(java_thread.checked_add(it)?, 4)) == Some(THREAD_IN_JAVA)
    }

    /// The words of which a thread reads one whenever it polls for a safepoint.
    pub fn polled_words(&self, java_thread: u64) -> Option<Vec<u64>> {
        let [newest, newer, shared] = symbol::PAGES.map(|name| self.variable(name, 8));
        let Some(page) = newest.or(newer).filter(|_| self.jvm.flag("ThreadLocalHandshakes") != Some(false))
        else {
            return Some(vec![shared?]);
        };
        // The tables leave out where a thread keeps its own pointer to the page.
        let fields = self.jvm.memory.words(java_thread, self.tables.size("JavaThread").ok()?.min(4096))?;
        let place = fields.iter().position(|word| *word == page)?;
        let pointer = java_thread + 8 * place as u64;
        // From JDK 16 on, returns and the interpreter poll the word before it.
        Some([pointer].into_iter().chain(newest.map(|_| pointer - 8)).collect())
    }

    /// It does so when the code cache is full.
    pub fn has_stopped_compiling(&self) -> Option<bool> {
        Some(self.variable(symbol::COMPILER_STATE, 4)? != COMPILER_RUNS)
    }

    /// Where objects end up that outlive a collection. Young ones are left out, since most are garbage.
    pub fn old_heap(&mut self) -> Option<Space> {
        self.old_heap_from_tables().or_else(|| {
            let readings = self.jvm.readings()?;
            Some(Space { used: readings.old_used?, most: readings.old_most? })
        })
    }

    /// The bytes of a G1 region, which is the least that it hands out.
    pub fn heap_region(&self) -> Option<u64> {
        self.follow(0, &["G1HeapRegion::GrainBytes|HeapRegion::GrainBytes"])
    }

    fn old_heap_from_tables(&self) -> Option<Space> {
        let heap = self.follow(0, &["Universe::_collectedHeap"]).filter(|heap| *heap != 0)?;
        let is_on = |flag| self.jvm.flag(flag) == Some(true);
        let whole = |used| Some(Space { used, most: self.jvm.size_flag("MaxHeapSize")? });
        if is_on("UseG1GC") {
            let regions = |set| {
                self.follow(heap, &[set, "G1HeapRegionSetBase::_length|HeapRegionSetBase::_length"]).or_else(
                    || self.follow(heap, &[set, "HeapRegionSetBase::_count", "HeapRegionSetCount::_length"]),
                )
            };
            // Only JDK 12 to 20 keep the objects from the CDS archive in regions of their own.
            let archived = regions("G1CollectedHeap::_archive_set").unwrap_or(0);
            let regions = regions("G1CollectedHeap::_old_set")?
                .saturating_add(regions("G1CollectedHeap::_humongous_set")?)
                .saturating_add(archived);
            whole(regions.checked_mul(self.heap_region()?)?)
        } else if is_on("UseParallelGC") {
            let old = self.follow(0, &["ParallelScavengeHeap::_old_gen"])?;
            let edge = |edge| self.follow(old, &["PSOldGen::_object_space", edge]);
            let used = edge("MutableSpace::_top")?
                .checked_sub(edge("MutableSpace::_bottom|ImmutableSpace::_bottom")?)?;
            Some(Space { used, most: self.follow(old, &["PSOldGen::_max_gen_size"])? })
        } else if is_on("UseShenandoahGC") {
            let in_generation = ["ShenandoahHeap::_global_generation", "ShenandoahGeneration::_used"];
            let space = whole(
                self.follow(heap, &["ShenandoahHeap::_used"])
                    .or_else(|| self.follow(heap, &in_generation))?,
            )?;
            // It keeps a twentieth for itself to copy objects into, and does not count the unused ends of regions.
            Some(Space { most: space.most - space.most / 10, ..space })
        } else if is_on("UseZGC") {
            whole(self.used_by_zgc(heap)?)
        } else if is_on("UseConcMarkSweepGC") || is_on("UseEpsilonGC") {
            None
        } else {
            self.tenured_generation(heap)
        }
    }

    fn used_by_zgc(&self, heap: u64) -> Option<u64> {
        // JDK 21 to 23 have two collectors of that name, and call the older one X.
        if self.jvm.flag("ZGenerational") == Some(false) {
            return self
                .follow(heap, &["XCollectedHeap::_heap", "XHeap::_page_allocator", "XPageAllocator::_used"]);
        }
        let in_allocator = |rest: &[&str]| {
            self.follow(heap, &[&["ZCollectedHeap::_heap", "ZHeap::_page_allocator"], rest].concat())
        };
        in_allocator(&["ZPageAllocator::_used"]).or_else(|| {
            // With NUMA there are several partitions, and the tables do not say how many.
            let first = in_allocator(&["ZPageAllocator::_partitions", "ZPerNUMAZPartition::_addr"]);
            self.follow(first.filter(|_| self.jvm.flag("UseNUMA") == Some(false))?, &["ZPartition::_used"])
        })
    }

    /// The serial collector's.
    fn tenured_generation(&self, heap: u64) -> Option<Space> {
        let old = self.follow(heap, &["SerialHeap::_old_gen|GenCollectedHeap::_old_gen"]).or_else(|| {
            // On JDK 8 it is the second of an array.
            self.jvm
                .memory
                .word(heap.checked_add(self.tables.place("GenCollectedHeap::_gens").ok()?)?.checked_add(8)?)
        })?;
        let edge = |edge| {
            self.follow(
                old,
                &["TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space", edge],
            )
        };
        Some(Space {
            used: edge("ContiguousSpace::_top")?
                .checked_sub(edge("ContiguousSpace::_bottom|Space::_bottom")?)?,
            most: self.follow(old, &["Generation::_reserved", "MemRegion::_word_size"])?.checked_mul(8)?,
        })
    }

    /// What is committed and what is reserved: for all but classes, and for classes if they have a space of their own.
    pub fn metaspace(&self) -> [Option<Space>; 2] {
        [0, 1].map(|which| {
            // A context starts with its name, and its list follows.
            let in_context =
                || self.jvm.memory.word(self.variable(symbol::CONTEXTS[which], 8)?.checked_add(8)?);
            let list = self.variable(symbol::LISTS[which], 8).or_else(in_context)?;
            let words = self.jvm.memory.words(list, 64)?;
            // A list has a few pointers and a flag, and then the words that it has reserved and committed. Those two
            // are whole pages, and far smaller than any pointer.
            let is_size = |words: u64| words.is_multiple_of(WORDS_A_PAGE) && words < 1 << 34;
            let sizes = words
                .windows(2)
                .find(|it| it[0] > 0 && it[0] >= it[1] && is_size(it[0]) && is_size(it[1]))?;
            Some(Space { used: 8 * sizes[1], most: 8 * sizes[0] })
        })
    }

    /// All of its segments together, since one that is full borrows from the others.
    pub fn code_cache(&self) -> Option<Space> {
        let (memory, fields) = (Paged::new(&self.jvm.memory), &self.jvm.layout.heaps);
        let block_length = self.tables.field("HeapBlock::Header::_length").ok()?;
        let mut space = Space { used: 0, most: 0 };
        for heap in super::code::heap_addresses(&memory, &self.jvm.layout)? {
            let edge = |edge| self.follow(heap, &["CodeHeap::_memory", edge]);
            let (start, committed) = (edge("VirtualSpace::_low")?, edge("VirtualSpace::_high")?);
            let reserved =
                edge("VirtualSpace::_high_boundary")?.checked_sub(start).filter(|it| *it <= 1 << 31)?;
            let segment =
                1_u64.checked_shl(fields.log2_segment.read(&memory, heap)? as u32).filter(|it| *it >= 32)?;
            space.most += reserved;
            // Blocks lie end to end, and what follows the last has never been written to.
            let mut block = start;
            while block < committed && block - start < reserved {
                let len = block_length.read(&memory, block)?.checked_mul(segment)?;
                if len == 0 || len > committed - block {
                    break;
                }
                space.used +=
                    if fields.block_used.read(&memory, block)? != 0 { len.min(reserved) } else { 0 };
                block += len;
            }
        }
        Some(space)
    }
}
