//! Takes one step through HotSpot's generated code: an interpreted frame, a compiled one, or a stub's.

use fjbpf_common::arch::REGISTER_LINK;
use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{Between, Blob, BlobKind, Compiled, HotSpot, Scope, Stub};
use fjbpf_model::units::Nanos;

use super::arch::returns_to;
use super::emulator::{Machine, Milestone, next_points};
use super::frame::{self, FRAME_RECORD, METHOD_SLOT, SENDER_SP_SLOT, WORD, return_address, saved_fp_slot};
use super::java_frame::{add_scopes, interpreted_frame, interpreted_frame_at};
use super::{Cursor, Gap, Natives, RawFrame, Registers, StackCopy, frozen};

/// Compiled code that runs this long without moving the stack pointer is not in an epilogue.
const STEADY_INSTRUCTIONS: usize = 12;
/// Intrinsics and barriers push up to this much on top of a compiled frame.
const MAX_PUSHED: u64 = 32;
/// The most room that an adapter makes for arguments.
const MAX_ARGUMENTS: u64 = 2048;
/// The frames that one compiled frame is looked for to have become.
const MAX_SKELETONS: usize = 32;
/// How far above a virtual thread's frames its carrier's are looked for.
const CARRIER_SEARCH: u64 = 16 * 1024;
/// What running code on, or searching the stack, takes from the walk's allowance. A real stack needs a few.
const SEARCH_COST: u64 = 32 << 10;

pub struct JavaFrames<'a, 'stack> {
    pub jvm: &'a mut HotSpot,
    pub natives: &'a mut dyn Natives,
    pub stack: StackCopy<'stack>,
    pub now: Nanos,
    pub frames: &'a mut Vec<RawFrame>,
}

impl JavaFrames<'_, '_> {
    /// Adds the frames at `at`, and returns their caller. `leaf` has all the registers, for the first step.
    pub fn step(&mut self, at: Cursor, leaf: Option<Registers>) -> Result<Cursor, Gap> {
        if leaf.is_none() && at.pc == self.jvm.entry_return() {
            return self.by_frame_pointer(at).ok_or(Gap::BadJavaFrame);
        }
        let blob = self.jvm.blob(at.pc, self.now).ok_or(Gap::UnknownCode)?;
        let caller = match (&blob.kind, leaf) {
            (BlobKind::Interpreter, Some(registers)) => self.interpreted_leaf(&blob, at, registers),
            (BlobKind::Interpreter, None) => self.interpreted(at, None),
            (BlobKind::Compiled(compiled), _) => self.compiled(&blob, compiled, at, leaf),
            (BlobKind::Adapter | BlobKind::Dispatch | BlobKind::Stub(_), _) => self.stub(&blob, at, leaf),
        };
        if caller.is_none() && log::log_enabled!(log::Level::Debug) {
            let (name, offset, size) =
                (&blob.name, at.pc.wrapping_sub(blob.code.start) as usize, blob.frame_size);
            let code = self.jvm.instructions(&blob).iter().skip(offset).take(24).collect::<Vec<_>>();
            log::debug!(
                "no way on from {name} at {:#x}+{offset}, leaf {}, frame size {size}: {code:02x?}",
                blob.code.start,
                leaf.is_some()
            );
        }
        caller.ok_or(Gap::BadJavaFrame)
    }

    /// The same for a thread's last Java frame. That of a native method is not at a call, but it is always fully built.
    pub fn step_from_anchor(&mut self, at: Cursor) -> Option<Cursor> {
        let blob = self.jvm.owns(at.pc).then(|| self.jvm.blob(at.pc, self.now))??;
        match &blob.kind {
            BlobKind::Compiled(compiled) if compiled.is_wrapper => {
                add_scopes(self.frames, self.jvm.scopes(&blob, at.pc, self.now), None, false);
                caller_at(at.sp.checked_add(blob.frame_size.max(FRAME_RECORD))?, self.stack)
            }
            _ => self.step(at, None).ok(),
        }
    }

    fn by_frame_pointer(&self, at: Cursor) -> Option<Cursor> {
        caller_at(at.fp.checked_add(FRAME_RECORD).filter(|sp| *sp > at.sp)?, self.stack)
    }

    fn interpreted(
        &mut self,
        Cursor { pc, fp, .. }: Cursor,
        current_bytecode: Option<u64>,
    ) -> Option<Cursor> {
        self.frames.push(interpreted_frame_at(self.jvm, self.stack, pc, fp, current_bytecode, self.now)?);
        self.interpreter_caller(fp)
    }

    fn interpreter_caller(&self, fp: u64) -> Option<Cursor> {
        let caller = self.by_frame_pointer(Cursor { pc: 0, sp: 0, fp })?;
        Some(Cursor { sp: self.stack.word(fp.checked_sub(SENDER_SP_SLOT)?)?, ..caller })
    }

    /// While the interpreter enters or leaves a method, the frame pointer is the caller's.
    fn interpreted_leaf(&mut self, blob: &Blob, at: Cursor, registers: Registers) -> Option<Cursor> {
        enum Phase {
            Entering(Cursor),
            Left(Cursor),
            /// With the sender's stack pointer, which is stored only after the frame pointer is set.
            Inside(Option<u64>),
        }
        let (code, stack, jdk) = (self.jvm.instructions(blob), self.stack, self.jvm.feature_version());
        let judge = |milestone, machine: &Machine| {
            let (registers, fp) = (&machine.registers, at.fp);
            let inside = || Phase::Inside(machine.word(fp.wrapping_sub(SENDER_SP_SLOT)));
            match milestone {
                Milestone::Enter => {
                    let pc = machine.return_address_on_entry()?;
                    let caller = Cursor { pc, sp: registers.sender_sp(jdk)?, fp };
                    Some(if self.is_caller(caller) { Phase::Entering(caller) } else { inside() })
                }
                // Other jumps out are to stubs that throw, and tell nothing.
                Milestone::Jump { target: Some(pc) } if !blob.code.contains(&pc) => {
                    let caller = Cursor { pc, sp: registers.sp()?, fp };
                    self.is_caller(caller).then_some(Phase::Left(caller))
                }
                // With a link register, a method ends in a return, and not in a jump.
                Milestone::Return if REGISTER_LINK.is_some() => Some(
                    machine.returning().filter(|it| self.is_caller(*it)).map_or_else(inside, Phase::Left),
                ),
                Milestone::Plain(_) => None,
                _ => Some(inside()),
            }
        };
        match Machine::new(registers, stack).explore(code, blob.code.start, judge) {
            Some(Phase::Entering(caller)) => {
                let frame = interpreted_frame(self.jvm, registers.method()?, None, None, self.now);
                self.frames.extend(frame);
                Some(caller)
            }
            Some(Phase::Left(caller)) => Some(caller),
            // The frame has been begun, and its method is yet to be pushed.
            _ if at.fp.wrapping_sub(at.sp) < METHOD_SLOT => {
                let frame = interpreted_frame(self.jvm, registers.method()?, None, None, self.now)?;
                self.frames.push(frame);
                let pushed = at.fp.checked_sub(SENDER_SP_SLOT).filter(|slot| *slot >= at.sp);
                let sp = pushed.map_or(registers.sender_sp(jdk), |slot| stack.word(slot))?;
                Some(Cursor { sp, ..self.by_frame_pointer(at)? })
            }
            phase => {
                let caller = self.interpreted(at, registers.bytecode())?;
                Some(if let Some(Phase::Inside(Some(sp))) = phase { Cursor { sp, ..caller } } else { caller })
            }
        }
    }

    fn compiled(
        &mut self,
        blob: &Blob,
        compiled: &Compiled,
        at: Cursor,
        leaf: Option<Registers>,
    ) -> Option<Cursor> {
        let deoptimising = leaf.is_none() && compiled.deopt_handlers.contains(&at.pc);
        let pc =
            if deoptimising { self.stack.word(at.sp.checked_add(compiled.original_pc)?)? } else { at.pc };
        let at_java_call = leaf.is_none() && compiled.debug.describes(pc.wrapping_sub(blob.code.start));
        if leaf.is_none() && !at_java_call && !self.follows_call(blob, pc) {
            // This is not the code that was there when the sample was taken.
            return None;
        }
        let machine = Machine::new(leaf.unwrap_or(Registers::at(at)), self.stack);
        if leaf.is_some()
            && pc >= compiled.stubs
            && let Some(itself) = self.returning(blob, Milestone::Return, &machine)
        {
            return Some(itself);
        }
        let (scopes, line, is_vague) = self.compiled_scopes(blob, compiled, pc)?;
        add_scopes(self.frames, scopes, line, is_vague);

        let plain = by_frame_size(blob, &machine, at.sp);
        if at_java_call
            || leaf.is_none() && compiled.is_wrapper && plain.is_some_and(|caller| self.is_caller(caller))
        {
            if !deoptimising {
                self.jvm.remember_call(pc, scopes);
            }
            return plain;
        }
        self.jvm.spend(SEARCH_COST).ok()?;
        let built = |pc: u64| blob.frame_complete.is_some_and(|complete| pc >= complete);
        let code = self.jvm.instructions(blob);
        let judge = |milestone, machine: &Machine| {
            let sp = machine.registers.sp()?;
            let is_plain = match milestone {
                Milestone::Return | Milestone::Jump { .. } => {
                    return self.returning(blob, milestone, machine);
                }
                Milestone::Call { returns_to } => compiled.debug.describes(returns_to - blob.code.start),
                Milestone::Plain(STEADY_INSTRUCTIONS) if sp == at.sp && built(at.pc) => true,
                _ => !built(at.pc) && blob.frame_complete == Some(machine.registers.pc),
            };
            by_frame_size(blob, machine, sp).filter(|caller| is_plain && self.is_caller(*caller))
        };
        machine.clone().explore(code, blob.code.start, judge).or_else(|| {
            let pushed = (0..=MAX_PUSHED)
                .step_by(WORD as usize)
                .filter_map(|pushed| by_frame_size(blob, &machine, at.sp + pushed));
            pushed.into_iter().find(|caller| self.is_caller(*caller))
        })
    }

    /// Between the safepoints of sparsely described code, the nearest may belong to a branch that is never
    /// taken. There, only the inlined frames that every way forward agrees on are reported.
    ///
    /// Returns them, the innermost one's line, and whether the place is vague in that way.
    fn compiled_scopes<'b>(
        &mut self,
        blob: &'b Blob,
        compiled: &Compiled,
        pc: u64,
    ) -> Option<(&'b [Scope], Option<u32>, bool)> {
        let debug = &compiled.debug;
        if !debug.is_sparse || compiled.is_wrapper || debug.describes(pc.wrapping_sub(blob.code.start)) {
            let scopes = self.jvm.scopes(blob, pc, self.now);
            return Some((scopes, scopes.first()?.line, false));
        }
        let place = debug.known_between(pc).or_else(|| {
            self.agreed_ahead(blob, compiled, pc).inspect(|it| self.jvm.remember_between(compiled, pc, *it))
        })?;
        let scopes = self.jvm.scopes(blob, place.point, self.now);
        Some((&scopes[scopes.len().checked_sub(place.scopes)?..], place.line, true))
    }

    fn agreed_ahead(&mut self, blob: &Blob, compiled: &Compiled, pc: u64) -> Option<Between> {
        self.jvm.spend(SEARCH_COST).ok()?;
        let is_point = |pc: u64| compiled.debug.describes(pc.wrapping_sub(blob.code.start));
        let ahead =
            next_points(self.jvm.instructions(blob), blob.code.start, pc, is_point).unwrap_or_default();
        let first = ahead.first().copied().unwrap_or(pc);
        let mut scopes = self.jvm.scopes(blob, first, self.now);
        let mut line = scopes.first()?.line;
        if ahead.is_empty() {
            return Some(Between { point: first, scopes: 1, line: None });
        }
        for point in &ahead[1..] {
            let pairs = scopes.iter().rev().zip(self.jvm.scopes(blob, *point, self.now).iter().rev());
            let same_methods = pairs.take_while(|(ours, theirs)| ours.method == theirs.method);
            // Where the lines part, the methods called from them are different calls, even if they are alike.
            let (mut shared, mut same_line) = (0, true);
            for (ours, theirs) in same_methods {
                shared += 1;
                same_line = ours.line == theirs.line;
                if !same_line {
                    break;
                }
            }
            let kept = &scopes[scopes.len() - shared.max(1)..];
            line = if kept.len() == scopes.len() { line } else { kept[0].line }.filter(|_| same_line);
            scopes = kept;
        }
        Some(Between { point: first, scopes: scopes.len(), line })
    }

    fn stub(&mut self, blob: &Blob, at: Cursor, leaf: Option<Registers>) -> Option<Cursor> {
        let role = if let BlobKind::Stub(role) = blob.kind { role } else { Stub::Other };
        let is_continuation = role == Stub::Continues;
        if is_continuation && leaf.is_none() && !self.follows_call(blob, at.pc) {
            return self.carrier(at.sp);
        }
        self.frames.push(RawFrame::Stub { name: self.jvm.stub(blob), pc: at.pc - u64::from(leaf.is_none()) });
        let machine = Machine::new(leaf.unwrap_or(Registers::at(at)), self.stack);
        if matches!(blob.kind, BlobKind::Dispatch) {
            return self.returning(blob, Milestone::Return, &machine);
        }
        // Around a call, a stub may push its own address for the JVM to find.
        let sized = by_frame_size(blob, &machine, at.sp).filter(|it| it.pc != at.pc && self.is_caller(*it));
        if leaf.is_none() && sized.is_some() {
            return sized;
        }
        self.jvm.spend(SEARCH_COST).ok()?;
        if leaf.is_none() && role == Stub::Deoptimises {
            return self.past_skeletons(at);
        }
        let (code, throws) = (self.jvm.instructions(blob), role == Stub::Throws);
        let judge = |milestone, machine: &Machine| match milestone {
            Milestone::Jump { .. } if throws => {
                self.thrower(machine).or_else(|| self.returning(blob, milestone, machine))
            }
            _ => self.returning(blob, milestone, machine),
        };
        let explored = machine.clone().explore(code, blob.code.start, judge);
        let explored = explored.or_else(|| throws.then(|| self.thrower(&machine))?);
        let guessed = explored.or(sized).or_else(|| {
            self.by_frame_pointer(at)
                .filter(|caller| caller.sp - at.sp < MAX_ARGUMENTS && self.is_caller(*caller))
        });
        guessed.or_else(|| is_continuation.then(|| self.carrier(at.sp))?)
    }

    /// A compiled frame is being replaced by interpreted ones, which are linked first and filled in later,
    /// oldest first. Those that have no method yet are left out.
    fn past_skeletons(&mut self, at: Cursor) -> Option<Cursor> {
        let mut frame = self.by_frame_pointer(at)?;
        let mut first_whole = frame;
        for _ in 0..MAX_SKELETONS {
            if !self.is_interpreter(frame.pc) {
                break;
            }
            let is_whole = self.is_caller(frame);
            frame = self.interpreter_caller(frame.fp)?;
            first_whole = if is_whole { first_whole } else { frame };
        }
        Some(first_whole).filter(|caller| self.is_caller(*caller))
    }

    fn is_interpreter(&mut self, pc: u64) -> bool {
        self.jvm.blob(pc, self.now).is_some_and(|blob| matches!(blob.kind, BlobKind::Interpreter))
    }

    /// The caller, where a path ends by returning or by jumping on with the return address left in place.
    fn returning(&mut self, blob: &Blob, milestone: Milestone, machine: &Machine) -> Option<Cursor> {
        if !matches!(milestone, Milestone::Return | Milestone::Jump { .. }) {
            return None;
        }
        let mut caller = machine.returning()?;
        if matches!((&blob.kind, milestone), (BlobKind::Adapter, Milestone::Jump { target }) if target.is_none_or(|pc| self.is_interpreter(pc)))
        {
            // On the way into the interpreter, room has been made below the caller's frame.
            let is_near = |sp: &u64| sp.checked_sub(caller.sp).is_some_and(|room| room <= MAX_ARGUMENTS);
            let sender_sp = machine.registers.sender_sp(self.jvm.feature_version());
            caller.sp = sender_sp.filter(is_near).unwrap_or(caller.sp);
        }
        let from_native = matches!(blob.kind, BlobKind::Stub(_))
            && milestone == Milestone::Return
            && !self.jvm.owns(caller.pc);
        (if from_native { self.natives.is_code(caller.pc) } else { self.is_caller(caller) }).then_some(caller)
    }

    /// Between the stubs that unwind for an exception, the return address is in a register.
    fn thrower(&mut self, machine: &Machine) -> Option<Cursor> {
        let registers = &machine.registers;
        Some(Cursor { pc: registers.exception_pc()?, sp: registers.sp()?, fp: registers.fp() })
            .filter(|caller| self.is_caller(*caller))
    }

    /// Adds the frames that a virtual thread has in the heap, or else a gap in their place.
    fn add_frozen(&mut self) {
        let has_java = self.frames.iter().any(|frame| matches!(frame, RawFrame::Java { .. }));
        // Where one continuation runs another, only the inner one's frames are copied.
        let is_outer = self.frames.iter().any(|frame| frozen::means(self.jvm, Some(frame), Meaning::MOUNT));
        let chunks = self.stack.frozen.filter(|_| !is_outer);
        // The stub that copies frames back has emptied the last chunk before it returns to them.
        if !has_java && chunks.is_some_and(|chunks| chunks.copies.is_empty()) {
            return;
        }
        match chunks.and_then(|chunks| frozen::frames(self.jvm, chunks, self.now)) {
            Some(older) => frozen::join(self.jvm, self.frames, older),
            None => self.frames.push(RawFrame::Gap(Gap::Unmounted)),
        }
    }

    /// Goes from a virtual thread's oldest mounted frame, through its frozen ones, to the frame that mounted it.
    fn carrier(&mut self, sp: u64) -> Option<Cursor> {
        self.add_frozen();
        self.jvm.spend(SEARCH_COST).ok()?;
        (sp..sp.checked_add(CARRIER_SEARCH)?).step_by(WORD as usize).find_map(|slot| {
            let caller =
                caller_at(slot + FRAME_RECORD, self.stack).filter(|caller| self.is_caller(*caller))?;
            let blob = self.jvm.blob(caller.pc, self.now)?;
            let method = match blob.kind {
                BlobKind::Interpreter => {
                    self.jvm.method(self.stack.word(caller.fp - METHOD_SLOT)?, None, self.now)?
                }
                _ => self.jvm.scopes(&blob, caller.pc, self.now).first()?.method,
            };
            self.jvm.methods()[method].meaning.contains(Meaning::MOUNT).then_some(caller)
        })
    }

    /// Whether generated code could be waiting at `caller` for a call to return.
    fn is_caller(&mut self, caller: Cursor) -> bool {
        let has_frame = caller.fp >= caller.sp.max(METHOD_SLOT) && self.stack.word(caller.fp).is_some();
        if caller.pc == self.jvm.entry_return() {
            return has_frame;
        }
        if self.jvm.known_call(caller.pc, self.now).is_some() {
            return true;
        }
        let Some(blob) = self.jvm.owns(caller.pc).then(|| self.jvm.blob(caller.pc, self.now)).flatten()
        else {
            return false;
        };
        match &blob.kind {
            BlobKind::Interpreter => {
                let method = has_frame.then(|| self.stack.word(caller.fp - METHOD_SLOT)).flatten();
                method.is_some_and(|method| self.jvm.method(method, None, self.now).is_some())
            }
            BlobKind::Compiled(compiled) => {
                compiled.debug.describes(caller.pc.wrapping_sub(blob.code.start))
                    || compiled.deopt_handlers.contains(&caller.pc)
                    || self.follows_call(&blob, caller.pc)
            }
            BlobKind::Dispatch => false,
            BlobKind::Stub(Stub::Continues) => true,
            BlobKind::Adapter | BlobKind::Stub(_) => self.follows_call(&blob, caller.pc),
        }
    }

    fn follows_call(&self, blob: &Blob, pc: u64) -> bool {
        let code = self.jvm.instructions(blob);
        pc.checked_sub(blob.code.start).is_some_and(|offset| returns_to(code, offset as usize))
    }
}

/// The step through a compiled frame that waits at a call which was met lately.
pub fn through_known_call(
    jvm: &HotSpot,
    at: Cursor,
    stack: StackCopy,
    now: Nanos,
    frames: &mut Vec<RawFrame>,
) -> Option<Cursor> {
    let (size, scopes) = jvm.known_call(at.pc, now).filter(|(size, _)| *size >= FRAME_RECORD)?;
    let caller = caller_at(at.sp.checked_add(size)?, stack)?;
    add_scopes(frames, scopes, scopes[0].line, false);
    Some(caller)
}

/// The address that a sample's thread has just updated atomically, if it is in compiled code. A tick waits for a slow
/// instruction to end, so that instruction's samples land on the next.
pub fn atomic_update(jvm: &mut HotSpot, registers: Registers, stack: StackCopy, now: Nanos) -> Option<u64> {
    let blob = jvm.owns(registers.pc).then(|| jvm.blob(registers.pc, now))??;
    let before = jvm.instructions(&blob).get(..registers.pc.checked_sub(blob.code.start)? as usize)?;
    Machine::new(registers, stack).last_atomic_operand(before)
}

fn caller_at(sp: u64, stack: StackCopy) -> Option<Cursor> {
    frame::caller_at(sp, |it| stack.word(it))
}

/// The caller of a frame that is fully built at `sp`.
fn by_frame_size(blob: &Blob, machine: &Machine, sp: u64) -> Option<Cursor> {
    let sp = sp.checked_add(blob.frame_size).filter(|_| blob.frame_size >= FRAME_RECORD)?;
    Some(Cursor {
        pc: return_address(sp, |it| machine.word(it))?,
        sp,
        fp: machine.word(saved_fp_slot(sp)).unwrap_or(0),
    })
}
