//! A HotSpot JVM, read from outside through the tables that it exports for debuggers.
//!
//! Nothing here stops or changes the JVM, so what is read may be freed or reused at any moment. Cached
//! entries are checked again when they are older than a few milliseconds, and kept if the JVM is gone.

mod code;
mod counters;
mod layout;
mod meter;
mod methods;
mod scopes;
mod stack_use;
mod threads;
mod usage;
mod vmstructs;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use code::CodeCache;
pub use code::{Blob, BlobKind, Compiled, Stub};
pub use counters::Readings;
use layout::Layout;
use meter::Metered;
use methods::Methods;
pub use methods::{Method, dotted};
pub use scopes::Scope;
pub use threads::ThreadKind;
pub use usage::{Space, Usage};
use vmstructs::VmStructs;

use crate::process::{ElfFile, Handle, Memory, Paged};
use crate::units::Nanos;

pub const LIBRARY: &str = "libjvm.so";

/// Of the names that probes point to.
const MAX_NAME: u64 = 1024;

/// The addresses of the `gHotSpot...` symbols in one process.
pub type Exports = rustc_hash::FxHashMap<String, u64>;

/// `None` if the library is not HotSpot, as OpenJ9's of the same name is not.
pub fn exports(library: &ElfFile, bias: u64) -> Option<Exports> {
    let mut exports = library.exports("gHotSpot");
    exports.values_mut().for_each(|address| *address = address.wrapping_add(bias));
    exports.contains_key("gHotSpotVMStructs").then_some(exports)
}

/// Whether the process has a JVM's library mapped, HotSpot's or not.
pub fn is_loaded_in(process: &Handle) -> bool {
    process.mappings().is_ok_and(|mappings| mappings.iter().any(|mapping| mapping.file_name() == LIBRARY))
}

/// A process's HotSpot library, with its bias and its exports.
pub struct Library {
    pub file: ElfFile,
    pub bias: u64,
    pub exports: Exports,
}

impl Library {
    pub fn find(process: &Handle) -> Result<Self> {
        let mappings = process.mappings().ok().context("fjbpf may not read it; run this with sudo")?;
        let mut libraries = mappings.iter().filter(|mapping| mapping.file_name() == LIBRARY);
        let found = libraries.find_map(|mapping| {
            let file = ElfFile::new(process.mapped_file(mapping).ok()?, LIBRARY, None)?;
            let bias = file.bias(mapping)?;
            Some(Self { exports: exports(&file, bias)?, file, bias })
        });
        found.context(
            "it is not HotSpot, so only hot spots are shown; for JIT names, have it write a perf map",
        )
    }
}

pub struct HotSpot {
    memory: Metered,
    layout: Layout,
    code: CodeCache,
    methods: Methods,
    counters: counters::Counters,
    entry_return: u64,
}

impl HotSpot {
    /// Fails until the library has been relocated, and for good if a field is missing, which it names.
    pub fn open(process: &Handle, exports: &Exports) -> Result<Self> {
        let memory = process.memory().ok().context(
            "fjbpf may not read its memory, which takes root, or CAP_SYS_PTRACE and CAP_DAC_OVERRIDE",
        )?;
        Self::read(&Paged::new(&memory.try_clone()?), Box::new(memory), exports)
    }

    /// `tables` is the same memory, for the many small reads at the start.
    pub fn read(tables: &dyn Memory, memory: Box<dyn Memory + Send>, exports: &Exports) -> Result<Self> {
        let layout = VmStructs::read(tables, exports).context("its tables for debuggers cannot be read");
        let layout = layout.and_then(|structs| Layout::new(&structs, tables));
        let layout = layout.map_err(|error| anyhow!("{error}; use a JDK from 8 to 25"))?;
        Ok(Self {
            memory: Metered::new(memory),
            layout,
            code: CodeCache::default(),
            methods: Methods::default(),
            counters: Default::default(),
            entry_return: 0,
        })
    }

    /// As `17.0.15`, or `1.8.0_472`.
    pub fn version(&self) -> &str {
        &self.layout.version
    }

    pub fn feature_version(&self) -> u32 {
        self.layout.feature_version
    }

    pub fn interpreter_bytecode_slot(&self) -> u64 {
        self.layout.interpreter_bytecode_slot
    }

    /// Where Java code returns to when C++ called it. It is 0 until the JVM is ready to run Java.
    pub fn entry_return(&mut self) -> u64 {
        if self.entry_return == 0 {
            self.entry_return = self.memory.word(self.layout.entry_return).unwrap_or(0);
        }
        self.entry_return
    }

    /// Runs one walk of a stack, within its allowance.
    pub fn metered<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.memory.start_walk();
        let result = walk(self);
        if self.memory.end_walk() {
            (self.code, self.methods) = Default::default();
        }
        result
    }

    /// Charges the walk for work other than reading. `None` if it can afford no more.
    pub fn spend(&self, cost: u64) -> Option<()> {
        self.memory.spend(cost)
    }

    pub fn owns(&mut self, pc: u64) -> bool {
        self.code.contains(&self.memory, &self.layout, pc)
    }

    pub fn blob(&mut self, pc: u64, now: Nanos) -> Option<Arc<Blob>> {
        self.code.blob(&self.memory, &self.layout, pc, now)
    }

    /// Notes that compiled code waits at `pc` for a Java method to return.
    pub fn remember_call(&mut self, pc: u64) {
        self.code.remember_call(pc);
    }

    /// The frame's size and its methods, if such a call was met moments ago. Most frames of most stacks are.
    pub fn known_call(&self, pc: u64, now: Nanos) -> Option<(u64, &[Scope])> {
        self.code.known_call(pc, now)
    }

    pub fn instructions<'a>(&self, blob: &'a Blob) -> &'a [u8] {
        blob.instructions(&self.memory)
    }

    /// `bytecode` is an address in the method's code if one is known, and shows a stale entry up.
    pub fn method(&mut self, address: u64, bytecode: Option<u64>, now: Nanos) -> Option<Arc<Method>> {
        self.methods.get(&self.memory, &self.layout, address, bytecode, now)
    }

    /// The methods that the compiled code at `pc` stands for, innermost first. Empty if unreadable.
    pub fn scopes<'a>(&mut self, blob: &'a Blob, pc: u64, now: Nanos) -> &'a [Scope] {
        let BlobKind::Compiled(compiled) = &blob.kind else { return &[] };
        let offset = pc.wrapping_sub(blob.code.start);
        compiled.debug.scopes(offset, self.layout.excluded_bytes, |address| {
            self.memory.keep(size_of::<Scope>() as u64)?;
            self.method(address, None, now)
        })
    }

    /// A boolean `-XX:` flag, or `None` if this JVM does not have it.
    pub fn flag(&self, name: &str) -> Option<bool> {
        Some(self.flag_value(name, 1)? != 0)
    }

    /// A flag that holds a size.
    pub fn size_flag(&self, name: &str) -> Option<u64> {
        self.flag_value(name, 8)
    }

    /// A flag that holds text, if it is set.
    pub fn text_flag(&self, name: &str) -> Option<String> {
        self.memory.c_string(self.flag_value(name, 8)?).filter(|text| !text.is_empty())
    }

    fn flag_value(&self, name: &str, width: u64) -> Option<u64> {
        let (memory, flags) = (Paged::new(&self.memory), self.layout.flags.as_ref()?);
        let (table, count) = (memory.word(flags.table)?, memory.word(flags.count)?.min(10_000));
        let is_it = |flag: &u64| {
            flags.name.read(&memory, *flag).and_then(|at| memory.c_string(at)).as_deref() == Some(name)
        };
        let flag = (0..count).map(|index| table.wrapping_add(index * flags.size)).find(is_it)?;
        memory.number(flags.value.read(&memory, flag)?, width)
    }

    /// The tid that a `JavaThread` has for itself.
    pub fn inner_tid(&self, java_thread: u64) -> Option<u32> {
        let (os_thread, id) = self.layout.thread_id.as_ref()?;
        id.read(&self.memory, os_thread.read(&self.memory, java_thread)?).map(|tid| tid as u32)
    }

    /// `None` under `-XX:-UsePerfData`, and until the JVM has made its counters.
    pub fn readings(&mut self) -> Option<Readings> {
        self.counters.read(&*self.memory.memory, self.memory.word(self.layout.counters?)?)
    }

    /// The offsets of a `Klass`'s name and of a `CompileTask`'s method.
    pub fn probed_fields(&self) -> (u64, Option<u64>) {
        (self.layout.method.class_name.offset, self.layout.compiled_method.map(|field| field.offset))
    }

    pub fn symbol(&self, address: u64) -> Option<String> {
        methods::symbol(&self.memory, &self.layout, address).filter(|name| name.len() as u64 <= MAX_NAME)
    }

    pub fn text(&self, address: u64, len: u64) -> Option<String> {
        let bytes = self.bytes(address, len.min(MAX_NAME))?;
        simd_cesu8::mutf8::decode(&bytes).ok().map(String::from)
    }

    pub fn bytes(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        self.memory.memory.bytes(address, len)
    }

    /// Drops what has not been on a stack since `before`.
    pub fn forget_unused(&mut self, before: Nanos) {
        self.code.forget_unused(before);
        self.methods.forget_unused(before);
    }
}
