//! Makes a JVM's wait-for graph. The scheduler and the samples give each platform thread's state, and the heap gives the edges.

use fjbpf_model::event::{Presence, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::crews::{CURRENT, Roster, sleeping};
use crate::profile::aggregators::standing::Seen;
use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::rows::Reading;
use crate::profile::summary::{Awaits, Party, PartyState, Sleeping, Spot};

/// The heap is looked at less often than the scheduler is read, and with many JVMs far less.
const LOOK_HOLDS_FOR: Nanos = Nanos::millis(3000);
/// A pipe that has been full for less may only have a slow reader.
const FULL_FOR: Nanos = Nanos::millis(1000);
/// Fewer repeats can be chance.
const LEAST_REPEATS: u64 = 20;

pub fn rows(
    reading @ Reading { catalog, totals, .. }: Reading,
    process: ProcessIndex,
    roster: &Roster,
) -> Vec<Party> {
    let (mut parties, mut by_thread, mut described) =
        (Vec::new(), FxHashMap::default(), FxHashMap::default());
    for (thread, crew) in roster.members() {
        let is_alive = totals
            .threads
            .get(thread)
            .and_then(|it| it.life)
            .is_some_and(|(_, last)| roster.end - last <= CURRENT);
        if is_alive && totals.groups.blocked.contains_key(&thread) {
            let (state, time) = state(reading, thread, roster.end, &mut described);
            by_thread.insert(thread, parties.len());
            parties.push(Party {
                name: catalog.thread(thread).name.clone(),
                crew: Some(crew),
                state,
                time,
                awaits: None,
                blocked_child: blocked_child(reading, thread, roster.end),
            });
        }
    }
    let look = totals.standing.looks.get(&process).filter(|(time, _)| roster.end - *time <= LOOK_HOLDS_FOR);
    let Some((time, seen)) = look else { return parties };
    let mut by_id = FxHashMap::default();
    for it in seen {
        let place = it.thread.and_then(|thread| by_thread.get(&thread).copied()).unwrap_or_else(|| {
            parties.push(off_the_scheduler(reading, it, *time, roster));
            parties.len() - 1
        });
        by_id.insert(it.party.id, place);
    }
    for Seen { party, since, .. } in seen {
        let Some(it) = &party.awaits else { continue };
        let (waiter, from) = (by_id[&party.id], it.from.and_then(|id| by_id.get(&id).copied()));
        // One look is enough if the scheduler shows that both have slept from before it until the end.
        let slept = |place: usize| {
            let it = &parties[place];
            (place < by_thread.len() && it.sleeping().is_some() && it.time > roster.end - *time)
                .then_some(it.time)
        };
        let both_slept = slept(waiter).min(from.and_then(slept)).unwrap_or_default();
        let seen_for = both_slept.max(*time - *since);
        parties[waiter].awaits = Some(Awaits { kind: it.kind, class: it.class.clone(), from, seen_for });
    }
    parties
}

fn state(
    Reading { catalog, totals, .. }: Reading,
    thread: ThreadIndex,
    end: Nanos,
    described: &mut FxHashMap<StackId, Sleeping>,
) -> (PartyState, Nanos) {
    let (stacks, standing) = (catalog.stacks(), &totals.standing);
    let spent = totals.threads.get(thread);
    let running = standing.loops.get(&thread).filter(|it| end - it.end <= CURRENT);
    if let Some(it) = running.filter(|it| it.repeats >= LEAST_REPEATS.max(it.new_states)) {
        let detail = stacks.jdk_call(it.stack).map(|frame| frame.name.clone());
        return (
            PartyState::Spinning(Spot { place: stacks.place(it.stack), detail, ..Spot::default() }),
            it.end - it.since,
        );
    }
    // A process that exits wakes its threads.
    let goes_on = |may_go_on, until| may_go_on || spent.is_some_and(|spent| spent.died_in_sleep_at(until));
    match standing.sleeps.get(&thread).filter(|it| end - it.end <= CURRENT && goes_on(it.may_go_on, it.end)) {
        Some(it) => {
            let known = described.entry(it.stack).or_insert_with(|| sleeping(stacks, it.stack, it.wait));
            (PartyState::Asleep(Sleeping { wait: it.wait, ..known.clone() }), it.end - it.since)
        }
        None => (PartyState::Active, Nanos(0)),
    }
}

fn blocked_child(Reading { totals, .. }: Reading, thread: ThreadIndex, end: Nanos) -> Option<String> {
    let (since, last, pipe) = totals.standing.full_pipes.get(&thread)?;
    (end - *last <= CURRENT && *last - *since >= FULL_FOR)
        .then(|| format!("{} (pid {})", pipe.comm, pipe.child))
}

/// A thread that is unmounted or has ended, as the look at `time` found it.
fn off_the_scheduler(Reading { catalog, .. }: Reading, seen: &Seen, time: Nanos, roster: &Roster) -> Party {
    let virtual_name = || format!("virtual thread {}", seen.party.id);
    let (name, crew, state) = match (&seen.party.presence, seen.wait, seen.thread) {
        (Presence::Unmounted(stack), Some(wait), _) => {
            let state = PartyState::Asleep(sleeping(catalog.stacks(), *stack, wait));
            (virtual_name(), roster.of_virtual_threads(), state)
        }
        (Presence::Ended(name), ..) => (name.clone().unwrap_or_else(virtual_name), None, PartyState::Ended),
        (.., Some(thread)) => {
            (catalog.thread(thread).name.clone(), roster.crew_of(thread), PartyState::Active)
        }
        _ => (virtual_name(), None, PartyState::Active),
    };
    Party { name, crew, state, time: time - seen.since, awaits: None, blocked_child: None }
}
