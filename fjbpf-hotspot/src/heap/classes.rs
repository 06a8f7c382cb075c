//! Reads a class's name, its ancestors and where its fields are, and finds the JDK's classes by name.

use std::sync::Arc;

use fjbpf_common::frameworks::{is_jdk_class, is_part_of_an_executor};
use rustc_hash::FxHashMap;

use super::layout::{FieldTable, HeapLayout};
use super::{Heap, HeapError, Result};
use crate::scopes::Unsigned5;
use crate::{Memory, Paged, methods};

const MAX_ANCESTORS: usize = 32;
/// Far more than the JDK's classes whose objects are ever met. Only garbage leads to others.
const MAX_CACHED: usize = 4096;
const MAX_FIELDS: u64 = 512;
/// The JDK has about 30,000 classes.
const MAX_BOOT_CLASSES: usize = 100_000;
/// Where the data of the JVM's arrays of bytes and of shorts starts. Their length comes first.
const ARRAY_DATA: u64 = 4;
const STATIC: u32 = 8;
/// Not one of Java's access flags. It marks a field that the JVM has added to a class, whose names are among its own symbols.
const ADDED: u32 = 1 << 31;
pub const NO_CLASS: HeapError = HeapError::Torn("a class");

pub const CONTAINERS: &str = "jdk/internal/vm/ThreadContainers";
pub const ROOT_CONTAINER: &str = "jdk/internal/vm/ThreadContainers$RootContainer$TrackingRootContainer";
pub const FLOCK_CONTAINER: &str = "jdk/internal/misc/ThreadFlock$ThreadContainerImpl";
pub const BITS: &str = "java/nio/Bits";

/// Their fields lead to all the classes or threads that there are, or keep nothing alive.
const DEAD_ENDS: [&str; 4] =
    ["java/lang/Class", "java/lang/Module", "java/lang/ThreadGroup", "java/lang/ref/Reference"];
/// So do those of every class that extends this.
const LOADER: &str = "java/lang/ClassLoader";

pub struct Class {
    pub address: u64,
    /// As `java/lang/Thread`.
    pub name: String,
    pub layout_helper: i32,
    parent: Option<Arc<Class>>,
    /// With those of its ancestors, but only what the JDK and the known executors declare. Static fields are among them.
    fields: FxHashMap<Box<str>, Slot>,
    /// Its objects' fields of the type `Runnable`, whoever declares them.
    pub runnables: Vec<Slot>,
    /// Its objects' fields that keep other objects, whoever declares them.
    pub references: Vec<ReferenceField>,
    /// It is not the JDK's, and no lambda's.
    pub is_programs: bool,
}

#[derive(Clone, Copy)]
pub struct ReferenceField {
    pub offset: u32,
    /// Its type is the class that declares it, as for the next node of a list.
    pub is_link: bool,
}

/// Where a field is.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u32,
    /// The first letter of its descriptor, as `I` for an int.
    pub kind: u8,
}

/// A field as its class declares it.
struct Declared {
    name: String,
    descriptor: String,
    offset: u32,
    is_static: bool,
}

/// By their addresses, the classes that may be unloaded. Each has the addresses of its name and its constants, which
/// tell it from a later class in the same place.
pub type PassingClasses = FxHashMap<u64, ([u64; 2], Arc<Class>)>;

/// By their addresses.
pub type Classes = FxHashMap<u64, Arc<Class>>;

/// How far the boot loader's list of classes has been searched for one of them.
#[derive(Default)]
pub struct BootSearch {
    /// The list grows at its head.
    searched_from: u64,
    found: Option<u64>,
}

impl Class {
    /// Whether it is that class or extends it.
    pub fn is_a(&self, name: &str) -> bool {
        std::iter::successors(Some(self), |class| class.parent.as_deref()).any(|class| class.name == name)
    }

    pub fn is_array_of_objects(&self) -> bool {
        self.name.starts_with("[L") || self.name.starts_with("[[")
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    /// `names` may list alternatives, separated by `|`, for a field that has been renamed.
    pub fn slot(&self, names: &str) -> Result<Slot> {
        let found = names.split('|').find_map(|name| self.fields.get(name).copied());
        found.ok_or_else(|| {
            HeapError::Unknown(format!("its {} has no field {names}", methods::dotted(&self.name)))
        })
    }
}

impl Heap<'_> {
    pub(super) fn class(&self, address: u64) -> Result<Arc<Class>> {
        self.class_within(address, MAX_ANCESTORS)
    }

    fn class_within(&self, address: u64, ancestors: usize) -> Result<Arc<Class>> {
        let caches = [&self.jvm.heap_caches.jdk_classes, &self.other_classes];
        if let Some(known) = caches.iter().find_map(|cache| cache.borrow().get(&address).cloned()) {
            return Ok(known);
        }
        let parts = [self.jvm.layout.method.class_name, self.layout.class.constants];
        let stamp = parts.map(|part| part.read(self, address).unwrap_or(0));
        let passing = &self.jvm.heap_caches.passing_classes;
        let known =
            passing.borrow().get(&address).filter(|(its, _)| *its == stamp).map(|(_, class)| class.clone());
        let (class, lasts) =
            known.map_or_else(|| self.read_class(address, ancestors), |class| Ok((class, false)))?;
        let (mut cache, mut passing) = (caches[usize::from(!lasts)].borrow_mut(), passing.borrow_mut());
        if cache.len().max(passing.len()) >= MAX_CACHED {
            cache.clear();
            passing.clear();
        }
        cache.insert(address, class.clone());
        passing.extend((!lasts && class.layout_helper >= 0).then(|| (address, (stamp, class.clone()))));
        Ok(class)
    }

    /// Also returns whether it lasts as long as the JVM.
    fn read_class(&self, address: u64, ancestors: usize) -> Result<(Arc<Class>, bool)> {
        let name = self.class_name(address).ok_or(NO_CLASS)?;
        let parent = match self.jvm.layout.method.class_parent.read(self, address).ok_or(NO_CLASS)? {
            0 => None,
            parent => Some(self.class_within(parent, ancestors.checked_sub(1).ok_or(NO_CLASS)?)?),
        };
        let layout_helper = self.layout.class.layout_helper.read(self, address).ok_or(NO_CLASS)? as i32;
        let inherit = |it: &Arc<Class>| (it.fields.clone(), it.runnables.clone(), it.references.clone());
        let (mut fields, mut runnables, mut references) = parent.as_ref().map(inherit).unwrap_or_default();
        let is_jdks = self.is_jdks(address, &name).ok_or(NO_CLASS)?;
        let is_listed = is_jdks || is_part_of_an_executor(&name);
        let is_dead_end = DEAD_ENDS.contains(&&*name)
            || name == LOADER
            || parent.as_ref().is_some_and(|it| it.is_a(LOADER));
        let declared = if layout_helper < 0 { Some(Vec::new()) } else { self.declared_fields(address) };
        // A class of the program's may have too many fields to read.
        let declared = declared.or((!is_listed && self.is_open()).then(Vec::new));
        for field in declared.ok_or(HeapError::Torn("a class's fields"))? {
            let slot = Slot { offset: field.offset, kind: field.descriptor.bytes().next().ok_or(NO_CLASS)? };
            runnables
                .extend((field.descriptor == "Ljava/lang/Runnable;" && !field.is_static).then_some(slot));
            if matches!(slot.kind, b'L' | b'[') && !field.is_static && !is_dead_end {
                let is_link =
                    field.descriptor.strip_prefix('L').and_then(|it| it.strip_suffix(';')) == Some(&name);
                references.push(ReferenceField { offset: field.offset, is_link });
            }
            fields.extend(is_listed.then(|| (field.name.into(), slot)));
        }
        // Arrays of numbers and of the JDK's classes last too.
        let lasts = is_jdks || layout_helper < 0 && (name.len() == 2 || name.starts_with("[Ljava/"));
        let is_programs = !is_jdk_class(&methods::dotted(&name)) && !name.contains("$$Lambda");
        let class =
            Class { address, name, layout_helper, parent, fields, runnables, references, is_programs };
        Ok((Arc::new(class), lasts))
    }

    /// The names of the field at this offset and of the class that declares it, which is this one or an ancestor.
    pub(super) fn field_at(&self, class: u64, offset: u32, is_static: bool) -> Option<(String, String)> {
        let class = self.class(class).ok()?;
        std::iter::successors(Some(&*class), |class| class.parent.as_deref()).find_map(|class| {
            let mut fields = self.declared_fields(class.address)?.into_iter();
            Some((
                class.name.clone(),
                fields.find(|it| (it.offset, it.is_static) == (offset, is_static))?.name,
            ))
        })
    }

    /// Whether it is in one of the JDK's core packages, and was loaded as `Thread` was. Such a class is never unloaded.
    fn is_jdks(&self, class: u64, name: &str) -> Option<bool> {
        let is_core = name.starts_with("java/") || name.starts_with("jdk/internal/");
        Some(is_core && self.layout.class.loader.read(self, class)? == self.boot_loader()?)
    }

    pub(super) fn boot_loader(&self) -> Option<u64> {
        self.layout.class.loader.read(self, self.word(HeapLayout::thread_class(self.jvm).ok()?)?)
    }

    pub(super) fn object_class(&self) -> Option<u64> {
        self.jvm.layout.method.class_parent.read(self, self.word(HeapLayout::thread_class(self.jvm).ok()?)?)
    }

    pub(super) fn class_name(&self, class: u64) -> Option<String> {
        let layout = &self.jvm.layout;
        methods::symbol(
            self,
            layout,
            layout.method.class_name.read(self, Some(class).filter(|it| it % 8 == 0)?)?,
        )
    }

    fn declared_fields(&self, class: u64) -> Option<Vec<Declared>> {
        let (memory, layout) = (Paged::new(self), &self.jvm.layout);
        let constants = self.layout.class.constants.read(&memory, class)?;
        let text = |index: u32| methods::constant(&memory, layout, constants, index.into());
        let jvms_text = |index: u32| {
            let symbols = self.jvm.tables.place("Symbol::_vm_symbols[0]").ok()?;
            methods::symbol(&memory, layout, memory.word(symbols.checked_add(8 * u64::from(index))?)?)
        };
        let named = |[name, descriptor, offset, access]: [u32; 4]| {
            let text = |index| if access & ADDED == 0 { text(index) } else { jvms_text(index) };
            Some(Declared {
                name: text(name)?,
                descriptor: text(descriptor)?,
                offset,
                is_static: access & STATIC != 0,
            })
        };
        let listed = match self.layout.class.fields {
            FieldTable::Array { table, count } => {
                let len = 12 * count.read(&memory, class).filter(|count| *count <= MAX_FIELDS)?;
                fields_in_array(&memory.bytes(table.read(&memory, class)?.checked_add(ARRAY_DATA)?, len)?)
            }
            FieldTable::Stream(stream) => {
                let stream = stream.read(&memory, class)?;
                let len = memory.number(stream, 4)?.min(40 * MAX_FIELDS);
                fields_in_stream(&memory.bytes(stream.checked_add(ARRAY_DATA)?, len)?)?
            }
        };
        let (added, declared): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|[.., access]| access & ADDED != 0);
        declared.into_iter().map(named).chain(added.into_iter().filter_map(named).map(Some)).collect()
    }

    /// `None` if it has not been loaded.
    pub(super) fn boot_class(&self, name: &'static str) -> Result<Option<Arc<Class>>> {
        let mut searches = self.jvm.heap_caches.boot_searches.borrow_mut();
        let search = searches.entry(name).or_default();
        if search.found.is_none() {
            self.search_boot_classes(name, search)?;
        }
        search.found.map(|class| self.class(class)).transpose()
    }

    fn search_boot_classes(&self, name: &str, search: &mut BootSearch) -> Result<()> {
        let field = |name| self.vm_field(name);
        let (holder, first, next) = match field("ClassLoaderData::_klasses") {
            Ok(first) => (self.boot_loader(), first, field("Klass::_next_link")?),
            // JDK 8 does not say where that list is. The classes that extend `Object` are in one that grows in the same way.
            Err(_) => (self.object_class(), field("Klass::_subklass")?, field("Klass::_next_sibling")?),
        };
        let head = holder.and_then(|holder| first.read(self, holder)).ok_or(NO_CLASS)?;
        let (layout, mut class) = (&self.jvm.layout, head);
        for _ in 0..MAX_BOOT_CLASSES {
            if class == search.searched_from || class == 0 {
                search.searched_from = head;
                return Ok(());
            }
            // One read gives both fields, and the length of the name rules nearly every class out.
            let name_field = layout.method.class_name;
            let start =
                self.bytes(class, name_field.offset.max(next.offset).saturating_add(8)).ok_or(NO_CLASS)?;
            let len = name_field.get(&start).and_then(|name| layout.method.symbol_length.read(self, name));
            if len == Some(name.len() as u64) && self.class_name(class).ok_or(NO_CLASS)? == name {
                search.found = Some(class);
                return Ok(());
            }
            class = next.get(&start).ok_or(NO_CLASS)?;
        }
        Err(NO_CLASS)
    }
}

/// Each field's name and descriptor, as indices of constants, its offset and its access flags.
fn fields_in_array(table: &[u8]) -> Vec<[u32; 4]> {
    let field = |entry: &[u8; 12]| {
        let short = |index: usize| u32::from(u16::from_le_bytes([entry[2 * index], entry[2 * index + 1]]));
        // The offset is above two bits of tag.
        [short(1), short(2), (short(5) << 16 | short(4)) >> 2, short(0)]
    };
    table.as_chunks().0.iter().map(field).collect()
}

/// The same. The fields that the JVM adds to a class come last.
fn fields_in_stream(bytes: &[u8]) -> Option<Vec<[u32; 4]>> {
    /// Each of these flags is followed by one more number.
    const WITH_VALUE: u32 = 0b10101;
    let mut numbers = Unsigned5 { bytes, excluded: 1 };
    let [declared, added] = [(); 2].map(|()| numbers.next().filter(|count| u64::from(*count) <= MAX_FIELDS));
    let (declared, added) = (declared?, added?);
    let field = |index| {
        let [name, descriptor, offset, access, flags] = [(); 5].map(|()| numbers.next());
        for _ in 0..(flags? & WITH_VALUE).count_ones() {
            numbers.next()?;
        }
        Some([name?, descriptor?, offset?, if index < declared { access? & !ADDED } else { access? | ADDED }])
    };
    (0..declared + added).map(field).collect()
}
