//! Pairs the beginnings and ends of a JVM's activities, and reports the long ones in parts while they last.

use fjbpf_hotspot::SafepointState;
use fjbpf_model::event::{Activity, ActivityKind};
use fjbpf_model::units::{Nanos, Tid};
use rustc_hash::FxHashMap;

/// Activities whose ends were lost must not pile up.
const MAX_NESTING: usize = 256;
/// An activity that has lasted this long is reported in parts while it goes on.
const LONG: Nanos = Nanos::millis(100);
/// A JVM that is exiting stays at a last safepoint for up to a third of a second. If its state cannot be read, that is
/// told from a safepoint that is not reached only by its length.
const LONGER_THAN_AN_EXIT: Nanos = Nanos::millis(1000);
pub const UNKNOWN: &str = "[unknown]";

#[derive(Default)]
pub struct Activities {
    /// Each thread's unfinished ones, outermost first.
    open: FxHashMap<Tid, Vec<Activity>>,
    has_seen_safepoint: bool,
    /// Since when the JVM has been found at a safepoint that began before the probes were in.
    unseen_since: Option<Nanos>,
}

/// An operation with no safepoint around it stops nothing, and one inside another is part of that.
fn counts(kind: ActivityKind, outer: Option<&Activity>) -> bool {
    kind != ActivityKind::Operation || outer.is_some_and(|it| it.kind == ActivityKind::Safepoint)
}

impl Activities {
    pub fn begin(&mut self, tid: Tid, kind: ActivityKind, name: String, time: Nanos) {
        self.has_seen_safepoint |= kind == ActivityKind::Safepoint;
        let open = self.open.entry(tid).or_default();
        // Only these nest. Any other that is still open lost its end, as a compilation that fails may.
        if !matches!(kind, ActivityKind::ClassInit | ActivityKind::Operation) || open.len() >= MAX_NESTING {
            open.clear();
        }
        open.push(Activity { tid, kind, name, start: time, end: time, nested: Nanos(0), earlier: None });
    }

    pub fn end(&mut self, tid: Tid, kind: ActivityKind, time: Nanos) -> Option<Activity> {
        self.has_seen_safepoint |= kind == ActivityKind::Safepoint;
        let open = self.open.get_mut(&tid)?;
        open.truncate(open.iter().rposition(|activity| activity.kind == kind)? + 1);
        let activity = Activity { end: time, ..open.pop()? };
        let counts = counts(kind, open.last());
        match open.last_mut() {
            Some(outer) if counts => outer.nested += time - activity.start,
            Some(_) => {}
            None => drop(self.open.remove(&tid)),
        }
        counts.then_some(activity)
    }

    pub fn forget(&mut self) {
        self.open.clear();
    }

    /// The parts up to `time` of those that have lasted long, each before the one that it is nested in.
    pub fn parts(
        &mut self,
        time: Nanos,
        state: Option<SafepointState>,
        vm_thread: impl FnOnce() -> Option<Tid>,
    ) -> Vec<Activity> {
        self.adopt_earlier_safepoint(time, state, vm_thread);
        let mut parts = Vec::new();
        for open in self.open.values_mut() {
            let Some(outermost) = open.first() else { continue };
            let lasted = |least: Nanos| outermost.earlier.is_some() || time - outermost.start >= least;
            let is_due = match (outermost.kind, state) {
                (ActivityKind::ClassInit, _) => lasted(LONG),
                (ActivityKind::Safepoint, Some(SafepointState::Reaching)) => lasted(LONG),
                (ActivityKind::Safepoint, Some(SafepointState::Reached)) => open.len() > 1 && lasted(LONG),
                (ActivityKind::Safepoint, None) => lasted(LONGER_THAN_AN_EXIT),
                _ => false,
            };
            let mut inner = Nanos(0);
            for place in (0..open.len()).rev().filter(|_| is_due) {
                let is_counted = counts(open[place].kind, open[..place].last());
                let activity = &mut open[place];
                if !is_counted || activity.start >= time {
                    continue;
                }
                let part = Activity { end: time, nested: activity.nested + inner, ..activity.clone() };
                inner = time - part.start;
                activity.earlier = Some(part.earlier.unwrap_or_default() + (inner - part.nested));
                activity.start = time;
                activity.nested = Nanos(0);
                parts.push(part);
            }
        }
        parts
    }

    /// Adopts a safepoint that began before the probes were in. It must be there at two readings in a row, and counts
    /// from the first.
    fn adopt_earlier_safepoint(
        &mut self,
        time: Nanos,
        state: Option<SafepointState>,
        vm_thread: impl FnOnce() -> Option<Tid>,
    ) {
        if self.has_seen_safepoint || state.is_none_or(|state| state == SafepointState::Running) {
            self.unseen_since = None;
        } else if let Some((since, tid)) = self.unseen_since.zip(vm_thread()) {
            self.begin(tid, ActivityKind::Safepoint, String::new(), since);
            if state == Some(SafepointState::Reached) {
                self.begin(tid, ActivityKind::Operation, UNKNOWN.into(), since);
            }
        } else {
            self.unseen_since.get_or_insert(time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_safepoint_comes_in_parts_that_add_up_and_the_one_at_exit_does_not_come() {
        let (mut all, tid, ms) = (Activities::default(), Tid(1), Nanos::millis);
        let read = |all: &mut Activities, time, state| all.parts(ms(time), Some(state), || None);
        all.begin(tid, ActivityKind::Safepoint, String::new(), ms(0));
        let mut parts = read(&mut all, 250, SafepointState::Reaching);
        all.begin(tid, ActivityKind::Operation, "Dump".into(), ms(300));
        parts.extend(read(&mut all, 500, SafepointState::Reached));
        parts.extend(
            [ActivityKind::Operation, ActivityKind::Safepoint]
                .map(|kind| all.end(tid, kind, ms(600)).unwrap()),
        );
        let own = |it: &Activity| {
            (it.name.len(), it.earlier.map(|it| it.0 / ms(1).0), (it.end - it.start - it.nested).0 / ms(1).0)
        };
        assert_eq!(
            parts.iter().map(own).collect::<Vec<_>>(),
            [(0, None, 250), (4, None, 200), (0, Some(250), 50), (4, Some(200), 100), (0, Some(300), 0)]
        );
        all.begin(tid, ActivityKind::Safepoint, String::new(), ms(700));
        assert_eq!(read(&mut all, 1000, SafepointState::Reached), []);
    }
}
