//! Makes a page's content from the narrowed figures.

mod calls;
mod flame;
mod lock;
mod tasks;
mod workers;

use fjbpf_analysis::profile::{Figures, Narrowed, Term, Tree};
use fjbpf_report::report::sections::{Section, Topic};
use fjbpf_report::report::table::{Cell, Table};
use fjbpf_report::report::tables::jvm;
pub use flame::Frames;
pub use workers::MatrixRow;

use super::page::Page;
use super::trail::Trail;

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
        Table::new("", "", &[""], []).or_say("Waiting for the first samples.").into()
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn standing(&self, row: usize) -> (usize, Standing) {
        self.groups.get(row).copied().unwrap_or((0, Standing::Item))
    }
}

/// Most sections are shown as the report's table. These others gain from the screen, or speak of its keys.
fn section(section: Section, choice: &Choice) -> Content {
    let summary = &choice.narrowed.summary;
    let needs_whole_process = section.needs_task_log() || section == Section::Findings;
    match section {
        Section::Tasks => tasks::types(summary),
        Section::Timeline => workers::timeline(summary),
        Section::Workers | Section::Scheduling => workers::by_pool(summary, section.table(summary)),
        Section::Jvm => jvm::of_the_busiest(summary, 1).into(),
        Section::Findings if summary.jvms.is_empty() => {
            section.table(summary).or_say("No HotSpot JVM has been seen.").into()
        }
        _ if needs_whole_process && summary.findings.is_none() && !summary.jvms.is_empty() => section
            .table(summary)
            .or_say("These need every thread and task. Esc takes the last filter off.")
            .into(),
        _ => section.table(summary).into(),
    }
}

pub fn make(page: Page, choice: &Choice) -> Content {
    let (summary, terms) = (&choice.narrowed.summary, choice.trail.terms());
    let mut content = match page {
        Page::Section(it) => section(it, choice),
        Page::Callers => calls::callers_and_callees(choice),
        Page::Lock => lock::holders_and_waiters(choice),
        Page::Lines => calls::lines(choice).into(),
        Page::Steals => workers::steals(summary),
        Page::Flame | Page::Inverted => flame::graph(choice, page == Page::Inverted),
        Page::Tree => flame::call_tree(choice),
    };
    let follows = |it: &Term| match it {
        Term::Processes(_) => {
            !matches!(page, Page::Section(Section::AllocatedClasses | Section::AllocatingPlaces))
        }
        Term::Pool(_) if page.topic() == Some(Topic::Workers) => true,
        Term::Tasks(_)
            if matches!(page, Page::Section(Section::Blocked | Section::LongestWaits | Section::Sizes)) =>
        {
            true
        }
        Term::Blocked { .. } if page.lists_waits() => true,
        _ => page.weighs_stacks() || matches!(page, Page::TASKS | Page::PROCESSES),
    };
    let caveat = match page {
        _ if !terms.iter().all(follows) => Some("Not all the filters can divide this page's figures."),
        Page::TASKS if terms.iter().any(Term::splits_processes) => {
            Some("CPU and cycles are sampled, and filtered. The rest is of the whole type.")
        }
        Page::TASKS if choice.trail.threads().is_some() => Some("Counts and steals are of all threads."),
        _ => None,
    };
    content.table.notes.splice(..0, caveat.map(String::from));
    if page.weighs_stacks() && choice.narrowed.unjudged >= 0.01 {
        let share = Cell::Share(choice.narrowed.unjudged).text();
        content
            .table
            .notes
            .insert(0, format!("The filters could not judge {share} of all, whose stacks are cut short."));
    }
    if page.weighs_stacks() && choice.narrowed.share == Some(0.0) {
        content.table.if_empty = "No stack passes the filters. Esc takes the last one off.";
    } else if page == Page::TASKS && !choice.trail.steps().is_empty() {
        content.table.if_empty = "No task passes the filters. Esc takes the last one off.";
    }
    content
}
