//! Provides safe wrappers for the JVMTI functions that the agent uses.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use jni::Env;
use jni::objects::{JClass, JObject, JStaticMethodID};
use jvmti_bindings::sys::jni::jmethodID;
use jvmti_bindings::sys::jvmti as sys;

#[derive(Clone, Copy)]
pub struct Jvmti(*mut sys::jvmtiEnv);

// SAFETY: a JVMTI environment may be used from any thread, and this one is never disposed of.
unsafe impl Send for Jvmti {}
// SAFETY: as above.
unsafe impl Sync for Jvmti {}

/// Only ever made from an id that the JVM gave out. HotSpot checks those of unloaded classes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct MethodId(pub(super) usize);

impl From<JStaticMethodID> for MethodId {
    fn from(id: JStaticMethodID) -> Self {
        Self(id.into_raw() as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub method: MethodId,
    /// `None` in a native method.
    pub bytecode_index: Option<usize>,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ThreadStart = 52,
    ClassFileLoadHook = 54,
    CompiledMethodLoad = 68,
    DynamicCodeGenerated = 70,
    SampledObjectAlloc = 86,
}

const ACC_ABSTRACT: i32 = 0x400;

/// Calls a JVMTI function. The arguments are live references, ids from the JVM, or places for results.
macro_rules! call {
    ($jvmti:expr, $name:ident $(, $argument:expr)*) => {{
        // SAFETY: the environment and its function table live as long as the JVM.
        let function = unsafe { (*(*$jvmti.0).functions).$name }.context(stringify!($name))?;
        // SAFETY: see above.
        let error = unsafe { function($jvmti.0 $(, $argument)*) };
        ensure!(error == sys::jvmtiError::NONE, "{} failed with {error:?}", stringify!($name));
    }};
}

fn allocation_sampler() -> sys::jvmtiCapabilities {
    let mut capability = sys::jvmtiCapabilities::default();
    capability.set_can_generate_sampled_object_alloc_events(true);
    capability
}

impl Jvmti {
    /// # Safety
    /// `raw` must be a JVMTI environment that is never disposed of.
    pub(super) unsafe fn from_raw(raw: *mut sys::jvmtiEnv) -> Self {
        Self(raw)
    }

    /// Asks for no more than is used: some capabilities slow a JVM merely by being held.
    pub(super) fn set_up(self, callbacks: &sys::jvmtiEventCallbacks) -> Result<()> {
        let mut wanted = sys::jvmtiCapabilities::default();
        wanted.set_can_retransform_classes(true);
        wanted.set_can_generate_compiled_method_load_events(true);
        wanted.set_can_get_line_numbers(true);
        wanted.set_can_get_constant_pool(true);
        wanted.set_can_get_bytecodes(true);
        call!(self, AddCapabilities, &wanted);
        call!(self, SetEventCallbacks, callbacks, size_of_val(callbacks) as i32);
        Ok(())
    }

    pub fn hold_allocation_sampler(self, interval: u32) -> Result<()> {
        // An older JVM's table of functions ends sooner.
        ensure!(self.java_version()? >= 11, "this JVM cannot sample allocations");
        call!(self, AddCapabilities, &allocation_sampler());
        call!(self, SetHeapSamplingInterval, interval.cast_signed());
        Ok(())
    }

    pub fn release_allocation_sampler(self) -> Result<()> {
        call!(self, RelinquishCapabilities, &allocation_sampler());
        Ok(())
    }

    pub fn java_version(self) -> Result<u32> {
        let mut version = 0;
        call!(self, GetVersionNumber, &mut version);
        // JVMTI's major version follows Java's from 9 on.
        Ok((version.cast_unsigned() >> 16 & 0xfff).max(8))
    }

    pub fn enable(self, event: Event, on: bool) -> Result<()> {
        call!(self, SetEventNotificationMode, on.into(), event as _, null_mut());
        Ok(())
    }

    /// Sends the event again for all the code that exists.
    pub fn replay(self, event: Event) -> Result<()> {
        call!(self, GenerateEvents, event as _);
        Ok(())
    }

    pub fn retransform(self, classes: &[&JClass]) -> Result<()> {
        let raw: Vec<_> = classes.iter().map(|class| class.as_raw().cast()).collect();
        call!(self, RetransformClasses, raw.len() as i32, raw.as_ptr());
        Ok(())
    }

    pub fn add_module_reads(self, module: &JObject, other: &JObject) -> Result<()> {
        call!(self, AddModuleReads, module.as_raw().cast(), other.as_raw().cast());
        Ok(())
    }

    pub fn threads<'local>(self, env: &mut Env<'local>) -> Result<Vec<JObject<'local>>> {
        let (mut count, mut threads) = (0, null_mut());
        call!(self, GetAllThreads, &mut count, &mut threads);
        // SAFETY: the call gave that many new local references.
        Ok(unsafe {
            self.take(threads, count).into_iter().map(|raw| JObject::from_raw(env, raw.cast())).collect()
        })
    }

    pub fn loaded_classes<'local>(self, env: &mut Env<'local>) -> Result<Vec<JClass<'local>>> {
        let (mut count, mut classes) = (0, null_mut());
        call!(self, GetLoadedClasses, &mut count, &mut classes);
        // SAFETY: the call gave that many new local references.
        Ok(unsafe {
            self.take(classes, count).into_iter().map(|raw| JClass::from_raw(env, raw.cast())).collect()
        })
    }

    pub fn is_modifiable(self, class: &JClass) -> Result<bool> {
        let mut answer = 0;
        call!(self, IsModifiableClass, class.as_raw().cast(), &mut answer);
        Ok(answer != 0)
    }

    pub fn system_thread_group<'local>(self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        let (mut count, mut groups) = (0, null_mut());
        call!(self, GetTopThreadGroups, &mut count, &mut groups);
        // SAFETY: the call gave that many new local references.
        unsafe { self.take(groups, count).first().map(|raw| JObject::from_raw(env, raw.cast())) }
            .context("no thread group")
    }

    /// The innermost methods on this thread's stack.
    pub fn stack<const DEPTH: usize>(self) -> Result<Vec<MethodId>> {
        let mut frames = [const { sys::jvmtiFrameInfo { method: null_mut(), location: 0 } }; DEPTH];
        let mut count = 0;
        call!(self, GetStackTrace, null_mut(), 0, DEPTH as i32, frames.as_mut_ptr(), &mut count);
        Ok(frames.iter().take(count as usize).map(|frame| MethodId(frame.method as usize)).collect())
    }

    /// A thread's innermost method, and its place in that. Even the current thread is named: given none, JDK 21 holds up all
    /// virtual threads' mounts meanwhile.
    pub fn innermost_frame(self, thread: jvmti_bindings::sys::jni::jthread) -> Result<(MethodId, i64)> {
        let (mut method, mut location) = (null_mut(), 0);
        call!(self, GetFrameLocation, thread, 0, &mut method, &mut location);
        Ok((MethodId(method as usize), location))
    }

    /// Each thread's innermost frames, from the leaf down. One that has ended has none. This stops the JVM once.
    pub fn stacks(self, threads: &[&JObject], most_frames: usize) -> Result<Vec<Vec<Frame>>> {
        // JDK 17 fails a list of one if that thread has ended.
        if let [only] = threads {
            return Ok(self.stacks(&[only, only], most_frames)?.split_off(1));
        }
        let raw: Vec<_> = threads.iter().map(|thread| thread.as_raw().cast()).collect();
        let mut block = null_mut();
        call!(self, GetThreadListStackTraces, raw.len() as i32, raw.as_ptr(), most_frames as i32, &mut block);
        let frame = |info: &sys::jvmtiFrameInfo| Frame {
            method: MethodId(info.method as usize),
            bytecode_index: info.location.try_into().ok(),
        };
        // SAFETY: the call gave one block, with an entry for each thread and the frames that those point to.
        let stacks = unsafe {
            let entries = super::entry::slice(block, raw.len() as i32).iter();
            entries
                .map(|it| super::entry::slice(it.frame_buffer, it.frame_count).iter().map(frame).collect())
                .collect()
        };
        self.free(block.cast())?;
        Ok(stacks)
    }

    pub fn bytecode(self, method: MethodId) -> Result<Vec<u8>> {
        let (mut len, mut bytes) = (0, null_mut());
        call!(self, GetBytecodes, method.0 as jmethodID, &mut len, &mut bytes);
        // SAFETY: the call gave that many bytes.
        Ok(unsafe { self.take(bytes, len) })
    }

    /// With dots.
    pub fn class_name(self, class: &JClass) -> Result<String> {
        self.raw_class_name(class.as_raw().cast())
    }

    pub(super) fn raw_class_name(self, class: *mut std::ffi::c_void) -> Result<String> {
        let mut signature = null_mut();
        call!(self, GetClassSignature, class, &mut signature, null_mut());
        // SAFETY: the call gave a new string.
        let signature = unsafe { self.take_text(signature) };
        Ok(signature.strip_prefix('L').unwrap_or(&signature).trim_end_matches(';').replace('/', "."))
    }

    /// Leaves a local reference behind, which goes when the current callback or native method returns.
    pub fn holder_name(self, method: MethodId) -> Result<String> {
        let mut class = null_mut();
        call!(self, GetMethodDeclaringClass, method.0 as jmethodID, &mut class);
        self.raw_class_name(class)
    }

    pub fn name_and_descriptor(self, method: MethodId) -> Result<(String, String)> {
        let (mut name, mut descriptor) = (null_mut(), null_mut());
        call!(self, GetMethodName, method.0 as jmethodID, &mut name, &mut descriptor, null_mut());
        // SAFETY: the call gave two new strings.
        Ok(unsafe { (self.take_text(name), self.take_text(descriptor)) })
    }

    pub fn is_abstract(self, method: MethodId) -> Result<bool> {
        let mut modifiers = 0;
        call!(self, GetMethodModifiers, method.0 as jmethodID, &mut modifiers);
        Ok(modifiers & ACC_ABSTRACT != 0)
    }

    pub fn methods(self, class: &JClass) -> Result<Vec<MethodId>> {
        let (mut count, mut methods) = (0, null_mut());
        call!(self, GetClassMethods, class.as_raw().cast(), &mut count, &mut methods);
        // SAFETY: the call gave that many ids.
        Ok(unsafe { self.take(methods.cast(), count) })
    }

    /// Pairs of the first bytecode index and the line.
    pub fn lines(self, method: MethodId) -> Result<Vec<(i64, i32)>> {
        let (mut count, mut table) = (0, null_mut());
        call!(self, GetLineNumberTable, method.0 as jmethodID, &mut count, &mut table);
        // SAFETY: the call gave that many entries.
        let table = unsafe { self.take(table, count) };
        Ok(table.iter().map(|entry| (entry.start_location, entry.line_number)).collect())
    }

    /// The pool's bytes and its count.
    pub fn constant_pool(self, class: &JClass) -> Result<(Vec<u8>, u16)> {
        let (mut count, mut len, mut bytes) = (0, 0, null_mut());
        call!(self, GetConstantPool, class.as_raw().cast(), &mut count, &mut len, &mut bytes);
        // SAFETY: the call gave that many bytes.
        Ok((unsafe { self.take(bytes, len) }, count.try_into()?))
    }

    /// A copy for the JVM to own.
    pub(super) fn give(self, bytes: &[u8]) -> Result<*mut u8> {
        let mut copy = null_mut();
        call!(self, Allocate, bytes.len() as i64, &mut copy);
        // SAFETY: the call gave a new block of that size.
        unsafe { copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(copy)
    }

    /// # Safety
    /// `items` must be null, or `count` items that JVMTI allocated and nothing else will free.
    unsafe fn take<T: Clone>(self, items: *mut T, count: i32) -> Vec<T> {
        // SAFETY: the caller's promise.
        let copy = unsafe { super::entry::slice(items, count) }.to_vec();
        let _ = self.free(items.cast());
        copy
    }

    /// # Safety
    /// `text` must be a string that JVMTI allocated and nothing else will free.
    unsafe fn take_text(self, text: *mut c_char) -> String {
        // SAFETY: the caller's promise.
        let copy = jni::strings::JNIStr::from_cstr(unsafe { CStr::from_ptr(text) })
            .map(|text| text.to_str().into_owned());
        let _ = self.free(text.cast());
        copy.unwrap_or_default()
    }

    fn free(self, block: *mut u8) -> Result<()> {
        call!(self, Deallocate, block);
        Ok(())
    }
}
