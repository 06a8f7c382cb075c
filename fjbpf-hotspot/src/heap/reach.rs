//! Weighs the objects that one root leads to.
//!
//! They are walked breadth first. Of a large array or list only a sample is followed, which stands for the rest, and so it is with many
//! like objects on one level, as in a tree. No field is read but references and the sizes of the JDK's lists.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{Object, Reference};
use super::queues::size_in;
use super::roots::{Referrer, Root};
use super::{Heap, HeapError, Result};
use crate::Memory;

const MOST_OBJECTS: usize = 15_000;
/// So many elements stand for all: of an array or a list, and of one that is within a sampled element.
const SAMPLES: (usize, usize) = (128, 4);
/// Of a longer array, only so many slices of that length are read.
const SLICES: (u64, u64) = (64, 256);
/// A list that does not know its size is counted up to this.
const LONGEST_COUNT: usize = 2048;
/// The JDK's lists and trees, each with the field that leads to all its nodes, and the one that has their number.
const LISTS: [(&str, &str, Option<&str>); 7] = [
    ("java/util/LinkedList", "first", Some("size")),
    ("java/util/TreeMap", "root", Some("size")),
    ("java/util/concurrent/LinkedBlockingQueue", "head", Some("count")),
    ("java/util/concurrent/LinkedBlockingDeque", "first", Some("count")),
    ("java/util/concurrent/ConcurrentLinkedQueue", "head", None),
    ("java/util/concurrent/ConcurrentLinkedDeque", "head", None),
    ("java/util/concurrent/LinkedTransferQueue", "head", None),
];
/// Their `next` leads through one bucket.
const HASH_NODES: [&str; 2] = ["java/util/HashMap$Node", "java/util/concurrent/ConcurrentHashMap$Node"];

#[derive(Clone, Default)]
pub struct Found {
    pub bytes: FxHashMap<Referrer, f64>,
    /// The JDK's queues that are too long to count, each with the addresses of its two ends.
    pub long_queues: Vec<(Referrer, [u64; 2])>,
    pub objects_read: usize,
}

/// How the walk came to an object.
#[derive(Clone, Copy)]
struct Way {
    /// The last of the program's fields on it, short of any sample.
    keeper: Referrer,
    /// How many objects this one stands for.
    weight: f64,
    /// The address of the outermost collection that was sampled, and the number of the sample.
    sample: Option<(u64, usize)>,
    /// Within a sample, the class of the object whose field this one is in. One of the same class is a neighbour, and no part of it.
    from_class: Option<u64>,
    /// The class of the object or array that refers to it, and the offset of the field.
    via: (u64, u32),
}

struct Walk<'a, 'b> {
    heap: &'a Heap<'a>,
    /// These two go by the objects' [identities](Heap::identity).
    met_before: &'b FxHashSet<u64>,
    met: FxHashMap<u64, Way>,
    /// The next level.
    unread: Vec<u64>,
    found: &'b mut Found,
}

/// Leaves out the objects that have been `seen`, and adds its own to those.
pub fn walk<'a>(heap: &'a Heap<'a>, root: Root, seen: &mut FxHashSet<u64>, found: &mut Found) -> Result<()> {
    let end = found.objects_read + MOST_OBJECTS;
    let mut walk = Walk { heap, met_before: seen, met: FxHashMap::default(), unread: Vec::new(), found };
    for (keeper, address) in heap.held_by(root)? {
        walk.meet(address, Way { keeper, weight: 1.0, sample: None, from_class: None, via: (0, 0) });
    }
    while !walk.unread.is_empty() {
        for address in walk.next_level() {
            let identity = heap.identity(address);
            if walk.found.objects_read >= end || !heap.is_open() {
                // Another root may yet lead to what this one has no time for.
                walk.met.remove(&identity);
            } else if walk.read(address, walk.met[&identity]).is_err() && heap.is_open() {
                // The program changes its objects meanwhile. One that makes no sense is passed over.
                heap.check_epoch()?;
            }
        }
    }
    let met = walk.met;
    seen.extend(met.into_keys());
    Ok(())
}

impl Way {
    fn samples(self) -> usize {
        if self.sample.is_none() { SAMPLES.0 } else { SAMPLES.1 }
    }

    /// Draws from the elements `at_hand` of a collection that has `count`.
    fn draw<T>(self, collection: u64, at_hand: &[T], count: f64) -> impl Iterator<Item = (&T, Self)> {
        let drawn = at_hand.len().min(self.samples());
        draw(at_hand, drawn).enumerate().map(move |(number, (element, _))| {
            let sample = self.sample.or((count > drawn as f64).then_some((collection, number)));
            (
                element,
                Self {
                    weight: self.weight * (count / drawn as f64).max(1.0),
                    sample,
                    from_class: None,
                    ..self
                },
            )
        })
    }
}

/// One from each of so many `parts`, with the size of its part. A collection that has not changed gives the same again.
fn draw<T>(all: &[T], parts: usize) -> impl Iterator<Item = (&T, usize)> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..parts).map(move |number| {
        let part = &all[number * all.len() / parts..(number + 1) * all.len() / parts];
        (&part[random.usize(..part.len())], part.len())
    })
}

impl<'a> Walk<'a, '_> {
    /// Takes the objects to read next. Of those that have come the same way, a sample stands for all.
    fn next_level(&mut self) -> Vec<u64> {
        let mut groups = BTreeMap::<_, Vec<u64>>::new();
        for address in std::mem::take(&mut self.unread) {
            let Way { via, keeper, .. } = self.met[&self.heap.identity(address)];
            groups.entry((via, keeper)).or_default().push(address);
        }
        let mut level = Vec::new();
        for ((via, _), group) in groups {
            if group.len() <= SAMPLES.0 || via == (0, 0) {
                level.extend(group);
                continue;
            }
            for (number, (&address, stands_for)) in draw(&group, SAMPLES.0).enumerate() {
                self.met.entry(self.heap.identity(address)).and_modify(|way| {
                    (way.weight, way.sample) =
                        (way.weight * stands_for as f64, way.sample.or(Some((via.0, number))));
                });
                level.push(address);
            }
        }
        level
    }

    fn is_new(&self, address: u64) -> bool {
        let identity = self.heap.identity(address);
        address != 0 && !self.met_before.contains(&identity) && !self.met.contains_key(&identity)
    }

    fn meet(&mut self, address: u64, way: Way) {
        if self.is_new(address) {
            self.met.insert(self.heap.identity(address), way);
            self.unread.push(address);
        } else if let Entry::Occupied(mut known) = self.met.entry(self.heap.identity(address)) {
            let Way { keeper, sample, from_class, .. } = *known.get();
            // Compiled code keeps copies of fields on its stack.
            if keeper == Referrer::Local && way.sample.is_none() {
                known.get_mut().keeper = way.keeper;
            }
            let is_neighbour = from_class.is_none() && way.from_class.is_some();
            // What two samples share stands only for itself.
            if sample.zip(way.sample).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1) && !is_neighbour {
                known.insert(Way { weight: 1.0, sample: None, ..way });
            }
        }
    }

    fn object(&mut self, address: u64) -> Result<Object<'a>> {
        self.found.objects_read += 1;
        self.heap.object_at(address)?.ok_or(HeapError::Torn("an object"))
    }

    fn weigh(&mut self, object: &Object, way: Way) -> Result<()> {
        *self.found.bytes.entry(way.keeper).or_default() += way.weight * object.size()? as f64;
        Ok(())
    }

    fn read(&mut self, address: u64, way: Way) -> Result<()> {
        let object = self.object(address)?;
        let class = &object.class;
        if way.from_class == Some(class.address) {
            Ok(())
        } else if class.layout_helper < 0 {
            self.read_array(&object, way)
        } else if class.is_a("java/util/LinkedHashMap") {
            // Its two ends lead to the same entries.
            self.meet(self.heap.target(object.reference("table")?)?, way);
            self.weigh(&object, way)
        } else if let Some((_, start, size)) = LISTS.iter().find(|(name, ..)| class.is_a(name)) {
            let start = object.any(start)?;
            let size = size.map(|it| size_in(&object, it)).transpose()?;
            if let Some(start @ Object { address, .. }) = start
                && self.read_list(start, size, way)? == LONGEST_COUNT
            {
                let ends = [address, self.heap.target(object.reference("tail")?)?];
                self.found.long_queues.push((way.keeper, ends.map(|end| self.heap.identity(end))));
            }
            self.weigh(&object, way)
        } else if way.sample.is_none() && class.references.iter().any(|it| it.is_link) {
            self.read_list(object, None, way).map(drop)
        } else {
            self.read_fields(&object, way)
        }
    }

    fn read_array(&mut self, array: &Object, way: Way) -> Result<()> {
        self.weigh(array, way)?;
        if !array.class.is_array_of_objects() {
            return Ok(());
        }
        let len = array.len()?;
        let (slices, each) = if len > SLICES.0 * SLICES.1 { SLICES } else { (1, len) };
        let mut elements: Vec<(u64, Reference)> = Vec::new();
        for start in (0..slices).map(|slice| slice * len / slices) {
            elements.extend(array.references(start..start + each)?);
        }
        self.found.objects_read += (slices * each / SLICES.1) as usize;
        let count = elements.len() as f64 * len as f64 / (slices * each).max(1) as f64;
        for ((_, element), way) in way.draw(array.address, &elements, count) {
            self.meet(self.heap.target(*element)?, Way { via: (array.class.address, 0), ..way });
        }
        Ok(())
    }

    /// Of nodes that are linked to their like. Returns how many it has read.
    fn read_list(&mut self, first: Object<'a>, size: Option<u64>, way: Way) -> Result<usize> {
        let most = if size.is_some() || way.sample.is_some() { way.samples() } else { LONGEST_COUNT };
        self.met.entry(self.heap.identity(first.address)).or_insert(way);
        let (mut nodes, mut next) = (vec![first], 0);
        while let Some(node) = nodes.get(next) {
            let links = node.class.references.iter().filter(|it| it.is_link);
            let linked = links.map(|it| self.heap.target(node.reference_at(it.offset.into())?));
            for address in linked.collect::<Result<Vec<_>>>()? {
                if nodes.len() < most && self.is_new(address) {
                    self.met.insert(self.heap.identity(address), way);
                    nodes.push(self.object(address)?);
                }
            }
            next += 1;
        }
        for (node, way) in way.draw(nodes[0].address, &nodes, size.unwrap_or(nodes.len() as u64) as f64) {
            self.read_fields(node, way)?;
        }
        Ok(nodes.len())
    }

    fn read_fields(&mut self, object: &Object, way: Way) -> Result<()> {
        let class = &object.class;
        let is_hash_node = way.sample.is_some() && HASH_NODES.iter().any(|it| class.is_a(it));
        let in_bucket = is_hash_node.then(|| class.slot("next")).transpose()?;
        for field in &class.references {
            let target = self.heap.target(object.reference_at(field.offset.into())?)?;
            let way = Way { via: (class.address, field.offset), ..way };
            if in_bucket.is_some_and(|it| it.offset == field.offset) {
                self.meet(target, Way { from_class: None, ..way });
            } else if field.is_link {
                continue;
            } else if way.sample.is_some() {
                self.meet(target, Way { from_class: Some(class.address), ..way });
            } else {
                let own = Referrer::Field { class: class.address, offset: field.offset };
                let keeper = if class.is_programs { own } else { way.keeper };
                self.meet(target, Way { keeper, from_class: None, ..way });
            }
        }
        self.weigh(object, way)
    }
}
