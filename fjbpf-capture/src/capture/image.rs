//! Tracks the program that a process is running, from one `exec` to the next.

use std::sync::Arc;

use anyhow::Result;
use fjbpf_hotspot::HotSpot;
use fjbpf_model::units::{Nanos, Tid};
use fjbpf_unwind::{LastWalk, RawFrame, Registers, StackCopy};
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, NativeCode, Sources};
use crate::jvm::libjvm;
use crate::process::ElfFile;
use crate::symbols::{Modules, PerfMapSource, UserStack};

/// A JVM's tables are filled in just after its library is mapped. If they are still unreadable after this
/// long, they will stay so.
const STARTING_FOR: Nanos = Nanos::millis(1000);
const LOOK_EVERY: Nanos = Nanos::millis(2);
/// Each holds a copy of a stack, of up to so many bytes.
const LARGEST_KEPT: usize = 128 << 10;
const MOST_LAST_WALKS: usize = 256;

#[derive(Default)]
pub struct Image {
    pub space: AddressSpace,
    pub jvm: Option<HotSpot>,
    /// The JVM's library, with its load bias.
    pub library: Option<(Arc<ElfFile>, u64)>,
    pub has_unreadable_jvm: bool,
    search: Search,
    perf_map: Option<Arc<PerfMapSource>>,
    /// Those of the threads that were lately sampled, each with its time; and the modules that their frames name.
    last_walks: (Modules, FxHashMap<Tid, (Nanos, LastWalk)>),
}

#[derive(Default)]
struct Search {
    next: Nanos,
    failing_since: Option<Nanos>,
    over: bool,
}

impl Image {
    /// Fails once, with the reason, if there is a HotSpot that cannot be read.
    pub fn look_for_jvm(&mut self, sources: &mut Sources) -> Result<()> {
        if self.search.over || sources.now < self.search.next {
            return Ok(());
        }
        self.search.next = sources.now + LOOK_EVERY;
        let libraries = self.space.libraries(|name| name == libjvm::LIBRARY, sources);
        let Some(process) =
            sources.process.filter(|process| !libraries.is_empty() && !process.is_bare_fork())
        else {
            return Ok(());
        };
        let Some((exports, library)) =
            libraries.into_iter().find_map(|it| Some((libjvm::exports(&it.0, it.1)?, it)))
        else {
            self.search.over = true;
            return Ok(());
        };
        match libjvm::open(process, &exports) {
            Ok(jvm) => {
                self.jvm = Some(jvm);
                self.library = Some(library);
                self.search.over = true;
                self.perf_map = None;
            }
            // A running JVM has several threads. With one, it is still being loaded, however long that takes.
            Err(_) if process.stat().is_some_and(|stat| stat.num_threads == 1) => {}
            Err(error)
                if sources.now - *self.search.failing_since.get_or_insert(sources.now) > STARTING_FOR =>
            {
                self.search.over = true;
                self.has_unreadable_jvm = true;
                return if process.is_alive() { Err(error) } else { Ok(()) };
            }
            Err(_) => {}
        }
        Ok(())
    }

    /// `running` is the thread, if its next sample is likely to share most of this stack.
    pub fn unwind(
        &mut self,
        registers: Registers,
        stack: StackCopy,
        running: Option<Tid>,
        sources: &mut Sources,
    ) -> UserStack {
        self.space.close_unmapped();
        let (modules, walks) = &mut self.last_walks;
        if !modules.is(&self.space.modules) {
            (*modules, *walks) = (self.space.modules.clone(), FxHashMap::default());
        }
        let is_kept =
            |tid: &Tid| self.jvm.is_some() && (walks.len() < MOST_LAST_WALKS || walks.contains_key(tid));
        let mut last = running.filter(|_| stack.bytes.len() <= LARGEST_KEPT).filter(is_kept).map(|tid| {
            let (time, last) = walks.entry(tid).or_default();
            *time = sources.now;
            last
        });
        let (now, natives) = (sources.now, &mut NativeCode(&mut self.space, sources));
        let frames =
            fjbpf_unwind::walk(registers, stack, self.jvm.as_mut(), natives, last.as_deref_mut(), now);
        let repeated = last.map_or(0, |last| last.repeated());
        let methods = self.jvm.as_ref().map(|jvm| jvm.methods().clone());
        UserStack { frames, repeated, modules: self.space.modules.clone(), methods, perf_map: None }
    }

    pub fn forget_walks(&mut self, before: Nanos) {
        self.last_walks.1.retain(|_, (time, _)| *time >= before);
    }

    /// The map that names what is left in `frames`. A JVM's is only current while its agent keeps it up.
    pub fn perf_map(
        &mut self,
        frames: &[RawFrame],
        hooked: bool,
        sources: &Sources,
    ) -> Option<Arc<PerfMapSource>> {
        let is_jvm = self.jvm.is_some();
        let needs_it = |frame: &RawFrame| match frame {
            RawFrame::Stub { .. } => hooked,
            RawFrame::Anonymous { .. } => !is_jvm,
            _ => false,
        };
        if !frames.iter().any(needs_it) {
            return None;
        }
        if self.perf_map.is_none() {
            let process = sources.process?;
            let source = PerfMapSource::new(process.root().ok()?, process.inner_pid(), is_jvm);
            self.perf_map = Some(Arc::new(source));
        }
        self.perf_map.clone().inspect(|source| source.hold())
    }
}
