//! Starts and stops the agent's parts.

use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use anyhow::{Context, Result, bail, ensure};
use fjbpf_common::agent::{ATTACHED_OPTION, LAUNCHED_OPTION, Shared, UNCLAIMED, VERSION, extra};
use jni::objects::JObject;
use jni::refs::Global;
use jni::{AttachConfig, Env, JavaVM, jni_str};

use crate::allocations::Allocations;
use crate::executors::Executors;
use crate::hook_classes::RegisterNatives;
use crate::hooks::Hooks;
use crate::jvm::{Daemon, Event, Jvmti};
use crate::notes::Notes;
use crate::origins::Origins;
use crate::perf_map::{Detail, PerfMap, SAFE_WITH_HOOKS_SINCE};
use crate::slots::Slots;
use crate::steals::Steals;
use crate::task_types::TaskTypes;
use crate::wishes::Wishes;
use crate::{lease, memory, task_log};

static AGENT: OnceLock<Agent> = OnceLock::new();

pub fn agent() -> Option<&'static Agent> {
    AGENT.get()
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Loaded by the user, for `perf`. The map is kept up for the JVM's whole life.
    Alone(Detail),
    /// Started by fjbpf, so the hooks go in before the program's first line.
    Launched,
    /// Does nothing until a profiler takes the lease.
    Waiting,
}

impl Mode {
    fn parse(options: &str) -> Result<Self> {
        Ok(match (options, options.strip_prefix(LAUNCHED_OPTION)) {
            // The option is inherited, also by JVMs that start after the recording has ended.
            (_, Some(marker)) if is_locked(marker) => Self::Launched,
            (ATTACHED_OPTION, _) | (_, Some(_)) => Self::Waiting,
            ("", _) => Self::Alone(Detail::Lines),
            ("methods", _) => Self::Alone(Detail::Methods),
            _ => bail!("unknown option {options:?}; give none, or \"methods\""),
        })
    }
}

fn is_locked(path: &str) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub struct Agent {
    vm: JavaVM,
    mode: Mode,
    /// In the program's own group, its thread would show in `Thread.activeCount()`.
    thread_group: OnceLock<Global<JObject<'static>>>,
    pub jvmti: Jvmti,
    pub shared: &'static Shared,
    pub allocations: Allocations,
    pub executors: Executors,
    pub origins: Origins,
    pub hooks: Hooks,
    pub map: PerfMap,
    pub notes: Notes,
    pub slots: Slots,
    pub steals: Steals,
    pub types: TaskTypes,
}

impl Agent {
    /// `live` tells that the JVM is already running. All slow work is left to the agent's own thread.
    pub fn load(
        options: &str,
        live: bool,
        natives: RegisterNatives,
        connect: impl FnOnce() -> Result<(JavaVM, Jvmti)>,
    ) {
        if agent().is_none()
            && let Err(error) = Self::try_load(options, live, natives, connect)
            && options != ATTACHED_OPTION
        {
            eprintln!("perfmap-agent: not started: {error:#}");
        }
    }

    fn try_load(
        options: &str,
        live: bool,
        natives: RegisterNatives,
        connect: impl FnOnce() -> Result<(JavaVM, Jvmti)>,
    ) -> Result<()> {
        let mode = Mode::parse(options)?;
        let (vm, jvmti) = connect()?;
        let java_version = jvmti.java_version()?;
        let shared = memory::create().context("cannot make its shared memory")?;
        let agent = AGENT.get_or_init(|| Self {
            vm,
            mode,
            thread_group: OnceLock::new(),
            jvmti,
            shared,
            allocations: Allocations::new(jvmti, java_version, shared),
            executors: Executors::new(shared),
            origins: Origins::default(),
            hooks: Hooks::new(jvmti, java_version, shared, live, natives),
            map: PerfMap::new(match mode {
                Mode::Alone(detail) => detail,
                _ if java_version < SAFE_WITH_HOOKS_SINCE => Detail::Stubs,
                _ => Detail::Lines,
            }),
            notes: Notes::new(shared),
            slots: Slots::new(shared),
            steals: Steals::new(shared),
            types: TaskTypes::new(shared),
        });
        let header = &shared.header;
        header.address.store(std::ptr::from_ref(shared) as u64, Relaxed);
        header.code_address.store(Self::start as *const () as u64, Relaxed);
        header.owner.store(if mode == Mode::Launched { UNCLAIMED } else { 0 }, Relaxed);
        header.version.store(VERSION, Release);
        jvmti.enable(Event::VmDeath, true)?;
        if !live {
            lease::await_claim(header);
            return jvmti.enable(Event::VmInit, true);
        }
        agent.spawn(move || {
            if matches!(mode, Mode::Alone(_)) {
                let _ = agent.in_jvm(|env| agent.begin(env));
            }
        })
    }

    /// At the end of the JVM's start-up.
    pub fn start(&'static self, env: &mut Env) -> Result<()> {
        let _ = self.begin(env);
        self.spawn(|| ())
    }

    fn begin(&self, env: &mut Env) -> Result<()> {
        match self.mode {
            Mode::Alone(_) => self.map.start(self.jvmti, true).inspect_err(|error| {
                eprintln!("perfmap-agent: cannot write the perf map: {error:#}");
            }),
            Mode::Launched => {
                let owner = self.shared.header.owner.load(SeqCst);
                if owner != 0 {
                    self.engage(env, |outcome| lease::report(&self.shared.header, owner, outcome));
                }
                Ok(())
            }
            Mode::Waiting => Ok(()),
        }
    }

    fn spawn(&'static self, first: impl FnOnce() + Send + 'static) -> Result<()> {
        std::thread::Builder::new().name("fjbpf-agent".into()).spawn(move || {
            first();
            lease::watch(&self.shared.header, &mut OwnThread { agent: self, attached: None });
        })?;
        Ok(())
    }

    /// The agent's thread is a Java thread only for as long as it has work there.
    fn in_jvm(&self, work: impl FnOnce(&mut Env) -> Result<()>) -> Result<()> {
        let config = || AttachConfig::new().scoped(true).thread_name(jni_str!("fjbpf-agent"));
        self.vm.attach_current_thread_with_config(config, Some(64), work)
    }

    /// `report` comes before the map is written, which takes long in a large JVM.
    fn engage(&self, env: &mut Env, report: impl FnOnce(Result<()>)) {
        // Before the hooks, since the JVM starts to recompile as soon as the first is in.
        let hears_code = self.map.listen(self.jvmti).is_ok();
        let hooked = self.hook(env).inspect_err(|_| self.end_map());
        let writes_map = hears_code && hooked.is_ok();
        report(hooked);
        // fjbpf can do without the map, as it must when /tmp is read-only.
        if writes_map {
            let _ = self.map.start(self.jvmti, false);
        }
    }

    fn hook(&self, env: &mut Env) -> Result<()> {
        ensure!(
            !matches!(self.mode, Mode::Alone(_)) || self.jvmti.java_version()? >= SAFE_WITH_HOOKS_SINCE,
            "the agent is at work there alone, writing a perf map, and before JDK {SAFE_WITH_HOOKS_SINCE} hooks could then \
            crash the JVM; restart it without the agent"
        );
        if self.thread_group.get().is_none() {
            let group = self.jvmti.system_thread_group(env)?;
            let _ = self.thread_group.set(env.new_global_ref(group)?);
        }
        let header = &self.shared.header;
        let wanted = header.wanted.load(SeqCst);
        let globs =
            header.globs.bytes().filter(|_| wanted & (extra::CALLS | extra::TIMES) != 0).collect::<Vec<_>>();
        let wishes = Wishes::new(wanted & extra::EXACT != 0, &String::from_utf8_lossy(&globs));
        self.executors.forget_all();
        self.origins.begin();
        self.hooks.install(env, wishes, wanted)?;
        self.end_extras();
        header.granted.store(wanted & !(extra::ALLOCATIONS | extra::LIVE), SeqCst);
        if wanted & extra::ALLOCATIONS != 0 && self.allocations.start(wanted & extra::LIVE != 0).is_ok() {
            header.granted.store(wanted, SeqCst);
        }
        Ok(())
    }

    fn disengage(&self, env: &mut Env) -> Result<()> {
        self.end_map();
        self.end_extras();
        task_log::give_up(&self.shared.log);
        let header = &self.shared.header;
        let has_room = header.no_room_to_unhook_for.load(SeqCst) != header.hooked_for.load(SeqCst);
        let removed = self.hooks.remove(env, has_room);
        self.executors.forget_all();
        removed
    }

    fn end_map(&self) {
        if !matches!(self.mode, Mode::Alone(_)) {
            self.map.stop(self.jvmti);
        }
    }

    fn end_extras(&self) {
        if self.shared.header.granted.swap(0, SeqCst) & extra::ALLOCATIONS != 0 {
            self.allocations.stop();
        }
    }
}

struct OwnThread {
    agent: &'static Agent,
    /// While there are queues to read, or objects to follow.
    attached: Option<Daemon>,
}

impl lease::Duties for OwnThread {
    fn engage(&mut self, report: &dyn Fn(Result<()>)) {
        self.attached = None;
        let entered = self.agent.in_jvm(|env| {
            self.agent.engage(env, report);
            Ok(())
        });
        if entered.is_err() {
            report(entered);
        }
    }

    fn disengage(&mut self) -> Result<()> {
        self.attached = None;
        self.agent.in_jvm(|env| self.agent.disengage(env))
    }

    fn leave_jvm(&mut self) {
        if self.attached.take().is_some() {
            lease::ring(&self.agent.shared.header);
        }
    }

    fn do_rounds(&mut self) -> bool {
        let Agent { vm, hooks, notes, thread_group, allocations, .. } = self.agent;
        hooks.slow_calls().review();
        if self.attached.is_none() && (notes.has_pools() || allocations.followed().is_some()) {
            self.attached = thread_group.get().and_then(|group| Daemon::attach(vm, group));
        }
        let rounds = |env: &mut Env| {
            allocations.followed().inspect(|followed| followed.sweep_if_due(env));
            hooks.read_queues(env, notes)
        };
        self.attached.as_ref().map(|daemon| daemon.run(rounds)).is_some()
    }
}
