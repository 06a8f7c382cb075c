//! Reads `gHotSpotVMStructs` and `gHotSpotVMTypes`: the offsets and sizes of HotSpot's C++ types, by name.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::Exports;
use crate::Memory;

/// Real tables have about a thousand entries.
const MAX_ENTRIES: u64 = 20_000;

/// A field that holds a number or a pointer.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u64,
    width: u64,
}

impl Field {
    pub fn read(&self, memory: &dyn Memory, holder: u64) -> Option<u64> {
        memory.number(holder.checked_add(self.offset)?, self.width)
    }

    /// From a copy of the holder.
    pub fn get(&self, holder: &[u8]) -> Option<u64> {
        let mut bytes = [0; 8];
        let field = holder.get(self.offset as usize..)?.get(..self.width as usize)?;
        bytes[..field.len()].copy_from_slice(field);
        Some(u64::from_le_bytes(bytes))
    }

    pub fn get_signed(&self, holder: &[u8]) -> Option<i64> {
        let unused = 64 - 8 * self.width;
        Some((self.get(holder)? << unused).cast_signed() >> unused)
    }
}

pub struct VmStructs {
    /// By `Type::field`: the field's type, and its offset or, if it is static, its address.
    fields: FxHashMap<String, (String, u64)>,
    sizes: FxHashMap<String, u64>,
}

impl VmStructs {
    pub fn read(memory: &dyn Memory, exports: &Exports) -> Option<Self> {
        let export = |name: String| memory.word(*exports.get(&name)?);
        let entries = |kind: &str| {
            let (first, stride) =
                (export(format!("gHotSpotVM{kind}s"))?, export(format!("gHotSpotVM{kind}EntryArrayStride"))?);
            Some((0..MAX_ENTRIES).map(move |index| first.wrapping_add(index.wrapping_mul(stride))))
        };
        let column =
            |name: &str| export(format!("gHotSpotVM{name}Offset")).map(|offset| Field { offset, width: 8 });
        let text = |entry: u64, column: &Field| memory.c_string(column.read(memory, entry)?);

        let mut fields = FxHashMap::default();
        let (holder, name, kind) = (
            column("StructEntryTypeName")?,
            column("StructEntryFieldName")?,
            column("StructEntryTypeString")?,
        );
        let (offset, address) = (column("StructEntryOffset")?, column("StructEntryAddress")?);
        for entry in entries("Struct")? {
            let Some((holder, name)) = text(entry, &holder).zip(text(entry, &name)) else { break };
            // An entry has one or the other.
            let place = offset.read(memory, entry)?.max(address.read(memory, entry)?);
            fields.insert(format!("{holder}::{name}"), (text(entry, &kind).unwrap_or_default(), place));
        }
        let (name, size) = (column("TypeEntryTypeName")?, column("TypeEntrySize")?);
        let sizes: FxHashMap<_, _> =
            entries("Type")?.map_while(|entry| text(entry, &name).zip(size.read(memory, entry))).collect();
        (!fields.is_empty() && !sizes.is_empty()).then_some(Self { fields, sizes })
    }

    /// `names` may list alternatives, separated by `|`, for fields that have moved.
    fn entry(&self, names: &str) -> Result<&(String, u64)> {
        names
            .split('|')
            .find_map(|name| self.fields.get(name))
            .with_context(|| format!("it has no field {names}"))
    }

    pub fn field(&self, names: &str) -> Result<Field> {
        let (kind, offset) = self.entry(names)?;
        let kind = kind.trim_start_matches("volatile ");
        let width = self.sizes.get(kind).copied().filter(|width| (1..=8).contains(width)).unwrap_or(8);
        Ok(Field { offset: *offset, width })
    }

    /// The number or pointer at the end of a chain of fields that starts in the object at `holder`.
    pub fn follow(&self, memory: &dyn Memory, holder: u64, path: &[&str]) -> Option<u64> {
        memory.number(self.locate(memory, holder, path)?, self.field(path.last()?).ok()?.width)
    }

    /// The address of that last field.
    pub fn locate(&self, memory: &dyn Memory, holder: u64, path: &[&str]) -> Option<u64> {
        let (last, steps) = path.split_last()?;
        let mut holder = holder;
        for step in steps {
            let (kind, offset) = self.entry(step).ok()?;
            holder = holder.checked_add(*offset)?;
            if kind.ends_with('*') {
                holder = memory.word(holder)?;
            }
        }
        holder.checked_add(self.place(last).ok()?)
    }

    /// The address of a static field, or the offset of another.
    pub fn place(&self, names: &str) -> Result<u64> {
        Ok(self.entry(names)?.1)
    }

    pub fn is_static(&self, names: &str) -> bool {
        // No object of the JVM's is as large as the lowest address that can be mapped.
        self.place(names).is_ok_and(|place| place >= 1 << 16)
    }

    pub fn has_type(&self, names: &str, kind: &str) -> bool {
        self.entry(names).is_ok_and(|(found, _)| found == kind)
    }

    pub fn size(&self, names: &str) -> Result<u64> {
        let size =
            names.split('|').find_map(|name| self.sizes.get(name).copied()).filter(|size| *size <= 4096);
        size.with_context(|| format!("it has no type {names}"))
    }
}
