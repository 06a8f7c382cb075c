//! The tabs and their pages, each made from the narrowed figures.

mod calls;
mod flame;
mod tasks;
mod workers;

pub use flame::Frames;
pub use workers::MatrixRow;

use super::trail::Trail;
use crate::profile::summary::Summary;
use crate::profile::{Figures, Narrowed, Narrowing, Tree};
use crate::report::table::Table;
use crate::report::tables::{self, graph, jvm, pools, stacks};

pub const TABS: [&str; 7] = ["Hot spots", "Tasks", "Workers", "Flame", "JVM", "Findings", "Processes"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Page {
    Calls,
    Methods,
    Lines,
    Blocked,
    Tasks,
    Sizes,
    Depths,
    Graph,
    Timeline,
    States,
    Steals,
    Queues,
    Scheduling,
    Wakeups,
    Pinned,
    Flame,
    Inverted,
    Tree,
    Jvm,
    Gc,
    ClassInits,
    Findings,
    Processes,
}

/// In the order of [`Page`], each with its tab and its name.
const PAGES: [(Page, usize, &str); 23] = [
    (Page::Calls, 0, "callers and callees"),
    (Page::Methods, 0, "methods"),
    (Page::Lines, 0, "lines"),
    (Page::Blocked, 0, "blocked"),
    (Page::Tasks, 1, "types"),
    (Page::Sizes, 1, "sizes"),
    (Page::Depths, 1, "depths"),
    (Page::Graph, 1, "work and span"),
    (Page::Timeline, 2, "timeline"),
    (Page::States, 2, "states"),
    (Page::Steals, 2, "steals"),
    (Page::Queues, 2, "queues"),
    (Page::Scheduling, 2, "run queue"),
    (Page::Wakeups, 2, "wake-ups"),
    (Page::Pinned, 2, "pinned"),
    (Page::Flame, 3, "flame"),
    (Page::Inverted, 3, "inverted"),
    (Page::Tree, 3, "call tree"),
    (Page::Jvm, 4, "overview"),
    (Page::Gc, 4, "GC"),
    (Page::ClassInits, 4, "class initialisers"),
    (Page::Findings, 5, ""),
    (Page::Processes, 6, ""),
];

impl Page {
    pub fn of_tab(tab: usize) -> impl Iterator<Item = Self> {
        PAGES.iter().filter(move |it| it.1 == tab).map(|it| it.0)
    }

    pub fn tab(self) -> usize {
        PAGES[self as usize].1
    }

    pub fn name(self) -> &'static str {
        PAGES[self as usize].2
    }

    pub fn is_offered(self, summary: Option<&Summary>, has_method: bool) -> bool {
        match self {
            Self::Calls => has_method,
            Self::Pinned => summary
                .is_some_and(|it| it.pools.iter().any(|pool| pool.pinned.iter().flatten().next().is_some())),
            _ => true,
        }
    }

    pub fn is_tree(self) -> bool {
        matches!(self, Self::Flame | Self::Inverted | Self::Tree)
    }

    /// It follows the measure and the folding.
    pub fn weighs_stacks(self) -> bool {
        self.is_tree() || matches!(self, Self::Calls | Self::Methods | Self::Lines)
    }

    pub fn needs_methods(self) -> bool {
        matches!(self, Self::Calls | Self::Methods | Self::Jvm)
    }

    pub fn shares_zoom(self, other: Self) -> bool {
        self.is_tree() && other.is_tree() && (self == Self::Inverted) == (other == Self::Inverted)
    }

    /// The column that it is sorted by at first.
    pub fn order(self) -> Option<usize> {
        match self {
            Self::Flame | Self::Inverted | Self::Tree => None,
            Self::Timeline | Self::States | Self::Steals | Self::Scheduling | Self::Depths => Some(0),
            _ => Some(1),
        }
    }
}

/// All that a page is made from.
pub struct Choice<'a> {
    pub figures: &'a Figures,
    pub narrowed: &'a Narrowed,
    pub trail: &'a Trail,
    pub folded: bool,
    pub width: usize,
    pub find: &'a str,
}

impl Choice<'_> {
    fn tree(&self, folds_recursion: bool) -> Tree<'_> {
        self.figures.tree(self.narrowed, self.folded && folds_recursion)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A group's title.
    Label,
    /// A group's first row, which can be selected.
    Head,
    Item,
}

pub struct Content {
    pub table: Table,
    /// By row, its group and its standing there. Empty if there are no groups.
    groups: Vec<(usize, Standing)>,
    /// The row that is selected at first, if not the top one.
    pub home: Option<usize>,
    /// By row, on the pages of a tree.
    pub frames: Frames,
    pub is_flame: bool,
    /// By row, a thief's steals from each worker, or for a pool the workers' short names.
    pub matrix: Vec<MatrixRow>,
    /// Shown below the table if there is room.
    pub second: Option<Box<Content>>,
}

impl From<Table> for Content {
    fn from(table: Table) -> Self {
        Self {
            table,
            groups: Vec::new(),
            home: None,
            frames: Frames::default(),
            is_flame: false,
            matrix: Vec::new(),
            second: None,
        }
    }
}

impl Content {
    pub fn waiting() -> Self {
        or_else(Table::new("", "", &[""], []), "Waiting for the first samples.")
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn standing(&self, row: usize) -> (usize, Standing) {
        self.groups.get(row).copied().unwrap_or((0, Standing::Item))
    }
}

fn or_else(table: Table, if_empty: &'static str) -> Content {
    let if_empty = if table.lead.is_empty() { if_empty } else { "" };
    Table { if_empty, ..table }.into()
}

pub fn make(page: Page, choice: &Choice) -> Content {
    let (summary, narrowings) = (&choice.narrowed.summary, choice.trail.narrowings());
    let needs_exact = match summary.findings {
        None if !summary.jvms.is_empty() => {
            "These need every thread and task. Esc takes the last filter off."
        }
        _ => "These are measured only with --exact, and from the start of the run.",
    };
    let mut content = match page {
        Page::Calls => calls::callers_and_callees(choice),
        Page::Methods => stacks::hot_spots(summary).into(),
        Page::Lines => calls::lines(choice).into(),
        Page::Blocked => stacks::blocking(summary).into(),
        Page::Tasks => tasks::types(summary),
        Page::Sizes => or_else(graph::sizes(summary), needs_exact),
        Page::Depths => or_else(graph::depths(summary), needs_exact),
        Page::Graph => or_else(graph::roots(summary), needs_exact),
        Page::Timeline => workers::timeline(summary),
        Page::States => workers::by_pool(summary, pools::workers(summary)),
        Page::Steals => workers::steals(summary),
        Page::Queues => or_else(pools::pools(summary), pools::NO_WORKERS),
        Page::Scheduling => workers::by_pool(summary, pools::scheduling(summary)),
        Page::Wakeups => or_else(pools::wakeups(summary), "No worker has been woken."),
        Page::Pinned => {
            or_else(pools::pinned(summary), "No virtual thread has kept its carrier while it slept.")
        }
        Page::Flame | Page::Inverted => flame::graph(choice, page == Page::Inverted),
        Page::Tree => flame::call_tree(choice),
        Page::Jvm => jvm::of_the_busiest(summary, 1).into(),
        Page::Gc => or_else(
            jvm::gc(summary),
            "No collection has been seen. `fjbpf doctor` tells whether they can be.",
        ),
        Page::ClassInits => or_else(
            jvm::class_inits(summary),
            "No class was initialised. To see start-up, launch the JVM through fjbpf.",
        ),
        Page::Findings if summary.jvms.is_empty() => {
            or_else(graph::findings(summary), "No HotSpot JVM has been seen.")
        }
        Page::Findings if summary.findings.is_none() => or_else(graph::findings(summary), needs_exact),
        Page::Findings => graph::findings(summary).into(),
        Page::Processes => tables::processes(summary).into(),
    };
    let follows = |it: &Narrowing| match it {
        Narrowing::Process(_) => true,
        Narrowing::Pool(..) if page.tab() == Page::Timeline.tab() => true,
        Narrowing::Task(..) if matches!(page, Page::Blocked | Page::Sizes) => true,
        _ => page.weighs_stacks() || matches!(page, Page::Tasks | Page::Processes),
    };
    let caveat = match page {
        _ if !narrowings.iter().all(follows) => Some("Not all the filters can divide this page's figures."),
        Page::Tasks if narrowings.iter().any(Narrowing::splits_processes) => {
            Some("CPU and cycles are sampled, and filtered. The rest is of the whole type.")
        }
        Page::Tasks if choice.trail.thread().is_some() => Some("Counts and steals are of all threads."),
        _ => None,
    };
    content.table.notes.splice(..0, caveat.map(String::from));
    if page.weighs_stacks() && choice.narrowed.share == Some(0.0) {
        content.table.if_empty = "No stack passes the filters. Esc takes the last one off.";
    } else if page == Page::Tasks && !choice.trail.steps().is_empty() {
        content.table.if_empty = "No task passes the filters. Esc takes the last one off.";
    }
    content
}
