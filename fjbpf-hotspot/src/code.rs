//! Finds the blob of the code cache that holds a pc.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fjbpf_model::units::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Address, Layout};
use super::meter::Metered;
use super::scopes::{DebugInfo, Scope};
use super::unloading::Unloading;
use super::vmstructs::Field;
use crate::Memory;

/// Code that was on a stack cannot be thrown away, freed and replaced much sooner than this.
const TRUSTED_FOR: Nanos = Nanos::millis(10);
const FREE_SEGMENT: u64 = 0xff;
/// Each hop in a segment map goes back up to 254 segments; merged free blocks add shorter ones.
const MAX_HOPS: usize = 4096;
const FIRST_BLOBS: usize = 8;

pub struct Blob {
    pub name: Arc<str>,
    pub code: Range<u64>,
    /// In bytes, with the return address. 0 if the blob has no fixed frame.
    pub frame_size: u64,
    /// From this pc on, the frame has been built.
    pub frame_complete: Option<u64>,
    pub kind: BlobKind,
    instructions: OnceLock<Vec<u8>>,
}

pub enum BlobKind {
    Interpreter,
    Compiled(Box<Compiled>),
    /// Moves arguments between the interpreter's convention and the compilers'.
    Adapter,
    /// Stubs for virtual calls, which leave the stack alone. More are added to the blob as time goes on.
    Dispatch,
    Stub(Stub),
}

/// What a stub does to the stack, beyond having a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Stub {
    Throws,
    Deoptimises,
    /// Mounts or unmounts a virtual thread.
    Continues,
    Other,
}

pub struct Compiled {
    /// The code wraps a native method.
    pub is_wrapper: bool,
    /// A frame that is to be deoptimised returns to one of these, and holds its real pc at `original_pc`.
    pub deopt_handlers: Vec<u64>,
    pub original_pc: u64,
    /// From here on lie small stubs, such as those that its calls into the interpreter pass through.
    pub stubs: u64,
    pub debug: DebugInfo,
}

impl Blob {
    pub(super) fn instructions(&self, memory: &dyn Memory) -> &[u8] {
        self.instructions.get_or_init(|| {
            memory.bytes(self.code.start, self.code.end - self.code.start).unwrap_or_default()
        })
    }
}

struct Heap {
    range: Range<u64>,
    segment_map: u64,
    log2_segment: u64,
}

struct Cached {
    blob: Arc<Blob>,
    end: u64,
    identity: Identity,
    /// When it was first and last seen at its address.
    met: Nanos,
    checked: Nanos,
}

/// A place at which compiled code waits for a call to return.
///
/// It is trusted for longer than its blob. Code that took the blob's place would have to have a call that ends at the very same
/// byte, whereas a leaf can be anywhere.
struct Call {
    frame_size: u64,
    scopes: Box<[Scope]>,
    /// The address of its blob's header, and what that held.
    blob: (u64, Identity),
    /// At first, as its blob had them.
    met: Nanos,
    checked: Nanos,
}

/// Differs between any two blobs that have had one address.
#[derive(Clone, Copy, PartialEq)]
struct Identity {
    name: u64,
    size: u64,
    compilation: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct CodeCache {
    heaps: Vec<Heap>,
    /// The JVM had made all of its heaps when they were read.
    settled: bool,
    /// By the address of the header.
    blobs: BTreeMap<u64, Cached>,
    /// By return address.
    calls: FxHashMap<u64, Call>,
    /// When new code was last found in a known blob's place.
    pub replaced_at: Nanos,
}

impl CodeCache {
    pub fn contains(&mut self, memory: &dyn Memory, layout: &Layout, pc: u64) -> bool {
        if !self.settled {
            self.settled = memory.word(layout.entry_return).is_some_and(|stub| stub != 0);
            self.heaps = read_heaps(memory, layout).unwrap_or_default();
        }
        self.heaps.iter().any(|heap| heap.range.contains(&pc))
    }

    pub fn blob(
        &mut self,
        memory: &dyn Memory,
        layout: &Layout,
        pc: u64,
        now: Nanos,
        unloading: &Unloading,
    ) -> Option<Arc<Blob>> {
        let mut freed = None;
        if let Some((&start, cached)) =
            self.blobs.range_mut(..=pc).next_back().filter(|(_, cached)| pc < cached.end)
        {
            let is_compiled = cached.identity.compilation.is_some();
            let lasts = match cached.blob.kind {
                BlobKind::Interpreter => true,
                BlobKind::Compiled(_) => now - cached.checked < TRUSTED_FOR,
                _ => is_trusted(cached.met, cached.checked, now, unloading),
            };
            if lasts {
                return Some(cached.blob.clone());
            }
            if read_header(memory, layout, start).and_then(|it| identity(layout, &it, is_compiled)).as_ref()
                == Some(&cached.identity)
            {
                cached.checked = now;
                return Some(cached.blob.clone());
            }
            freed = Some(cached.blob.clone());
        }
        // If nothing has taken a freed blob's place, the sample was taken before it went, unless other code has come and gone unseen.
        self.load(memory, layout, pc, now).or(freed.filter(|_| !unloading.casts_doubt_on(now)))
    }

    /// The blobs at the start of each heap, which is where the JVM puts its stubs. `length` is a block's, in segments.
    pub fn first_blobs(&mut self, memory: &dyn Memory, layout: &Layout, length: Field) -> Vec<Arc<Blob>> {
        self.contains(memory, layout, 0);
        let blocks = |heap: &Heap| {
            let next = |block: &u64| {
                block.checked_add(length.read(memory, *block)?.checked_shl(heap.log2_segment as u32)?)
            };
            std::iter::successors(Some(heap.range.start), next).take(FIRST_BLOBS).collect::<Vec<_>>()
        };
        let blocks: Vec<_> = self.heaps.iter().flat_map(blocks).collect();
        let headers = blocks.into_iter().map(|block| block.wrapping_add(layout.heaps.block_size));
        headers.filter_map(|header| self.load(memory, layout, header, Nanos(0))).collect()
    }

    pub fn remember_call(&mut self, memory: &Metered, pc: u64, scopes: &[Scope]) {
        let Some((start, Cached { blob, identity, met, checked, .. })) = self.blobs.range(..=pc).next_back()
        else {
            return;
        };
        match self.calls.entry(pc) {
            Entry::Occupied(mut known) if known.get().met == *met => known.get_mut().checked = *checked,
            entry if memory.keep(size_of_val(scopes) as u64).is_ok() => {
                let call = Call {
                    frame_size: blob.frame_size,
                    scopes: scopes.into(),
                    blob: (*start, *identity),
                    met: *met,
                    checked: *checked,
                };
                entry.insert_entry(call);
            }
            _ => {}
        }
    }

    pub fn known_call(&self, pc: u64, now: Nanos, unloading: &Unloading) -> Option<(u64, &[Scope])> {
        let call = self.calls.get(&pc).filter(|call| is_trusted(call.met, call.checked, now, unloading))?;
        Some((call.frame_size, &call.scopes))
    }

    /// Trusts a call that is no longer trusted again, if its blob is still there. That is quicker than finding both afresh.
    pub fn renew_call(&mut self, memory: &dyn Memory, layout: &Layout, pc: u64, now: Nanos) -> bool {
        let Some(Call { blob: (start, known), checked, .. }) = self.calls.get_mut(&pc) else { return false };
        let is_there =
            read_header(memory, layout, *start).and_then(|it| identity(layout, &it, true)) == Some(*known);
        if is_there {
            *checked = now;
        }
        is_there
    }

    fn load(&mut self, memory: &dyn Memory, layout: &Layout, pc: u64, now: Nanos) -> Option<Arc<Blob>> {
        if !self.contains(memory, layout, pc) {
            return None;
        }
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&pc))?;
        let start = block_start(memory, heap, pc)?.checked_add(layout.heaps.block_size)?;
        let header = read_header(memory, layout, start)?;
        let blob = Arc::new(read_blob(memory, layout, start, &header)?);
        let identity = identity(layout, &header, matches!(blob.kind, BlobKind::Compiled(_)))?;
        let end = start
            .checked_add(identity.size)
            .filter(|end| (start..*end).contains(&pc) && *end <= heap.range.end)?;
        while let Some((&old, cached)) = self.blobs.range(..end).next_back()
            && cached.end > start
        {
            self.blobs.remove(&old);
            self.calls.clear();
            self.replaced_at = now;
        }
        self.blobs.insert(start, Cached { blob: blob.clone(), end, identity, met: now, checked: now });
        Some(blob)
    }

    pub fn forget_unused(&mut self, before: Nanos) {
        self.calls.retain(|_, call| call.checked >= before);
        // It is by meeting a cached blob that new code is found to have taken its calls' place.
        let called: FxHashSet<_> = self.calls.values().map(|call| call.blob.0).collect();
        self.blobs.retain(|start, cached| {
            cached.checked >= before
                || called.contains(start)
                || matches!(cached.blob.kind, BlobKind::Interpreter)
        });
    }
}

fn is_trusted(met: Nanos, checked: Nanos, now: Nanos, unloading: &Unloading) -> bool {
    now - checked < unloading.trust(checked - met).max(TRUSTED_FOR)
}

pub fn heap_addresses(memory: &dyn Memory, layout: &Layout) -> Option<Vec<u64>> {
    let fields = &layout.heaps;
    let root = memory.word(fields.root)?;
    match fields.list {
        Some((len, data)) => {
            let first = data.read(memory, root)?;
            (0..len.read(memory, root)?.min(8))
                .map(|index| memory.word(first.wrapping_add(8 * index)))
                .collect()
        }
        None => Some(vec![root]),
    }
}

fn read_heaps(memory: &dyn Memory, layout: &Layout) -> Option<Vec<Heap>> {
    let (fields, heaps) = (&layout.heaps, heap_addresses(memory, layout)?);
    let read = |heap: u64| {
        let space = heap.checked_add(fields.memory)?;
        Some(Heap {
            range: fields.space_start.read(memory, space)?
                ..fields.space_limit.read(memory, space)?.min(1 << 56),
            segment_map: fields.space_start.read(memory, heap.checked_add(fields.segment_map)?)?,
            log2_segment: fields.log2_segment.read(memory, heap).filter(|log2| *log2 < 16)?,
        })
    };
    heaps.into_iter().map(read).collect()
}

/// Each byte of a segment map says how many segments to go back, and zero marks a block's first.
fn block_start(memory: &dyn Memory, heap: &Heap, pc: u64) -> Option<u64> {
    let mut segment = (pc - heap.range.start) >> heap.log2_segment;
    for _ in 0..MAX_HOPS {
        match memory.number(heap.segment_map.checked_add(segment)?, 1)? {
            0 => return Some(heap.range.start + (segment << heap.log2_segment)),
            FREE_SEGMENT => return None,
            back => segment = segment.checked_sub(back)?,
        }
    }
    None
}

/// `None` if the blob has been freed.
fn read_header(memory: &dyn Memory, layout: &Layout, start: u64) -> Option<Vec<u8>> {
    let block = layout.heaps.block_size;
    let mut bytes = memory.bytes(start.checked_sub(block)?, block + layout.blob.header_size)?;
    (layout.heaps.block_used.get(&bytes)? != 0).then(|| bytes.split_off(block as usize))
}

fn identity(layout: &Layout, header: &[u8], is_compiled: bool) -> Option<Identity> {
    let fields = &layout.blob;
    let compilation = fields.compile_id.get(header).zip(fields.method.get(header)).filter(|_| is_compiled);
    Some(Identity { name: fields.name.get(header)?, size: fields.size.get(header)?, compilation })
}

fn read_blob(memory: &dyn Memory, layout: &Layout, start: u64, header: &[u8]) -> Option<Blob> {
    let fields = &layout.blob;
    let range = |[from, to]: &[Address; 2]| {
        Some(from.get(start, header)?..to.get(start, header)?).filter(|it| it.start <= it.end)
    };
    let name = memory.c_string(fields.name.get(header)?)?;
    let code = range(&fields.code)?;
    let kind = match &*name {
        "Interpreter" => BlobKind::Interpreter,
        "nmethod" | "native nmethod" => {
            let is_wrapper = name != "nmethod";
            let table = |place| {
                range(place).filter(|_| !is_wrapper).and_then(|it| memory.bytes(it.start, it.end - it.start))
            };
            let tables = [&fields.points, &fields.scopes, &fields.metadata]
                .map(|place| table(place).unwrap_or_default());
            let safepoints =
                fields.safepoints.and_then(|(maps, count)| count.read(memory, maps.get(header)?));
            let handlers = fields.deopt_handlers.iter().filter_map(|handler| handler.get(start, header));
            BlobKind::Compiled(Box::new(Compiled {
                is_wrapper,
                deopt_handlers: handlers.filter(|_| !is_wrapper).collect(),
                original_pc: fields.original_pc.get(header)?,
                stubs: fields.stubs.get(start, header).filter(|_| !is_wrapper).unwrap_or(code.end),
                debug: DebugInfo::new(fields, fields.method.get(header)?, tables, safepoints),
            }))
        }
        "vtable chunks" | "InlineCacheBuffer" => BlobKind::Dispatch,
        _ if name.ends_with("adapters") => BlobKind::Adapter,
        "UncommonTrapBlob" | "DeoptimizationBlob" => BlobKind::Stub(Stub::Deoptimises),
        _ if name.contains("continuation") => BlobKind::Stub(Stub::Continues),
        _ if name.to_ascii_lowercase().contains("exception") => BlobKind::Stub(Stub::Throws),
        _ => BlobKind::Stub(Stub::Other),
    };
    Some(Blob {
        name: name.into(),
        frame_size: fields.frame_words.get_signed(header)?.clamp(0, 1 << 20).cast_unsigned() * 8,
        frame_complete: u64::try_from(fields.frame_complete.get_signed(header)?)
            .ok()
            .map(|at| code.start.wrapping_add(at)),
        code,
        kind,
        instructions: OnceLock::new(),
    })
}
