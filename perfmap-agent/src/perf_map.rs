//! Turns the JVM's code events into the symbols of a perf map.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use fjbpf_common::names::stable_class_name;

use crate::jvm::{Event, Jvmti, MethodId, unset_flag};
use crate::lock;
use crate::map_file::{Fingerprint, MapFile};

/// Before this version, a JVM that reports compiled methods can crash when a class is replaced. The report of an old
/// method makes it grow the class's table of method ids, and free the old table while a compiler thread reads that.
pub const SAFE_WITH_HOOKS_SINCE: u32 = 23;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the JVM's own stubs.
    Stubs,
    /// One symbol for each compiled method.
    Methods,
    /// One for each run of instructions from one source line, named after the innermost inlined method.
    Lines,
}

/// The code up to `end`, from the previous point, was compiled from `scope`.
pub struct CodePoint {
    pub end: u64,
    pub scope: Scope,
}

pub struct Scope {
    pub method: MethodId,
    pub bytecode_index: i32,
    pub inlined: bool,
}

pub struct PerfMap {
    detail: Detail,
    file: Mutex<Option<MapFile>>,
    /// The file that the last profiler's run left.
    earlier: Mutex<Option<Fingerprint>>,
}

impl PerfMap {
    pub fn new(detail: Detail) -> Self {
        Self { detail, file: Mutex::new(None), earlier: Mutex::new(None) }
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        let methods = (self.detail != Detail::Stubs).then_some(Event::CompiledMethodLoad);
        [Event::DynamicCodeGenerated].into_iter().chain(methods)
    }

    /// Even with no file, this makes the compilers record inlining between safepoints too.
    pub fn listen(&self, jvmti: Jvmti) -> Result<()> {
        self.record_all_inlining(true);
        self.events().try_for_each(|event| jvmti.enable(event, true))
    }

    /// A JVM that reports its compiled methods does so unasked.
    fn record_all_inlining(&self, is_on: bool) {
        if self.detail == Detail::Stubs
            && let Some(flag) = unset_flag(c"DebugNonSafepoints")
        {
            flag.store(is_on, Relaxed);
        }
    }

    /// Where another tool has written a map, it fails, unless it `may_join` that one.
    pub fn start(&self, jvmti: Jvmti, may_join: bool) -> Result<()> {
        if lock(&self.file).is_some() {
            return Ok(());
        }
        self.listen(jvmti)?;
        let path = PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
        let file = match MapFile::create(path.clone(), *lock(&self.earlier)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && may_join => MapFile::join(path),
            created => created,
        };
        *lock(&self.file) = Some(file?);
        self.events().try_for_each(|event| jvmti.replay(event))
    }

    /// The file stays, because `perf report` reads it afterwards.
    pub fn stop(&self, jvmti: Jvmti) {
        self.record_all_inlining(false);
        for event in self.events() {
            let _ = jvmti.enable(event, false);
        }
        let file = lock(&self.file).take();
        if let Some(file) = file {
            *lock(&self.earlier) = file.fingerprint();
        }
    }

    pub fn add_stub(&self, name: &str, code: Range<u64>) {
        self.write(&[(code, name.to_owned())]);
    }

    pub fn add_method(&self, jvmti: Jvmti, method: MethodId, code: Range<u64>, points: &[CodePoint]) {
        let Some(is_cramped) = lock(&self.file).as_ref().map(MapFile::is_cramped) else { return };
        let Some(outer) = method_name(jvmti, method) else { return };
        let mut known = HashMap::new();
        let mut symbols: Vec<(Range<u64>, String)> = Vec::new();
        let mut start = code.start;
        for CodePoint { end, scope } in if self.detail == Detail::Lines && !is_cramped { points } else { &[] }
        {
            if *end <= start || *end > code.end {
                continue;
            }
            let (name, lines) = known.entry(scope.method).or_insert_with(|| {
                (method_name(jvmti, scope.method), jvmti.lines(scope.method).unwrap_or_default())
            });
            let mut symbol = name.as_ref().unwrap_or(&outer).clone();
            let index = i64::from(scope.bytecode_index.max(0));
            if let Some((_, line)) = lines.iter().filter(|(first, _)| *first <= index).max() {
                symbol += &format!(":{line}");
            }
            if scope.inlined {
                symbol += &format!(" inlined in {outer}");
            }
            match symbols.last_mut() {
                Some((range, last)) if *last == symbol => range.end = *end,
                _ => symbols.push((start..*end, symbol)),
            }
            start = *end;
        }
        if start < code.end {
            symbols.push((start..code.end, outer));
        }
        self.write(&symbols);
    }

    fn write(&self, symbols: &[(Range<u64>, String)]) {
        if let Some(file) = lock(&self.file).as_mut() {
            // Lack of room costs these symbols, and nothing else.
            let _ = file.append(symbols);
        }
    }
}

fn method_name(jvmti: Jvmti, method: MethodId) -> Option<String> {
    let (holder, (name, _)) = (jvmti.holder_name(method).ok()?, jvmti.name_and_descriptor(method).ok()?);
    Some(format!("{}.{name}", stable_class_name(&holder)))
}
