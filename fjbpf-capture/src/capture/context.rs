//! Holds what all the processes of a run share, and where their readers put what they find.

use std::sync::Arc;

use fjbpf_model::event::Event;
use fjbpf_model::loss::Losses;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::Status;
use super::address_space::Sources;
use super::allocator_sites::AllocatorSites;
use super::attachment::Request;
use super::heap_reader::HeapReader;
use super::history::History;
use super::raw_event::RawEvent;
use super::vm_sites::VmSites;
use crate::process::{ElfFiles, Handle};

/// Whose native allocators are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum NativeMemory {
    Nobody,
    Jvms,
    Everybody,
}

pub struct CaptureContext {
    pub history: History,
    pub files: ElfFiles,
    pub heap_reader: HeapReader,
    pub raw_events: Vec<RawEvent>,
    /// Since the last tick.
    pub losses: Losses,
    pub request: Request,
    /// When the run began.
    pub start: Nanos,
    /// The same moment, on the clock that tells when a thread was started.
    pub start_since_boot: u64,
    /// Some JVM has had the hooks in.
    pub has_hooked: bool,
    /// Some method has matched `--count`, or may have, in a class that was spared.
    pub has_counted: bool,
    /// The same for `--trace`.
    pub has_timed: bool,
    pub native_memory: NativeMemory,
    pub status: Arc<Status>,
    /// By the library's id.
    pub vm_sites: FxHashMap<u64, Arc<VmSites>>,
    pub allocator_sites: FxHashMap<u64, Arc<AllocatorSites>>,
}

impl CaptureContext {
    pub fn sources<'a>(&'a mut self, pid: Pid, process: Option<&'a Handle>, now: Nanos) -> Sources<'a> {
        Sources { pid, process, history: &self.history, files: &mut self.files, now }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.raw_events.push(RawEvent::Event(Event::Warning(warning.into())));
    }
}
