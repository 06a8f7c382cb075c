//! Defines the hook classes, and patches and restores the pool's.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, anyhow};
use fjbpf_common::agent::Shared;
use fjbpf_common::names::is_jdk_class;
use jni::objects::{JClass, JClassLoader, JObject};
use jni::refs::Global;
use jni::strings::JNIString;
use jni::{Env, jni_sig, jni_str};

use crate::classfile::Class;
use crate::jvm::{Event, Jvmti, natives};
use crate::notes::Notes;
use crate::program_sites::{ProgramSites, Wishes};
use crate::sites::{self, HOOKS, TASK};
use crate::{exact_sites, lock, queues};

macro_rules! classes {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".class")))),*] };
}

/// The most that HotSpot lets be asked for.
const MAX_REFERENCES: usize = 65_536;
const NATIVES: &str = "fjbpf/agent/Natives1";
const QUEUES: &str = "java/util/concurrent/FjbpfQueues1";
const CLASSES: [(&str, &[u8]); 11] = classes![
    "fjbpf/agent/Natives1",
    "java/util/concurrent/FjbpfFields1",
    "java/util/concurrent/FjbpfSlot1",
    "java/util/concurrent/FjbpfTypes1",
    "java/util/concurrent/FjbpfRoots1",
    "java/util/concurrent/FjbpfQueues1",
    "java/util/concurrent/FjbpfTakes1",
    "java/util/concurrent/FjbpfLog1",
    "java/util/concurrent/FjbpfExact1",
    "java/util/concurrent/FjbpfCalls1",
    "java/util/concurrent/FjbpfHooks1"
];

/// The names that the hooks are compiled against, and what they are called from a Java version on.
/// Of the rows for one name, the first that applies wins.
const RENAMES: [(&str, u32, &str); 10] = [
    ("fjbpf/stub/DontInline", 9, "jdk/internal/vm/annotation/DontInline"),
    ("fjbpf/stub/DontInline", 8, "java/lang/invoke/DontInline"),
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
    shared: &'static Shared,
    program: ProgramSites,
    /// The pool's classes may have the hooks of `--exact` in them.
    was_exact: AtomicBool,
}

impl Hooks {
    pub fn new(jvmti: Jvmti, shared: &'static Shared) -> Self {
        let (class, refusal, was_exact) = Default::default();
        Self { jvmti, class, refusal, shared, program: ProgramSites::new(shared), was_exact }
    }

    pub fn install(&self, env: &mut Env, wishes: Wishes) -> Result<()> {
        let installed = self.try_install(env, wishes).map_err(|error| explain(env, error));
        if installed.is_err() {
            let _ = self.remove(env);
        }
        installed
    }

    fn try_install(&self, env: &mut Env, wishes: Wishes) -> Result<()> {
        let defined =
            self.class.get_or_init(|| self.define(env).map_err(|error| format!("{:#}", explain(env, error))));
        let class = defined.as_ref().map_err(|error| anyhow!("cannot define the hook classes: {error}"))?;
        env.call_static_method(&class.hooks, jni_str!("begin"), jni_sig!("(Z)V"), &[wishes.bodies.into()])?;

        // Threads are described first, so that no steal names one that the profiler has not heard of.
        self.jvmti.enable(Event::ThreadStart, true)?;
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            let threads = self.jvmti.threads(env)?;
            threads.iter().try_for_each(|thread| self.describe(env, thread))
        })?;

        *lock(&self.program.wishes) = wishes;
        // The event stays on, so that the hooks survive another agent's retransformation.
        self.jvmti.enable(Event::ClassFileLoadHook, true)?;
        self.retransform(env)?;
        lock(&self.refusal).take().map_or(Ok(()), Err)
    }

    pub fn remove(&self, env: &mut Env) -> Result<()> {
        self.jvmti.enable(Event::ThreadStart, false)?;
        self.jvmti.enable(Event::ClassFileLoadHook, false)?;
        *lock(&self.program.wishes) = Wishes::default();
        let end = |env: &mut Env, class: &Defined| {
            env.call_static_method(&class.hooks, jni_str!("end"), jni_sig!("()V"), &[]).map(drop)
        };
        let restored = self.retransform(env).and_then(|()| {
            Ok(self.class.get().into_iter().flatten().try_for_each(|class| end(env, class))?)
        });
        restored.map_err(|error| explain(env, error))
    }

    /// The patched form of a class, if it has one.
    pub fn transform(&self, name: &str, is_boot: bool, bytes: &[u8]) -> Option<Vec<u8>> {
        let pool =
            is_boot.then(|| self.patch_pool(name, bytes).map_err(|error| *lock(&self.refusal) = Some(error)));
        let pool = pool.and_then(|patched| patched.ok().flatten());
        let program = self.program.patch(name, pool.as_deref().unwrap_or(bytes));
        program.inspect_err(|_| self.count_loss()).ok().flatten().or(pool)
    }

    fn patch_pool(&self, name: &str, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        if !exact_sites::CLASSES.contains(&name) {
            return Ok(None);
        }
        let version = self.jvmti.java_version()?;
        let (is_hooked, is_logged) =
            (sites::classes(version).contains(&name), lock(&self.program.wishes).bodies);
        if !is_hooked && !is_logged {
            return Ok(None);
        }
        let mut class = Class::parse(bytes)?;
        is_hooked.then(|| sites::patch(name, &mut class, version)).transpose()?;
        is_logged.then(|| exact_sites::patch(name, &mut class)).transpose()?;
        class.to_bytes().map(Some)
    }

    fn count_loss(&self) {
        self.shared.header.lost.fetch_add(1, Relaxed);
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

    /// Also the occasion for upkeep.
    pub fn read_queues(&self, env: &mut Env, notes: &Notes) -> Result<()> {
        if self.program.needs_pruning() {
            env.with_local_frame(16, |env| {
                expect_many_references(env);
                let classes = self.jvmti.loaded_classes(env)?;
                self.program.prune(&classes.iter().flat_map(|class| self.jvmti.class_name(class)).collect());
                anyhow::Ok(())
            })?;
        }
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
        let is_exact = lock(&self.program.wishes).bodies;
        let names = match self.was_exact.swap(is_exact, SeqCst) || is_exact {
            true => &exact_sites::CLASSES,
            false => sites::classes(self.jvmti.java_version()?),
        };
        let classes: Result<Vec<_>> = names.iter().map(|name| load_uninitialised(env, name)).collect();
        self.jvmti.retransform(&classes?)?;
        self.retransform_program(env)
    }

    /// Those of the program's classes that have hooks, or should.
    fn retransform_program(&self, env: &mut Env) -> Result<()> {
        let (wishes, patched) =
            (lock(&self.program.wishes).clone(), std::mem::take(&mut *lock(&self.program.patched)));
        if wishes.is_empty() && patched.is_empty() {
            return Ok(());
        }
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            let (task, mut classes) = (load_uninitialised(env, TASK)?, self.jvmti.loaded_classes(env)?);

            classes.retain(|class| {
                let Ok(name) = self.jvmti.class_name(class) else { return false };
                let mut is_task = || {
                    wishes.bodies
                        && !is_jdk_class(&name)
                        && env.is_assignable_from(class, &task).unwrap_or(false)
                };
                (patched.contains_key(&name) || wishes.may_count(&name) || is_task())
                    && self.jvmti.is_modifiable(class).unwrap_or(false)
            });
            // One that cannot be linked fails them all, and must not keep the others from their hooks.
            if !classes.is_empty() && self.jvmti.retransform(&classes).is_err() {
                classes
                    .chunks(1)
                    .filter(|one| self.jvmti.retransform(one).is_err())
                    .for_each(|_| self.count_loss());
            }
            Ok(())
        })
    }
}

/// Reserves nothing. It keeps `-Xcheck:jni` from warning of the references that JVMTI is about to make.
fn expect_many_references(env: &mut Env) {
    let _ = env.ensure_local_capacity(MAX_REFERENCES).inspect_err(|_| env.exception_clear());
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
