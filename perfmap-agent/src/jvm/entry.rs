//! Holds the functions that the JVM calls: the agent's two entry points and its event callbacks.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jni::JavaVM;
use jni::objects::JObject;
use jni::sys::{JNI_EDETACHED, JNI_OK};
use jvmti_bindings::sys::jni::{JNIEnv, jclass, jmethodID, jobject};
use jvmti_bindings::sys::jvmti as sys;

use super::{Jvmti, MethodId, guard, natives, with_env};
use crate::agent::{Agent, agent};
use crate::followed::Followed;
use crate::perf_map::{CodePoint, Scope};

const START_UP: Duration = Duration::from_secs(5);

/// # Safety
/// Called by the JVM, as JVMTI specifies.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnLoad(
    vm: *mut jni::sys::JavaVM,
    options: *const c_char,
    _: *mut c_void,
) -> i32 {
    // SAFETY: the JVM's own arguments.
    unsafe { load(vm, options, false) };
    // Anything else would stop the JVM from starting.
    0
}

/// # Safety
/// Called by the JVM, as JVMTI specifies.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnAttach(
    vm: *mut jni::sys::JavaVM,
    options: *const c_char,
    _: *mut c_void,
) -> i32 {
    // SAFETY: the JVM's own arguments.
    unsafe { load(vm, options, true) };
    // Anything else would have the library unloaded, perhaps with callbacks still set.
    0
}

unsafe fn load(vm: *mut jni::sys::JavaVM, options: *const c_char, live: bool) {
    guard((), || {
        // This library has its own copy of std, and the program's standard error is not ours to write on.
        std::panic::set_hook(Box::new(|_| {}));
        // SAFETY: the options are null or a C string.
        let options = (!options.is_null()).then(|| unsafe { CStr::from_ptr(options) }.to_string_lossy());
        // SAFETY: `vm` is the JVM.
        let connect = || unsafe { Ok((JavaVM::from_raw(vm), environment(vm)?)) };
        Agent::load(&options.unwrap_or_default(), live, natives::register, connect);
        Some(())
    });
}

unsafe fn environment(vm: *mut jni::sys::JavaVM) -> Result<Jvmti> {
    let (mut raw, start) = (null_mut(), Instant::now());
    loop {
        // SAFETY: `vm` is the JVM, and `raw` a place for the result.
        match unsafe { ((**vm).v1_2.GetEnv)(vm, &mut raw, sys::JVMTI_VERSION_1_2) } {
            JNI_OK => break,
            // A JVM accepts an attach a little before it has finished starting, and until then has no JVMTI.
            JNI_EDETACHED if start.elapsed() < START_UP => std::thread::sleep(Duration::from_millis(5)),
            status => bail!("this JVM offers no JVMTI (error {status})"),
        }
    }
    // SAFETY: the call made a JVMTI environment.
    let jvmti = unsafe { Jvmti::from_raw(raw.cast()) };
    let mut callbacks = sys::jvmtiEventCallbacks::default();
    callbacks.VMInit = Some(vm_init);
    callbacks.VMDeath = Some(vm_death);
    callbacks.ThreadStart = Some(thread_start);
    callbacks.ClassFileLoadHook = Some(class_file);
    callbacks.CompiledMethodLoad = Some(compiled_method);
    callbacks.DynamicCodeGenerated = Some(generated_code);
    callbacks.SampledObjectAlloc = Some(allocated);
    jvmti.set_up(&callbacks)?;
    Ok(jvmti)
}

/// # Safety
/// `items` must be null or point to `count` items that outlive the slice.
pub(super) unsafe fn slice<'a, T>(items: *const T, count: i32) -> &'a [T] {
    if items.is_null() || count <= 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(items, count as usize) }
}

unsafe extern "system" fn vm_init(_: *mut sys::jvmtiEnv, env: *mut JNIEnv, _: jobject) {
    // SAFETY: `env` is this thread's.
    guard((), || unsafe { with_env(env.cast(), |env| agent().map_or(Ok(()), |agent| agent.start(env))) });
}

unsafe extern "system" fn vm_death(_: *mut sys::jvmtiEnv, env: *mut JNIEnv) {
    guard((), || {
        let followed = agent()?.allocations.followed()?;
        // SAFETY: `env` is this thread's.
        unsafe {
            with_env(env.cast(), |env| {
                followed.sweep(env);
                Ok(())
            })
        }
    });
    guard((), || agent().map(|agent| crate::lease::linger(&agent.shared.header)));
}

unsafe extern "system" fn thread_start(_: *mut sys::jvmtiEnv, env: *mut JNIEnv, thread: jobject) {
    guard((), || {
        let hooks = &agent()?.hooks;
        // SAFETY: `env` is this thread's, and `thread` a local reference in it.
        unsafe {
            with_env(env.cast(), |env| {
                let thread = JObject::from_raw(env, thread.cast());
                hooks.describe(env, &thread)
            })
        }
    });
}

unsafe extern "system" fn allocated(
    _: *mut sys::jvmtiEnv,
    env: *mut JNIEnv,
    thread: jobject,
    object: jobject,
    class: jclass,
    size: i64,
) {
    guard((), || {
        let agent = agent()?;
        let class = || agent.jvmti.raw_class_name(class);
        // SAFETY: `env` is this thread's, and `object` a local reference in it.
        let follow = |followed: &Followed| unsafe {
            with_env(env.cast(), |env| followed.add(env, &JObject::from_raw(env, object.cast())))
        };
        agent
            .allocations
            .report_sample(size.cast_unsigned(), agent.jvmti.innermost_frame(thread).ok(), class, follow)
            .ok()
    });
}

unsafe extern "system" fn class_file(
    _: *mut sys::jvmtiEnv,
    _: *mut JNIEnv,
    _: jclass,
    loader: jobject,
    name: *const c_char,
    _: jobject,
    len: i32,
    bytes: *const u8,
    new_len: *mut i32,
    new_bytes: *mut *mut u8,
) {
    guard((), || {
        let agent = agent().filter(|_| !name.is_null())?;
        // SAFETY: the name is a C string, and the class file has that length.
        let (name, bytes) = unsafe { (CStr::from_ptr(name).to_str().ok()?, slice(bytes, len)) };
        let patched = agent.hooks.transform(name, loader.is_null(), bytes)?;
        let copy = agent.jvmti.give(&patched).ok()?;
        // SAFETY: both are the JVM's places for the result.
        unsafe { (*new_len, *new_bytes) = (patched.len() as i32, copy) };
        Some(())
    });
}

/// `jvmtiCompiledMethodLoadRecordHeader`, from `jvmticmlr.h`.
#[repr(C)]
struct RecordHeader {
    kind: i32,
    major_version: i32,
    minor_version: i32,
    next: *const RecordHeader,
}

const INLINE_RECORD: i32 = 2;

#[repr(C)]
struct InlineRecord {
    header: RecordHeader,
    count: i32,
    points: *const PcStackInfo,
}

#[repr(C)]
struct PcStackInfo {
    pc: usize,
    depth: i32,
    methods: *const MethodId,
    bytecode_indices: *const i32,
}

unsafe extern "system" fn compiled_method(
    _: *mut sys::jvmtiEnv,
    method: jmethodID,
    size: i32,
    address: *const c_void,
    _: i32,
    _: *const sys::jvmtiAddrLocationMap,
    records: *const c_void,
) {
    guard((), || {
        // SAFETY: the JVM passes null or a list of records, which lives until we return.
        let points = unsafe { code_points(records.cast()) };
        let code = address as u64..address as u64 + size as u64;
        agent().map(|agent| agent.map.add_method(agent.jvmti, MethodId(method as usize), code, &points))
    });
}

unsafe fn code_points(mut record: *const RecordHeader) -> Vec<CodePoint> {
    // SAFETY: the caller passes a list laid out as in `jvmticmlr.h`; a record's kind tells its type.
    unsafe {
        while record.as_ref().is_some_and(|header| header.kind != INLINE_RECORD) {
            record = (*record).next;
        }
        let Some(record) = record.cast::<InlineRecord>().as_ref() else { return Vec::new() };
        let innermost = |point: &PcStackInfo| {
            let method = *slice(point.methods, point.depth).first()?;
            let bytecode_index = *slice(point.bytecode_indices, point.depth).first()?;
            Some(CodePoint {
                end: point.pc as u64,
                scope: Scope { method, bytecode_index, inlined: point.depth > 1 },
            })
        };
        slice(record.points, record.count).iter().filter_map(innermost).collect()
    }
}

unsafe extern "system" fn generated_code(
    _: *mut sys::jvmtiEnv,
    name: *const c_char,
    address: *const c_void,
    len: i32,
) {
    guard((), || {
        // SAFETY: the name is a C string.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy())?;
        agent().map(|agent| agent.map.add_stub(&name, address as u64..address as u64 + len as u64))
    });
}
