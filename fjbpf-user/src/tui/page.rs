//! Names the view's pages, and says which tab each is on. `pages` makes their content.

use fjbpf_analysis::profile::Figures;
use fjbpf_report::report::sections::{Section, Topic};

/// Each tab's name, and the topic whose sections it shows.
pub const TABS: [(&str, Option<Topic>); 7] = [
    ("Hot spots", Some(Topic::HotSpots)),
    ("Tasks", Some(Topic::Tasks)),
    ("Workers", Some(Topic::Workers)),
    ("Flame", None),
    ("JVM", Some(Topic::Jvm)),
    ("Findings", Some(Topic::Findings)),
    ("Processes", Some(Topic::Processes)),
];

/// A section of the report, or a page that only the view has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Page {
    Section(Section),
    Callers,
    /// One lock's holders and waiters.
    Lock,
    Lines,
    Steals,
    Flame,
    Inverted,
    Tree,
}

/// Whether the user has drilled down to one of these.
#[derive(Clone, Copy)]
pub struct Opened {
    pub method: bool,
    pub lock: bool,
}

/// These pages come first on their tabs, in this order. Any other section follows, in the order of the report.
const FIRST: [Page; 26] = [
    Page::Callers,
    Page::Lock,
    Page::METHODS,
    Page::Lines,
    Page::BLOCKED,
    Page::Section(Section::Locks),
    Page::Section(Section::LongestWaits),
    Page::Section(Section::Threads),
    Page::TASKS,
    Page::Section(Section::Sizes),
    Page::Section(Section::Depths),
    Page::TIMELINE,
    Page::EXECUTORS,
    Page::Section(Section::Workers),
    Page::Steals,
    Page::Section(Section::Pools),
    Page::Section(Section::Scheduling),
    Page::Section(Section::Wakeups),
    Page::Flame,
    Page::Inverted,
    Page::Tree,
    Page::Section(Section::Jvm),
    Page::Section(Section::Gc),
    Page::Section(Section::Collections),
    Page::Section(Section::Memory),
    Page::Section(Section::ClassInits),
];

impl Page {
    pub const METHODS: Self = Self::Section(Section::HotSpots);
    pub const BLOCKED: Self = Self::Section(Section::Blocked);
    pub const TASKS: Self = Self::Section(Section::Tasks);
    pub const TIMELINE: Self = Self::Section(Section::Timeline);
    pub const EXECUTORS: Self = Self::Section(Section::Executors);
    pub const FINDINGS: Self = Self::Section(Section::Findings);
    pub const PROCESSES: Self = Self::Section(Section::Processes);

    pub fn of_tab(tab: usize) -> impl Iterator<Item = Self> {
        let others = Section::all().map(Self::Section).filter(|page| !FIRST.contains(page));
        FIRST.into_iter().chain(others).filter(move |page| page.tab() == tab)
    }

    pub fn topic(self) -> Option<Topic> {
        match self {
            Self::Section(section) => Some(section.topic()),
            Self::Callers | Self::Lock | Self::Lines => Some(Topic::HotSpots),
            Self::Steals => Some(Topic::Workers),
            Self::Flame | Self::Inverted | Self::Tree => None,
        }
    }

    pub fn tab(self) -> usize {
        TABS.iter().position(|(_, topic)| *topic == self.topic()).expect("every topic has a tab")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Section(section) => section.short_name(),
            Self::Callers => "callers and callees",
            Self::Lock => "holders",
            Self::Lines => "lines",
            Self::Steals => "steals",
            Self::Flame => "flame",
            Self::Inverted => "inverted",
            Self::Tree => "call tree",
        }
    }

    /// A page that most runs have nothing for is left out of its tab until there is something.
    pub fn is_offered(self, figures: Option<&Figures>, opened: Opened) -> bool {
        match self {
            Self::Callers => opened.method,
            Self::Lock => opened.lock,
            Self::Section(Section::Executors) => {
                figures.is_some_and(|it| it.summary.executors.iter().flatten().next().is_some())
            }
            Self::Section(Section::Calls) => figures.is_some_and(Figures::has_calls),
            Self::Section(Section::AllocatedClasses | Section::AllocatingPlaces) => {
                figures.is_some_and(|it| it.summary.allocations.is_some())
            }
            Self::Section(Section::Collections | Section::Memory) => {
                figures.is_some_and(|it| it.summary.jvms.iter().any(|jvm| jvm.memory.is_some()))
            }
            Self::Section(Section::Live) => figures.is_some_and(|it| it.summary.follows_objects),
            Self::Section(Section::NativeMemory) => {
                figures.is_some_and(|it| it.summary.native_memory.is_some())
            }
            Self::Section(Section::CallTimes | Section::SlowCalls) => {
                figures.is_some_and(|it| it.summary.slow_calls.is_some())
            }
            Self::Section(Section::Pinned) => figures.is_some_and(|it| {
                it.summary.pools.iter().any(|pool| pool.pinned.iter().flatten().next().is_some())
            }),
            _ => true,
        }
    }

    pub fn is_tree(self) -> bool {
        matches!(self, Self::Flame | Self::Inverted | Self::Tree)
    }

    /// Whether it follows the chosen measure and the folding.
    pub fn weighs_stacks(self) -> bool {
        self.is_tree() || matches!(self, Self::Callers | Self::METHODS | Self::Lines)
    }

    pub fn lists_waits(self) -> bool {
        matches!(self, Self::Section(Section::Blocked | Section::LongestWaits))
    }

    pub fn needs_methods(self) -> bool {
        matches!(self, Self::Callers | Self::Section(Section::HotSpots | Section::Calls | Section::Jvm))
    }

    pub fn shares_zoom(self, other: Self) -> bool {
        self.is_tree() && other.is_tree() && (self == Self::Inverted) == (other == Self::Inverted)
    }

    /// The column that it is sorted by at first, where 0 is the name.
    pub fn order(self) -> Option<usize> {
        match self {
            Self::Flame
            | Self::Inverted
            | Self::Tree
            | Self::Lock
            | Self::Section(Section::Locks | Section::Memory) => None,
            Self::Steals
            | Self::Section(Section::Timeline | Section::Workers | Section::Scheduling | Section::Depths) => {
                Some(0)
            }
            _ => Some(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_section_of_the_report_is_on_one_tab() {
        let pages: Vec<_> = (0..TABS.len()).flat_map(Page::of_tab).collect();
        for section in Section::all() {
            assert_eq!(
                pages.iter().filter(|page| **page == Page::Section(section)).count(),
                1,
                "{section:?}"
            );
        }
    }
}
