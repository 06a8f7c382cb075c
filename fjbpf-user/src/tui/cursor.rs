//! Keeps a page's order, search and selection, which outlast its figures.

use std::cmp::Ordering;

use fjbpf_analysis::profile::Pattern;
use fjbpf_model::text::natural_order;

use super::pages::{Content, Standing};

#[derive(Clone, Default)]
pub struct Cursor {
    /// 0 is the name, and the figures follow. `None` on a page whose order is its meaning.
    pub sort: Option<usize>,
    pub reversed: bool,
    pub find: String,
    /// The selected row's key, so that the selection follows it as rows move. Until there is one, it is the first.
    key: Option<String>,
    /// Where it was last, for when that row has gone.
    place: usize,
    /// The first line or level on the screen.
    pub scroll: usize,
    /// The rows to show, in order.
    pub shown: Vec<usize>,
}

impl Cursor {
    pub fn sorted_by(sort: Option<usize>) -> Self {
        Self { sort, ..Self::default() }
    }

    /// Keeps only the order.
    pub fn restart(&mut self) {
        *self = Self { reversed: self.reversed, ..Self::sorted_by(self.sort) };
    }

    pub fn arrange(&mut self, content: &Content) {
        let (rows, pattern) = (&content.table.rows, Pattern::search(&self.find));
        let keeps_all = self.find.is_empty() || content.is_flame;
        let is_shown = |row: &usize| {
            keeps_all || content.standing(*row).1 != Standing::Item || pattern.finds(&rows[*row].name)
        };
        self.shown = (0..rows.len()).filter(is_shown).collect();
        self.sort = self.sort.map(|sort| sort.min(content.table.columns.len()));
        if let Some(sort) = self.sort {
            self.shown.sort_by(|a, b| {
                let order = match sort.checked_sub(1) {
                    None => natural_order(&rows[*a].name, &rows[*b].name),
                    Some(column) => {
                        let cells = rows[*a].cells.iter().zip(&rows[*b].cells).skip(column);
                        cells.map(|(a, b)| a.order(*b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
                    }
                };
                content.standing(*a).cmp(&content.standing(*b)).then(if self.reversed {
                    order.reverse()
                } else {
                    order
                })
            });
        }
        let key = self.key.as_ref().or(content.home.map(|home| &rows[home].key));
        let found = self.shown.iter().position(|row| Some(&rows[*row].key) == key);
        self.place = found
            .or_else(|| self.nearest(content, if self.key.is_some() { self.place } else { 0 }, 1))
            .unwrap_or(0);
    }

    /// The place of the first row that can be selected, from there in that direction or else in the other.
    fn nearest(&self, content: &Content, from: usize, direction: isize) -> Option<usize> {
        let from = from.min(self.shown.len().checked_sub(1)?);
        let can_be = |place: &usize| content.standing(self.shown[*place]).1 != Standing::Label;
        let (after, before) = ((from..self.shown.len()).find(can_be), (0..=from).rfind(can_be));
        if direction > 0 { after.or(before) } else { before.or(after) }
    }

    /// The selected row's place among those shown.
    pub fn place(&self) -> usize {
        self.place
    }

    pub fn selected(&self) -> Option<usize> {
        self.shown.get(self.place).copied()
    }

    pub fn select(&mut self, content: &Content, row: usize) {
        if let Some(place) = self.shown.iter().position(|it| *it == row) {
            self.place = place;
            self.key = Some(content.table.rows[row].key.clone());
        }
    }

    pub fn unselect(&mut self) {
        self.key = None;
    }

    pub fn step(&mut self, content: &Content, by: isize) {
        let to = match content.is_flame {
            true => self.selected().map(|frame| content.frames.climb(frame, by)),
            false => {
                self.nearest(content, self.place.saturating_add_signed(by), by).map(|place| self.shown[place])
            }
        };
        if let Some(row) = to {
            self.select(content, row);
        }
    }

    /// To the next row in that direction for which `is_wanted` holds, around the end if need be.
    pub fn seek(&mut self, content: &Content, direction: isize, is_wanted: impl Fn(usize) -> bool) {
        let count = self.shown.len();
        let mut places = (1..=count)
            .map(|steps| if direction > 0 { self.place + steps } else { self.place + count - steps });
        if let Some(place) = places.find(|place| is_wanted(self.shown[place % count])) {
            self.select(content, self.shown[place % count]);
        }
    }

    /// Scrolls so that line `line` of `lines` is among the `height` on the screen.
    pub fn reveal(&mut self, line: usize, lines: usize, height: usize) -> usize {
        // The line above stays in sight, since it may be the heading.
        let highest = line.saturating_sub(usize::from(height > 1));
        self.scroll = self
            .scroll
            .min(lines.saturating_sub(height))
            .min(highest)
            .max((line + 1).saturating_sub(height.max(1)));
        self.scroll
    }
}
