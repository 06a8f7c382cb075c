//! Follows sleeping threads to the threads that they wait for, and those to the next.

use std::collections::VecDeque;

use fjbpf_model::event::{Awaited, AwaitedKind};

use super::continuations::VIRTUAL_THREAD;
use super::holders::{Holder, Search};
use super::locks::{Lock, LockKind};
use super::objects::Object;
use super::threads::THREAD;
use super::whereabouts::Whereabouts;
use super::{Heap, HeapError, Result};

const FUTURE_TASK: &str = "java/util/concurrent/FutureTask";
const MOST_PARTIES: usize = 256;
/// So many virtual threads are followed from one look to the next. Any that have moved on are replaced by chance.
const VIRTUAL_PARTIES: usize = 12;

/// What is kept from one look to the next.
pub struct WaitFor {
    search: Search,
}

/// A thread of either kind. `T` tells where one with no carrier is.
pub struct Party<T = Whereabouts> {
    pub id: u64,
    pub presence: Presence<T>,
    pub awaits: Option<Awaited>,
}

pub enum Presence<T> {
    /// It is the platform thread with this inner tid, or is mounted on it.
    On(u32),
    Unmounted(T),
    /// With its name, unless it was virtual.
    Ended(Option<String>),
    Moving,
}

impl WaitFor {
    pub fn with_seed(seed: u64) -> Self {
        Self { search: Search::with_seed(seed) }
    }

    /// Starts from these `JavaThread`s. If `virtual_ids` is given, it also starts from those virtual threads and from a few more.
    pub fn look<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        platform: &[u64],
        virtual_ids: Option<&[u64]>,
    ) -> Result<Vec<Party>> {
        let mut to_look_at: VecDeque<_> =
            platform.iter().filter_map(|it| heap.running_thread(*it).ok()).collect();
        if let Some(ids) = virtual_ids {
            let kept = &ids[..ids.len().min(VIRTUAL_PARTIES * 2 / 3)];
            to_look_at.extend(self.search.census.find_all(heap, kept));
            let drawn = self.search.census.draw(heap, VIRTUAL_PARTIES - kept.len())?;
            to_look_at.extend(drawn.into_iter().map(|(thread, _)| thread).take(VIRTUAL_PARTIES));
        }
        let mut parties = Vec::<Party>::new();
        while let Some(thread) = to_look_at.pop_front().filter(|_| parties.len() < MOST_PARTIES) {
            let Ok(id) = id_of(&thread) else { continue };
            if parties.iter().any(|known| known.id == id) {
                continue;
            }
            match self.party(heap, id, &thread) {
                // A chain is followed to its end before the next is begun.
                Ok((party, next)) => {
                    parties.push(party);
                    next.into_iter().for_each(|next| to_look_at.push_front(next));
                }
                Err(HeapError::Torn(_)) => {
                    parties.push(Party { id, presence: Presence::Moving, awaits: None })
                }
                Err(error) => return Err(error),
            }
        }
        Ok(parties)
    }

    /// Also returns the thread that it waits for.
    fn party<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        id: u64,
        thread: &Object<'a>,
    ) -> Result<(Party, Option<Object<'a>>)> {
        let is_virtual = thread.class.name == VIRTUAL_THREAD;
        let at_rest = |presence| Ok((Party { id, presence, awaits: None }, None));
        if is_virtual && heap.states()?.has_ended(thread) {
            return at_rest(Presence::Ended(None));
        } else if !is_virtual && thread.number("eetop")? == 0 {
            return at_rest(Presence::Ended(thread.any("name")?.map(Object::text).transpose()?));
        }
        let (presence, lock, joined) = match heap.java_thread_of(thread)? {
            Some(java_thread) => {
                let inner_tid = heap.jvm.inner_tid(java_thread).ok_or(HeapError::Torn(THREAD))?;
                (Presence::On(inner_tid), heap.awaited_lock(java_thread)?, heap.joined_thread(java_thread)?)
            }
            None => match heap.whereabouts_of(thread, 0)? {
                place @ Whereabouts::Unmounted(_) => {
                    (Presence::Unmounted(place), heap.awaited_lock_of_unmounted(thread)?, None)
                }
                _ => return at_rest(Presence::Moving),
            },
        };
        let task = thread.any("parkBlocker")?.filter(|blocker| blocker.class.is_a(FUTURE_TASK));
        let (kind, class, next) = match (lock, joined, task) {
            (Some(lock), ..) => {
                let is_initialiser = lock.kind() == LockKind::Initialiser;
                let kind = if is_initialiser { AwaitedKind::Initialiser } else { AwaitedKind::Lock };
                (kind, Some(heap.class_of_lock(&lock)?), self.holder(heap, &lock)?)
            }
            (_, Some(joined), _) => (AwaitedKind::Thread, None, Some(joined)),
            (.., Some(task)) => (AwaitedKind::Task, None, task.optional("runner", THREAD)?),
            _ => return at_rest(presence),
        };
        let awaits = Some(Awaited { kind, class, from: next.as_ref().map(id_of).transpose()? });
        Ok((Party { id, presence, awaits }, next))
    }

    fn holder<'a>(&mut self, heap: &'a Heap<'a>, lock: &Lock<'a>) -> Result<Option<Object<'a>>> {
        Ok(match self.search.holder(heap, lock)? {
            Holder::Nobody | Holder::NotFound => None,
            Holder::Platform(java_thread) => Some(heap.running_thread(java_thread)?),
            Holder::Thread(thread) => Some(thread),
        })
    }
}

fn id_of(thread: &Object) -> Result<u64> {
    Ok(thread.number("tid")?.cast_unsigned())
}
