//! Reads a `Method*`'s name, its lines, and its part in a fork/join task.

use std::ops::Range;
use std::sync::Arc;

use fjbpf_common::frameworks::{Meaning, TASK_CLASS, is_jdk_class};
use fjbpf_common::names::stable_class_name;
use fjbpf_model::event::Role;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::layout::{Layout, MethodFields};
use super::method_table::{MethodId, MethodTable, StubId};
use super::scopes::Unsigned5;
use super::unloading::Unloading;
use crate::{Memory, handlers};

/// A class can be unloaded and another take its very addresses. The longer one has lasted, the less likely that is,
/// and the JDK's own seldom are.
const LEAST_TRUST: Nanos = Nanos::millis(1);
const JDK_TRUSTED_FOR: Nanos = Nanos::millis(1000);
/// A table is replaced when it has twice the entries that it had once warm, and this many more.
const TABLE_SLACK: usize = 2048;
const MAX_ANCESTORS: usize = 32;
/// What a class file allows a name and a method's code.
const MAX_LENGTH: u64 = 0xffff;
const HAS_LINES: u64 = 1;
const ACC_STATIC: u64 = 0x8;
const ACC_SYNCHRONIZED: u64 = 0x20;
const ACC_BRIDGE: u64 = 0x40;
const ACC_NATIVE: u64 = 0x100;
const ACC_ABSTRACT: u64 = 0x400;

pub struct Method {
    /// As `java.util.HashMap.put`.
    pub name: String,
    /// As `(Ljava/lang/Object;I)V`. It is empty if it could not be read.
    pub descriptor: String,
    pub meaning: Meaning,
    pub role: Option<Role>,
    pub is_native: bool,
    /// When it was first seen on a stack.
    met: Nanos,
    /// When it was read from the JVM's memory, which is later.
    pub(crate) read_at: Nanos,
    places: Places,
    bytecode: Range<u64>,
    /// Pairs of the first bytecode index and the line, in order.
    lines: Vec<(u32, u32)>,
    /// The bytecode indices at which it holds a monitor.
    locked: Vec<Range<u32>>,
    /// Those at which it catches some class of exception, and at which it throws.
    catches: Vec<Range<u32>>,
    throws: Vec<Range<u32>>,
}

/// The addresses of a method's `ConstMethod` and of its constant pool, its name's index in that, and the length of its code.
type Places = [u64; 4];

impl Method {
    pub fn line(&self, index: u32) -> Option<u32> {
        self.lines[..self.lines.partition_point(|(first, _)| *first <= index)].last().map(|(_, line)| *line)
    }

    /// Whether it holds a monitor anywhere on this line.
    pub fn locks_at(&self, line: Option<u32>) -> bool {
        self.meets(&self.locked, line)
    }

    pub fn catches_at(&self, line: Option<u32>) -> bool {
        self.meets(&self.catches, line)
    }

    pub fn throws_at(&self, line: Option<u32>) -> bool {
        self.meets(&self.throws, line)
    }

    /// A line that is not known may be in any of them.
    fn meets(&self, ranges: &[Range<u32>], line: Option<u32>) -> bool {
        ranges.iter().any(|range| {
            line.is_none()
                || self.line(range.start) == line
                || self.lines.iter().any(|(first, its)| range.contains(first) && Some(*its) == line)
        })
    }

    /// The index of the bytecode at `address`, if it is this method's.
    pub fn index_of(&self, address: u64) -> Option<u32> {
        self.bytecode.contains(&address).then(|| (address - self.bytecode.start) as u32)
    }
}

/// Finds methods by their addresses, and reads those that it does not know.
#[derive(Default)]
pub struct Methods {
    pub table: Arc<MethodTable>,
    /// By address, each with the time at which it was last checked.
    known: FxHashMap<u64, (MethodId, Nanos)>,
    stubs: FxHashMap<Arc<str>, StubId>,
    /// When the table got its first method.
    began: Option<Nanos>,
    /// How many entries the table had once the code that the JVM usually runs had been seen.
    warm_len: Option<usize>,
}

impl Methods {
    pub fn get(
        &mut self,
        memory: &dyn Memory,
        layout: &Layout,
        address: u64,
        bytecode: Option<u64>,
        now: Nanos,
        unloading: &mut Unloading,
    ) -> Option<MethodId> {
        let (known, table) = (self.known.get(&address).copied(), &self.table);
        let fits = |method: &Method| {
            method.bytecode.is_empty() || bytecode.is_none_or(|at| method.index_of(at).is_some())
        };
        let is_trusted = |method: &Method, checked: Nanos| {
            let by_age = || unloading.trust(checked - method.met).max(LEAST_TRUST);
            now - checked < if method.meaning.contains(Meaning::JDK) { JDK_TRUSTED_FOR } else { by_age() }
        };
        if let Some((id, _)) =
            known.filter(|(id, checked)| is_trusted(&table[*id], *checked) && fits(&table[*id]))
        {
            return Some(id);
        }
        let reader = Reader { memory, fields: &layout.method };
        // Only unloading can put another name in the very same places.
        if let Some((id, _)) = known.filter(|(_, checked)| unloading.is_calm_since(*checked))
            && reader.constant_part(address).and_then(|it| reader.places(it.0, &it.1))
                == Some(table[id].places)
        {
            self.known.insert(address, (id, now));
            return Some(id);
        }
        let known = known.map(|(id, _)| id);
        let Some(head) = reader.head(address) else {
            // If nothing has taken its place, the sample was taken before it went.
            return known.filter(|_| !unloading.casts_doubt_on(now));
        };
        let id = match known.filter(|id| table[*id].name == head.name && table[*id].bytecode == head.bytecode)
        {
            Some(same) => same,
            None => {
                // A class that is retransformed keeps its methods' names.
                if known.is_some_and(|id| table[id].name != head.name) {
                    unloading.note_reused_address();
                }
                let method = reader.method(address, head, layout.excluded_bytes, now);
                table.add_method(Method { read_at: unloading.now(), ..method })
            }
        };
        self.known.insert(address, (id, now));
        self.began.get_or_insert(now);
        Some(id)
    }

    /// Has the method at this address read again when it is next asked for, unless it is the JDK's.
    pub fn distrust(&mut self, address: u64) {
        if let Some((id, checked)) = self.known.get_mut(&address)
            && !self.table[*id].meaning.contains(Meaning::JDK)
        {
            *checked = Nanos(0);
        }
    }

    pub fn stub(&mut self, name: &Arc<str>) -> StubId {
        if let Some(id) = self.stubs.get(name) {
            return *id;
        }
        let id = self.table.add_stub(name.clone());
        self.stubs.insert(name.clone(), id);
        id
    }

    /// Forgets where the methods are that no stack has held since `before`. They stay in the table.
    pub fn forget_unused(&mut self, before: Nanos) {
        self.known.retain(|_, (_, checked)| *checked >= before);
        if self.began.is_some_and(|began| began < before) {
            self.warm_len.get_or_insert(self.table.len());
        }
    }

    /// Whether most of the table is likely to be methods that are no longer run, or no longer exist.
    pub fn has_outgrown_its_table(&self) -> bool {
        self.warm_len.is_some_and(|warm| self.table.len() > 2 * warm + TABLE_SLACK)
    }
}

/// A class's name as `Class.getName()` gives it, less any suffix that changes between runs.
pub fn dotted(internal: &str) -> String {
    stable_class_name(internal).replace('/', ".")
}

pub fn symbol(memory: &dyn Memory, layout: &Layout, address: u64) -> Option<String> {
    Reader { memory, fields: &layout.method }.symbol(address)
}

/// The text at `index` in the constant pool at `pool`.
pub fn constant(memory: &dyn Memory, layout: &Layout, pool: u64, index: u64) -> Option<String> {
    Reader { memory, fields: &layout.method }.in_pool(pool, index)
}

/// Compilers open a block with `dup, astore, monitorenter`, and close it with a handler that ends in
/// `monitorexit, aload, athrow`.
fn synchronized_blocks(code: &[u8]) -> Vec<Range<u32>> {
    let (mut open, mut blocks) = (Vec::new(), Vec::new());
    for at in 0..code.len() {
        match code[at..] {
            [0x59, 0x4b..=0x4e, 0xc2, ..] | [0x59, 0x3a, _, 0xc2, ..] => open.push(at as u32),
            [0xc3, 0x2b..=0x2d, 0xbf, ..] | [0xc3, 0x19, _, 0xbf, ..] => {
                blocks.extend(open.pop().map(|start| start..at as u32))
            }
            _ => {}
        }
    }
    blocks
}

/// Enough of a method to tell whether it is still the same one.
struct Head {
    name: String,
    places: Places,
    bytecode: Range<u64>,
    constant: Vec<u8>,
    class: u64,
}

struct Reader<'a> {
    memory: &'a dyn Memory,
    fields: &'a MethodFields,
}

impl Reader<'_> {
    /// The address and the start of a method's `ConstMethod`.
    fn constant_part(&self, address: u64) -> Option<(u64, Vec<u8>)> {
        let constant = self.fields.constant.read(self.memory, Some(address).filter(|it| it % 8 == 0)?)?;
        Some((constant, self.memory.bytes(constant, self.fields.constant_size)?))
    }

    fn places(&self, address: u64, constant: &[u8]) -> Option<Places> {
        let MethodFields { pool, name_index, code_size, .. } = self.fields;
        Some([address, pool.get(constant)?, name_index.get(constant)?, code_size.get(constant)?])
    }

    fn head(&self, address: u64) -> Option<Head> {
        let (fields, (constant_address, constant)) = (self.fields, self.constant_part(address)?);
        let class = fields.pool_holder.read(self.memory, fields.pool.get(&constant)?)?;
        let name = format!(
            "{}.{}",
            self.class_name(class)?,
            self.constant(&constant, fields.name_index.get(&constant)?)?
        );
        let code = constant_address.checked_add(fields.constant_size)?;
        Some(Head {
            name,
            places: self.places(constant_address, &constant)?,
            bytecode: code..code.checked_add(fields.code_size.get(&constant)?.min(MAX_LENGTH))?,
            constant,
            class,
        })
    }

    fn method(&self, address: u64, head: Head, excluded: u32, met: Nanos) -> Method {
        let meaning = Meaning::of_java(&head.name);
        let descriptor_index = self.fields.descriptor_index.get(&head.constant);
        let descriptor =
            descriptor_index.and_then(|index| self.constant(&head.constant, index)).unwrap_or_default();
        let code = self
            .memory
            .bytes(head.bytecode.start, head.bytecode.end - head.bytecode.start)
            .unwrap_or_default();
        let (tail, flags) =
            (self.tail(&head).unwrap_or_default(), self.fields.flags.get(&head.constant).unwrap_or(0));
        let lines = (flags & HAS_LINES != 0).then(|| lines(&tail, excluded)).flatten().unwrap_or_default();
        let access = self.fields.access.read(self.memory, address).unwrap_or(0);
        let whole = || std::iter::once(0..u32::MAX).collect();
        Method {
            met,
            read_at: met,
            meaning,
            role: self.role(address, &head, meaning, &descriptor),
            is_native: access & ACC_NATIVE != 0,
            descriptor,
            locked: if access & ACC_SYNCHRONIZED == 0 { synchronized_blocks(&code) } else { whole() },
            catches: handlers::catches(&tail, flags).unwrap_or_default(),
            throws: handlers::throws(&code, &lines),
            lines,
            name: head.name,
            places: head.places,
            bytecode: head.bytecode,
        }
    }

    fn constant(&self, constant: &[u8], index: u64) -> Option<String> {
        self.in_pool(self.fields.pool.get(constant)?, index)
    }

    fn in_pool(&self, pool: u64, index: u64) -> Option<String> {
        let entry = pool.checked_add(self.fields.pool_size)?.checked_add(index.checked_mul(8)?)?;
        // Before JDK 11, the lowest bit may be a tag.
        self.symbol(self.memory.word(entry)? & !1)
    }

    fn class_name(&self, class: u64) -> Option<String> {
        self.symbol(self.fields.class_name.read(self.memory, class)?).as_deref().map(dotted)
    }

    /// `None` unless it is text, which shows up most wild pointers.
    fn symbol(&self, address: u64) -> Option<String> {
        let len = self
            .fields
            .symbol_length
            .read(self.memory, address)
            .filter(|len| (1..=MAX_LENGTH).contains(len))?;
        let bytes = self
            .memory
            .bytes(address.checked_add(self.fields.symbol_body)?, len)
            .filter(|it| !it.contains(&0))?;
        simd_cesu8::mutf8::decode(&bytes).ok().map(String::from)
    }

    fn role(&self, address: u64, head: &Head, meaning: Meaning, descriptor: &str) -> Option<Role> {
        let fields = self.fields;
        let access = fields.access.read(self.memory, address)?;
        if access & ACC_STATIC != 0 || head.name.ends_with(".<init>") {
            return None;
        }
        let is_body = meaning.contains(Meaning::BODY_NAME) && descriptor.starts_with("()");
        if !is_body && meaning.contains(Meaning::JDK) {
            return None;
        }

        let parent =
            |class: &u64| fields.class_parent.read(self.memory, *class).filter(|parent| *parent != 0);
        let ancestors = std::iter::successors(parent(&head.class), parent).take(MAX_ANCESTORS);
        let mut ancestors: Vec<_> = ancestors.map_while(|class| self.class_name(class)).collect();
        if !ancestors.iter().any(|class| class == TASK_CLASS) {
            return None;
        }
        if is_body {
            return Some(if access & ACC_BRIDGE == 0 { Role::Body } else { Role::Bridge });
        }
        ancestors.retain(|class| !is_jdk_class(class));
        let class_access =
            fields.class_access.and_then(|field| field.read(self.memory, head.class)).unwrap_or(0);
        (class_access & ACC_ABSTRACT == 0 && !ancestors.is_empty()).then_some(Role::Extends(ancestors))
    }

    /// The tables that follow the bytecode.
    fn tail(&self, head: &Head) -> Option<Vec<u8>> {
        let used = self.fields.constant_size + (head.bytecode.end - head.bytecode.start);
        self.memory.bytes(
            head.bytecode.end,
            self.fields.words.get(&head.constant)?.checked_mul(8)?.checked_sub(used)?,
        )
    }
}

/// A byte holds a small step of both numbers; 255 escapes, and 0 ends the table.
fn lines(bytes: &[u8], excluded: u32) -> Option<Vec<(u32, u32)>> {
    let mut table = Unsigned5 { bytes, excluded };
    let (mut index, mut line, mut lines) = (0_u32, 0_u32, Vec::new());
    loop {
        let (index_step, line_step) = match table.byte()? {
            0 => break,
            255 => (table.next_signed()?, table.next_signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        index = index.wrapping_add_signed(index_step);
        line = line.wrapping_add_signed(line_step);
        lines.push((index, line));
    }
    lines.sort_by_key(|(index, _)| *index);
    Some(lines)
}
