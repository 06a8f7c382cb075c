//! Moves the frames of a `StackMapTable`. Inserted code has no branches, so only a new handler needs another.

use anyhow::{Context, Result, bail};

use super::moves::Moves;
use super::pool::Pool;
use super::reader::Reader;

const ONE_ITEM_EXTENDED: u8 = 247;
const SAME_EXTENDED: u8 = 251;
const FULL: u8 = 255;
const OBJECT: u8 = 7;
const UNINITIALIZED: u8 = 8;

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
        // The short forms hold the distance in their kind. It may no longer fit, so write the long ones.
        let (kind, distance) = match table.u8()? {
            kind @ 0..64 => (SAME_EXTENDED, kind.into()),
            kind @ 64..128 => (ONE_ITEM_EXTENDED, (kind - 64).into()),
            kind @ ONE_ITEM_EXTENDED.. => (kind, table.u16()?),
            kind => bail!("unknown stack-map frame {kind}"),
        };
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
