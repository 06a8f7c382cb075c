//! Defines the hook classes, and patches and restores the pool's.

use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, anyhow};
use jni::objects::{JClass, JClassLoader, JObject};
use jni::refs::Global;
use jni::strings::JNIString;
use jni::{Env, jni_sig, jni_str};

use crate::classfile::Class;
use crate::jvm::{Event, Jvmti, natives};
use crate::notes::Notes;
use crate::sites::{self, HOOKS, PATCHED_CLASSES};
use crate::{lock, queues};

macro_rules! classes {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".class")))),*] };
}

const NATIVES: &str = "fjbpf/agent/Natives1";
const QUEUES: &str = "java/util/concurrent/FjbpfQueues1";
const CLASSES: [(&str, &[u8]); 7] = classes![
    "fjbpf/agent/Natives1",
    "java/util/concurrent/FjbpfFields1",
    "java/util/concurrent/FjbpfSlot1",
    "java/util/concurrent/FjbpfTypes1",
    "java/util/concurrent/FjbpfRoots1",
    "java/util/concurrent/FjbpfQueues1",
    "java/util/concurrent/FjbpfHooks1"
];

/// The names that the hooks are compiled against, and what they are called from a Java version on.
/// Of the rows for one name, the first that applies wins.
const RENAMES: [(&str, u32, &str); 8] = [
    ("fjbpf/stub/Unsafe", 9, "jdk/internal/misc/Unsafe"),
    ("fjbpf/stub/Unsafe", 8, "sun/misc/Unsafe"),
    ("fjbpf/stub/Hidden", 13, "jdk/internal/vm/annotation/Hidden"),
    ("fjbpf/stub/Hidden", 8, "java/lang/invoke/LambdaForm$Hidden"),
    ("getReference", 12, "getReference"),
    ("getReference", 8, "getObject"),
    ("putIntRelease", 9, "putIntRelease"),
    ("putIntRelease", 8, "putOrderedInt"),
];

struct Defined {
    hooks: Global<JClass<'static>>,
    queues: Global<JClass<'static>>,
}

pub struct Hooks {
    jvmti: Jvmti,
    /// Defining is tried once: a class cannot be defined twice.
    class: OnceLock<Result<Defined, String>>,
    /// Why the last class offered for patching was left as it was.
    refusal: Mutex<Option<anyhow::Error>>,
}

impl Hooks {
    pub fn new(jvmti: Jvmti) -> Self {
        Self { jvmti, class: OnceLock::new(), refusal: Mutex::new(None) }
    }

    pub fn install(&self, env: &mut Env) -> Result<()> {
        let installed = self.try_install(env).map_err(|error| explain(env, error));
        if installed.is_err() {
            let _ = self.remove(env);
        }
        installed
    }

    fn try_install(&self, env: &mut Env) -> Result<()> {
        let defined =
            self.class.get_or_init(|| self.define(env).map_err(|error| format!("{:#}", explain(env, error))));
        let class = defined.as_ref().map_err(|error| anyhow!("cannot define the hook classes: {error}"))?;
        env.call_static_method(&class.hooks, jni_str!("begin"), jni_sig!("()V"), &[])?;

        // Threads are described first, so that no steal names one that the profiler has not heard of.
        self.jvmti.enable(Event::ThreadStart, true)?;
        env.with_local_frame(16, |env| {
            let threads = self.jvmti.threads(env)?;
            env.ensure_local_capacity(threads.len() + 16)?;
            threads.iter().try_for_each(|thread| self.describe(env, thread))
        })?;

        // The event stays on, so that the hooks survive another agent's retransformation.
        self.jvmti.enable(Event::ClassFileLoadHook, true)?;
        self.retransform(env)?;
        lock(&self.refusal).take().map_or(Ok(()), Err)
    }

    pub fn remove(&self, env: &mut Env) -> Result<()> {
        self.jvmti.enable(Event::ThreadStart, false)?;
        self.jvmti.enable(Event::ClassFileLoadHook, false)?;
        self.retransform(env).map_err(|error| explain(env, error))
    }

    /// The patched form of a boot class, if it has one.
    pub fn transform(&self, name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        PATCHED_CLASSES.contains(&name).then_some(())?;
        sites::patch(name, bytes).map_err(|error| *lock(&self.refusal) = Some(error)).ok()
    }

    pub fn describe(&self, env: &mut Env, thread: &JObject) -> Result<()> {
        if let Some(Ok(class)) = self.class.get() {
            env.call_static_method(
                &class.hooks,
                jni_str!("describe"),
                jni_sig!("(Ljava/lang/Thread;)V"),
                &[thread.into()],
            )?;
        }
        Ok(())
    }

    pub fn read_queues(&self, env: &mut Env, notes: &Notes) -> Result<()> {
        self.class.get().into_iter().flatten().try_for_each(|class| queues::read(env, &class.queues, notes))
    }

    fn define(&self, env: &mut Env) -> Result<Defined> {
        let version = self.jvmti.java_version()?;
        let mut defined = Vec::new();
        for (name, bytes) in CLASSES {
            let mut class = Class::parse(bytes)?;
            for rows in RENAMES.chunk_by(|a, b| a.0 == b.0) {
                if let Some((from, _, to)) = rows.iter().find(|(_, since, _)| version >= *since) {
                    class.pool.rename(from, to);
                }
            }
            let boot_loader = JClassLoader::null();
            defined
                .push((name, env.define_class(Some(JNIString::new(name)), boot_loader, &class.to_bytes()?)?));
        }
        let find = |wanted: &str| defined.iter().find(|(name, _)| *name == wanted).map(|(_, class)| class);
        let (hooks, natives) = find(HOOKS).zip(find(NATIVES)).context("a class is not embedded")?;
        natives::register(env, natives)?;
        if version >= 9 {
            let mut module = |class| {
                env.call_method(class, jni_str!("getModule"), jni_sig!("()Ljava/lang/Module;"), &[])?.l()
            };
            self.jvmti.add_module_reads(&module(hooks)?, &module(natives)?)?;
        }
        let queues = find(QUEUES).context("a class is not embedded")?;
        Ok(Defined { hooks: env.new_global_ref(hooks)?, queues: env.new_global_ref(queues)? })
    }

    /// All at once, so that no thread sees one class patched and another not.
    fn retransform(&self, env: &mut Env) -> Result<()> {
        let classes: Result<Vec<_>> =
            PATCHED_CLASSES.iter().map(|name| load_uninitialised(env, name)).collect();
        self.jvmti.retransform(&classes?)
    }
}

/// `FindClass` would initialise `ForkJoinPool`, and so fix the common pool's settings too early.
fn load_uninitialised<'local>(env: &mut Env<'local>, name: &str) -> Result<JClass<'local>> {
    let (name, boot_loader) = (env.new_string(name.replace('/', "."))?, JObject::null());
    let class = env.call_static_method(
        jni_str!("java/lang/Class"),
        jni_str!("forName"),
        jni_sig!("(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;"),
        &[(&name).into(), false.into(), (&boot_loader).into()],
    )?;
    Ok(env.cast_local::<JClass>(class.l()?)?)
}

/// Clears a pending exception, and prefers its text to JNI's bare "exception thrown".
fn explain(env: &mut Env, error: anyhow::Error) -> anyhow::Error {
    env.exception_catch().map_or_else(|thrown| anyhow!("{thrown}"), |()| error)
}
