//! Reads a HotSpot JVM from outside, through the tables that it exports for debuggers.
//!
//! Nothing here stops or changes the JVM, so what is read may be freed or reused at any moment. Cached
//! entries are checked again when they are older than a small part of the time that they have lasted, and kept if the JVM is gone.

mod code;
mod counters;
mod handlers;
mod heap;
mod heap_use;
mod layout;
mod memory;
mod meter;
mod method_table;
mod methods;
mod regions;
mod scopes;
mod stack_use;
mod threads;
mod unloading;
mod usage;
mod vmstructs;

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use code::CodeCache;
pub use code::{Blob, BlobKind, Compiled, Stub};
pub use counters::Readings;
use fjbpf_model::units::Nanos;
use heap::HeapCaches;
pub use heap::{
    Anchor, Census, Chunks, Contended, Contention, Count, ExecutorLoad, Heap, HeapError, Holding, LockKind,
    Party, PlatformThread, PoolMember, PoolReading, Presence, Queue, StoppedStack, Survey, THREAD_PER_TASK,
    TaskCount, ThreadKind, Unmounted, UnmountedState, WaitFor, Watch, Whereabouts,
};
use heap_use::Collector;
pub use heap_use::Space;
use layout::Layout;
pub use memory::{Memory, Paged, ReadError};
use meter::{Caches, Metered};
pub use method_table::{MethodId, MethodTable, StubId};
use methods::Methods;
pub use methods::{Method, dotted};
pub use regions::HeapRegion;
pub use scopes::{Between, Scope};
pub use usage::{Usage, Variables};
use vmstructs::VmStructs;

/// A variable that the tables for debuggers leave out, by its name in the library's symbol table.
pub const SAFEPOINT_STATE: &str = "_ZN20SafepointSynchronize6_stateE";
const MONITOR_ENTER: u64 = 194;
/// The interpreter has a piece of code for each bytecode, and some dozens more.
const MAX_CODELETS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum SafepointState {
    Running,
    /// The threads have been asked to stop, and some have not yet.
    Reaching,
    Reached,
}

/// The longest name that a probe may point to.
const MAX_NAME: u64 = 1024;

/// The addresses of the `gHotSpot...` symbols in one process.
pub type Exports = rustc_hash::FxHashMap<String, u64>;

pub struct HotSpot {
    memory: Metered,
    tables: Arc<VmStructs>,
    layout: Arc<Layout>,
    heap_caches: HeapCaches,
    /// The address of the class of virtual threads, once it has been loaded.
    virtual_thread_class: OnceCell<u64>,
    collector: OnceCell<Collector>,
    has_one_partition: OnceCell<bool>,
    /// The interpreter's code for `monitorenter`.
    monitor_entry: OnceCell<Option<Range<u64>>>,
    code: CodeCache,
    methods: Methods,
    counters: counters::Counters,
    unloading: unloading::Unloading,
    entry_return: u64,
}

impl HotSpot {
    /// Fails until the library has been relocated, and for good if a field is missing, which it names.
    /// `tables` is the same memory as `memory`, for the many small reads at the start.
    pub fn read(tables: &dyn Memory, memory: Box<dyn Memory + Send>, exports: &Exports) -> Result<Self> {
        let structs = VmStructs::read(tables, exports).context("its tables for debuggers cannot be read");
        let read = structs.and_then(|structs| Ok((Layout::new(&structs, tables)?, structs)));
        let (layout, tables) = read.map_err(|error| anyhow!("{error}; use a JDK from 8 to 27"))?;
        Ok(Self::new(memory, Arc::new(tables), Arc::new(layout)))
    }

    /// A reader of the same JVM for another thread. It has caches of its own, so neither ever waits for the other.
    pub fn for_another_thread(&self, memory: Box<dyn Memory + Send>) -> Self {
        let mut other = Self::new(memory, self.tables.clone(), self.layout.clone());
        other.unloading.timer = self.unloading.timer;
        other
    }

    /// For a JVM that is running. `timer` is the clock of its samples.
    pub fn with_timer(mut self, timer: fn() -> Nanos) -> Self {
        self.unloading.timer = Some(timer);
        self
    }

    fn new(memory: Box<dyn Memory + Send>, tables: Arc<VmStructs>, layout: Arc<Layout>) -> Self {
        Self {
            memory: Metered::new(memory),
            tables,
            layout,
            heap_caches: HeapCaches::default(),
            virtual_thread_class: OnceCell::new(),
            collector: OnceCell::new(),
            has_one_partition: OnceCell::new(),
            monitor_entry: OnceCell::new(),
            code: CodeCache::default(),
            methods: Methods::default(),
            counters: Default::default(),
            unloading: Default::default(),
            entry_return: 0,
        }
    }

    /// As `17.0.15`, or `1.8.0_472`.
    pub fn version(&self) -> &str {
        &self.layout.version
    }

    pub fn feature_version(&self) -> u32 {
        self.layout.feature_version
    }

    /// What is lost for want of fields that this JVM's tables lack, if any do.
    pub fn gaps(&self) -> Option<anyhow::Error> {
        let gaps = &self.layout.gaps;
        (!gaps.is_empty()).then(|| anyhow!("{}; use a JDK from 8 to 27, or a newer fjbpf", gaps.join("; ")))
    }

    fn follow(&self, holder: u64, path: &[&str]) -> Option<u64> {
        self.tables.follow(&self.memory, holder, path)
    }

    /// `address` is that of [`SAFEPOINT_STATE`].
    pub fn safepoint_state(&self, address: u64) -> Option<SafepointState> {
        let states = [SafepointState::Running, SafepointState::Reaching, SafepointState::Reached];
        states.get(self.memory.number(address, 4)? as usize).copied()
    }

    /// Whether this JDK can have virtual threads.
    pub fn may_have_virtual_threads(&self) -> bool {
        self.layout.feature_version >= 19
    }

    /// One of the few classes that follow `Thread` in the table of those that the JVM loads as it starts.
    fn well_known_class(&self, name: &str) -> Option<u64> {
        let thread =
            self.tables.place("vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]").ok()?;
        let name_of = |class: &u64| self.symbol(self.layout.method.class_name.read(&self.memory, *class)?);
        self.memory.words(thread, 8 * 32)?.into_iter().find(|class| name_of(class).as_deref() == Some(name))
    }

    /// Whether the class of virtual threads has been initialised, which it is when the first is made.
    pub fn has_virtual_threads(&self) -> bool {
        let find = || {
            let class = self.well_known_class("java/lang/VirtualThread")?;
            Some(*self.virtual_thread_class.get_or_init(|| class))
        };
        let state = || {
            self.follow(
                self.virtual_thread_class.get().copied().or_else(find)?,
                &["InstanceKlass::_init_state"],
            )
        };
        self.may_have_virtual_threads() && state() >= Some(4)
    }

    /// The offset in a `JavaThread` of its pointer to the continuation that it runs, where the JVM exports that.
    pub fn continuation_entry_offset(&self) -> Option<u32> {
        self.tables.place("JavaThread::_cont_entry").ok()?.try_into().ok()
    }

    /// The stubs that mount a virtual thread, and that copy its frames back from the heap.
    pub fn continuation_stubs(&mut self) -> Option<Arc<Blob>> {
        let length = self.tables.field("HeapBlock::Header::_length").ok()?;
        let mut first_blobs = self.code.first_blobs(&self.memory, &self.layout, length).into_iter();
        first_blobs.find(|blob| matches!(blob.kind, BlobKind::Stub(Stub::Continues)))
    }

    /// Whether `pc` is in the code of `monitorenter`, where the interpreter moves on to the next bytecode before it
    /// takes the lock.
    pub fn is_in_monitor_entry(&self, pc: u64) -> bool {
        let find = || {
            let (memory, fields) = (Paged::new(&*self.memory.memory), self.layout.codelets.as_ref()?);
            let first = fields.first.read(&memory, memory.word(fields.queue)?)?;
            let next = |codelet: &u64| {
                codelet.checked_add(fields.size.read(&memory, *codelet).filter(|it| *it > 0)?)
            };
            let mut codelets = std::iter::successors(Some(first), next).take(MAX_CODELETS);
            let found =
                codelets.find(|codelet| fields.bytecode.read(&memory, *codelet) == Some(MONITOR_ENTER))?;
            Some(found..next(&found)?)
        };
        self.monitor_entry.get_or_init(find).as_ref().is_some_and(|code| code.contains(&pc))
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

    /// Runs one walk of a stack, within its allowance. The ids that it finds are in [`Self::methods`] afterwards.
    pub fn metered<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.memory.start_walk() == Caches::Spoilt {
            self.empty_caches();
        }
        let result = walk(self);
        self.memory.end_walk();
        result
    }

    /// Compiled code refers to methods by their ids, so neither cache can outlast the other.
    fn empty_caches(&mut self) {
        self.code = CodeCache::default();
        self.methods = Methods::default();
    }

    /// Charges the walk for work other than reading.
    pub fn spend(&self, cost: u64) -> Result<(), ReadError> {
        self.memory.spend(cost)
    }

    /// Looks whether classes have been unloaded, unless that has just been done.
    pub fn check_unloading(&mut self) {
        self.unloading.now();
        if self.unloading.needs_count() {
            match self.counters.unloaded_classes(&*self.memory.memory) {
                Some(count) => self.unloading.note_count(Some(count)),
                None => drop(self.readings()),
            }
        }
    }

    /// Whether the sample is late, and classes may have been unloaded since it was taken.
    pub fn is_in_doubt(&self, sampled: Nanos) -> bool {
        self.unloading.casts_doubt_on(sampled)
    }

    /// Whether the method was first read so long after a sample that it may have come to its address since.
    pub fn may_be_newer(&self, method: MethodId, sampled: Nanos) -> bool {
        unloading::is_long_after(sampled, self.methods.table[method].read_at)
    }

    /// Whether it is known that no class has been unloaded lately, and no code has been found in other code's place.
    pub fn is_calm(&self) -> bool {
        self.unloading.is_calm() && self.unloading.clock - self.code.replaced_at > unloading::WARY_FOR
    }

    /// For how long what has been at one address for `age` is taken to stay there.
    pub fn trust(&self, age: Nanos) -> Nanos {
        self.unloading.trust(age)
    }

    /// The table that resolves the ids of the last walk.
    pub fn methods(&self) -> &Arc<MethodTable> {
        &self.methods.table
    }

    pub fn stub(&mut self, blob: &Blob) -> StubId {
        self.methods.stub(&blob.name)
    }

    pub fn owns(&mut self, pc: u64) -> bool {
        self.code.contains(&self.memory, &self.layout, pc)
    }

    pub fn blob(&mut self, pc: u64, now: Nanos) -> Option<Arc<Blob>> {
        self.code.blob(&self.memory, &self.layout, pc, now, &self.unloading)
    }

    /// Notes that compiled code with these scopes, of which there is at least one, waits at `pc` for a call to return.
    pub fn remember_call(&mut self, pc: u64, scopes: &[Scope]) {
        self.code.remember_call(&self.memory, pc, scopes);
    }

    pub fn remember_between(&self, compiled: &Compiled, pc: u64, place: Between) {
        if self.memory.keep(size_of::<(u64, Between)>() as u64).is_ok() {
            compiled.debug.remember_between(pc, place);
        }
    }

    /// The frame's size and its methods, if such a call was met lately. Most frames of most stacks are.
    pub fn known_call(&self, pc: u64, now: Nanos) -> Option<(u64, &[Scope])> {
        self.code.known_call(pc, now, &self.unloading)
    }

    /// Returns whether a call that was met too long ago is [known](Self::known_call) again.
    pub fn renew_call(&mut self, pc: u64, now: Nanos) -> bool {
        self.code.renew_call(&self.memory, &self.layout, pc, now)
    }

    pub fn instructions<'a>(&self, blob: &'a Blob) -> &'a [u8] {
        blob.instructions(&self.memory)
    }

    /// `bytecode` is an address in the method's code if one is known, and shows a stale entry up.
    pub fn method(&mut self, address: u64, bytecode: Option<u64>, now: Nanos) -> Option<MethodId> {
        self.methods.get(&self.memory, &self.layout, address, bytecode, now, &mut self.unloading)
    }

    /// The methods that the compiled code at `pc` stands for, innermost first. Empty if unreadable.
    pub fn scopes<'a>(&mut self, blob: &'a Blob, pc: u64, now: Nanos) -> &'a [Scope] {
        let BlobKind::Compiled(compiled) = &blob.kind else { return &[] };
        let offset = pc.wrapping_sub(blob.code.start);
        compiled.debug.scopes(offset, self.layout.excluded_bytes, |address, index| {
            self.memory.keep(size_of::<Scope>() as u64).ok()?;
            // The scope is kept for as long as the code, which may be newer than a late sample.
            if !self.unloading.is_calm() {
                self.methods.distrust(address);
            }
            let method = self.method(address, None, now)?;
            Some(Scope { method, line: index.and_then(|index| self.methods.table[method].line(index)) })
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
        self.unloading.now();
        let address = self.layout.counters.and_then(|pointer| self.memory.word(pointer));
        let readings = address.and_then(|address| self.counters.read(&*self.memory.memory, address));
        self.unloading.note_count(readings.and_then(|it| it.unloaded_classes));
        readings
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

    pub fn c_string(&self, address: u64) -> Option<String> {
        self.memory.memory.c_string(address)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.memory.memory.word(address)
    }

    /// Why the last collection was made, as the performance counters have it.
    pub fn last_gc_cause(&self) -> Option<String> {
        self.counters.last_cause(&*self.memory.memory)
    }

    pub fn bytes(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        self.memory.memory.bytes(address, len)
    }

    /// Drops what has not been on a stack since `before`.
    pub fn forget_unused(&mut self, before: Nanos) {
        self.code.forget_unused(before);
        self.methods.forget_unused(before);
        if self.methods.has_outgrown_its_table() {
            self.empty_caches();
        }
    }
}
