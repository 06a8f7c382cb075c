//! Reads the JVM's performance counters, which `jstat` shows. They are read from its memory, so need no file.

use crate::Memory;

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const MAX_SIZE: u32 = 2 << 20;
/// Places in the block's header,
const USED: usize = 8;
const FIRST_ENTRY: usize = 24;
const ENTRIES: usize = 28;
/// and in an entry's.
const NAME: usize = 4;
const VALUE: usize = 16;
const UNLOADED_CLASSES: &str = "java.cls.unloadedClasses";

/// Each is `None` if the JVM has no such counter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Readings {
    pub heap_used: Option<u64>,
    pub heap_committed: Option<u64>,
    pub threads: Option<u64>,
    pub classes: Option<u64>,
    pub unloaded_classes: Option<u64>,
    pub collections: Option<u64>,
    /// The old generation, as of the last collection.
    pub old_used: Option<u64>,
    pub old_most: Option<u64>,
    /// The young generation's first space, and its second if it has one.
    pub eden_used: Option<u64>,
    pub survivors_used: Option<u64>,
    /// Committed, as of the last collection.
    pub metaspace: Option<u64>,
    /// How many there have been, and the nanoseconds that it took to reach them.
    pub safepoints: Option<u64>,
    pub reaching_safepoints: Option<u64>,
    /// The nanoseconds that all its compilations have taken.
    pub compiling: Option<u64>,
}

type Figure = fn(&mut Readings) -> &mut Option<u64>;

#[derive(Default)]
pub struct Counters {
    /// The address of the block, and the places in it of the count of unloaded classes and of the last collection's cause.
    address: u64,
    unloaded_at: Option<usize>,
    cause_at: Option<usize>,
    entries: u32,
    /// Where each counter is, the figure that it adds to, and whether it subtracts instead.
    terms: Vec<(usize, Figure, bool)>,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

fn figure(name: &str) -> Option<(Figure, bool)> {
    Some(match name.split('.').collect::<Vec<_>>()[..] {
        ["sun", "gc", "generation", _, "space", _, "used"] => (|it| &mut it.heap_used, false),
        ["sun", "gc", "generation", _, "capacity"] => (|it| &mut it.heap_committed, false),
        ["sun", "gc", "collector", _, "invocations"] => (|it| &mut it.collections, false),
        ["java", "threads", "live"] => (|it| &mut it.threads, false),
        ["java", "cls", "loadedClasses" | "sharedLoadedClasses"] => (|it| &mut it.classes, false),
        ["java", "cls", "unloadedClasses" | "sharedUnloadedClasses"] => (|it| &mut it.classes, true),
        _ => return None,
    })
}

/// For the counters that are read by themselves, whether or not they are part of a sum too.
fn single_figure(name: &str) -> Option<Figure> {
    Some(match name {
        "sun.gc.generation.1.space.0.used" => |it| &mut it.old_used,
        "sun.gc.generation.1.maxCapacity" => |it| &mut it.old_most,
        "sun.gc.generation.0.space.0.used" => |it| &mut it.eden_used,
        "sun.gc.generation.0.space.1.used" => |it| &mut it.survivors_used,
        "sun.gc.metaspace.capacity" => |it| &mut it.metaspace,
        UNLOADED_CLASSES => |it| &mut it.unloaded_classes,
        "java.ci.totalTime" => |it| &mut it.compiling,
        "sun.rt.safepoints" => |it| &mut it.safepoints,
        "sun.rt.safepointSyncTime" => |it| &mut it.reaching_safepoints,
        _ => return None,
    })
}

impl Counters {
    pub fn read(&mut self, memory: &dyn Memory, address: u64) -> Option<Readings> {
        let header = memory.bytes(address, 32).filter(|header| header.starts_with(&MAGIC))?;
        let block = memory.bytes(address, word(&header, USED)?.min(MAX_SIZE).into())?;
        let entries = word(&header, ENTRIES)?;
        self.address = address;
        // The newest entry may be half written, and then it is looked at again next time.
        if entries != self.entries {
            self.terms.clear();
            let mut next = word(&block, FIRST_ENTRY).map(|first| first as usize);
            for _ in 0..entries {
                next = self.add_entry(&block, next?);
                if next.is_none() {
                    break;
                }
            }
            if next.is_some() {
                self.entries = entries;
            }
        }
        let mut readings = Readings::default();
        for (at, figure, subtracts) in &self.terms {
            let value = u64::from_le_bytes(*block.get(*at..)?.first_chunk()?);
            let sum = figure(&mut readings).get_or_insert(0);
            *sum = if *subtracts { sum.wrapping_sub(value) } else { sum.wrapping_add(value) };
        }
        Some(readings)
    }

    /// Costs far less than reading them all, which must have been done once.
    pub fn unloaded_classes(&self, memory: &dyn Memory) -> Option<u64> {
        memory.word(self.address.checked_add(self.unloaded_at? as u64)?)
    }

    pub fn last_cause(&self, memory: &dyn Memory) -> Option<String> {
        memory.c_string(self.address.checked_add(self.cause_at? as u64)?)
    }

    /// Notes the entry at `at` if it is wanted. Returns where the next one is, unless this one is half written.
    fn add_entry(&mut self, block: &[u8], at: usize) -> Option<usize> {
        let len = word(block, at).filter(|len| *len > 0)?;
        let name = block.get(at + word(block, at + NAME)? as usize..)?.split(|byte| *byte == 0).next()?;
        let value = at + word(block, at + VALUE).filter(|offset| *offset > 0)? as usize;
        let name = str::from_utf8(name).unwrap_or_default();
        self.terms.extend(figure(name).map(|(figure, subtracts)| (value, figure, subtracts)));
        self.terms.extend(single_figure(name).map(|figure| (value, figure, false)));
        if name == UNLOADED_CLASSES {
            self.unloaded_at = Some(value);
        } else if name == "sun.gc.lastCause" {
            self.cause_at = Some(value);
        }
        Some(at + len as usize)
    }
}
