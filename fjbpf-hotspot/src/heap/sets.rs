//! Reads the JDK's concurrent sets, which is where it keeps track of virtual threads.
//!
//! Such a set is the keys of a `ConcurrentHashMap`: an array of *bins*, each a chain of nodes. A virtual thread's hash is its
//! id, so threads that were started together lie side by side. A fair sample takes short runs of bins from all over.

use fastrand::Rng;

use super::objects::{Object, Reference};
use super::{Heap, HeapError, Result};

const NODE: &str = "java/util/concurrent/ConcurrentHashMap$Node";
/// A node with one of these in place of a hash stands for others: in the map's next table, or in a tree.
const MOVED: i64 = -1;
const TREE: i64 = -2;
/// A bin seldom has more than 8.
const MAX_NODES: usize = 256;
/// A table of up to this many bins is read whole. Of a longer one, about as many runs are read as members are wanted, within these bounds.
const WHOLE: u64 = 4096;
const RUNS: (u64, u64) = (8, 64);
/// The bins in a run. A table never shrinks, so a long one may be nearly empty, and then the runs are long.
const RUN: (u64, u64) = (2, 4096);

pub struct Set<'a> {
    heap: &'a Heap<'a>,
    table: Object<'a>,
    len: u64,
}

/// Some of a set's bins.
pub struct Window {
    /// Those that are not empty, each with its index.
    pub bins: Vec<(u64, Reference)>,
    /// The set has this many times as many.
    pub scale: f64,
}

#[derive(Clone, Copy)]
pub struct Member {
    /// It stays the same wherever the member is moved to.
    pub hash: u64,
    pub reference: Reference,
}

impl<'a> Heap<'a> {
    /// The set in a field. `None` if the field is null, or the set has never had a member.
    pub(super) fn set(&'a self, holder: &Object<'a>, field: &str) -> Result<Option<Set<'a>>> {
        let Some(keys) = holder.optional(field, "java/util/concurrent/ConcurrentHashMap$KeySetView")? else {
            return Ok(None);
        };
        let Some(table) = keys.object("map", "java/util/concurrent/ConcurrentHashMap")?.any("table")? else {
            return Ok(None);
        };
        let len =
            Some(table.len()?).filter(|len| len.is_power_of_two()).ok_or(HeapError::Torn("a set's table"))?;
        Ok(Some(Set { heap: self, table, len }))
    }

    /// How many members the set in a field has, by its own count. Threads that change it at once each add to a cell of their own.
    pub(super) fn size_of_set(&'a self, holder: &Object<'a>, field: &str) -> Result<u64> {
        let keys = holder.object(field, "java/util/concurrent/ConcurrentHashMap$KeySetView")?;
        let count = || {
            let map = keys.object("map", "java/util/concurrent/ConcurrentHashMap")?;
            let (mut size, cells) = (map.number("baseCount")?, map.any("counterCells")?);
            for (_, cell) in
                cells.map(|it| it.references(0..it.len()?.min(WHOLE))).transpose()?.unwrap_or_default()
            {
                let cell = self.follow(cell)?.ok_or(HeapError::Torn("a set's count"))?;
                size = size.saturating_add(
                    cell.of_class("java/util/concurrent/ConcurrentHashMap$CounterCell")?.number("value")?,
                );
            }
            Ok(size.max(0).cast_unsigned())
        };
        self.retry(count)
    }
}

impl Set<'_> {
    /// Enough of the bins to hold `wanted` members, if the set has about `size`. Each bin is as likely to be there as any.
    pub fn window(&self, wanted: usize, size: Option<f64>, random: &mut Rng) -> Result<Window> {
        let share = 2.0 * wanted as f64 / size.unwrap_or(self.len as f64 / 2.0);
        let runs = (wanted as u64).next_power_of_two().clamp(RUNS.0, RUNS.1);
        let stretch = self.len / runs;
        let run = ((share * stretch as f64) as u64).clamp(RUN.0, RUN.1).next_power_of_two();
        if self.len <= WHOLE || run >= stretch {
            return Ok(Window { bins: self.table.references(0..self.len)?, scale: 1.0 });
        }
        let mut bins = Vec::new();
        for first in (0..runs).map(|index| index * stretch + run * random.u64(..stretch / run)) {
            bins.extend(self.table.references(first..first + run)?);
        }
        Ok(Window { bins, scale: (stretch / run) as f64 })
    }

    /// About `most` of them, if it has more.
    pub fn first_members(&self, most: usize) -> Result<Vec<Member>> {
        let bins = self.table.references(0..self.len.min(WHOLE))?;
        Ok(bins.into_iter().take(most).map(|bin| self.members(bin)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The member that has this hash.
    pub fn find(&self, hash: u64) -> Result<Option<Member>> {
        let index = hash % self.len;
        let Some(bin) = self.table.references(index..index + 1)?.pop() else { return Ok(None) };
        Ok(self.members(bin)?.into_iter().find(|member| member.hash == hash))
    }

    /// Those in one of a window's bins.
    pub fn members(&self, (index, first): (u64, Reference)) -> Result<Vec<Member>> {
        // Each node to be read comes with its bin's index and its table's length.
        let (mut members, mut left) = (Vec::new(), vec![(first, index, self.len)]);
        for _ in 0..MAX_NODES {
            let Some((node, index, len)) = left.pop() else { return Ok(members) };
            let Some(node) = self.heap.follow(node)?.map(|node| node.of_class(NODE)).transpose()? else {
                continue;
            };
            match node.number("hash")? {
                // The next table is twice as long, and the bin has been split in two.
                MOVED if node.class.has("nextTable") => {
                    let table = node.any("nextTable")?.ok_or(HeapError::Torn("a set's table"))?;
                    for half in [index, index.saturating_add(len)] {
                        let bins = table.references(half..half.saturating_add(1))?;
                        left.extend(bins.into_iter().map(|(_, first)| (first, half, len.saturating_mul(2))));
                    }
                }
                TREE if node.class.has("first") => left.push((node.reference("first")?, index, len)),
                hash @ 0.. => {
                    members.push(Member { hash: hash.cast_unsigned(), reference: node.reference("key")? });
                    left.push((node.reference("next")?, index, len));
                }
                _ => return Err(HeapError::Torn(NODE)),
            }
        }
        Err(HeapError::Torn("the end of a set's bin"))
    }
}
