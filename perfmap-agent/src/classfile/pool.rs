//! Looks up, renames and adds entries of the constant pool.

use anyhow::{Result, bail};

use super::reader::Reader;

const UTF8: u8 = 1;
const CLASS: u8 = 7;
const FIELD: u8 = 9;
const METHOD: u8 = 10;
const INTERFACE_METHOD: u8 = 11;
const NAME_AND_TYPE: u8 = 12;
/// Not a real tag: entry 0, and the second half of a long or a double.
const UNUSED: u8 = 0;

pub struct Pool {
    /// Each entry's tag and content. A string's content leaves out its length.
    entries: Vec<(u8, Vec<u8>)>,
}

/// A field or method that the pool refers to.
#[derive(Clone, Copy, PartialEq)]
pub struct Member<'a> {
    pub class: &'a [u8],
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

impl Pool {
    /// From the bytes that follow a class file's `constant_pool_count`.
    pub fn parse(bytes: &[u8], count: u16) -> Result<Self> {
        Self::read(&mut Reader::new(bytes), count)
    }

    pub(super) fn read(reader: &mut Reader, count: u16) -> Result<Self> {
        let mut entries = vec![(UNUSED, Vec::new())];
        while entries.len() < count.into() {
            let tag = reader.u8()?;
            let len = match tag {
                UTF8 => reader.u16()?.into(),
                7 | 8 | 16 | 19 | 20 => 2,
                15 => 3,
                3 | 4 | 9..=12 | 17 | 18 => 4,
                5 | 6 => 8,
                _ => bail!("unknown constant of kind {tag}"),
            };
            entries.push((tag, reader.take(len)?.to_vec()));
            if matches!(tag, 5 | 6) {
                entries.push((UNUSED, Vec::new()));
            }
        }
        Ok(Self { entries })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(u16::try_from(self.entries.len())?.to_be_bytes());
        for (tag, content) in self.entries.iter().filter(|(tag, _)| *tag != UNUSED) {
            out.push(*tag);
            if *tag == UTF8 {
                out.extend(u16::try_from(content.len())?.to_be_bytes());
            }
            out.extend(content);
        }
        Ok(())
    }

    fn entry(&self, index: u16, tags: &[u8]) -> Result<&[u8]> {
        match self.entries.get(usize::from(index)) {
            Some((tag, content)) if tags.contains(tag) => Ok(content),
            _ => bail!("constant {index} is not of the expected kind"),
        }
    }

    pub fn utf8(&self, index: u16) -> Result<&[u8]> {
        self.entry(index, &[UTF8])
    }

    pub fn member(&self, index: u16) -> Result<Member<'_>> {
        let mut member = Reader::new(self.entry(index, &[FIELD, METHOD, INTERFACE_METHOD])?);
        let mut class = Reader::new(self.entry(member.u16()?, &[CLASS])?);
        let mut signature = Reader::new(self.entry(member.u16()?, &[NAME_AND_TYPE])?);
        Ok(Member {
            class: self.utf8(class.u16()?)?,
            name: self.utf8(signature.u16()?)?,
            descriptor: self.utf8(signature.u16()?)?,
        })
    }

    /// Whether any code refers to that class's field or method.
    pub fn names_member(&self, class: &str, name: &str) -> bool {
        let mut members = (0..=u16::MAX).zip(&self.entries).filter_map(|(index, _)| self.member(index).ok());
        members.any(|member| (member.class, member.name) == (class.as_bytes(), name.as_bytes()))
    }

    pub fn methods(&self) -> impl Iterator<Item = Member<'_>> {
        (0..=u16::MAX)
            .zip(&self.entries)
            .filter(|(_, (tag, _))| matches!(*tag, METHOD | INTERFACE_METHOD))
            .filter_map(|(index, _)| self.member(index).ok())
    }

    /// Replaces `from` wherever it occurs in a name, descriptor or string.
    pub fn rename(&mut self, from: &str, to: &str) {
        for (_, content) in self.entries.iter_mut().filter(|(tag, _)| *tag == UTF8) {
            if let Ok(text) = str::from_utf8(content) {
                *content = text.replace(from, to).into_bytes();
            }
        }
    }

    pub fn add_method(&mut self, class: &str, name: &str, descriptor: &str) -> Result<[u8; 2]> {
        self.add_member(METHOD, class, name, descriptor)
    }

    pub fn add_field(&mut self, class: &str, name: &str, descriptor: &str) -> Result<[u8; 2]> {
        self.add_member(FIELD, class, name, descriptor)
    }

    pub(super) fn add_text(&mut self, text: &str) -> Result<u16> {
        self.add(UTF8, text.as_bytes()).map(u16::from_be_bytes)
    }

    pub(super) fn add_class(&mut self, name: &str) -> Result<[u8; 2]> {
        let name = self.add(UTF8, name.as_bytes())?;
        self.add(CLASS, &name)
    }

    fn add_member(&mut self, tag: u8, class: &str, name: &str, descriptor: &str) -> Result<[u8; 2]> {
        let class = self.add_class(class)?;
        let signature = [self.add(UTF8, name.as_bytes())?, self.add(UTF8, descriptor.as_bytes())?];
        let signature = self.add(NAME_AND_TYPE, signature.as_flattened())?;
        self.add(tag, [class, signature].as_flattened())
    }

    /// Returns the entry's index as it is written in an instruction.
    fn add(&mut self, tag: u8, content: &[u8]) -> Result<[u8; 2]> {
        let known = self.entries.iter().position(|entry| entry.0 == tag && entry.1 == content);
        let index = known.unwrap_or_else(|| {
            self.entries.push((tag, content.to_vec()));
            self.entries.len() - 1
        });
        Ok(u16::try_from(index)?.to_be_bytes())
    }
}
