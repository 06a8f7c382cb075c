//! Decides what each action does to the view.

use fjbpf_analysis::profile::{Frames, Measure, Pattern, Term};
use fjbpf_model::units::Nanos;

use super::View;
use crate::tui::cursor::Cursor;
use crate::tui::feed::Request;
use crate::tui::keys::{self, Action};
use crate::tui::page::TABS;
use crate::tui::prompt::{self, Prompt, Question};
use crate::tui::trail::Effect;

const LAST: Nanos = Nanos::millis(5000);

impl View {
    pub(super) fn find(&mut self, text: String) {
        if !text.is_empty() && !self.content.is_flame {
            self.cursor.unselect();
        }
        self.cursor.find = text;
        if self.content.is_flame { self.lay_out() } else { self.cursor.arrange(&self.content) }
    }

    fn next_found(&mut self, direction: isize) {
        let (pattern, rows) = (Pattern::search(&self.cursor.find), &self.content.table.rows);
        if !self.cursor.find.is_empty() {
            self.cursor.seek(&self.content, direction, |row| pattern.finds(&rows[row].name));
        }
    }

    fn edit(&mut self, mut prompt: Prompt, action: Action) {
        match action {
            Action::Open => return self.answer(prompt),
            Action::Type(letter) => prompt.text.push(letter),
            Action::Erase => drop(prompt.text.pop()),
            Action::EraseAll | Action::Back => prompt.text.clear(),
            _ => {}
        }
        if prompt.question == Question::Find {
            self.find(prompt.text.clone());
        }
        self.prompt = Some(prompt).filter(|_| action != Action::Back);
    }

    fn answer(&mut self, prompt: Prompt) {
        let text = prompt.text.trim();
        match (prompt.question, text.strip_prefix('!').map(str::trim)) {
            (Question::Find, _) if self.content.is_flame => self.next_found(1),
            (Question::Find, _) | (Question::Filter, Some("")) => {}
            (Question::Filter, None) if text.is_empty() => {}
            (Question::Filter, None) => self.step(
                &format!("with {text}"),
                Effect::Narrow(vec![Term::With(vec![Pattern::search(text)])]),
                self.page,
            ),
            (Question::Filter, Some(text)) => self.step(
                &format!("without {text}"),
                Effect::Narrow(vec![Term::Without(vec![Pattern::search(text)])]),
                self.page,
            ),
            (Question::Range, _) => match self.range(text) {
                Ok(range) => (self.part.from, self.part.to) = range,
                Err(problem) => (self.message, self.prompt) = (Some(problem), Some(prompt)),
            },
        }
    }

    /// The length of the whole run so far.
    pub fn length(&self) -> Nanos {
        self.figures().map_or(Nanos(0), |figures| figures.length)
    }

    /// The range that the user means by this text.
    pub fn range(&self, text: &str) -> Result<(Nanos, Option<Nanos>), String> {
        prompt::range(text, self.length(), &self.figures().map(|it| it.clock.clone()).unwrap_or_default())
    }

    fn shift_time(&mut self, direction: isize) {
        let (from, to, end) = (self.part.from, self.part.to, self.length());
        let length = to.unwrap_or(end).min(end) - from;
        if length == end {
            self.message = Some("This is the whole recording. Choose a range with t.".into());
            return;
        }
        let from = if direction > 0 { (from + length).min(end - length) } else { from - length };
        self.part.from = from;
        self.part.to = Some(from + length);
    }

    fn turn_measure(&mut self) {
        let has = |measure: &Measure| match measure {
            Measure::Alloc => self.summary().is_some_and(|it| it.allocations.is_some()),
            Measure::Live => self.summary().is_some_and(|it| it.follows_objects),
            Measure::NativeMemory => self.summary().is_some_and(|it| it.native_memory.is_some()),
            Measure::Cpu | Measure::OffCpu | Measure::Wall => true,
        };
        let turns = [
            Measure::Cpu,
            Measure::OffCpu,
            Measure::Wall,
            Measure::Alloc,
            Measure::Live,
            Measure::NativeMemory,
        ];
        let next = turns.into_iter().skip_while(|it| *it != self.measure).skip(1).find(has);
        self.weigh_by(next.unwrap_or(Measure::Cpu));
    }

    fn sort(&mut self, column: Option<usize>, reversed: bool) {
        self.cursor.sort = self.cursor.sort.and(column);
        self.cursor.reversed = reversed;
        self.cursor.arrange(&self.content);
    }

    fn scroll(&mut self, by: isize) {
        match &mut self.help {
            Some(scroll) => *scroll = scroll.saturating_add_signed(by),
            None => self.cursor.step(&self.content, by),
        }
    }

    /// Returns what the feed must do for it.
    pub fn act(&mut self, action: Action) -> Option<Request> {
        let before = self.part.clone();
        self.message = None;
        let request = match self.prompt.take() {
            Some(prompt) => {
                self.edit(prompt, action);
                None
            }
            None => self.browse(action),
        };
        (self.part.threads, self.part.call) =
            (self.trail.threads(), self.trail.call().map(|call| call.range));
        if self.is_live && (self.part != before || self.frozen.is_none()) {
            self.part.to = self.frozen;
        }
        request.or((self.part != before).then(|| Request::Show(self.part.clone())))
    }

    fn browse(&mut self, action: Action) -> Option<Request> {
        let turn = |from: usize, by: isize, count: usize| (from + count).wrapping_add_signed(by) % count;
        let ask = |question| Some(Prompt { question, text: String::new() });
        let Cursor { sort, reversed, .. } = self.cursor;
        match action {
            Action::Open if self.mode() & keys::ASKING != 0 => {
                return self.offer.could_be_read().then(|| Request::Attach(self.offer.take()));
            }
            Action::Attach => return Some(Request::Attach(self.offer.take())),
            Action::Save => return self.figures().map(|it| Request::Save(it.from + it.summary.duration_ns)),
            Action::Reset if self.frozen.is_some() => {
                self.message = Some("Unfreeze first, with space.".into())
            }
            Action::Reset => return Some(Request::Reset),
            Action::Tab(tab) => self.show_tab(tab),
            Action::TurnTab(by) => self.show_tab(turn(self.page.tab(), by, TABS.len())),
            Action::Page(page) => self.show_page(page),
            Action::TurnPage(by) => {
                let pages = self.pages();
                self.show_page(pages[turn(pages.iter().position(|it| *it == self.page)?, by, pages.len())]);
            }
            Action::Move(by) => self.scroll(by),
            Action::MovePages(by) => self.scroll(by * self.size.1.saturating_sub(2).max(1).cast_signed()),
            Action::Sideways(by) => {
                let (frames, from) = (&self.content.frames.0, self.cursor.selected()?);
                self.cursor.seek(&self.content, by, |row| frames[row].depth == frames[from].depth);
            }
            Action::Pick(row) if self.cursor.selected() != Some(row) => {
                self.cursor.select(&self.content, row)
            }
            Action::Open | Action::Pick(_) => self.open(false),
            Action::Callers => self.open(true),
            Action::Back => self.back(),
            Action::BackTo(len) => self.go(|view| view.trail.truncate(len).unwrap_or(view.page)),
            Action::Find => {
                self.prompt = Some(Prompt { question: Question::Find, text: self.cursor.find.clone() })
            }
            Action::NextFound(direction) => self.next_found(direction),
            Action::Filter => self.prompt = ask(Question::Filter),
            Action::TurnSort(by) => {
                self.sort(sort.map(|it| turn(it, by, self.content.table.columns.len() + 1)), false)
            }
            Action::SortBy(column) => self.sort(Some(column), sort == Some(column) && !reversed),
            Action::Reverse => self.sort(sort, !reversed),
            Action::Measure => self.turn_measure(),
            Action::Fold => self.go(|view| {
                view.fold = Some(!view.is_folded());
                view.trail.drop_zooms();
                view.page
            }),
            Action::Native => self.go(|view| {
                view.frames = if view.frames == Frames::All { Frames::Java } else { Frames::All };
                view.trail.drop_zooms();
                view.page
            }),
            Action::Idle => self.go(|view| {
                view.with_idle = !view.with_idle;
                view.page
            }),
            Action::Time | Action::ShiftTime(_) if self.trail.call().is_some() => {
                self.message = Some("This is the time of one call. Esc leaves it.".into())
            }
            Action::Time if self.is_live => self.part.last = self.part.last.xor(Some(LAST)),
            Action::Time => {
                self.prompt = ask(Question::Range);
                // A request for a chart would end the reading that the page waits for.
                return (self.chart().is_none() && !self.is_waiting())
                    .then(|| Request::Chart(self.charted()));
            }
            Action::ShiftTime(direction) => self.shift_time(direction),
            Action::Freeze => {
                self.frozen = self
                    .figures()
                    .filter(|_| self.frozen.is_none())
                    .map(|it| it.from + it.summary.duration_ns)
            }
            Action::Offer => {
                self.offer.ask(&self.shown.as_ref()?.1.summary, Nanos(0));
                let none = "There is no JVM with fork/join workers that is left to attach to.";
                self.message = self.offer.jvms.is_empty().then(|| none.into());
            }
            Action::Dismiss => self.offer.jvms.clear(),
            Action::Help => self.help = self.help.xor(Some(0)),
            Action::Type(_) | Action::Erase | Action::EraseAll | Action::Redraw | Action::Quit => {}
        }
        None
    }
}
