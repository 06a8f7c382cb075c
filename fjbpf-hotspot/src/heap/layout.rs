//! Settles how this JVM lays out its objects and its classes' fields, whichever JDK, collector and flags it has.

use anyhow::{Context, Result};
use fjbpf_common::kernel::{References, moves};

use super::HeapError;
use super::zgc::{self, Jdk11Tables};
use crate::heap_use::Collector;
use crate::vmstructs::{Field, VmStructs};
use crate::{HotSpot, Memory};

pub struct HeapLayout {
    pub references: References,
    pub jdk_11_zgc: Option<Jdk11Tables>,
    pub header: Header,
    pub class: ClassFields,
    /// The address of the collector's own object, and its count of collections.
    pub collected_heap: u64,
    pub collections: Field,
    /// The address of a byte that is set while a collection has the program stopped.
    pub is_collecting: u64,
}

/// Where an object's header has its class. An array's length comes next.
#[derive(Clone, Copy)]
pub enum Header {
    /// A whole pointer, after the mark word.
    Wide,
    /// 32 bits, after the mark word. The class is at `base + (bits << shift)`.
    Compressed { base: u64, shift: u32 },
    /// The same, in the top 22 bits of the mark word.
    Compact { base: u64, shift: u32 },
}

pub struct ClassFields {
    /// Holds an object's size, or for an array the sizes of its header and its elements.
    pub layout_helper: Field,
    pub constants: Field,
    pub loader: Field,
    pub fields: FieldTable,
    /// The class's `java.lang.Class`, which holds its static fields. From JDK 11 on, this is a handle to that.
    pub mirror: Field,
    pub mirror_is_handle: bool,
}

/// How a class lists its fields.
pub enum FieldTable {
    /// Before JDK 21: six numbers of 16 bits for each.
    Array { table: Field, count: Field },
    /// Numbers of variable length.
    Stream(Field),
}

const THREAD_CLASS: &str = "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]|\
    SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]";

impl HeapLayout {
    /// The address of the variable that points to the class `java.lang.Thread`.
    pub fn thread_class(jvm: &HotSpot) -> Result<u64> {
        jvm.tables.place(THREAD_CLASS)
    }

    /// A JVM chooses its layout before it loads its first classes.
    pub fn is_settled(jvm: &HotSpot) -> bool {
        Self::thread_class(jvm)
            .map_or(true, |variable| jvm.memory.word(variable).is_some_and(|class| class != 0))
    }

    pub fn new(jvm: &HotSpot) -> Result<Self, HeapError> {
        Self::read(jvm).map_err(|error| HeapError::Unknown(error.to_string()))
    }

    fn read(jvm: &HotSpot) -> Result<Self> {
        let tables = &*jvm.tables;
        Self::thread_class(jvm)?;
        jvm.flag("UseG1GC").context("its options are unknown")?;
        let (collector, collected_heap) = jvm.collector().context("its collector is unknown")?;
        let is_collecting = tables.place("CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?;
        let (mut references, mut jdk_11_zgc) = (plain_references(jvm)?, None);
        match collector {
            Collector::Shenandoah => references.moves = moves::BY_HEADER,
            Collector::Z | Collector::X => {
                jdk_11_zgc = zgc::describe(jvm, collector, collected_heap, &mut references)?
            }
            Collector::G1 | Collector::Parallel | Collector::Serial | Collector::Other => {}
        }
        Ok(Self {
            references,
            jdk_11_zgc,
            header: header(jvm)?,
            class: class_fields(tables)?,
            collected_heap,
            collections: tables.field("CollectedHeap::_total_collections")?,
            is_collecting: collected_heap.wrapping_add(is_collecting),
        })
    }
}

impl Header {
    /// From a copy of the start of an object.
    pub fn class(self, object: &[u8]) -> Option<u64> {
        let word = |at: usize| object.get(at..)?.first_chunk().copied().map(u64::from_le_bytes);
        let (bits, base, shift) = match self {
            Self::Wide => return word(8),
            Self::Compressed { base, shift } => (word(8)? & u64::from(u32::MAX), base, shift),
            Self::Compact { base, shift } => (word(0)? >> 42, base, shift),
        };
        base.checked_add(bits.checked_shl(shift)?)
    }

    /// In bytes.
    pub fn size(self) -> u64 {
        match self {
            Self::Wide => 16,
            Self::Compressed { .. } => 12,
            Self::Compact { .. } => 8,
        }
    }
}

/// The base and the shift of one kind of compressed pointer. `holders` are the names that they have had.
fn compression(jvm: &HotSpot, holders: [&str; 3]) -> Result<(u64, u32)> {
    let [base, shift] = ["_base", "_shift"].map(|name| {
        let field = jvm.tables.field(&holders.map(|holder| format!("{holder}{name}")).join("|"))?;
        field.read(&jvm.memory, 0).context("its memory cannot be read")
    });
    Ok((base?, shift? as u32))
}

fn plain_references(jvm: &HotSpot) -> Result<References> {
    if jvm.flag("UseCompressedOops") == Some(false) {
        return Ok(References { width: 8, ..References::default() });
    }
    let (base, shift) =
        compression(jvm, ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."])?;
    Ok(References { width: 4, base, shift: shift.into(), ..References::default() })
}

fn header(jvm: &HotSpot) -> Result<Header> {
    if jvm.flag("UseCompressedClassPointers") == Some(false) {
        return Ok(Header::Wide);
    }
    let holders =
        ["CompressedKlassPointers::", "CompressedKlassPointers::_narrow_klass.", "Universe::_narrow_klass."];
    let (base, shift) = compression(jvm, holders)?;
    let is_compact = jvm.flag("UseCompactObjectHeaders") == Some(true);
    Ok(if is_compact { Header::Compact { base, shift } } else { Header::Compressed { base, shift } })
}

fn class_fields(tables: &VmStructs) -> Result<ClassFields> {
    let fields = match tables.field("InstanceKlass::_fields") {
        Ok(table) => FieldTable::Array { table, count: tables.field("InstanceKlass::_java_fields_count")? },
        Err(_) => FieldTable::Stream(tables.field("InstanceKlass::_fieldinfo_stream")?),
    };
    Ok(ClassFields {
        layout_helper: tables.field("Klass::_layout_helper")?,
        constants: tables.field("InstanceKlass::_constants")?,
        loader: tables.field("Klass::_class_loader_data|InstanceKlass::_class_loader_data")?,
        fields,
        mirror: tables.field("Klass::_java_mirror")?,
        mirror_is_handle: tables.has_type("Klass::_java_mirror", "OopHandle"),
    })
}
