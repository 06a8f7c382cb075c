//! Reads how full a JVM's Metaspace and code cache are at this moment, and whether it is at a safepoint.
//!
//! The performance counters are no help for most of that: they are set only at collections, and can be switched off.

use rustc_hash::FxHashMap;

use super::{HotSpot, SafepointState, Space};
use crate::{Memory, Paged};

/// Variables that the tables for debuggers leave out, by their names in the library's symbol table.
mod symbol {
    pub use crate::SAFEPOINT_STATE;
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

/// The address of each of [`Usage::SYMBOLS`] that a JVM has.
pub type Variables = FxHashMap<String, u64>;

pub struct Usage {
    pub jvm: HotSpot,
    variables: Variables,
}

impl Usage {
    /// The variables to look up in the library's symbol table.
    pub const SYMBOLS: [&str; 9] = symbol::ALL;

    pub fn new(jvm: HotSpot, variables: Variables) -> Self {
        Self { jvm, variables }
    }

    fn variable(&self, name: &str, width: u64) -> Option<u64> {
        self.jvm.memory.number(*self.variables.get(name)?, width)
    }

    /// Whether its threads are stopped, or are being asked to stop. `None` if the library has no symbols.
    pub fn is_at_safepoint(&self) -> Option<bool> {
        Some(
            self.jvm.safepoint_state(*self.variables.get(symbol::SAFEPOINT_STATE)?)?
                != SafepointState::Running,
        )
    }

    /// Not in native code or the JVM's own, and not blocked.
    pub fn is_in_java(&self, java_thread: u64) -> bool {
        let place = self.jvm.tables.place("JavaThread::_thread_state").ok();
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
        let fields =
            self.jvm.memory.words(java_thread, self.jvm.tables.size("JavaThread").ok()?.min(4096))?;
        let place = fields.iter().position(|word| *word == page)?;
        let pointer = java_thread + 8 * place as u64;
        // From JDK 16 on, returns and the interpreter poll the word before it.
        Some([pointer].into_iter().chain(newest.map(|_| pointer - 8)).collect())
    }

    /// The JVM stops compiling when its code cache is full.
    pub fn has_stopped_compiling(&self) -> Option<bool> {
        Some(self.variable(symbol::COMPILER_STATE, 4)? != COMPILER_RUNS)
    }

    /// See [`HotSpot::metaspace`].
    pub fn metaspace(&self) -> [Option<Space>; 2] {
        self.jvm.metaspace(&self.variables)
    }

    /// All of its segments together, since one that is full borrows from the others.
    pub fn code_cache(&self) -> Option<Space> {
        let (memory, fields) = (Paged::new(&self.jvm.memory), &self.jvm.layout.heaps);
        let block_length = self.jvm.tables.field("HeapBlock::Header::_length").ok()?;
        let mut space = Space { used: 0, most: 0 };
        for heap in super::code::heap_addresses(&memory, &self.jvm.layout)? {
            let edge = |edge| self.jvm.follow(heap, &["CodeHeap::_memory", edge]);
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

impl HotSpot {
    /// What is committed and what is reserved: for all but classes, and for classes if they have a space of their own.
    pub fn metaspace(&self, variables: &Variables) -> [Option<Space>; 2] {
        let variable = |name| self.memory.word(*variables.get(name)?);
        [0, 1].map(|which| {
            // A context starts with its name, and its list follows.
            let in_context = || self.memory.word(variable(symbol::CONTEXTS[which])?.checked_add(8)?);
            let list = variable(symbol::LISTS[which]).or_else(in_context)?;
            let words = self.memory.words(list, 64)?;
            // A list has a few pointers and a flag, and then the words that it has reserved and committed. Those two
            // are whole pages, and far smaller than any pointer.
            let is_size = |words: u64| words.is_multiple_of(WORDS_A_PAGE) && words < 1 << 34;
            let sizes = words
                .windows(2)
                .find(|it| it[0] > 0 && it[0] >= it[1] && is_size(it[0]) && is_size(it[1]))?;
            Some(Space { used: 8 * sizes[1], most: 8 * sizes[0] })
        })
    }
}
