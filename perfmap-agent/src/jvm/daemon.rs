//! Keeps the current thread attached to the JVM as a daemon, so that the JVM never waits for it to end.

use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use jni::objects::JObject;
use jni::refs::Global;
use jni::sys::{JNI_OK, JNI_VERSION_1_8, JNIEnv, JavaVMAttachArgs};
use jni::{Env, JavaVM};

static EXISTS: AtomicBool = AtomicBool::new(false);

pub struct Daemon {
    vm: *mut jni::sys::JavaVM,
    env: *mut JNIEnv,
}

impl Daemon {
    pub fn exists() -> bool {
        EXISTS.load(SeqCst)
    }

    /// The thread must not be attached already.
    pub fn attach(vm: &JavaVM, group: &Global<JObject<'static>>) -> Option<Self> {
        let (vm, mut env) = (vm.get_raw(), null_mut());
        let mut arguments = JavaVMAttachArgs {
            version: JNI_VERSION_1_8,
            name: c"fjbpf-agent".as_ptr().cast_mut(),
            group: group.as_raw(),
        };
        // SAFETY: `vm` is the JVM, which only reads the arguments.
        let status =
            unsafe { ((**vm).v1_4.AttachCurrentThreadAsDaemon)(vm, &mut env, (&raw mut arguments).cast()) };
        EXISTS.store(status == JNI_OK, SeqCst);
        (status == JNI_OK).then(|| Self { vm, env: env.cast() })
    }

    pub fn run(&self, body: impl FnOnce(&mut Env) -> Result<()>) {
        // SAFETY: the pointers keep a `Daemon` on the thread that it attached.
        unsafe { super::with_env(self.env, body) };
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // SAFETY: this thread is attached, and is running no Java code.
        unsafe { ((**self.vm).v1_2.DetachCurrentThread)(self.vm) };
        EXISTS.store(false, SeqCst);
    }
}
