//! Settles where this JVM keeps what a walk of its stacks reads, whichever JDK it is.

use anyhow::{Context, Result};
use fjbpf_common::arch::interpreter_bytecode_slot;

use super::vmstructs::{Field, VmStructs};
use crate::Memory;

pub struct Layout {
    pub version: String,
    pub feature_version: u32,
    /// Bytes below an interpreter frame's base at which its bytecode pointer is saved.
    pub interpreter_bytecode_slot: u64,
    /// Byte values that the UNSIGNED5 coding leaves unused.
    pub excluded_bytes: u32,
    /// The address of the variable that holds where Java code returns to when C++ called it.
    pub entry_return: u64,
    pub heaps: Heaps,
    pub blob: BlobFields,
    pub method: MethodFields,
    pub flags: Option<Flags>,
    /// From a `JavaThread` to its `OSThread`, and from there to its tid.
    pub thread_id: Option<(Field, Field)>,
    /// From a `CompileTask` to its method.
    pub compiled_method: Option<Field>,
    /// The address of a pointer to the performance counters.
    pub counters: Option<u64>,
    pub threads: Option<ThreadFields>,
    pub codelets: Option<Codelets>,
    /// For each thing that fjbpf can do without and did not find: which, and what that costs.
    pub gaps: Vec<String>,
}

/// The pieces of the interpreter, which lie end to end.
pub struct Codelets {
    /// The address of a pointer to their queue.
    pub queue: u64,
    pub first: Field,
    pub size: Field,
    pub bytecode: Field,
}

#[derive(Default)]
struct Gaps(Vec<String>);

impl Gaps {
    fn allow<T>(&mut self, found: Result<T>, cost: &str) -> Option<T> {
        found.map_err(|error| self.0.push(format!("{error}, so {cost}"))).ok()
    }
}

/// A static field's offset is its address, so its holder is 0.
pub struct ThreadFields {
    pub list: ThreadList,
    /// A thread's own `java.lang.Thread`.
    pub object: Field,
    /// That field holds the address of a reference, not the reference.
    pub object_is_handle: bool,
    pub stack_base: Field,
    pub stack_size: Field,
}

pub enum ThreadList {
    Linked { first: Field, next: Field },
    Array { list: Field, len: Field, items: Field },
}

pub struct Heaps {
    /// The address of a pointer to the one heap, or else to a list of them.
    pub root: u64,
    /// Where the JVM has a list of code heaps: the list's length and its data.
    pub list: Option<(Field, Field)>,
    pub memory: u64,
    pub segment_map: u64,
    pub log2_segment: Field,
    pub space_start: Field,
    pub space_limit: Field,
    pub block_size: u64,
    pub block_used: Field,
}

/// An address that a blob's header gives as the sum of some of its fields.
pub struct Address {
    from_header: bool,
    terms: Vec<Field>,
}

impl Address {
    pub fn get(&self, start: u64, header: &[u8]) -> Option<u64> {
        let base = if self.from_header { start } else { 0 };
        self.terms.iter().try_fold(base, |sum, term| sum.checked_add(term.get(header)?))
    }
}

pub struct BlobFields {
    /// An nmethod's, which is the largest.
    pub header_size: u64,
    pub name: Field,
    pub size: Field,
    pub frame_words: Field,
    pub frame_complete: Field,
    pub code: [Address; 2],
    pub method: Field,
    pub compile_id: Field,
    pub original_pc: Field,
    pub stubs: Address,
    pub deopt_handlers: Vec<Address>,
    pub points: [Address; 2],
    pub scopes: [Address; 2],
    pub metadata: [Address; 2],
    /// From the blob to its oop maps, and from there to their number: there is one for each safepoint.
    pub safepoints: Option<(Field, Field)>,
    pub point_size: u64,
    pub point_pc: Field,
    pub point_scope: Field,
}

pub struct MethodFields {
    pub constant: Field,
    pub access: Field,
    pub constant_size: u64,
    pub words: Field,
    pub flags: Field,
    pub code_size: Field,
    pub name_index: Field,
    pub descriptor_index: Field,
    pub pool: Field,
    pub pool_size: u64,
    pub pool_holder: Field,
    pub class_name: Field,
    pub class_parent: Field,
    pub class_access: Option<Field>,
    pub symbol_length: Field,
    pub symbol_body: u64,
}

pub struct Flags {
    pub table: u64,
    pub count: u64,
    pub size: u64,
    pub name: Field,
    pub value: Field,
}

/// The fields that add up to each address, newest JDKs first. `@` is the blob's own address.
mod sums {
    pub type Forms = &'static [&'static str];

    pub const CODE: [Forms; 2] = [&["_code_begin", "@ _code_offset"], &["_code_end", "@ _data_offset"]];
    pub const DEOPT: [Forms; 2] = [
        &[
            "@ _deopt_handler_entry_offset",
            "@ _deopt_handler_offset",
            "_deopt_handler_begin",
            "@ _deoptimize_offset",
        ],
        &["@ _deopt_mh_handler_offset", "_deopt_mh_handler_begin", "@ _deoptimize_mh_offset"],
    ];
    const SCOPES_START: Forms =
        &["_immutable_data _scopes_data_offset", "_scopes_data_begin", "@ _scopes_data_offset"];
    pub const SCOPES: [Forms; 2] =
        [SCOPES_START, &["_immutable_data _immutable_data_size", "@ _scopes_pcs_offset"]];
    pub const POINTS: [Forms; 2] = [
        &["_immutable_data _scopes_pcs_offset", "@ _scopes_pcs_offset"],
        &["_immutable_data _scopes_data_offset", "@ _dependencies_offset"],
    ];
    /// For JDKs that keep the rest in `_immutable_data`, and for those before.
    pub const METADATA: [[Forms; 2]; 2] = [
        [
            &["_mutable_data _relocation_size", "@ _data_offset _metadata_offset"],
            &["_mutable_data _mutable_data_size", "@ _size"],
        ],
        [&["@ _metadata_offset"], SCOPES_START],
    ];
}

impl Layout {
    pub fn new(tables: &VmStructs, memory: &dyn Memory) -> Result<Self> {
        let release = memory
            .word(tables.place("Abstract_VM_Version::_s_vm_release")?)
            .and_then(|at| memory.c_string(at));
        let single_heap = tables.place("CodeCache::_heap").is_ok();
        let (version, feature_version) =
            version(&release.context("its version cannot be read")?, single_heap);
        let mut gaps = Gaps::default();
        let os_thread = tables.field("JavaThread::_osthread|Thread::_osthread");
        let thread_id =
            os_thread.and_then(|os_thread| Ok((os_thread, tables.field("OSThread::_thread_id")?)));
        Ok(Self {
            version,
            feature_version,
            interpreter_bytecode_slot: 8 * interpreter_bytecode_slot(feature_version),
            excluded_bytes: (feature_version >= 20).into(),
            entry_return: tables.place("StubRoutines::_call_stub_return_address")?,
            heaps: heaps(tables, single_heap)?,
            blob: blob(tables, &mut gaps)?,
            method: method(tables, &mut gaps)?,
            flags: gaps.allow(flags(tables), "its options are unknown"),
            thread_id: gaps
                .allow(thread_id, "threads that were there before the agent may lack their counts"),
            // Without it, compilations are shown as missing.
            compiled_method: tables.field("CompileTask::_method").ok(),
            counters: gaps
                .allow(tables.place("PerfMemory::_prologue"), "its heap, threads and classes are missing"),
            threads: gaps.allow(threads(tables), "its workers are known only from samples"),
            codelets: gaps
                .allow(codelets(tables), "an interpreted wait for a monitor is shown a line too late"),
            gaps: gaps.0,
        })
    }
}

/// JDK 8's HotSpot has a numbering of its own: `25.472-b08` is 1.8.0_472.
fn version(release: &str, is_jdk_8: bool) -> (String, u32) {
    let number = release.split(['+', '-']).next().unwrap_or(release);
    let (major, rest) = number.split_once('.').unwrap_or((number, ""));
    if is_jdk_8 {
        (format!("1.8.0_{rest}"), 8)
    } else {
        (number.to_owned(), major.parse().unwrap_or(u32::MAX))
    }
}

fn heaps(tables: &VmStructs, single: bool) -> Result<Heaps> {
    let list = || {
        let len = tables.field("GrowableArrayBase::_len|GenericGrowableArray::_len")?;
        anyhow::Ok((len, tables.field("GrowableArray<int>::_data")?))
    };
    Ok(Heaps {
        root: tables.place("CodeCache::_heaps|CodeCache::_heap")?,
        list: (!single).then(list).transpose()?,
        memory: tables.place("CodeHeap::_memory")?,
        segment_map: tables.place("CodeHeap::_segmap")?,
        log2_segment: tables.field("CodeHeap::_log2_segment_size")?,
        space_start: tables.field("VirtualSpace::_low")?,
        space_limit: tables.field("VirtualSpace::_high_boundary")?,
        block_size: tables.size("HeapBlock")?,
        block_used: tables.field("HeapBlock::Header::_used")?,
    })
}

fn blob(tables: &VmStructs, gaps: &mut Gaps) -> Result<BlobFields> {
    let field =
        |name: &str| tables.field(&format!("nmethod::{name}|CompiledMethod::{name}|CodeBlob::{name}"));
    let sum = |form: &str| {
        let terms = form.split(' ').filter(|term| *term != "@").map(field).collect::<Result<_>>()?;
        anyhow::Ok(Address { from_header: form.starts_with('@'), terms })
    };
    let address =
        |forms: sums::Forms| forms.iter().find_map(|form| sum(form).ok()).map_or_else(|| sum(forms[0]), Ok);
    let range = |[start, end]: [sums::Forms; 2]| anyhow::Ok([address(start)?, address(end)?]);
    // JDK 26 has no handler for method handles.
    let [deopt_handler, for_method_handles] = sums::DEOPT.map(address);
    let deopt_handler = gaps.allow(deopt_handler, "stacks are cut at code that is being deoptimised");
    let map_count = tables.field("ImmutableOopMapSet::_count|OopMapSet::_om_count");
    let safepoints = field("_oop_maps").and_then(|maps| Ok((maps, map_count?)));
    Ok(BlobFields {
        header_size: tables.size("nmethod")?,
        name: field("_name")?,
        size: field("_size")?,
        frame_words: field("_frame_size")?,
        frame_complete: field("_frame_complete_offset")?,
        code: range(sums::CODE)?,
        method: field("_method")?,
        compile_id: field("_compile_id")?,
        original_pc: field("_orig_pc_offset")?,
        stubs: sum("@ _stub_offset")?,
        deopt_handlers: deopt_handler.into_iter().chain(for_method_handles.ok()).collect(),
        points: range(sums::POINTS)?,
        scopes: range(sums::SCOPES)?,
        metadata: range(sums::METADATA[usize::from(field("_immutable_data").is_err())])?,
        safepoints: gaps.allow(safepoints, "time may be given to the wrong inlined method"),
        point_size: tables.size("PcDesc")?.max(12),
        point_pc: tables.field("PcDesc::_pc_offset")?,
        point_scope: tables.field("PcDesc::_scope_decode_offset")?,
    })
}

fn method(tables: &VmStructs, gaps: &mut Gaps) -> Result<MethodFields> {
    let class_access = tables.field("Klass::_access_flags|InstanceKlass::_access_flags");
    Ok(MethodFields {
        constant: tables.field("Method::_constMethod")?,
        access: tables.field("Method::_access_flags")?,
        constant_size: tables.size("ConstMethod")?,
        words: tables.field("ConstMethod::_constMethod_size")?,
        flags: tables.field("ConstMethod::_flags._flags|ConstMethod::_flags")?,
        code_size: tables.field("ConstMethod::_code_size")?,
        name_index: tables.field("ConstMethod::_name_index")?,
        descriptor_index: tables.field("ConstMethod::_signature_index")?,
        pool: tables.field("ConstMethod::_constants")?,
        pool_size: tables.size("ConstantPool")?,
        pool_holder: tables.field("ConstantPool::_pool_holder")?,
        class_name: tables.field("Klass::_name")?,
        class_parent: tables.field("Klass::_super")?,
        class_access: gaps.allow(class_access, "a task may be named after a class that it extends"),
        symbol_length: tables.field("Symbol::_length")?,
        symbol_body: tables.place("Symbol::_body")?,
    })
}

fn threads(tables: &VmStructs) -> Result<ThreadFields> {
    let list = match tables.field("ThreadsSMRSupport::_java_thread_list") {
        Ok(list) => ThreadList::Array {
            list,
            len: tables.field("ThreadsList::_length")?,
            items: tables.field("ThreadsList::_threads")?,
        },
        Err(_) => ThreadList::Linked {
            first: tables.field("Threads::_thread_list")?,
            next: tables.field("JavaThread::_next")?,
        },
    };
    let of_thread = |name: &str| tables.field(&format!("JavaThread::{name}|Thread::{name}"));
    Ok(ThreadFields {
        list,
        object: of_thread("_threadObj")?,
        object_is_handle: tables.has_type("JavaThread::_threadObj", "OopHandle"),
        stack_base: of_thread("_stack_base")?,
        stack_size: of_thread("_stack_size")?,
    })
}

fn codelets(tables: &VmStructs) -> Result<Codelets> {
    Ok(Codelets {
        queue: tables.place("AbstractInterpreter::_code")?,
        first: tables.field("StubQueue::_stub_buffer")?,
        size: tables.field("InterpreterCodelet::_size")?,
        bytecode: tables.field("InterpreterCodelet::_bytecode")?,
    })
}

fn flags(tables: &VmStructs) -> Result<Flags> {
    let either = |name: &str| format!("JVMFlag::{name}|Flag::{name}");
    Ok(Flags {
        table: tables.place(&either("flags"))?,
        count: tables.place(&either("numFlags"))?,
        size: tables.size("JVMFlag|Flag")?,
        name: tables.field(&either("_name"))?,
        value: tables.field(&either("_addr"))?,
    })
}
