//! Reads objects: their classes, their fields by name, arrays and strings.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use fjbpf_common::kernel::{forwardee, moves};

use super::classes::{Class, Slot};
use super::{Heap, HeapError, Result};
use crate::Memory;

/// An object's size is known only from its class, so this much is read at first. It holds most objects whole.
const HEAD: usize = 256;
const PAGE: u64 = 4096;
/// A longer string is cut.
const MAX_CHARS: u64 = 256;
const NO_OBJECT: HeapError = HeapError::Torn("an object");

/// What a field of an object or an element of an array holds, in the JVM's coding.
#[derive(Clone, Copy, PartialEq)]
pub struct Reference(pub(super) u64);

/// An object, with a copy of its start.
pub struct Object<'a> {
    heap: &'a Heap<'a>,
    pub address: u64,
    pub class: Arc<Class>,
    head: [u8; HEAD],
    head_len: usize,
}

impl<'a> Heap<'a> {
    /// `None` for null.
    pub(super) fn follow(&'a self, reference: Reference) -> Result<Option<Object<'a>>> {
        self.object_at(self.target(reference)?)
    }

    /// The address that it leads to, which is 0 for null.
    pub(super) fn target(&self, Reference(reference): Reference) -> Result<u64> {
        self.address(reference, self.layout.references.width == 8)
    }

    /// The same for all the addresses of one object. The first ZGC gives each three.
    pub(super) fn identity(&self, address: u64) -> u64 {
        let references = &self.layout.references;
        if references.moves == moves::BY_ONE_TABLE { address & references.zgc.offset_mask } else { address }
    }

    /// Follows a reference that the JVM keeps outside the heap. With `is_handle`, `held` is the address of one.
    pub(super) fn root(&'a self, held: u64, is_handle: bool) -> Result<Option<Object<'a>>> {
        let reference = if is_handle && held != 0 { self.word(held).ok_or(NO_OBJECT)? } else { held };
        self.object_at(self.address(reference, true)?)
    }

    /// Whether ZGC may move the object at any moment, and leave no sign of that where it is now.
    pub(super) fn may_move_unseen(&self, Reference(reference): Reference) -> bool {
        let references = &self.layout.references;
        match self.layout.jdk_11_zgc {
            Some(_) => references.zgc.is_marked_earlier(reference, self.good_colour),
            None => {
                references.awaits_move(reference, self.good_colour, |address| self.word(address).unwrap_or(0))
            }
        }
    }

    /// Follows a reference on a thread's stack. Generational ZGC gives those no colour.
    pub(super) fn object_on_stack(&'a self, reference: u64) -> Result<Option<Object<'a>>> {
        if self.layout.references.moves == moves::BY_TWO_TABLES {
            self.object_at(reference)
        } else {
            self.root(reference, false)
        }
    }

    /// An object whose fields are the class's static ones.
    pub(super) fn statics(&'a self, class: Arc<Class>) -> Result<Object<'a>> {
        let mirror = self.mirror(class.address)?;
        Ok(Object { class, ..mirror })
    }

    /// A class's `java.lang.Class`.
    pub(super) fn mirror(&'a self, class: u64) -> Result<Object<'a>> {
        let fields = &self.layout.class;
        let mirror = self.root(fields.mirror.read(self, class).ok_or(NO_OBJECT)?, fields.mirror_is_handle)?;
        mirror.ok_or(NO_OBJECT)?.of_class("java/lang/Class")
    }

    fn address(&self, reference: u64, is_wide: bool) -> Result<u64> {
        let (references, has_failed) = (&self.layout.references, Cell::new(false));
        let word = |address| {
            let known = self.forwarding.borrow().get(&address).copied();
            let word = known.or_else(|| self.word(address));
            if let (None, Some(word @ 1..)) = (known, word) {
                self.forwarding.borrow_mut().insert(address, word);
            }
            has_failed.update(|earlier| earlier || word.is_none());
            word.unwrap_or(0)
        };
        let address = match &self.layout.jdk_11_zgc {
            Some(tables) if references.zgc.is_marked_earlier(reference, self.good_colour) => {
                let offset = tables.forward(self, reference & references.zgc.offset_mask);
                references.zgc.in_view_of_moves(offset.ok_or(NO_OBJECT)?)
            }
            _ if is_wide => references.address_of_wide(reference, self.good_colour, word),
            _ => references.address(reference, self.good_colour, word),
        };
        if has_failed.get() { Err(NO_OBJECT) } else { Ok(address) }
    }

    pub(super) fn object_at(&'a self, mut address: u64) -> Result<Option<Object<'a>>> {
        if address == 0 {
            return Ok(None);
        }
        let mut head = [0; HEAD];
        let mut head_len = self.read_head(address, &mut head)?;
        let mark = head.first_chunk().copied().map_or(0, u64::from_le_bytes);
        if let Some(moved) = forwardee(mark).filter(|_| self.layout.references.moves == moves::BY_HEADER) {
            address = moved;
            head_len = self.read_head(address, &mut head)?;
        }
        let class = self.class(self.layout.header.class(&head).ok_or(NO_OBJECT)?)?;
        Ok(Some(Object { heap: self, address, class, head, head_len }))
    }

    /// Stops at the end of the page if it can, since the next may not exist. Returns how much it has read.
    fn read_head(&self, address: u64, head: &mut [u8; HEAD]) -> Result<usize> {
        let len = (PAGE - address % PAGE).clamp(self.layout.header.size(), HEAD as u64) as usize;
        if address.is_multiple_of(8) && self.read(address, &mut head[..len]).is_ok() {
            Ok(len)
        } else {
            Err(NO_OBJECT)
        }
    }
}

impl<'a> Object<'a> {
    /// Fails unless the object is of this class or of one that extends it.
    pub fn of_class(self, name: &'static str) -> Result<Self> {
        if self.class.is_a(name) { Ok(self) } else { Err(HeapError::Torn(name)) }
    }

    /// From the copy where that has them.
    pub fn bytes(&self, part: Range<u64>) -> Result<Vec<u8>> {
        match self.head[..self.head_len].get(part.start as usize..part.end as usize) {
            Some(copied) => Ok(copied.to_vec()),
            None => {
                self.heap.bytes(self.address.wrapping_add(part.start), part.end - part.start).ok_or(NO_OBJECT)
            }
        }
    }

    fn number_at(&self, offset: u64, width: u64) -> Result<u64> {
        let Some(copied) = self.head[..self.head_len].get(offset as usize..(offset + width) as usize) else {
            return self.heap.number(self.address.wrapping_add(offset), width).ok_or(NO_OBJECT);
        };
        let mut bytes = [0; 8];
        bytes[..copied.len()].copy_from_slice(copied);
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn address_of(&self, names: &str) -> Result<u64> {
        Ok(self.address.wrapping_add(self.class.slot(names)?.offset.into()))
    }

    /// The first word of its header.
    pub fn mark(&self) -> Result<u64> {
        self.number_at(0, 8)
    }

    /// An int as it is now, which may be later than the copy.
    pub fn int_afresh(&self, names: &str) -> Result<i32> {
        Ok(self.heap.number(self.address_of(names)?, 4).ok_or(NO_OBJECT)? as i32)
    }

    /// The same for a long.
    pub fn long_afresh(&self, names: &str) -> Result<i64> {
        Ok(self.heap.word(self.address_of(names)?).ok_or(NO_OBJECT)?.cast_signed())
    }

    /// A field of any whole-number type. `names` is as for [`Class::slot`].
    pub fn number(&self, names: &str) -> Result<i64> {
        let slot = self.class.slot(names)?;
        let read = |width| self.number_at(slot.offset.into(), width);
        match slot.kind {
            b'B' | b'Z' => Ok((read(1)? as i8).into()),
            b'S' => Ok((read(2)? as i16).into()),
            b'I' => Ok((read(4)? as i32).into()),
            b'J' => Ok(read(8)?.cast_signed()),
            _ => Err(HeapError::Unknown(format!("its field {names} is no number"))),
        }
    }

    pub fn reference(&self, names: &str) -> Result<Reference> {
        let slot = self.class.slot(names)?;
        if !matches!(slot.kind, b'L' | b'[') {
            return Err(HeapError::Unknown(format!("its field {names} is no reference")));
        }
        self.number_at(slot.offset.into(), self.heap.layout.references.width.into()).map(Reference)
    }

    /// The reference in a word that is no field, as in a chunk of frames.
    pub fn reference_at(&self, offset: u64) -> Result<Reference> {
        self.number_at(offset, self.heap.layout.references.width.into()).map(Reference)
    }

    /// The objects in its fields of the type `Runnable`.
    pub fn runnables(&self) -> Result<Vec<Self>> {
        let width = self.heap.layout.references.width.into();
        let follow = |slot: &Slot| self.heap.follow(Reference(self.number_at(slot.offset.into(), width)?));
        self.class.runnables.iter().map(follow).filter_map(Result::transpose).collect()
    }

    /// The object in a field, of whatever class. `None` for null.
    pub fn any(&self, names: &str) -> Result<Option<Self>> {
        self.heap.follow(self.reference(names)?)
    }

    /// The object in a field, which must be null or of this class.
    pub fn optional(&self, names: &str, class: &'static str) -> Result<Option<Self>> {
        self.any(names)?.map(|object| object.of_class(class)).transpose()
    }

    /// The object in a field, which must be of this class.
    pub fn object(&self, names: &str, class: &'static str) -> Result<Self> {
        self.optional(names, class)?.ok_or(HeapError::Torn(class))
    }

    /// In bytes. That of a `Class` leaves out its static fields.
    pub fn size(&self) -> Result<u64> {
        let [log2_width, _, first, _] = self.class.layout_helper.to_le_bytes();
        match u64::try_from(self.class.layout_helper) {
            Ok(size) => Ok(size & !7),
            Err(_) => Ok((u64::from(first) + (self.len()? << log2_width.min(3))).next_multiple_of(8)),
        }
    }

    /// An array's length.
    pub fn len(&self) -> Result<u64> {
        if self.class.layout_helper >= 0 {
            return Err(HeapError::Torn("an array"));
        }
        self.number_at(self.heap.layout.header.size(), 4)
    }

    /// The bytes of those of an array's elements, which must each have this `width`.
    fn elements(&self, which: Range<u64>, width: u64) -> Result<Vec<u8>> {
        let [log2_width, _, first, _] = self.class.layout_helper.to_le_bytes();
        if which.end > self.len()? || 1_u64.checked_shl(log2_width.into()) != Some(width) {
            return Err(HeapError::Torn("an array"));
        }
        self.bytes(u64::from(first) + width * which.start..u64::from(first) + width * which.end)
    }

    /// An element of an array of `int`.
    pub fn int_at(&self, index: u64) -> Result<i32> {
        Ok(i32::from_le_bytes(*self.elements(index..index + 1, 4)?.first_chunk().ok_or(NO_OBJECT)?))
    }

    /// Those of an array's elements that are not null, each with its index.
    pub fn references(&self, which: Range<u64>) -> Result<Vec<(u64, Reference)>> {
        let references = &self.heap.layout.references;
        if !self.class.is_array_of_objects() {
            return Err(HeapError::Torn("an array of objects"));
        }
        // Generational ZGC gives even null a colour.
        let null = if references.moves == moves::BY_TWO_TABLES { 0xffff } else { 0 };
        let bytes = self.elements(which.clone(), references.width.into())?;
        let kept =
            |(index, reference): (u64, u64)| (reference > null).then_some((index, Reference(reference)));
        Ok(if references.width == 4 {
            which
                .zip(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it).into()))
                .filter_map(kept)
                .collect()
        } else {
            which.zip(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)).filter_map(kept).collect()
        })
    }

    /// The text of a `String`, or of an array of `char`, which is how an early JDK 8 keeps a thread's name.
    pub fn text(self) -> Result<String> {
        let (array, is_latin_1) = match &*self.class.name {
            "[C" => (self, false),
            _ => {
                let string = self.of_class("java/lang/String")?;
                (
                    string.any("value")?.ok_or(NO_OBJECT)?,
                    string.class.has("coder") && string.number("coder")? == 0,
                )
            }
        };
        let width = match &*array.class.name {
            "[B" => 1,
            "[C" => 2,
            _ => return Err(HeapError::Torn("a string's characters")),
        };
        let most = if is_latin_1 { MAX_CHARS } else { 2 * MAX_CHARS / width };
        let bytes = array.elements(0..array.len()?.min(most), width)?;
        Ok(if is_latin_1 {
            bytes.into_iter().map(char::from).collect()
        } else {
            String::from_utf16_lossy(
                &bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>(),
            )
        })
    }
}
