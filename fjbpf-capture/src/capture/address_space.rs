//! Keeps a process's code mappings, with their files opened when a stack first passes through them.

use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use fjbpf_model::units::{Nanos, Pid};
use fjbpf_unwind::{
    CallFrames, Cursor, ModuleId, Natives, RawFrame, Registers, StackCopy, Step, ends_signal, is_at_root,
};

use super::history::History;
use crate::kernel::{now, thread_cpu};
use crate::process::{ElfFile, ElfFiles, Handle, Mapping};
use crate::symbols::Modules;

/// `/proc` is read again after this long, in case a library has taken another's place,
const REREAD_AFTER: Nanos = Nanos::millis(2000);
/// and for an unknown address as soon as that keeps the reading below a fiftieth of the time.
const REREAD_SHARE: u64 = 50;

/// What is needed to bring an address space up to date.
pub struct Sources<'a> {
    pub pid: Pid,
    pub process: Option<&'a Handle>,
    pub history: &'a History,
    pub files: &'a mut ElfFiles,
    pub now: Nanos,
}

#[derive(Default)]
pub struct AddressSpace {
    regions: Vec<Region>,
    /// The files that [`ModuleId`]s stand for. A stack keeps this as it was when the stack was walked.
    pub modules: Modules,
    /// The modules that have been unmapped. The stack that is being walked may still refer to them.
    unmapped: Vec<ModuleId>,
    call_frames: CallFrames,
    history_version: Option<u64>,
    /// When `/proc` was last read, and the CPU that it took. A wait for the CPU must not delay the next reading.
    read: Option<(Nanos, Nanos)>,
}

struct Region {
    mapping: Mapping,
    /// Once it has been tried: the file and its bias, if it is an ELF file.
    file: Option<Option<(ModuleId, u64)>>,
}

impl AddressSpace {
    /// `missed` tells that an address was not found.
    pub fn refresh(&mut self, sources: &Sources, missed: bool) {
        if let Some((version, mappings)) = sources.history.mappings(sources.pid, sources.now) {
            if self.history_version.replace(version) != Some(version) {
                self.replace(mappings);
            }
            return;
        }
        let pause = |took: Nanos| if missed { Nanos(took.0 * REREAD_SHARE) } else { REREAD_AFTER };
        if self.read.is_none_or(|(at, took)| sources.now - at >= pause(took)) {
            let (start, used) = (now(), thread_cpu());
            // An exited process shows no mappings, and its last samples still need them.
            if let Some(mappings) =
                sources.process.and_then(|process| process.mappings().ok()).filter(|it| !it.is_empty())
            {
                self.replace(&mappings);
            }
            self.read = Some((start, thread_cpu() - used));
        }
    }

    /// Code is known to have been mapped since the last reading.
    pub fn expire(&mut self) {
        self.read = None;
    }

    /// Closes the files that have been unmapped, and frees their ids. It must not be called during a walk.
    pub fn close_unmapped(&mut self) {
        for module in self.unmapped.drain(..) {
            self.modules.remove(module);
        }
    }

    fn replace(&mut self, mappings: &[Mapping]) {
        let mut regions: Vec<_> =
            mappings.iter().map(|mapping| Region { mapping: mapping.clone(), file: None }).collect();
        for old in std::mem::take(&mut self.regions) {
            match position(&regions, old.mapping.range.start)
                .filter(|index| regions[*index].mapping == old.mapping)
            {
                Some(index) => regions[index] = old,
                None => {
                    self.call_frames.remove(old.mapping.range.start);
                    self.unmapped.extend(old.file.flatten().map(|(module, _)| module));
                }
            }
        }
        self.regions = regions;
    }

    fn find(&mut self, pc: u64, sources: &Sources) -> Option<usize> {
        position(&self.regions, pc).or_else(|| {
            self.refresh(sources, true);
            position(&self.regions, pc)
        })
    }

    fn file(&mut self, index: usize, sources: &mut Sources) -> Option<(ModuleId, u64)> {
        let Region { mapping, file } = &mut self.regions[index];
        if file.is_none() {
            let Poll::Ready(opened) = sources.files.open(sources.process, mapping) else { return None };
            let opened = opened.and_then(|opened| Some((opened.bias(mapping)?, opened)));
            if let Some((bias, opened)) = &opened {
                self.call_frames.add(&opened.unwind, mapping.range.clone(), *bias);
            }
            *file = Some(opened.map(|(bias, opened)| (self.modules.add(opened), bias)));
        }
        file.flatten()
    }

    /// The last instruction or so before `pc`, or nothing if that code is no file's. `None` if it is no code.
    fn code_before(&mut self, pc: u64, sources: &mut Sources) -> Option<Vec<u8>> {
        let Some((module, bias)) = self.file(position(&self.regions, pc)?, sources) else {
            return Some(Vec::new());
        };
        let address = pc.wrapping_sub(bias);
        self.modules[module].code_around(address, address.checked_sub(8)?..address)
    }

    /// Each file whose name is wanted, with its bias.
    pub fn libraries(
        &mut self,
        is_wanted: impl Fn(&str) -> bool,
        sources: &mut Sources,
    ) -> Vec<(Arc<ElfFile>, u64)> {
        let named: Vec<_> = (0..self.regions.len())
            .filter(|index| is_wanted(self.regions[*index].mapping.file_name()))
            .collect();
        let open =
            |index| self.file(index, sources).map(|(module, bias)| (self.modules[module].clone(), bias));
        named.into_iter().filter_map(open).collect()
    }
}

fn position(regions: &[Region], pc: u64) -> Option<usize> {
    let index = regions.partition_point(|region| region.mapping.range.end <= pc);
    regions.get(index).is_some_and(|region| region.mapping.range.contains(&pc)).then_some(index)
}

/// An address space together with the means to open what is mapped in it.
pub struct NativeCode<'a, 'sources>(pub &'a mut AddressSpace, pub &'a mut Sources<'sources>);

impl Natives for NativeCode<'_, '_> {
    fn is_code(&mut self, pc: u64) -> bool {
        position(&self.0.regions, pc).is_some()
    }

    fn unwind(&mut self, at: Cursor, leaf: Option<&Registers>, stack: StackCopy) -> Option<(RawFrame, Step)> {
        let Self(space, sources) = self;
        // A return address may be the first byte of the next function.
        let pc = at.pc.checked_sub(leaf.is_none().into())?;
        let index = space.find(pc, sources)?;
        let module = space.file(index, sources);
        let (frame, is_first) = match module {
            Some((module, bias)) => {
                let (file, address) = (&space.modules[module], pc.wrapping_sub(bias));
                let frame = RawFrame::Native { module, address };
                if ends_signal(at, stack, address, |range| file.code_around(address, range)) {
                    return Some((frame, Step::Signal));
                }
                (frame, file.is_at_entry(address))
            }
            None => (RawFrame::Anonymous { pc }, false),
        };
        let code = |range: Range<u64>| {
            let (module, bias) = module?;
            let linked = range.start.wrapping_sub(bias)..range.end.wrapping_sub(bias);
            space.modules[module].code_around(pc.wrapping_sub(bias), linked)
        };
        let step = space.call_frames.step(at, leaf, stack, code);
        let is_lost = match step {
            Step::Caller(caller) => is_first && space.find(caller.pc, sources).is_none(),
            Step::Guess(caller) => space.find(caller.pc, sources).is_none(),
            Step::Zero | Step::Failed => true,
            Step::Root | Step::Signal => false,
        };
        let may_be_root = module.is_some() && leaf.is_none();
        let is_root = is_lost
            && (is_first || may_be_root && is_at_root(at, stack, |pc| space.code_before(pc, sources)));
        Some((frame, if is_root { Step::Root } else { step }))
    }
}
