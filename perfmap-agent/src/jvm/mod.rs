//! Holds everything that crosses JNI or JVMTI, and so all the `unsafe` code that does.
#![allow(unsafe_code)]

mod daemon;
mod entry;
mod flags;
mod jvmti;
mod natives;

pub use daemon::Daemon;
pub use flags::unset_flag;
pub use jvmti::{Event, Frame, Jvmti, MethodId};

/// Runs code that the JVM called. A panic must not cross into it.
fn guard<T>(fallback: T, body: impl FnOnce() -> Option<T>) -> T {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).ok().flatten().unwrap_or(fallback)
}

/// The same, for code that uses JNI. An exception that it raised is not left for the program to meet.
///
/// # Safety
/// `raw` must be the current thread's JNI environment.
unsafe fn with_env<T>(
    raw: *mut jni::sys::JNIEnv,
    body: impl FnOnce(&mut jni::Env) -> anyhow::Result<T>,
) -> Option<T> {
    // SAFETY: the caller's promise.
    let mut unowned = unsafe { jni::EnvUnowned::from_raw(raw) };
    let outcome = unowned.with_env(|env| body(env).inspect_err(|_| env.exception_clear()));
    match outcome.into_outcome() {
        jni::Outcome::Ok(value) => Some(value),
        _ => None,
    }
}
