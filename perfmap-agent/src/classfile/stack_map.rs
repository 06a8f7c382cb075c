//! Moves the frames of a `StackMapTable`. Inserted code has no branches, so only a new handler needs another.

use anyhow::{Context, Result, bail};

use super::Method;
use super::moves::Moves;
use super::pool::Pool;
use super::reader::Reader;

const ONE_ITEM_EXTENDED: u8 = 247;
const SAME_EXTENDED: u8 = 251;
const FULL: u8 = 255;
const TOP: u8 = 0;
const INT: u8 = 1;
const FLOAT: u8 = 2;
const DOUBLE: u8 = 3;
const LONG: u8 = 4;
const UNINITIALIZED_THIS: u8 = 6;
const OBJECT: u8 = 7;
const UNINITIALIZED: u8 = 8;

/// A variable's or an operand's type, as a frame spells it.
pub type Type = Vec<u8>;

/// A `long` variable that is added behind a method's own, and is set as the method begins.
pub struct Long {
    pub slot: u16,
    /// The variables that the method begins with, from which its first frame is derived.
    parameters: Vec<Type>,
}

impl Long {
    pub fn behind(method: &Method, pool: &mut Pool) -> Result<Self> {
        let this = match method.name {
            _ if method.is_static() => None,
            b"<init>" => Some(vec![UNINITIALIZED_THIS]),
            _ => Some([&[OBJECT][..], &method.class].concat()),
        };
        let mut parameters = Vec::from_iter(this);
        let mut rest = str::from_utf8(method.descriptor)?.strip_prefix('(').context("no descriptor")?;
        while !rest.starts_with(')') {
            let element = rest.trim_start_matches('[');
            let len =
                if element.starts_with('L') { element.find(';').context("no descriptor")? + 1 } else { 1 };
            let (parameter, after) =
                rest.split_at_checked(rest.len() - element.len() + len).context("no descriptor")?;
            parameters.push(match parameter {
                "F" => vec![FLOAT],
                "D" => vec![DOUBLE],
                "J" => vec![LONG],
                _ if parameter.len() == 1 => vec![INT],
                _ => {
                    let class = parameter.strip_prefix('L').and_then(|it| it.strip_suffix(';'));
                    [&[OBJECT][..], &pool.add_class(class.unwrap_or(parameter))?].concat()
                }
            });
            rest = after;
        }
        Ok(Self { slot: method.max_locals, parameters })
    }

    /// The rest of a full frame, for a handler that uses only this variable.
    pub fn catching(&self, pool: &mut Pool) -> Result<Vec<u8>> {
        self.frame(&[], &[[&[OBJECT][..], &pool.add_class("java/lang/Throwable")?].concat()])
    }

    fn frame(&self, locals: &[Type], operands: &[Type]) -> Result<Vec<u8>> {
        let used: usize = locals.iter().map(|it| if matches!(it[0], LONG | DOUBLE) { 2 } else { 1 }).sum();
        let unused = usize::from(self.slot).checked_sub(used).context("a frame has too many variables")?;
        let count = |len: usize| u16::try_from(len).map(u16::to_be_bytes);
        let (all_locals, padding) = (count(locals.len() + unused + 1)?, vec![TOP; unused]);
        Ok([
            &all_locals[..],
            &locals.concat(),
            &padding,
            &[LONG],
            &count(operands.len())?,
            &operands.concat(),
        ]
        .concat())
    }

    /// Writes each frame of a table out in full, with this variable in it.
    pub fn add_to(&self, content: &[u8]) -> Result<Vec<u8>> {
        let (mut table, mut locals) = (Reader::new(content), self.parameters.clone());
        let count = table.u16()?;
        let mut out = count.to_be_bytes().to_vec();
        for _ in 0..count {
            let (kind, distance) = read_head(&mut table)?;
            let mut operands = Vec::new();
            match kind {
                ONE_ITEM_EXTENDED => operands = read_types(&mut table, 1)?,
                ..SAME_EXTENDED => {
                    locals.truncate(locals.len().saturating_sub((SAME_EXTENDED - kind).into()))
                }
                FULL => {
                    for list in [&mut locals, &mut operands] {
                        let count = table.u16()?;
                        *list = read_types(&mut table, count)?;
                    }
                }
                _ => locals.extend(read_types(&mut table, (kind - SAME_EXTENDED).into())?),
            }
            out.push(FULL);
            out.extend(distance.to_be_bytes());
            out.extend(self.frame(&locals, &operands)?);
        }
        Ok(out)
    }
}

/// A frame's kind and its distance from the one before. The short forms hold that in their kind, and are given as the long ones.
fn read_head(table: &mut Reader) -> Result<(u8, u16)> {
    Ok(match table.u8()? {
        kind @ 0..64 => (SAME_EXTENDED, kind.into()),
        kind @ 64..128 => (ONE_ITEM_EXTENDED, (kind - 64).into()),
        kind @ ONE_ITEM_EXTENDED.. => (kind, table.u16()?),
        kind => bail!("unknown stack-map frame {kind}"),
    })
}

fn read_types(table: &mut Reader, count: u16) -> Result<Vec<Type>> {
    let read = |_| {
        let tag = table.u8()?;
        Ok([&[tag][..], table.take(if matches!(tag, OBJECT | UNINITIALIZED) { 2 } else { 0 })?].concat())
    };
    (0..count).map(read).collect()
}

/// The rest of a full frame, for a handler that uses only the first variables.
pub fn catching(locals: &[&str], pool: &mut Pool) -> Result<Vec<u8>> {
    let mut frame = Vec::new();
    for classes in [locals, &["java/lang/Throwable"]] {
        frame.extend(u16::try_from(classes.len())?.to_be_bytes());
        for class in classes {
            frame.push(OBJECT);
            frame.extend(pool.add_class(class)?);
        }
    }
    Ok(frame)
}

/// `last` is a full frame to add, with its offset.
pub fn relocate(content: &[u8], moves: &Moves, last: Option<(u16, Vec<u8>)>) -> Result<Vec<u8>> {
    let mut table = Reader::new(content);
    let count = table.u16()?;
    let mut out = count.saturating_add(last.is_some().into()).to_be_bytes().to_vec();
    // Each frame's offset is given as a distance from one past the previous frame.
    let (mut old_base, mut new_base) = (0, 0);
    for _ in 0..count {
        // A distance may no longer fit a short form.
        let (kind, distance) = read_head(&mut table)?;
        let old = old_base + usize::from(distance);
        let new = usize::from(moves.of(old)?.label);
        out.push(kind);
        out.extend(distance_to(new, new_base)?);
        old_base = old + 1;
        new_base = new + 1;
        match kind {
            ONE_ITEM_EXTENDED => copy_types(&mut table, 1, moves, &mut out)?,
            FULL => {
                for _locals_then_stack in 0..2 {
                    let count = table.u16()?;
                    out.extend(count.to_be_bytes());
                    copy_types(&mut table, count, moves, &mut out)?;
                }
            }
            _ => copy_types(&mut table, kind.saturating_sub(SAME_EXTENDED).into(), moves, &mut out)?,
        }
    }
    if let Some((offset, frame)) = last {
        out.push(FULL);
        out.extend(distance_to(offset.into(), new_base)?);
        out.extend(frame);
    }
    Ok(out)
}

fn distance_to(offset: usize, base: usize) -> Result<[u8; 2]> {
    Ok(u16::try_from(offset.checked_sub(base).context("a stack-map frame is out of place")?)?.to_be_bytes())
}

fn copy_types(table: &mut Reader, count: u16, moves: &Moves, out: &mut Vec<u8>) -> Result<()> {
    for _ in 0..count {
        let tag = table.u8()?;
        out.push(tag);
        match tag {
            OBJECT => out.extend(table.take(2)?),
            UNINITIALIZED => out.extend(moves.of(table.u16()?.into())?.instruction.to_be_bytes()),
            _ => {}
        }
    }
    Ok(())
}
