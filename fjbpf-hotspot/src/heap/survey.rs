//! Estimates how many bytes the program's roots lead to, and which fields keep them. Unlike the heap in use, that has no garbage.

use rustc_hash::FxHashSet;

use super::reach::{self, Found};
use super::roots::{Referrer, Root};
use super::{HeapError, Result};
use crate::meter::ALLOWANCE;
use crate::{HotSpot, dotted};

const MOST_OBJECTS: usize = 60_000;
/// A step ends with the root at which it has spent this much.
const STEP: u64 = ALLOWANCE / 4;

/// One walk from all the roots. A long one takes several steps, with collections between them.
pub struct Survey {
    roots: Vec<Root>,
    /// How many of those have been walked.
    done: usize,
    /// An object that moves between two steps may count twice. The large and lasting ones are old, and seldom do.
    seen: FxHashSet<u64>,
    found: Found,
}

impl Survey {
    pub fn begin(jvm: &HotSpot) -> Result<Self> {
        Ok(Self { roots: jvm.roots()?, done: 0, seen: FxHashSet::default(), found: Found::default() })
    }

    /// Returns whether it has ended. A step that fails changes nothing.
    pub fn step(&mut self, jvm: &HotSpot) -> Result<bool> {
        let (mut done, mut seen, mut found) = (self.done, self.seen.clone(), self.found.clone());
        let has_ended =
            |done: usize, found: &Found| done == self.roots.len() || found.objects_read >= MOST_OBJECTS;
        jvm.read_heap(|heap| {
            while !has_ended(done, &found) && heap.left.get() > ALLOWANCE - STEP {
                match reach::walk(heap, self.roots[done], &mut seen, &mut found) {
                    // Its thread has ended, or its class has gone.
                    Ok(()) | Err(HeapError::Torn(_)) => done += 1,
                    Err(error) => return Err(error),
                }
            }
            // A root that has used up the allowance counts as far as it got.
            heap.left.set(ALLOWANCE);
            Ok(())
        })?;
        let has_ended = has_ended(done, &found);
        (self.done, self.seen, self.found) = (done, seen, found);
        Ok(has_ended)
    }

    pub fn bytes(&self) -> u64 {
        self.found.bytes.values().sum::<f64>() as u64
    }

    /// The names of those that keep the most, each with its bytes.
    pub fn keepers(&self, jvm: &HotSpot, most: usize) -> Vec<(String, u64)> {
        let mut all: Vec<_> =
            self.found.bytes.iter().map(|(keeper, bytes)| (*keeper, *bytes as u64)).collect();
        all.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        all.into_iter().take(most).filter_map(|(keeper, bytes)| Some((name(jvm, keeper)?, bytes))).collect()
    }

    /// The keeper of a queue that is too long to count, and that has only been added to since the `earlier` survey.
    pub fn untouched_queue(&self, earlier: &Self, jvm: &HotSpot) -> Option<String> {
        let has_grown = |[head, tail]: [u64; 2]| {
            earlier.found.long_queues.iter().any(|(_, was)| was[0] == head && was[1] != tail)
        };
        name(jvm, self.found.long_queues.iter().find(|(_, ends)| has_grown(*ends))?.0)
    }

    /// Frees what only a survey that goes on needs.
    pub fn ended(self) -> Self {
        Self { roots: Vec::new(), seen: FxHashSet::default(), ..self }
    }
}

fn name(jvm: &HotSpot, keeper: Referrer) -> Option<String> {
    let field = |class, offset, is_static| {
        let (class, field) = jvm.heap().ok()?.field_at(class, offset, is_static)?;
        Some(format!("{}.{field}", dotted(&class)))
    };
    match keeper {
        Referrer::Static { class, offset } => field(class, offset, true),
        Referrer::Field { class, offset } => field(class, offset, false),
        Referrer::Thread => Some("a thread's object".into()),
        Referrer::Local => Some("a local variable".into()),
    }
}
