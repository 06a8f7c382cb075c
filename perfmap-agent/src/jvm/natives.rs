//! Holds the native methods of `fjbpf.agent.Natives2`.

use std::ffi::c_void;

use anyhow::Result;
use fjbpf_common::agent::Caller;
use jni::objects::{JClass, JObject, JString};
use jni::sys::{JNIEnv, jboolean, jclass, jobject};
use jni::{Env, NativeMethod, jni_str};

use super::{guard, with_env};
use crate::agent::agent;
use crate::notes::Description;
use crate::task_types::OTHER;
use crate::{call_clock, task_log};

pub fn register(env: &mut Env, class: &JClass) -> Result<()> {
    let methods = [
        (jni_str!("slot"), jni_str!("()I"), slot as *mut c_void),
        (jni_str!("slotAddress"), jni_str!("(I)J"), slot_address as *mut c_void),
        (jni_str!("counter"), jni_str!("(I)J"), counter as *mut c_void),
        (jni_str!("classType"), jni_str!("(Ljava/lang/Class;)I"), class_type as *mut c_void),
        (jni_str!("callerType"), jni_str!("()I"), caller_type as *mut c_void),
        (jni_str!("helping"), jni_str!("()I"), helping as *mut c_void),
        (jni_str!("isInPoolInvoke"), jni_str!("()Z"), is_in_pool_invoke as *mut c_void),
        (jni_str!("took"), jni_str!("(JJI)V"), took as *mut c_void),
        (jni_str!("queues"), jni_str!("(IIIIJJ)V"), queues as *mut c_void),
        (jni_str!("nextChunk"), jni_str!("(I)I"), next_chunk as *mut c_void),
        (jni_str!("logAddress"), jni_str!("(IZ)J"), log_address as *mut c_void),
        (jni_str!("logBroken"), jni_str!("()V"), log_broken as *mut c_void),
        (jni_str!("threadClock"), jni_str!("()J"), thread_clock as *mut c_void),
        (jni_str!("callCounts"), jni_str!("()J"), call_counts as *mut c_void),
        (jni_str!("timings"), jni_str!("()J"), timings as *mut c_void),
        (jni_str!("ticks"), jni_str!("()J"), ticks as *mut c_void),
        (jni_str!("nanosSince"), jni_str!("(J)J"), nanos_since as *mut c_void),
        (jni_str!("slowCall"), jni_str!("(IJJLjava/lang/String;J)V"), slow_call as *mut c_void),
        (jni_str!("origin"), jni_str!("(I)I"), origin as *mut c_void),
        (jni_str!("origins"), jni_str!("()J"), origins as *mut c_void),
        (jni_str!("submitted"), jni_str!("(III)V"), submitted as *mut c_void),
        (jni_str!("withdrawn"), jni_str!("(IIJ)V"), withdrawn as *mut c_void),
        (jni_str!("taken"), jni_str!("(IIJJ)I"), taken as *mut c_void),
        (jni_str!("missed"), jni_str!("(I)V"), missed as *mut c_void),
        (
            jni_str!("describe"),
            jni_str!("(JJZLjava/lang/String;Ljava/lang/Object;I)V"),
            describe as *mut c_void,
        ),
    ];
    // SAFETY: each function below is static, with the signature given beside it.
    unsafe {
        let methods =
            methods.map(|(name, signature, code)| NativeMethod::from_raw_parts(name, signature, code));
        Ok(env.register_native_methods(class, &methods)?)
    }
}

extern "system" fn slot(_: *mut JNIEnv, _: jclass) -> i32 {
    guard(-1, || agent()?.slots.current().map(i32::from))
}

extern "system" fn slot_address(_: *mut JNIEnv, _: jclass, index: i32) -> i64 {
    guard(0, || Some(agent()?.shared.slots.get(index as usize)?.task_types.as_ptr() as i64))
}

extern "system" fn counter(_: *mut JNIEnv, _: jclass, task_type: i32) -> i64 {
    guard(0, || Some(agent()?.slots.new_counter(task_type as u32)?.executed.as_ptr() as i64))
}

unsafe extern "system" fn class_type(env: *mut JNIEnv, _: jclass, class: jclass) -> i32 {
    let id = guard(OTHER, || {
        let agent = agent()?;
        // SAFETY: `env` is this thread's, and `class` a local reference in it.
        unsafe {
            with_env(env, |env| {
                let class = JClass::from_raw(env, class);
                agent.types.of_class(env, agent.jvmti, &class)
            })
        }
    });
    id as i32
}

extern "system" fn caller_type(_: *mut JNIEnv, _: jclass) -> i32 {
    guard(0, || agent().and_then(|agent| agent.types.of_caller(agent.jvmti))) as i32
}

extern "system" fn helping(_: *mut JNIEnv, _: jclass) -> i32 {
    guard(0, || crate::helping::caller(agent()?.jvmti).map(|caller| caller as i32))
}

extern "system" fn is_in_pool_invoke(_: *mut JNIEnv, _: jclass) -> jboolean {
    guard(false, || Some(crate::helping::caller(agent()?.jvmti)? == Caller::Invoking))
}

extern "system" fn took(_: *mut JNIEnv, _: jclass, thief: i64, victim: i64, task_type: i32) {
    guard((), || agent().map(|agent| agent.steals.count(thief as u64, victim as u64, task_type as u32)));
}

extern "system" fn queues(
    _: *mut JNIEnv,
    _: jclass,
    pool: u32,
    queued: u32,
    submitted: u32,
    parallelism: u32,
    waited: u64,
    covers: u64,
) {
    guard((), || {
        agent().map(|agent| {
            crate::queues::write(agent.shared, [pool, queued, submitted, parallelism], waited, covers)
        })
    });
}

extern "system" fn next_chunk(_: *mut JNIEnv, _: jclass, session: u32) -> i32 {
    guard(-1, || task_log::next_chunk(&agent()?.shared.log, session).map(|index| index as i32))
}

extern "system" fn log_address(_: *mut JNIEnv, _: jclass, chunk: i32, records: jboolean) -> i64 {
    guard(0, || {
        let log = &agent()?.shared.log;
        Some(match usize::try_from(chunk) {
            Err(_) => log.session.as_ptr() as i64,
            Ok(chunk) if records => log.records.get(chunk)?.as_ptr() as i64,
            Ok(chunk) => log.heads.get(chunk)?.written.as_ptr() as i64,
        })
    })
}

extern "system" fn log_broken(_: *mut JNIEnv, _: jclass) {
    guard((), || agent().map(|agent| task_log::give_up(&agent.shared.log)));
}

extern "system" fn thread_clock(_: *mut JNIEnv, _: jclass) -> i64 {
    task_log::thread_clock()
}

extern "system" fn call_counts(_: *mut JNIEnv, _: jclass) -> i64 {
    guard(0, || Some(agent()?.shared.calls.counts.as_ptr() as i64))
}

extern "system" fn timings(_: *mut JNIEnv, _: jclass) -> i64 {
    guard(0, || Some(std::ptr::from_ref(&agent()?.shared.timings) as i64))
}

extern "system" fn ticks(_: *mut JNIEnv, _: jclass) -> u64 {
    call_clock::ticks()
}

extern "system" fn nanos_since(_: *mut JNIEnv, _: jclass, began: u64) -> u64 {
    call_clock::nanos_since(began)
}

unsafe extern "system" fn slow_call(
    env: *mut JNIEnv,
    _: jclass,
    method: u32,
    end: u64,
    nanos: u64,
    name: jobject,
    id: u64,
) {
    guard((), || {
        // SAFETY: `env` is this thread's, and `name` a local reference in it.
        let read = || unsafe { with_env(env, |env| Ok(JString::from_raw(env, name).try_to_string(env)?)) };
        let or_id = |name: Option<String>| {
            name.filter(|it| !it.is_empty()).unwrap_or_else(|| format!("virtual thread #{id}"))
        };
        let name = if name.is_null() { String::new() } else { or_id(read()) };
        agent()?.hooks.slow_calls().add(method as usize, end, nanos, &name)
    });
}

extern "system" fn origin(_: *mut JNIEnv, _: jclass, kind: u32) -> u32 {
    guard(0, || agent()?.origins.of_this_stack(kind))
}

extern "system" fn origins(_: *mut JNIEnv, _: jclass) -> u64 {
    guard(0, || Some(agent()?.origins.tables()))
}

extern "system" fn submitted(_: *mut JNIEnv, _: jclass, executor: u32, task: u32, origin: u32) {
    guard((), || agent().map(|agent| agent.executors.submitted(executor, task, origin)));
}

extern "system" fn withdrawn(_: *mut JNIEnv, _: jclass, executor: u32, task: u32, worker: i64) {
    guard((), || agent().map(|agent| agent.executors.withdrawn(executor, task, worker.try_into().ok())));
}

extern "system" fn taken(_: *mut JNIEnv, _: jclass, executor: u32, task: u32, worker: u64, late: i64) -> u32 {
    guard(0, || agent()?.executors.taken(executor, task, worker, late.try_into().ok()))
}

extern "system" fn missed(_: *mut JNIEnv, _: jclass, executor: u32) {
    guard((), || agent().map(|agent| agent.executors.missed(executor)));
}

unsafe extern "system" fn describe(
    env: *mut JNIEnv,
    _: jclass,
    java_id: i64,
    vm_thread: i64,
    current: jboolean,
    name: jobject,
    pool: jobject,
    parallelism: i32,
) {
    guard((), || {
        let notes = &agent()?.notes;
        // SAFETY: `env` is this thread's, and `name` and `pool` are null or local references in it.
        unsafe {
            with_env(env, |env| {
                let (name, pool) = (JString::from_raw(env, name), JObject::from_raw(env, pool));
                let thread = Description {
                    java_id: java_id as u64,
                    vm_thread: vm_thread as u64,
                    current,
                    name: name.try_to_string(env)?,
                    pool: notes.pool_id(env, &pool)?,
                    parallelism: parallelism as u32,
                };
                notes.write(&thread);
                Ok(())
            })
        }
    });
}
