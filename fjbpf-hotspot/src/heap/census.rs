//! Takes a random sample of a JVM's virtual threads, at a cost that does not depend on how many there are.
//!
//! The JDK keeps them in three kinds of set:
//!
//! ```text
//!   ThreadContainers ─┬─ the root set                         threads from Thread.ofVirtual
//!                     └─ the registry ── executor ── its set  threads from an executor
//!   any thread ── its open scopes ── flock ── its set         threads from a StructuredTaskScope
//! ```
//!
//! Each thread that is drawn has a weight: one over its chance of being drawn. So the weights of the threads at one
//! place add up, on average, to the number that are there. Where threads are few, all are drawn, with a weight of one.

use fastrand::Rng;

use super::batch::Batch;
use super::classes::{CONTAINERS, FLOCK_CONTAINER, ROOT_CONTAINER};
use super::continuations::{States, Unmounted, VIRTUAL_THREAD};
use super::landmarks::{Landmarks, Sizes, Way};
use super::objects::Object;
use super::sets::{Member, Set};
use super::{Heap, HeapError, Result};

/// The most threads that are drawn from each level of scopes within scopes.
const NESTED_THREADS: usize = 16;
/// About how many are drawn of the executors, and of the platform threads that may have scopes open.
const OWNERS: usize = 16;
/// The first count looks at more platform threads, so that their scopes are known from the start.
const FIRST_OWNERS: usize = 1024;
/// Where scopes are in use, a thread in a small set may own many. So this many are drawn even from the smallest.
const FROM_EACH_SET: f64 = 4.0;
const MAX_NESTING: usize = 256;
const MAX_SCOPES: usize = 64;

/// Where a [`Way`] starts.
const IN_ROOT: u64 = 0;
const IN_REGISTRY: u64 = 1;
const ON_PLATFORM_THREAD: u64 = 2;

/// What is kept from one count to the next.
pub struct Census {
    random: Rng,
    landmarks: Landmarks,
    batch: Batch,
    /// As the last count found them.
    sizes: Sizes,
}

/// The outcome of one count.
#[derive(Default)]
pub struct Count {
    /// Each with the number of threads that it stands for.
    pub unmounted: Vec<(Unmounted, f64)>,
    /// How many threads and sets were left out, because they kept changing.
    pub torn: u64,
    /// The JVM runs with `jdk.trackAllThreads=false`, so only executors and scopes list their threads.
    pub lacks_root_set: bool,
}

/// A set that the count has come to, with the number of such sets that it stands for.
struct Group<'a> {
    set: Set<'a>,
    weight: f64,
    way: Way,
}

struct Drawn {
    member: Member,
    weight: f64,
    way: Way,
}

/// One count, under way.
struct Counting<'a, 'c> {
    heap: &'a Heap<'a>,
    census: &'c mut Census,
    count: Count,
    /// The program has opened a task scope.
    has_scopes: bool,
    sizes: Sizes,
}

impl Census {
    pub fn with_seed(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            landmarks: Landmarks::default(),
            batch: Batch::default(),
            sizes: Sizes::default(),
        }
    }

    pub fn count(&mut self, heap: &Heap) -> Result<Count> {
        // A count that knows nothing of the sets reads only a part of a long table, however empty that is. Its error
        // would last, since the first sample is the dearest and so stands for the longest time.
        if self.sizes.is_empty() {
            self.count_once(heap)?;
        }
        self.count_once(heap)
    }

    /// About `wanted` virtual threads, each with the number that it stands for. Their frames are not read, so this costs far
    /// less than a count.
    pub(super) fn draw<'a>(&mut self, heap: &'a Heap<'a>, wanted: usize) -> Result<Vec<(Object<'a>, f64)>> {
        let (mut counting, mut threads) = (self.begin(heap)?, Vec::new());
        let (mut groups, mut least_weight) = (counting.outermost_groups()?, 1.0);
        for _ in 0..MAX_NESTING {
            for Drawn { member, weight, way } in
                counting.draw(&std::mem::take(&mut groups), wanted, &mut least_weight)?
            {
                let Ok(Some(thread)) = heap.follow(member.reference) else { continue };
                if thread.class.name == VIRTUAL_THREAD {
                    groups.extend(
                        counting.unless_torn(scopes(heap, &thread, weight, &way))?.into_iter().flatten(),
                    );
                    threads.push((thread, weight));
                }
            }
            if groups.is_empty() {
                break;
            }
        }
        let sizes = counting.sizes;
        (self.landmarks, self.sizes) =
            (Landmarks::of(&sizes, threads.iter().map(|(_, weight)| weight).sum()), sizes);
        Ok(threads)
    }

    /// The virtual thread with this id, unless it is in a scope of another virtual thread's.
    pub(super) fn find<'a>(&mut self, heap: &'a Heap<'a>, id: u64) -> Result<Option<Object<'a>>> {
        thread_among(heap, &self.begin(heap)?.outermost_groups()?, id)
    }

    /// Those of them that can be found just now. That costs little more than one does.
    pub(super) fn find_all<'a>(&mut self, heap: &'a Heap<'a>, ids: &[u64]) -> Vec<Object<'a>> {
        let groups = self.begin(heap).and_then(|mut it| it.outermost_groups()).unwrap_or_default();
        ids.iter().filter_map(|id| thread_among(heap, &groups, *id).ok()?).collect()
    }

    fn begin<'a>(&mut self, heap: &'a Heap<'a>) -> Result<Counting<'a, '_>> {
        let has_scopes = heap.boot_class(FLOCK_CONTAINER)?.is_some();
        Ok(Counting { heap, census: self, count: Count::default(), has_scopes, sizes: Sizes::default() })
    }

    fn count_once(&mut self, heap: &Heap) -> Result<Count> {
        let states = heap.states()?;
        let batch = self.batch.size();
        let mut counting = self.begin(heap)?;
        let (mut groups, mut least_weight, mut threads) = (counting.outermost_groups()?, 1.0, 0.0);
        for depth in 0..MAX_NESTING {
            let wanted = if depth < 2 { batch } else { batch.min(NESTED_THREADS) };
            let drawn = counting.draw(&std::mem::take(&mut groups), wanted, &mut least_weight)?;
            for drawn in drawn {
                threads += drawn.weight;
                let scopes = counting.add_thread(&drawn, states);
                groups.extend(counting.unless_torn(scopes)?.into_iter().flatten());
            }
            if groups.is_empty() {
                break;
            }
        }
        let Counting { count, sizes, .. } = counting;
        (self.landmarks, self.sizes) = (Landmarks::of(&sizes, threads), sizes);
        Ok(count)
    }
}

impl<'a> Counting<'a, '_> {
    fn unless_torn<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        if let Err(HeapError::Torn(_)) = result {
            self.count.torn += 1;
            return Ok(None);
        }
        result.map(Some)
    }

    fn outermost_groups(&mut self) -> Result<Vec<Group<'a>>> {
        let heap = self.heap;
        // That class is loaded when the first virtual thread is started.
        let Some(containers) = heap.boot_class(CONTAINERS)? else { return Ok(Vec::new()) };
        let in_static = |class: &std::sync::Arc<_>, field, start| {
            let set = heap.retry(|| heap.set(&heap.statics(std::sync::Arc::clone(class))?, field))?;
            Ok(set.map(|set| Group { set, weight: 1.0, way: vec![start] }))
        };
        let mut groups = Vec::new();
        let root = heap.retry(|| heap.statics(containers.clone())?.any("ROOT_CONTAINER"))?;
        match root.map(|root| root.class) {
            Some(root) if root.name == ROOT_CONTAINER => {
                groups.extend(in_static(&root, "VTHREADS", IN_ROOT)?)
            }
            root => self.count.lacks_root_set = root.is_some(),
        }
        let registry = in_static(&containers, "CONTAINER_REGISTRY", IN_REGISTRY)?;
        for Drawn { member, weight, way } in self.draw(registry.as_slice(), OWNERS, &mut 1.0)? {
            let set = self.unless_torn(heap.retry(|| registered_set(heap, member)))?;
            groups.extend(set.flatten().map(|set| Group { set, weight, way }));
        }
        if self.has_scopes {
            groups.extend(self.scopes_of_platform_threads()?);
        }
        Ok(groups)
    }

    fn scopes_of_platform_threads(&mut self) -> Result<Vec<Group<'a>>> {
        let heap = self.heap;
        let all = heap.jvm.java_threads().ok_or(HeapError::Torn("the list of threads"))?;
        let landmarks = self.census.landmarks.beyond(&[ON_PLATFORM_THREAD]);
        let (known, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|thread| landmarks.contains(thread));
        let wanted = if self.census.sizes.is_empty() { FIRST_OWNERS } else { OWNERS };
        let chance = (wanted as f64 / others.len() as f64).min(1.0);
        let others = by_chance(others, chance, &mut self.census.random).map(|thread| (thread, 1.0 / chance));
        let mut groups = Vec::new();
        for (thread, weight) in known.into_iter().map(|thread| (thread, 1.0)).chain(others) {
            // A thread that is just starting or ending has no object, and no scope.
            let Ok(object) = heap.retry(|| heap.thread_object(thread)) else { continue };
            let scopes = heap.retry(|| scopes(heap, &object, weight, &[ON_PLATFORM_THREAD, thread]));
            groups.extend(self.unless_torn(scopes)?.into_iter().flatten());
        }
        Ok(groups)
    }

    /// Draws about `wanted` members from all the groups together. Each gets a weight of at least `least_weight`, which
    /// is raised as far as that takes. Landmarks are always drawn.
    fn draw(&mut self, groups: &[Group<'a>], wanted: usize, least_weight: &mut f64) -> Result<Vec<Drawn>> {
        let (heap, mut windows) = (self.heap, Vec::new());
        for group in groups {
            let window = heap.retry(|| {
                group.set.window(wanted, self.census.sizes.get(&group.way).copied(), &mut self.census.random)
            });
            windows.extend(self.unless_torn(window)?.map(|window| (group, window)));
        }
        let sizes = windows.iter().map(|(group, window)| (*group, window.scale * window.bins.len() as f64));
        *least_weight = least_weight
            .max(sizes.clone().map(|(group, size)| group.weight * size).sum::<f64>() / wanted as f64);
        self.sizes.extend(sizes.map(|(group, size)| (group.way.clone(), size)));

        let mut drawn = Vec::new();
        for (Group { set, weight, way }, window) in windows {
            let mut add = |member: Member, weight| {
                drawn.push(Drawn { member, weight, way: [way, &[member.hash][..]].concat() })
            };
            let landmarks = self.census.landmarks.beyond(way);
            for hash in &landmarks {
                if let Some(Some(member)) = self.unless_torn(heap.retry(|| set.find(*hash)))? {
                    add(member, *weight);
                }
            }
            let floor = if self.has_scopes && *weight == 1.0 {
                FROM_EACH_SET / window.bins.len() as f64
            } else {
                0.0
            };
            let chance = (weight * window.scale / *least_weight).max(floor).min(1.0);
            for bin in by_chance(window.bins, chance, &mut self.census.random) {
                let members = self.unless_torn(heap.retry(|| set.members(bin)))?.unwrap_or_default();
                for member in members.into_iter().filter(|member| !landmarks.contains(&member.hash)) {
                    add(member, weight * window.scale / chance);
                }
            }
        }
        Ok(drawn)
    }

    /// Returns the sets of the scopes that the thread has open.
    fn add_thread(
        &mut self,
        Drawn { member, weight, way }: &Drawn,
        states: &States,
    ) -> Result<Vec<Group<'a>>> {
        let Some((thread, unmounted)) = self.heap.virtual_thread(member.reference, states)? else {
            return Ok(Vec::new());
        };
        self.census.batch.note(states.has_ended(&thread));
        self.count.unmounted.extend(unmounted.map(|unmounted| (unmounted, *weight)));
        self.heap.retry(|| scopes(self.heap, &thread, *weight, way))
    }
}

/// Keeps each item with this chance. They are picked at even steps from a random start, so their number hardly varies.
fn by_chance<T>(items: Vec<T>, chance: f64, random: &mut Rng) -> impl Iterator<Item = T> + use<T> {
    let mut due = random.f64();
    items.into_iter().filter(move |_| {
        due += chance;
        let is_kept = due >= 1.0;
        due -= f64::from(u8::from(is_kept));
        is_kept
    })
}

fn thread_among<'a>(heap: &'a Heap<'a>, groups: &[Group<'a>], id: u64) -> Result<Option<Object<'a>>> {
    let hash = u64::from((id as u32 ^ (id as u32) >> 16) & i32::MAX.cast_unsigned());
    let is_it = |it: &Object| it.class.name == VIRTUAL_THREAD && it.number("tid") == Ok(id.cast_signed());
    for Group { set, .. } in groups {
        let thread = set.find(hash)?.map(|member| heap.follow(member.reference)).transpose()?.flatten();
        if let Some(thread) = thread.filter(is_it) {
            return Ok(Some(thread));
        }
    }
    Ok(None)
}

/// The set of threads of one of the registry's containers, if it has any.
fn registered_set<'a>(heap: &'a Heap<'a>, member: Member) -> Result<Option<Set<'a>>> {
    let weak = heap.follow(member.reference)?.ok_or(HeapError::Torn("a container"))?;
    let Some(container) =
        weak.of_class("java/lang/ref/Reference")?.optional("referent", "jdk/internal/vm/ThreadContainer")?
    else {
        return Ok(None);
    };
    match container.class.name == FLOCK_CONTAINER {
        true => flock_set(heap, &container),
        false => heap.set(&container, "threads|virtualThreads"),
    }
}

fn flock_set<'a>(heap: &'a Heap<'a>, container: &Object<'a>) -> Result<Option<Set<'a>>> {
    heap.set(&container.object("flock", "jdk/internal/misc/ThreadFlock")?, "threads")
}

/// The sets of the task scopes that a thread has open. `weight` and `way` are the thread's.
fn scopes<'a>(heap: &'a Heap<'a>, thread: &Object<'a>, weight: f64, way: &[u64]) -> Result<Vec<Group<'a>>> {
    const SCOPE: &str = "jdk/internal/vm/StackableScope";
    let (mut groups, mut next) = (Vec::new(), thread.optional("headStackableScopes", SCOPE)?);
    for _ in 0..MAX_SCOPES {
        let Some(scope) = next else { return Ok(groups) };
        if scope.class.name == FLOCK_CONTAINER {
            groups.extend(flock_set(heap, &scope)?.map(|set| Group { set, weight, way: way.to_vec() }));
        }
        next = scope.optional("previous", SCOPE)?;
    }
    Err(HeapError::Torn("the last of a thread's scopes"))
}
