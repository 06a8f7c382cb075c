//! Tracks the executors' classes, which may be a library's, and so be loaded many times and under other names.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use fjbpf_common::frameworks::Hooked;
use jni::Env;
use jni::objects::JClass;

use crate::classfile::Class;
use crate::executor_sites;
use crate::jvm::Jvmti;

#[derive(Default)]
pub struct ExecutorClasses {
    pub are_wanted: AtomicBool,
    /// Some may have hooks in them.
    have_hooks: AtomicBool,
    /// All have, as when the last profiler left them in.
    all_have_hooks: AtomicBool,
}

impl ExecutorClasses {
    /// The patched form of a class, if it has one. A version of a library that is not as expected keeps its own, and is only observed.
    pub fn patch(&self, name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let way = Hooked::of(name)?;
        if !self.are_wanted.load(SeqCst) {
            self.all_have_hooks.store(false, SeqCst);
            return None;
        }
        let mut class = Class::parse(bytes).ok()?;
        executor_sites::patch(name, way, &mut class).ok()?;
        self.have_hooks.store(true, SeqCst);
        class.to_bytes().ok()
    }

    /// Those that were outdated have been replaced.
    pub fn note_replaced(&self) {
        let are_wanted = self.are_wanted.load(SeqCst);
        self.have_hooks.fetch_and(are_wanted, SeqCst);
        self.all_have_hooks.store(are_wanted, SeqCst);
    }

    /// Those that must be replaced, for all to be as they are wanted.
    pub fn outdated<'local>(&self, env: &mut Env<'local>, jvmti: Jvmti) -> Result<Vec<JClass<'local>>> {
        let is_up_to_date = if self.are_wanted.load(SeqCst) {
            self.all_have_hooks.load(SeqCst)
        } else {
            !self.have_hooks.load(SeqCst)
        };
        if is_up_to_date {
            return Ok(Vec::new());
        }
        let is_hooked = |class: &JClass| {
            jvmti
                .class_name(class)
                .is_ok_and(|name| !name.starts_with('[') && Hooked::of(&name.replace('.', "/")).is_some())
        };
        Ok(jvmti.loaded_classes(env)?.into_iter().filter(is_hooked).collect())
    }
}
