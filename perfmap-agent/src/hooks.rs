//! Puts the hooks in and takes them off, replacing as few classes as that takes.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use anyhow::{Result, anyhow};
use fjbpf_common::agent::{MAX_SPARED, Shared, extra};
use jni::objects::{JClass, JObject};
use jni::refs::Global;
use jni::{Env, jni_sig, jni_str};

use crate::call_clock;
use crate::executor_classes::ExecutorClasses;
use crate::hook_classes::{HookClasses, RegisterNatives};
use crate::jvm::{Event, Jvmti};
use crate::long_calls::Tasks;
use crate::notes::Notes;
use crate::pool_classes::{PoolClasses, Purpose};
use crate::program_classes::{self, Choice};
use crate::program_sites::ProgramSites;
use crate::sites::TASK;
use crate::slow_calls::SlowCalls;
use crate::wishes::Wishes;
use crate::{lock, pool_check, queues};

/// The most that HotSpot lets be asked for.
const MAX_REFERENCES: usize = 65_536;
/// From this version on, the JIT always records which methods its code depends on. Before, it does so only once an
/// agent may replace classes, and so the first replacement after a late attach throws all compiled code away.
const KEEPS_CODE_SINCE: u32 = 23;

pub struct Hooks {
    jvmti: Jvmti,
    java_version: u32,
    register_natives: RegisterNatives,
    /// Defining is tried once: a class cannot be defined twice.
    classes: OnceLock<Result<HookClasses, String>>,
    shared: &'static Shared,
    pool: PoolClasses,
    executors: ExecutorClasses,
    program: ProgramSites,
    /// The agent was loaded late, and has replaced no class yet.
    has_yet_to_replace: AtomicBool,
    /// The gateway class leads the program's classes to the hooks.
    is_gateway_open: AtomicBool,
}

impl Hooks {
    pub fn new(
        jvmti: Jvmti,
        java_version: u32,
        shared: &'static Shared,
        is_late: bool,
        register_natives: RegisterNatives,
    ) -> Self {
        Self {
            jvmti,
            java_version,
            register_natives,
            classes: OnceLock::new(),
            shared,
            pool: PoolClasses::new(java_version),
            executors: ExecutorClasses::default(),
            program: ProgramSites::new(shared),
            has_yet_to_replace: is_late.into(),
            is_gateway_open: false.into(),
        }
    }

    /// `extras` are from [`extra`].
    pub fn install(&self, env: &mut Env, wishes: Wishes, extras: u32) -> Result<()> {
        let installed = self.try_install(env, wishes, extras).map_err(|error| explain(env, error));
        if installed.is_err() {
            let _ = self.remove(env, true);
        }
        installed
    }

    fn try_install(&self, env: &mut Env, wishes: Wishes, extras: u32) -> Result<()> {
        pool_check::confirm(env, self.java_version)?;
        let define = || {
            HookClasses::define(env, self.jvmti, self.register_natives)
                .map_err(|error| format!("{:#}", explain(env, error)))
        };
        let classes = self.classes.get_or_init(define).as_ref();
        let classes = classes.map_err(|error| anyhow!("cannot define the hook classes: {error}"))?;

        // From here on, a class gets its hooks as it is loaded, and needs no replacing. The event stays on, so that
        // the hooks survive another agent's retransformation.
        let [executors, origins] = [extra::EXECUTORS, extra::ORIGINS].map(|flag| extras & flag != 0);
        self.executors.are_wanted.store(executors, SeqCst);
        *lock(&self.pool.purpose) = Purpose { counts: true, logs: wishes.bodies, origins };
        self.jvmti.enable(Event::ClassFileLoadHook, true)?;
        // Listed before the hooks load any, since those then need no replacing. Nor do hooks that are left over and switched off.
        let loaded_executors = executors.then(|| self.outdated_executors(env)).transpose()?;
        let arguments = [wishes.bodies, !self.pool.replaces_pool(), executors, origins].map(Into::into);
        env.call_static_method(&classes.hooks, jni_str!("begin"), jni_sig!("(ZZZZ)V"), &arguments)?;

        // Threads are described first, so that no steal names one that the profiler has not heard of.
        self.jvmti.enable(Event::ThreadStart, true)?;
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            let threads = self.jvmti.threads(env)?;
            threads.iter().try_for_each(|thread| self.describe(env, thread))
        })?;
        self.update_pool(env)?;
        if let Some(classes) = loaded_executors {
            self.update_executors(&classes);
        }
        self.shared.header.counting_for.store(self.shared.header.owner.load(SeqCst), Release);

        // Replacing a class erases its breakpoints.
        let is_debugged = !wishes.is_empty() && has_debugger();
        self.shared.spared.for_debugger.store(is_debugged.into(), Relaxed);
        let spared =
            self.update_program(env, classes, if is_debugged { Wishes::default() } else { wishes })?;
        self.report_spared(&spared);
        lock(&self.pool.refusal).take().map_or(Ok(()), Err)
    }

    /// Unless the JVM `has_room` for replacing classes, the hooks stay where they are, switched off.
    pub fn remove(&self, env: &mut Env, has_room: bool) -> Result<()> {
        self.try_remove(env, has_room).map_err(|error| explain(env, error))
    }

    fn try_remove(&self, env: &mut Env, has_room: bool) -> Result<()> {
        let Some(Ok(classes)) = self.classes.get() else { return Ok(()) };
        self.jvmti.enable(Event::ThreadStart, false)?;
        env.call_static_method(&classes.hooks, jni_str!("end"), jni_sig!("()V"), &[])?;
        *lock(&self.pool.purpose) = Purpose::default();
        self.executors.are_wanted.store(false, SeqCst);
        if !has_room {
            *lock(&self.program.wishes) = Wishes::default();
            return Ok(());
        }
        let restored =
            self.update_program(env, classes, Wishes::default()).map_err(|error| explain(env, error));
        if self.java_version >= KEEPS_CODE_SINCE || !self.has_yet_to_replace.load(SeqCst) {
            self.update_pool(env)?;
            self.update_executors(&self.outdated_executors(env)?);
        }
        self.jvmti.enable(Event::ClassFileLoadHook, self.pool.has_hooks())?;
        restored.map(drop)
    }

    /// The patched form of a class, if it has one.
    pub fn transform(&self, name: &str, is_boot: bool, bytes: &[u8]) -> Option<Vec<u8>> {
        let pool = if is_boot { self.pool.patch(name, bytes) } else { None };
        let pool = pool.or_else(|| self.executors.patch(name, bytes));
        let program = self.program.patch(name, pool.as_deref().unwrap_or(bytes));
        program.inspect_err(|_| self.count_loss()).ok().flatten().or(pool)
    }

    pub fn slow_calls(&self) -> &SlowCalls {
        &self.program.slow_calls
    }

    fn count_loss(&self) {
        self.shared.header.lost.fetch_add(1, Relaxed);
    }

    pub fn describe(&self, env: &mut Env, thread: &JObject) -> Result<()> {
        if let Some(Ok(classes)) = self.classes.get() {
            env.call_static_method(
                &classes.hooks,
                jni_str!("describe"),
                jni_sig!("(Ljava/lang/Thread;)V"),
                &[thread.into()],
            )?;
        }
        Ok(())
    }

    /// Reads the pools' queues. It also forgets the program's classes that have been unloaded, when enough have piled
    /// up.
    pub fn read_queues(&self, env: &mut Env, notes: &Notes) -> Result<()> {
        if self.program.needs_pruning() {
            env.with_local_frame(16, |env| {
                expect_many_references(env);
                let classes = self.jvmti.loaded_classes(env)?;
                self.program.prune(&classes.iter().flat_map(|class| self.jvmti.class_name(class)).collect());
                anyhow::Ok(())
            })?;
        }
        self.classes.get().into_iter().flatten().try_for_each(|it| queues::read(env, &it.queues, notes))
    }

    fn replace(&self, classes: &[&JClass]) -> Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        self.jvmti.retransform(classes)?;
        if self.has_yet_to_replace.swap(false, SeqCst) {
            let header = &self.shared.header;
            header.first_replaced_for.store(header.owner.load(SeqCst), Release);
        }
        Ok(())
    }

    /// All at once, so that no thread sees one class patched and another not.
    fn update_pool(&self, env: &mut Env) -> Result<()> {
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            // Loading one gives it its hooks, so only those that were loaded before are still outdated afterwards.
            let mut classes = Vec::new();
            for name in self.pool.outdated() {
                classes.push((name, load_uninitialised(env, name)?));
            }
            let outdated = self.pool.outdated();
            classes.retain(|(name, _)| outdated.contains(name));
            self.replace(&classes.iter().map(|(_, class)| class).collect::<Vec<_>>())
        })
    }

    fn outdated_executors(&self, env: &mut Env) -> Result<Vec<Global<JClass<'static>>>> {
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            let classes = self.executors.outdated(env, self.jvmti)?;
            classes.iter().map(|class| Ok(env.new_global_ref(class)?)).collect()
        })
    }

    /// If one cannot be linked, all stay as they are. They are then only observed, or keep hooks that are switched off.
    fn update_executors(&self, classes: &[Global<JClass<'static>>]) {
        if self.replace(&classes.iter().map(|class| &**class).collect::<Vec<_>>()).is_ok() {
            self.executors.note_replaced();
        }
    }

    /// Gives the program's classes the hooks that are wished for, and no others. Returns those that it spared.
    fn update_program(
        &self,
        env: &mut Env,
        classes: &HookClasses,
        wishes: Wishes,
    ) -> Result<BTreeMap<String, String>> {
        if wishes.has_timed() {
            call_clock::start();
        }
        *lock(&self.program.wishes) = wishes.clone();
        if !self.is_gateway_open.swap(!wishes.is_empty(), SeqCst) && wishes.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.replace(&[&classes.gateway])?;
        let executed = |env: &mut Env, thread: &JObject| {
            let signature = jni_sig!("(Ljava/lang/Thread;)J");
            Ok(env
                .call_static_method(&classes.hooks, jni_str!("executed"), signature, &[thread.into()])?
                .j()?)
        };
        let tasks = Tasks { hook: classes.exec, executed: &executed };
        env.with_local_frame(16, |env| {
            expect_many_references(env);
            let (task, patched) =
                (load_uninitialised(env, TASK)?, lock(&self.program.patched).keys().cloned().collect());
            let Choice { to_replace, spared } =
                program_classes::choose(env, self.jvmti, (&wishes, &patched), (&task, &tasks))?;
            for (name, _) in &to_replace {
                lock(&self.program.patched).remove(name);
            }
            // One that cannot be linked fails them all, and must not keep the others from their hooks.
            let all: Vec<_> = to_replace.iter().map(|(_, class)| class).collect();
            if self.replace(&all).is_err() {
                for one in all.chunks(1) {
                    if self.replace(one).is_err() {
                        self.count_loss();
                    }
                }
            }
            Ok(spared)
        })
    }

    fn report_spared(&self, spared: &BTreeMap<String, String>) {
        let table = &self.shared.spared;
        for (entry, (class, method)) in table.methods.iter().zip(spared) {
            // A name that finds no room stays empty, and its class still counts as spared.
            let _ = self.shared.names.set(entry, &format!("{class}.{method}"));
        }
        table.methods_used.store(spared.len().min(MAX_SPARED) as u32, Release);
    }
}

fn has_debugger() -> bool {
    const LIBRARY: &[u8] = b"/libjdwp.so";
    std::fs::read("/proc/self/maps").is_ok_and(|maps| maps.windows(LIBRARY.len()).any(|it| it == LIBRARY))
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
