//! Holds the one list of sections, which the report, the terminal view and the page all draw.
//!
//! A new section is a variant of [`Section`], a row of [`SECTIONS`] and a function in `tables` that makes its table.
//! All three then show it. The view and the page may also draw a section in a way of their own.

use fjbpf_analysis::profile::summary::Summary;

use super::table::Table;
use super::tables::{calls, graph, jvm, locks, memory, pools, processes, stacks, tasks, threads};

/// A group of sections: a tab of the view, and a run of sections on the page. The page has them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Findings,
    HotSpots,
    Tasks,
    Workers,
    Jvm,
    Processes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Section {
    Jvm,
    Findings,
    HotSpots,
    Calls,
    CallTimes,
    SlowCalls,
    Tasks,
    TaskGraph,
    Sizes,
    Depths,
    Workers,
    Timeline,
    Pools,
    Blocked,
    Locks,
    LongestWaits,
    Threads,
    Executors,
    Pinned,
    Scheduling,
    Wakeups,
    Gc,
    Collections,
    Memory,
    Live,
    NativeMemory,
    AllocatedClasses,
    AllocatingPlaces,
    ClassInits,
    Processes,
}

/// The section, its topic, its anchor on the page, its name within its tab of the view, and what makes its table.
struct Entry(Section, Topic, &'static str, &'static str, fn(&Summary) -> Table);

/// Every section, in the order of the report.
#[rustfmt::skip]
const SECTIONS: &[Entry] = &[
    Entry(Section::Findings,         Topic::Findings,  "findings",          "",                   graph::findings),
    Entry(Section::CallTimes,        Topic::HotSpots,  "call-times",        "times",              calls::times),
    Entry(Section::SlowCalls,        Topic::HotSpots,  "slow-calls",        "slow calls",         calls::slow),
    Entry(Section::Live,             Topic::Jvm,       "live",              "alive",              memory::live),
    Entry(Section::NativeMemory,     Topic::Jvm,       "native-memory",     "native",             memory::native),
    Entry(Section::Jvm,              Topic::Jvm,       "jvm",               "overview",           jvm::overview),
    Entry(Section::HotSpots,         Topic::HotSpots,  "hot-spots",         "methods",            stacks::hot_spots),
    Entry(Section::Calls,            Topic::HotSpots,  "calls",             "calls",              stacks::calls),
    Entry(Section::Blocked,          Topic::HotSpots,  "blocked",           "blocked",            threads::blocking),
    Entry(Section::Locks,            Topic::HotSpots,  "locks",             "locks",              locks::locks),
    Entry(Section::LongestWaits,     Topic::HotSpots,  "longest-waits",     "longest",            threads::longest_waits),
    Entry(Section::Threads,          Topic::HotSpots,  "threads",           "threads",            threads::groups),
    Entry(Section::Executors,        Topic::Workers,   "executors",         "executors",          threads::executors),
    Entry(Section::Tasks,            Topic::Tasks,     "tasks",             "types",              tasks::types),
    Entry(Section::TaskGraph,        Topic::Tasks,     "task-graph",        "work and span",      graph::roots),
    Entry(Section::Sizes,            Topic::Tasks,     "sizes",             "sizes",              graph::sizes),
    Entry(Section::Depths,           Topic::Tasks,     "depths",            "depths",             graph::depths),
    Entry(Section::Workers,          Topic::Workers,   "workers",           "states",             pools::workers),
    Entry(Section::Timeline,         Topic::Workers,   "timeline",          "timeline",           pools::timeline),
    Entry(Section::Pools,            Topic::Workers,   "pools",             "queues",             pools::pools),
    Entry(Section::Pinned,           Topic::Workers,   "pinned",            "pinned",             pools::pinned),
    Entry(Section::Scheduling,       Topic::Workers,   "scheduling",        "run queue",          pools::scheduling),
    Entry(Section::Wakeups,          Topic::Workers,   "wake-ups",          "wake-ups",           pools::wakeups),
    Entry(Section::Gc,               Topic::Jvm,       "gc",                "GC",                 jvm::gc),
    Entry(Section::Collections,      Topic::Jvm,       "collections",       "causes",             memory::collections),
    Entry(Section::Memory,           Topic::Jvm,       "memory",            "memory",             memory::parts),
    Entry(Section::AllocatedClasses, Topic::Jvm,       "allocated-classes", "allocated classes",  stacks::allocated_classes),
    Entry(Section::AllocatingPlaces, Topic::Jvm,       "allocating-places", "allocating places",  stacks::allocating_places),
    Entry(Section::ClassInits,       Topic::Jvm,       "class-inits",       "class initialisers", jvm::class_inits),
    Entry(Section::Processes,        Topic::Processes, "processes",         "",                   processes::by_cpu),
];

impl Section {
    /// What stays on the screen when a live view ends by itself.
    pub const BRIEF: [Self; 5] = [Self::Findings, Self::Jvm, Self::HotSpots, Self::Tasks, Self::Workers];

    /// Every section, in the order of the report.
    pub fn all() -> impl Iterator<Item = Self> {
        SECTIONS.iter().map(|entry| entry.0)
    }

    fn entry(self) -> &'static Entry {
        SECTIONS.iter().find(|entry| entry.0 == self).expect("every section has a row")
    }

    pub fn topic(self) -> Topic {
        self.entry().1
    }

    /// What follows the `#` in a link to it on the page.
    pub fn anchor(self) -> &'static str {
        self.entry().2
    }

    /// The section's name among the others of its topic. A section that is alone there has none.
    pub fn short_name(self) -> &'static str {
        self.entry().3
    }

    pub fn table(self, summary: &Summary) -> Table {
        self.entry().4(summary)
    }

    /// Whether it has rows or lines for each pool.
    pub fn is_by_pool(self) -> bool {
        matches!(self, Self::Workers | Self::Timeline | Self::Pools | Self::Scheduling | Self::Wakeups)
    }

    /// Whether it is made from the task log of `--exact`.
    pub fn needs_task_log(self) -> bool {
        matches!(self, Self::TaskGraph | Self::Sizes | Self::Depths)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_section_says_why_it_is_empty() {
        for section in Section::all() {
            let table = section.table(&Summary::default());
            assert!(table.is_empty() && !table.if_empty.is_empty(), "{section:?}");
        }
    }

    #[test]
    fn no_two_sections_share_an_anchor() {
        assert_eq!(Section::all().map(Section::anchor).collect::<HashSet<_>>().len(), SECTIONS.len());
    }
}
