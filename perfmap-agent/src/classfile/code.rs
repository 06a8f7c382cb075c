//! Inserts instructions into a method's `Code` attribute, and moves all that refers to offsets.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::moves::{Move, Moves};
use super::pool::Pool;
use super::reader::Reader;
use super::{Method, stack_map, write_attribute};

pub mod op {
    pub const SIPUSH: u8 = 0x11;
    pub const LLOAD: u8 = 0x16;
    pub const ILOAD_0: u8 = 0x1a;
    pub const ILOAD_1: u8 = 0x1b;
    pub const ILOAD_2: u8 = 0x1c;
    pub const LLOAD_0: u8 = 0x1e;
    pub const ALOAD_0: u8 = 0x2a;
    pub const ALOAD_1: u8 = 0x2b;
    pub const LSTORE: u8 = 0x37;
    pub const POP: u8 = 0x57;
    pub const DUP: u8 = 0x59;
    pub const DUP2: u8 = 0x5c;
    pub const IINC: u8 = 0x84;
    pub const GOTO: u8 = 0xa7;
    pub const TABLESWITCH: u8 = 0xaa;
    pub const LOOKUPSWITCH: u8 = 0xab;
    pub const IRETURN: u8 = 0xac;
    pub const ARETURN: u8 = 0xb0;
    pub const RETURN: u8 = 0xb1;
    pub const GETSTATIC: u8 = 0xb2;
    pub const GETFIELD: u8 = 0xb4;
    pub const PUTFIELD: u8 = 0xb5;
    pub const INVOKEVIRTUAL: u8 = 0xb6;
    pub const INVOKESPECIAL: u8 = 0xb7;
    pub const INVOKESTATIC: u8 = 0xb8;
    pub const ATHROW: u8 = 0xbf;
    pub const WIDE: u8 = 0xc4;
    pub const GOTO_W: u8 = 0xc8;
}

/// Inserted code may use this many more words of operand stack.
const EXTRA_STACK: u16 = 4;

pub struct Instruction<'a> {
    pub(super) offset: usize,
    bytes: &'a [u8],
}

impl<'a> Instruction<'a> {
    pub(super) fn all_in(bytecode: &'a [u8]) -> Result<Vec<Self>> {
        let (mut code, mut instructions) = (Reader::new(bytecode), Vec::new());
        while !code.rest().is_empty() {
            let offset = code.position();
            instructions.push(Self { offset, bytes: code.take(length(code.rest(), offset)?)? });
        }
        Ok(instructions)
    }

    /// How far it may jump, in bytes from its own start.
    pub fn jumps(&self) -> Result<Vec<i32>> {
        let mut operands = Reader::new(self.bytes);
        Ok(match operands.u8()? {
            0x99..=0xa8 | 0xc6 | 0xc7 => vec![operands.u16()?.cast_signed().into()],
            0xc8 | 0xc9 => vec![operands.i32()?],
            opcode @ (op::TABLESWITCH | op::LOOKUPSWITCH) => {
                operands.take(padding(self.offset))?;
                let mut distances = vec![operands.i32()?];
                let (bounds, key) = switch_layout(opcode);
                operands.take(bounds)?;
                while !operands.rest().is_empty() {
                    operands.take(key)?;
                    distances.push(operands.i32()?);
                }
                distances
            }
            _ => Vec::new(),
        })
    }

    pub fn opcode(&self) -> u8 {
        self.bytes[0]
    }

    /// The index in the constant pool of the static field that it reads.
    pub fn static_field(&self) -> Option<u16> {
        if let [op::GETSTATIC, high, low] = *self.bytes {
            Some(u16::from_be_bytes([high, low]))
        } else {
            None
        }
    }

    /// The constant that a field access or a call refers to.
    pub fn member(&self) -> Option<u16> {
        match *self.bytes {
            [
                op::GETFIELD | op::PUTFIELD | op::INVOKEVIRTUAL | op::INVOKESPECIAL | op::INVOKESTATIC,
                high,
                low,
            ] => Some(u16::from_be_bytes([high, low])),
            _ => None,
        }
    }
}

/// Code to add to one method. It must not branch, and must leave the stack as it would have been.
#[derive(Default)]
pub struct Edits {
    prologue: Vec<u8>,
    by_offset: BTreeMap<usize, Edit>,
    handler: Option<Handler>,
    variable: Option<stack_map::Long>,
}

/// Catches all that the method throws, runs `code`, and throws it on.
struct Handler {
    code: Vec<u8>,
    /// The stack-map frame at its start, from the locals on.
    frame: Vec<u8>,
    /// The constant that names a `StackMapTable`, for a method that has none yet.
    table_name: u16,
}

#[derive(Default)]
struct Edit {
    before: Vec<u8>,
    drop: bool,
    after: Vec<u8>,
}

impl Edits {
    /// Runs once per call, even if the method starts with a loop.
    pub fn prologue(&mut self, code: &[u8]) {
        self.prologue.extend(code);
    }

    /// A jump to the instruction lands on `before`.
    pub fn around(&mut self, at: &Instruction, before: &[u8], after: &[u8]) {
        self.by_offset.insert(at.offset, Edit { before: before.into(), drop: false, after: after.into() });
    }

    pub fn before_each(&mut self, method: &Method, opcode: u8, code: &[u8]) {
        for at in method.instructions.iter().filter(|at| at.opcode() == opcode) {
            self.around(at, code, &[]);
        }
    }

    pub fn replace(&mut self, at: &Instruction, code: &[u8]) {
        self.by_offset.insert(at.offset, Edit { before: code.into(), drop: true, after: Vec::new() });
    }

    /// Runs however the method ends. `locals` are the classes of the first variables, if `code` reads any; the
    /// method must never assign to those.
    pub fn finally(&mut self, method: &Method, code: &[u8], locals: &[&str], pool: &mut Pool) -> Result<()> {
        self.on_exit(method, [code, code], locals, pool)
    }

    /// The same, with one code for a return and another for an exception.
    pub fn on_exit(
        &mut self,
        method: &Method,
        [code, thrown]: [&[u8]; 2],
        locals: &[&str],
        pool: &mut Pool,
    ) -> Result<()> {
        self.before_returns(method, code);
        self.on_throw(thrown, stack_map::catching(locals, pool)?, pool)
    }

    /// Keeps the `long` that `begin` makes as the method begins, and gives it to `end` however that ends.
    ///
    /// A constructor that throws is the exception, since no handler may cover the call of its superclass's.
    pub fn carry_long(&mut self, method: &Method, [begin, end]: [&[u8]; 2], pool: &mut Pool) -> Result<()> {
        let variable = stack_map::Long::behind(method, pool)?;
        let access = |opcode| match variable.slot.to_be_bytes() {
            [0, low] => vec![opcode, low],
            [high, low] => vec![op::WIDE, opcode, high, low],
        };
        self.prologue(&[begin, &access(op::LSTORE)].concat());
        let end = [&access(op::LLOAD), end].concat();
        self.before_returns(method, &end);
        if method.name != b"<init>" {
            self.on_throw(&end, variable.catching(pool)?, pool)?;
        }
        self.variable = Some(variable);
        Ok(())
    }

    fn before_returns(&mut self, method: &Method, code: &[u8]) {
        for opcode in op::IRETURN..=op::RETURN {
            self.before_each(method, opcode, code);
        }
    }

    fn on_throw(&mut self, thrown: &[u8], frame: Vec<u8>, pool: &mut Pool) -> Result<()> {
        self.handler = Some(Handler {
            code: [thrown, &[op::ATHROW]].concat(),
            frame,
            table_name: pool.add_text("StackMapTable")?,
        });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.handler.is_none() && self.prologue.is_empty() && self.by_offset.is_empty()
    }
}

pub struct Code<'a> {
    max_stack: u16,
    pub max_locals: u16,
    len: usize,
    pub instructions: Vec<Instruction<'a>>,
    /// The exception table and the attributes.
    tables: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn parse(content: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(content);
        let (max_stack, max_locals, len) = (reader.u16()?, reader.u16()?, reader.u32()? as usize);
        let instructions = Instruction::all_in(reader.take(len)?)?;
        Ok(Self { max_stack, max_locals, len, instructions, tables: reader.rest() })
    }

    pub fn rewrite(&self, edits: &Edits, pool: &Pool) -> Result<Vec<u8>> {
        let moves = self.lay_out(edits)?;
        let mut code = edits.prologue.clone();
        let untouched = Edit::default();
        for instruction in &self.instructions {
            let edit = edits.by_offset.get(&instruction.offset).unwrap_or(&untouched);
            code.extend(&edit.before);
            if !edit.drop {
                relocate(instruction, &moves, &mut code)?;
            }
            code.extend(&edit.after);
        }
        let covered = [edits.prologue.len(), code.len()].map(|offset| offset as u16);
        let handler = edits.handler.as_ref();
        code.extend(handler.iter().flat_map(|handler| &handler.code));
        ensure!(code.len() <= u16::MAX.into(), "the method would grow too large");
        let mut out = self.max_stack.saturating_add(EXTRA_STACK).to_be_bytes().to_vec();
        let locals = self.max_locals.checked_add(if edits.variable.is_some() { 2 } else { 0 });
        out.extend(locals.context("the method would have too many variables")?.to_be_bytes());
        out.extend(u32::try_from(code.len())?.to_be_bytes());
        out.extend(code);
        let mut tables = Reader::new(self.tables);
        move_handlers(&mut tables, &moves, handler.map(|_| covered), &mut out)?;
        let handler = handler.map(|handler| (covered[1], handler));
        move_attributes(&mut tables, &moves, handler, edits.variable.as_ref(), pool, &mut out)?;
        Ok(out)
    }

    fn lay_out(&self, edits: &Edits) -> Result<Moves> {
        let mut moves = BTreeMap::new();
        let mut at = edits.prologue.len();
        let untouched = Edit::default();
        for instruction in &self.instructions {
            let edit = edits.by_offset.get(&instruction.offset).unwrap_or(&untouched);
            let label = u16::try_from(at)?;
            at += edit.before.len();
            moves.insert(instruction.offset, Move { label, instruction: u16::try_from(at)? });
            at += match instruction.opcode() {
                _ if edit.drop => 0,
                op::TABLESWITCH | op::LOOKUPSWITCH => {
                    instruction.bytes.len() - padding(instruction.offset) + padding(at)
                }
                _ => instruction.bytes.len(),
            };
            at += edit.after.len();
        }
        let end = u16::try_from(at).context("the method would grow too large")?;
        moves.insert(self.len, Move { label: end, instruction: end });
        Ok(Moves(moves))
    }
}

/// The bytes that align the operands of a switch at `offset`.
fn padding(offset: usize) -> usize {
    3 - offset % 4
}

/// The bytes between a switch's default jump and its cases, and those before each case's jump.
fn switch_layout(opcode: u8) -> (usize, usize) {
    if opcode == op::TABLESWITCH { (8, 0) } else { (4, 4) }
}

fn length(code: &[u8], offset: usize) -> Result<usize> {
    let mut reader = Reader::new(code);
    Ok(match reader.u8()? {
        0x10 | 0x12 | 0x15..=0x19 | 0x36..=0x3a | 0xa9 | 0xbc => 2,
        0x11
        | 0x13
        | 0x14
        | op::IINC
        | 0x99..=0xa8
        | 0xb2..=0xb8
        | 0xbb
        | 0xbd
        | 0xc0
        | 0xc1
        | 0xc6
        | 0xc7 => 3,
        0xc5 => 4,
        0xb9 | 0xba | 0xc8 | 0xc9 => 5,
        op::WIDE if reader.u8()? == op::IINC => 6,
        op::WIDE => 4,
        opcode @ (op::TABLESWITCH | op::LOOKUPSWITCH) => {
            reader.take(padding(offset) + 4)?;
            let first = i64::from(reader.i32()?);
            let cases = if opcode == op::TABLESWITCH {
                4 * (i64::from(reader.i32()?) - first + 1)
            } else {
                8 * first
            };
            reader.position() + usize::try_from(cases)?
        }
        opcode => {
            ensure!(opcode <= 0xc9, "unknown opcode {opcode:#x}");
            1
        }
    })
}

fn relocate(instruction: &Instruction, moves: &Moves, out: &mut Vec<u8>) -> Result<()> {
    let mut operands = Reader::new(instruction.bytes);
    let (opcode, from) = (operands.u8()?, instruction.offset);
    out.push(opcode);
    match opcode {
        0x99..=0xa8 | 0xc6 | 0xc7 => {
            let distance = moves.jump(from, operands.u16()?.cast_signed().into())?;
            out.extend(i16::try_from(distance).context("a jump would grow too long")?.to_be_bytes());
        }
        0xc8 | 0xc9 => out.extend(moves.jump(from, operands.i32()?)?.to_be_bytes()),
        op::TABLESWITCH | op::LOOKUPSWITCH => {
            operands.take(padding(from))?;
            out.resize(out.len().next_multiple_of(4), 0);
            out.extend(moves.jump(from, operands.i32()?)?.to_be_bytes());
            let (bounds, key) = switch_layout(opcode);
            out.extend(operands.take(bounds)?);
            while !operands.rest().is_empty() {
                out.extend(operands.take(key)?);
                out.extend(moves.jump(from, operands.i32()?)?.to_be_bytes());
            }
        }
        _ => out.extend(operands.rest()),
    }
    Ok(())
}

/// A new handler follows the code that it `covers`, and comes last so that the method's own are tried first.
fn move_handlers(
    tables: &mut Reader,
    moves: &Moves,
    covers: Option<[u16; 2]>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let count = tables.u16()?;
    out.extend(count.checked_add(covers.is_some().into()).context("too many handlers")?.to_be_bytes());
    for _ in 0..count {
        for _start_end_handler in 0..3 {
            out.extend(moves.of(tables.u16()?.into())?.label.to_be_bytes());
        }
        out.extend(tables.take(2)?);
    }
    out.extend(covers.into_iter().flat_map(|[start, end]| [start, end, end, 0]).flat_map(u16::to_be_bytes));
    Ok(())
}

fn move_attributes(
    tables: &mut Reader,
    moves: &Moves,
    mut handler: Option<(u16, &Handler)>,
    variable: Option<&stack_map::Long>,
    pool: &Pool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut kept = Vec::new();
    let frame = |(offset, handler): (u16, &Handler)| (offset, handler.frame.clone());
    for _ in 0..tables.u16()? {
        let (kind, content) = tables.attribute()?;
        match pool.utf8(kind)? {
            b"StackMapTable" => {
                let widened = variable.map(|it| it.add_to(content)).transpose()?;
                let content = widened.as_deref().unwrap_or(content);
                kept.push((kind, stack_map::relocate(content, moves, handler.take().map(frame))?))
            }
            b"LineNumberTable" => kept.push((kind, move_debug_table(content, moves, false)?)),
            b"LocalVariableTable" | b"LocalVariableTypeTable" => {
                kept.push((kind, move_debug_table(content, moves, true)?));
            }
            // Any other may hold offsets too, and the JVM needs none of them.
            _ => {}
        }
    }
    if let Some(handler) = handler {
        kept.push((handler.1.table_name, stack_map::relocate(&[0, 0], moves, Some(frame(handler)))?));
    }
    out.extend(u16::try_from(kept.len())?.to_be_bytes());
    kept.iter().try_for_each(|(kind, content)| write_attribute(out, *kind, content))
}

fn move_debug_table(content: &[u8], moves: &Moves, ranges: bool) -> Result<Vec<u8>> {
    let mut table = Reader::new(content);
    let mut out = table.take(2)?.to_vec();
    while !table.rest().is_empty() {
        let old = table.u16()?;
        let start = moves.debug_offset(old)?;
        out.extend(start.to_be_bytes());
        if ranges {
            let end = moves.of(usize::from(old) + usize::from(table.u16()?))?.label;
            out.extend((end - start).to_be_bytes());
        }
        out.extend(table.take(if ranges { 6 } else { 2 })?);
    }
    Ok(out)
}
