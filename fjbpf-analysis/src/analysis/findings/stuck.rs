//! Finds work that waits, or spins, where nothing that can run will end that.
//!
//! Each waiting thread is followed along the wait-for graph to the end of its chain, the *root*. The root tells whether it is stuck:
//!
//! ```text
//!   a cycle, a thread that spins, or a child that cannot write always
//!   a thread that has ended or is idle, or is asleep for good  if the chain leads to it through a lock
//!   a worker of an executor whose workers all wait             if tasks are queued behind them
//!   a wait for a result, a permit or room, which has no owner  if nothing else in the JVM could end it
//! ```

use std::collections::BTreeMap;

use fjbpf_common::frameworks::Meaning as M;
use fjbpf_model::event::AwaitedKind;
use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at, at_call, counted, one};
use super::{Draft, Kind};
use crate::profile::WaitKind;
use crate::profile::summary::{Blocking, CrewKind, Party, PartyState, Sleeping};

/// A cycle or a lost lock is certain once it has been seen twice. For anything else, nothing must have moved for the second time.
const SEEN_TWICE: Nanos = Nanos::millis(300);
const STILL_FOR: Nanos = Nanos::millis(2000);
/// A JVM that keeps less of a CPU busy is doing nothing but its housekeeping.
const QUIET: f64 = 0.03;
/// If one sample of the virtual threads stands for more nanoseconds than this, a few that are at work may go unseen.
const COARSEST_GRAIN: f64 = 5e8;
const MOST_LINKS_TOLD: usize = 6;
const ONE_AT_A_TIME: &str =
    "Give the first connection or permit back before that call asks for a second, or let it use the first.";

/// Why a chain will not move.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Cycle,
    Spins,
    /// The root waits for a child process, which waits for the JVM to read its output.
    FullPipe,
    /// The lock's holder has ended, or has gone back to waiting for work.
    LostLock,
    /// The holder is asleep with the lock.
    HolderWaits,
    /// Every worker of the root's crew waits, or the root is an event loop.
    NoWorkerLeft,
    /// The root's wait has no owner, and nobody is left who could end it.
    NobodyLeft,
}

/// Threads by their places in the graph, each of which waits for the next.
struct Chain(Vec<usize>);

struct Graph<'a> {
    case: &'a Case<'a>,
    parties: &'a [Party],
    /// By crew: whether all of its workers stand still, with tasks queued behind them.
    starved: Vec<bool>,
    /// How many stand still at each place.
    crowds: BTreeMap<Option<&'a str>, usize>,
    is_quiet: bool,
    /// Some thread waits for connections; some thread waits for time to pass.
    listens: bool,
    has_timers: bool,
}

pub fn find(case: &Case) -> Vec<Draft> {
    if !case.evidence.shows_standstills {
        return Vec::new();
    }
    let graph = Graph::new(case);
    // Chains that end for one reason at one line are one finding.
    let mut found = BTreeMap::<_, Vec<Chain>>::new();
    for (reason, chain) in (0..graph.parties.len()).filter_map(|start| graph.follow(start)) {
        let root = graph.root(reason, &chain);
        let place =
            if reason == Reason::LostLock { &graph.parties[chain.0[chain.0.len() - 2]] } else { root };
        found.entry((reason, place_of(place))).or_default().push(chain);
    }
    // Waits with no owner are most likely held up by whatever else is stuck.
    let has_cause = found.keys().any(|(reason, _)| *reason < Reason::NobodyLeft);
    let (mut drafts, mut told, mut told_places) = (Vec::<Draft>::new(), Vec::new(), Vec::new());
    for ((reason, place), chains) in found {
        let root = graph.root(reason, &chains[0]);
        // Not every thread of a crowd at a lock is followed to the holder.
        let is_in_crowd =
            root.sleeping().is_some_and(|it| it.wait.kind.can_be_held()) && told_places.contains(&place);
        let follows = reason == Reason::NobodyLeft && has_cause
            || reason != Reason::Cycle && (told.contains(&root.crew) || is_in_crowd);
        let crews: Vec<_> =
            chains.iter().flat_map(|chain| &chain.0).filter_map(|it| graph.parties[*it].crew).collect();
        told_places.extend(chains.iter().map(|chain| place_of(&graph.parties[chain.0[0]])));
        told.extend(crews.iter().copied().map(Some));
        match drafts.first_mut().filter(|_| follows) {
            Some(cause) => cause.crews.extend(crews),
            None => drafts.push(graph.draft(reason, place, &chains, crews)),
        }
    }
    drafts
}

fn place_of(party: &Party) -> Option<&str> {
    match &party.state {
        PartyState::Asleep(sleeping) => sleeping.place.as_deref(),
        PartyState::Spinning(spot) => spot.place.as_deref(),
        PartyState::Active | PartyState::Ended => None,
    }
}

/// Its sleep, if it has work and has not moved for long.
fn still(party: &Party) -> Option<&Sleeping> {
    party.sleeping().filter(|it| party.time >= STILL_FOR && !it.wait.idle)
}

fn spins(party: &Party) -> bool {
    matches!(party.state, PartyState::Spinning(_)) && party.time >= STILL_FOR
}

/// Whether it waits for something that it needs for its work. A wait for an element or a signal may be a wait for work.
fn wants_resource(it: &Sleeping) -> bool {
    it.wait.kind == WaitKind::Permit
        || it.calls.contains(M::PUT)
        || it.frames.contains(M::BORROW) && it.wait.kind != WaitKind::Io
}

/// Only a few virtual threads are parties, so one that is at work is seldom among them. It is known from the samples of their
/// waits, if it is of one of these task types, and if a carrier has lately run at all.
fn virtual_work_may_go_on(case: &Case, is_of_interest: impl Fn(&Option<String>) -> bool) -> bool {
    let is_in_pool =
        |it: &&Party| it.crew.is_some_and(|crew| matches!(case.crew(crew).kind, CrewKind::Pool(_)));
    let is_under_way = |it: &Blocking| {
        matches!(it.wait.kind, WaitKind::Io | WaitKind::Sleep) && !it.wait.idle && is_of_interest(&it.task)
    };
    let is_coarse =
        virtual_waits(case).next().is_some() && case.summary.blocking_grain > Some(COARSEST_GRAIN);
    case.evidence.parties.iter().filter(is_in_pool).any(|it| it.time < STILL_FOR)
        && (is_coarse || virtual_waits(case).any(is_under_way))
}

fn virtual_waits<'a>(case: &'a Case) -> impl Iterator<Item = &'a Blocking> {
    case.summary.blocking.iter().flatten().filter(|it| it.pid == case.jvm.pid && it.wait.is_virtual)
}

impl<'a> Graph<'a> {
    fn new(case: &'a Case<'a>) -> Self {
        let parties = &case.evidence.parties[..];
        // A worker in a sleep of set length will go on by itself.
        let is_halted = |it: &Party| spins(it) || still(it).is_some_and(|it| it.wait.kind != WaitKind::Sleep);
        let mut starved: Vec<_> = case.crews().map(|(_, crew)| crew.left_queued > Some(0)).collect();
        let mut crowds = BTreeMap::new();
        for party in parties {
            if let Some(crew) = party.crew.filter(|_| !is_halted(party)) {
                starved[crew] = false;
            }
            if let Some(sleeping) = still(party) {
                *crowds.entry(sleeping.place.as_deref()).or_default() += 1;
            }
        }
        let sleeps = || parties.iter().filter_map(Party::sleeping);
        let is_under_way = |it: &Sleeping| {
            !it.wait.idle && it.is_in_task() && matches!(it.wait.kind, WaitKind::Io | WaitKind::Sleep)
        };
        Self {
            case,
            parties,
            starved,
            crowds,
            is_quiet: case.evidence.recent_load < QUIET
                && !sleeps().any(is_under_way)
                && !virtual_work_may_go_on(case, |_| true),
            listens: sleeps()
                .any(|it| it.wait.kind == WaitKind::Io && (it.wait.idle || it.calls.contains(M::SOCKET))),
            has_timers: sleeps().any(|it| {
                it.wait.kind == WaitKind::Sleep
                    || it.frames.contains(M::TIMER) && it.frames.intersects(M::TIMED_PARK | M::OBJECT_WAIT)
            }),
        }
    }

    /// The thread that this one has been waiting for.
    fn next(&self, party: &Party) -> Option<usize> {
        let awaits = party.awaits.as_ref().filter(|it| it.seen_for >= SEEN_TWICE)?;
        party.sleeping().filter(|_| party.time >= SEEN_TWICE).and(awaits.from)
    }

    fn follow(&self, start: usize) -> Option<(Reason, Chain)> {
        let mut chain = vec![start];
        while let Some(next) = self.next(&self.parties[chain[chain.len() - 1]]) {
            let closes = chain.contains(&next);
            chain.push(next);
            if closes {
                return Some((Reason::Cycle, Chain(chain)));
            }
        }
        let (root, waiters) = chain.split_last().map(|(root, rest)| (&self.parties[*root], rest))?;
        let last = waiters.last().map(|it| &self.parties[*it]);
        let through_lock = last
            .and_then(|it| it.awaits.as_ref())
            .filter(|it| matches!(it.kind, AwaitedKind::Lock | AwaitedKind::Initialiser));
        // The waiter has been looked at several times a second, and the first look came a little after its wait began.
        let has_kept_lock = through_lock.is_some_and(|it| it.seen_for >= STILL_FOR.scaled(0.5))
            && last.and_then(still).is_some();
        let is_gone = match &root.state {
            PartyState::Ended => true,
            // A worker that waits for its next task has no reason to let go. It may wait at a condition of its own queue's lock.
            PartyState::Asleep(it) => it.wait.idle && it.frames.contains(M::IDLE) && has_kept_lock,
            PartyState::Active | PartyState::Spinning(_) => false,
        };
        let reason = if spins(root) {
            Reason::Spins
        } else if still(root).is_some() && root.blocked_child.is_some() {
            Reason::FullPipe
        } else if through_lock.is_some() && is_gone {
            Reason::LostLock
        } else if still(root).is_some() && root.crew.is_some_and(|crew| self.has_no_worker(crew, root)) {
            Reason::NoWorkerLeft
        } else if has_kept_lock && root.sleeping().is_some() && root.time >= STILL_FOR {
            Reason::HolderWaits
        } else if self.has_nobody_left(root, last) {
            Reason::NobodyLeft
        } else {
            return None;
        };
        Some((reason, Chain(chain)))
    }

    fn has_no_worker(&self, crew: usize, root: &Party) -> bool {
        let needs_another = |it: &Sleeping| {
            it.wait.kind.can_be_held()
                || it.wait.kind == WaitKind::Future
                || wants_resource(it)
                || it.calls.contains(M::RENDEZVOUS)
        };
        self.starved[crew] || self.case.crew(crew).is_event_loop && root.sleeping().is_some_and(needs_another)
    }

    /// `last` is the thread that waits for `root`, if any does.
    fn has_nobody_left(&self, root: &Party, last: Option<&Party>) -> bool {
        let Some(it) = still(root)
            .filter(|it| !matches!(it.wait.kind, WaitKind::Io | WaitKind::Sleep) && !it.wait.runnable)
        else {
            return false;
        };
        let is_crowd = self.crowds.get(&it.place.as_deref()) > Some(&1);
        let is_result = it.wait.kind == WaitKind::Future && !it.calls.contains(M::AWAITS_END);
        let is_unbegun =
            root.awaits.as_ref().is_some_and(|it| it.kind == AwaitedKind::Task && it.from.is_none());
        let is_own = |other: &&Party| other.crew == root.crew;
        if it.wait.kind.can_be_held() {
            // Nobody was found to hold it, and it has not been taken either. An unfair lock can pass one waiter over for seconds.
            let has_holder = root.awaits.as_ref().is_some_and(|it| it.from.is_some());
            self.is_quiet && !has_holder && !self.has_got_through(root, it)
        } else if it.wait.is_virtual && self.has_colleague_at_work(it) {
            false
        } else if wants_resource(it) && is_crowd && !self.has_got_through(root, it) {
            // Those that hold the resource would be among the same threads, and at work.
            self.is_quiet
                || self
                    .parties
                    .iter()
                    .filter(is_own)
                    .all(|other| other.sleeping().is_some_and(|its| its.wait.idle || its.place == it.place))
        } else if wants_resource(it)
            || (is_result || it.calls.contains(M::RENDEZVOUS)) && (is_crowd || it.is_in_task())
        {
            self.is_quiet
        } else if is_result
            || last.is_some_and(|it| it.sleeping().is_some_and(|it| !it.calls.contains(M::AWAITS_END)))
        {
            // A server's main thread may wait so for good.
            self.is_quiet && (is_unbegun || !self.listens)
        } else {
            (it.calls.contains(M::RENDEZVOUS) || last.is_some())
                && self.is_quiet
                && !self.listens
                && !self.has_timers
        }
    }

    /// Whether a virtual thread that does the same work as those which wait here may be at work.
    fn has_colleague_at_work(&self, it: &Sleeping) -> bool {
        let here: Vec<_> =
            virtual_waits(self.case).filter(|row| row.place == it.place).map(|row| &row.task).collect();
        virtual_work_may_go_on(self.case, |task| here.contains(&task))
    }

    /// Whether any thread of its crew has lately been let through at that place.
    fn has_got_through(&self, party: &Party, it: &Sleeping) -> bool {
        let mut waits = party.crew.into_iter().flat_map(|crew| &self.case.crew(crew).waits);
        waits
            .any(|wait| wait.sleeping.place == it.place && wait.last_ended.is_some_and(|ago| ago < STILL_FOR))
    }

    /// A cycle's is the member whose line comes first, whichever way the cycle was entered.
    fn root(&self, reason: Reason, Chain(chain): &Chain) -> &'a Party {
        let last = chain[chain.len() - 1];
        let members = chain.iter().skip_while(|it| **it != last).map(|it| &self.parties[*it]);
        members
            .filter(|_| reason == Reason::Cycle)
            .min_by_key(|it| (place_of(it).is_none(), place_of(it)))
            .unwrap_or(&self.parties[last])
    }

    fn tell(&self, party: &Party) -> String {
        let (name, time) = (&party.name, duration(party.time));
        let it = match &party.state {
            PartyState::Active => return format!("{name} is running."),
            PartyState::Ended => return format!("{name} has ended."),
            PartyState::Spinning(spot) => {
                let place = at_call(spot.place.as_deref(), spot.detail.as_deref());
                return format!(
                    "{name} has spun for {time} {place}, through the same few states of its registers and stack."
                );
            }
            PartyState::Asleep(it) if it.wait.idle => return format!("{name} is idle, and waits for work."),
            PartyState::Asleep(it) if it.wait.runnable => return format!("{name} waits for a carrier."),
            PartyState::Asleep(it) => it,
        };
        let (here, called) = (at(it.place.as_deref()), at_call(it.place.as_deref(), it.call.as_deref()));
        let Some(awaits) = &party.awaits else { return format!("{name} has waited for {time} {called}.") };
        let class = awaits.class.as_deref().unwrap_or_default();
        let lock = one(class);
        match (awaits.kind, awaits.from.map(|from| &self.parties[from].name)) {
            (AwaitedKind::Lock, Some(other)) => {
                format!("{name} waits {here} for {lock} that {other} holds.")
            }
            (AwaitedKind::Initialiser, Some(other)) => {
                format!("{name} waits {here} for the class {class}, which {other} is initialising.")
            }
            (AwaitedKind::Thread, Some(other)) => format!("{name} waits {here} for {other} to end."),
            (AwaitedKind::Task, Some(other)) => {
                format!("{name} waits {here} for a task that {other} is running.")
            }
            (AwaitedKind::Task, None) => {
                format!("{name} has waited for {time} {here} for a task that has not begun.")
            }
            _ => {
                format!("{name} has waited for {time} {here} for {lock} that no thread is found to hold.")
            }
        }
    }

    fn draft(&self, reason: Reason, place: Option<&str>, chains: &[Chain], crews: Vec<usize>) -> Draft {
        // The shortest tells a cycle alone, and the longest tells all of any other chain.
        let by_length = |chain: &&Chain| chain.0.len();
        let chain = if reason == Reason::Cycle {
            chains.iter().min_by_key(by_length)
        } else {
            chains.iter().max_by_key(by_length)
        };
        let chain = chain.unwrap_or(&chains[0]);
        let (root, links) =
            (self.root(reason, chain), &chain.0[..chain.0.len() - usize::from(reason == Reason::Cycle)]);
        let told = &links[links.len().saturating_sub(MOST_LINKS_TOLD)..];
        let mut sentences: Vec<_> = told.iter().map(|it| self.tell(&self.parties[*it])).collect();
        let crew = root.crew.map(|crew| self.case.crew(crew));
        let name = crew.map_or("", |crew| &crew.name);
        let queued =
            crew.and_then(|crew| crew.left_queued).filter(|_| root.crew.is_some_and(|it| self.starved[it]));
        match (reason, queued) {
            (Reason::NoWorkerLeft, Some(tasks)) => {
                sentences.push(format!(
                    "No worker of {name} is left to run the {} in its queue.",
                    counted(tasks, "task")
                ));
            }
            (Reason::NoWorkerLeft, None) => {
                sentences.push("It is an event loop, so none of its connections is served.".into())
            }
            (Reason::FullPipe, _) => {
                sentences.extend(root.blocked_child.iter().map(|it| {
                    format!("Its child {it} waits to write to a full pipe, which no thread reads.")
                }))
            }
            (Reason::NobodyLeft, _) => sentences.push("No thread is at work that could end that.".into()),
            _ => {}
        }
        let behind = chains.iter().filter(|it| !links.contains(&it.0[0])).count() as u64;
        let is_beside = |it: &Chain| it.0.len() == 1;
        sentences.extend((behind > 0).then(|| match chains.iter().all(is_beside) {
            true => format!("The same goes for at least {}.", counted(behind, "more thread")),
            false => format!("That holds up at least {}.", counted(behind, "more thread")),
        }));
        let roots =
            chains.iter().filter(|it| is_beside(it)).filter_map(|it| self.parties[it.0[0]].sleeping());
        let nested: Vec<_> =
            roots.filter(|it| wants_resource(it)).filter_map(|it| it.nested.as_ref()).collect();
        sentences.extend(nested.first().map(|it| {
            format!(
                "{} of them came to {} a second time, through {}, and so may hold what all of them wait for.",
                nested.iter().filter(|other| other.through == it.through).count(),
                it.method,
                it.through
            )
        }));
        let class = links.iter().rev().find_map(|it| self.parties[*it].awaits.as_ref()?.class.clone());
        let is_workers = crew.is_some_and(|crew| crew.kind != CrewKind::Threads);
        Draft {
            kind: Kind::Stuck,
            subject: class.or(is_workers.then(|| name.into())).unwrap_or_else(|| root.name.clone()),
            place: nested.first().map(|it| it.through.as_str()).or(place).map(String::from),
            evidence: sentences.join(" "),
            advice: if nested.is_empty() { self.advice(reason, root, links) } else { ONE_AT_A_TIME }.into(),
            weight: 1.0,
            crews,
        }
    }

    fn advice(&self, reason: Reason, root: &Party, links: &[usize]) -> &'static str {
        let has =
            |kind| links.iter().any(|it| self.parties[*it].awaits.as_ref().is_some_and(|it| it.kind == kind));
        let sleeping = root.sleeping();
        match reason {
            Reason::Spins => {
                "Find why that loop cannot end. A collection that threads share without a lock can come to hold a cycle, and a flag that is not volatile may never be seen to change."
            }
            Reason::FullPipe => {
                "Read both the child's output and its errors while it runs, or redirect them to a file or to ProcessBuilder.Redirect.DISCARD."
            }
            _ if has(AwaitedKind::Initialiser) => {
                "Let that class's initialiser wait for no other thread and start no parallel work: move that to a method which is called afterwards."
            }
            Reason::LostLock => {
                "That thread never gave the lock back. Unlock in a finally block, on every way out."
            }
            Reason::Cycle if links.len() == 1 => {
                "The thread waits for itself. Let go of the lock, such as a read lock, before asking for it in another way."
            }
            Reason::Cycle if !has(AwaitedKind::Thread) && !has(AwaitedKind::Task) => {
                "Take these locks in one order everywhere, or let go of one before taking the other."
            }
            _ if sleeping.is_some_and(|it| it.wait.kind == WaitKind::Io) => {
                "That call has had no answer. Give it a time-out, and hold no lock while it is made."
            }
            _ if has(AwaitedKind::Lock) && reason != Reason::NobodyLeft => {
                "Let go of the lock before waiting: whatever would end the wait may need it."
            }
            _ if sleeping.is_some_and(wants_resource) => {
                "No permit, connection or room in the queue comes free. Release in a finally block, never ask for a second while holding one, and see whether the queue's consumer has died."
            }
            Reason::NoWorkerLeft => {
                "Let no task wait for work that needs the same threads. Chain what follows with thenCompose, or run that work on an executor of its own."
            }
            _ => {
                "Find the path on which this is never completed or signalled, such as an exception or a task that was dropped. Complete it in a finally block, and wait with a time-out."
            }
        }
    }
}
