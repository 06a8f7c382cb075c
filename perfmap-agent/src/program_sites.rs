//! Puts hooks in the program's own classes, which only `--exact` and `--count` ask for.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::Result;
use fjbpf_common::agent::{CountedMethod, NEVER_COUNTED, Shared};
use fjbpf_common::frameworks::is_jdk_class;
use fjbpf_common::names::matches_glob;

use crate::classfile::{Class, Edits, Method, Pool, op};
use crate::exact_sites::EXACT;
use crate::lock;
use crate::sites::call;

/// The class through which the program's classes call all hooks.
pub const GATEWAY: &str = "java/util/concurrent/FjbpfProgram2";
const CALLS: &str = "java/util/concurrent/FjbpfCalls2";
/// In classes patched.
const PRUNE_EVERY: usize = 4096;
const ACC_STATIC: u16 = 0x8;
const ACC_BRIDGE: u16 = 0x40;
const HOOK_CLASSES: [&str; 2] = ["java.util.concurrent.Fjbpf", "fjbpf.agent."];
const JDK_8_CLASS_VERSION: u16 = 52;
/// Later JDKs mark their intrinsics.
const JDK_8_INTRINSICS: [&str; 12] = [
    "java.util.Arrays.copyOf*",
    "java.util.Arrays.equals",
    "java.nio.Buffer.checkIndex",
    "java.math.BigInteger.multiplyToLen",
    "java.math.BigInteger.impl*",
    "sun.nio.cs.ISO_8859_1$Encoder.*ncodeISOArray",
    "sun.security.provider.*.implCompress*",
    "com.sun.crypto.provider.AESCrypt.*cryptBlock",
    "com.sun.crypto.provider.CipherBlockChaining.*ncrypt",
    "com.sun.crypto.provider.CipherBlockChaining.*ecrypt",
    "com.sun.crypto.provider.CounterMode.implCrypt",
    "com.sun.crypto.provider.GHASH.processBlocks",
];

#[derive(Clone, Default)]
pub struct Wishes {
    /// Direct calls of `compute()` are to be logged.
    pub bodies: bool,
    pub globs: Vec<String>,
}

impl Wishes {
    pub fn is_empty(&self) -> bool {
        !self.bodies && self.globs.is_empty()
    }

    pub fn counts(&self, class: &str, method: &str) -> bool {
        self.may_count(class)
            && self.globs.iter().any(|glob| matches_glob(glob, &format!("{class}.{method}")))
    }

    /// Whether a method of this class, named with dots, could match.
    pub fn may_count(&self, class: &str) -> bool {
        let agrees = |glob: &String| {
            let literal = glob.split('*').next().unwrap_or_default();
            class.starts_with(literal)
                || literal.strip_prefix(class).is_some_and(|rest| rest.starts_with('.'))
        };
        self.globs.iter().any(agrees)
            && !NEVER_COUNTED.iter().chain(&HOOK_CLASSES).any(|prefix| class.starts_with(prefix))
    }
}

pub struct ProgramSites {
    shared: &'static Shared,
    pub wishes: Mutex<Wishes>,
    /// The classes to restore, and whether each was here at the last pruning.
    pub patched: Mutex<HashMap<String, bool>>,
    kept: AtomicUsize,
    /// Overloads share an id.
    methods: Mutex<HashMap<String, u16>>,
}

impl ProgramSites {
    pub fn new(shared: &'static Shared) -> Self {
        Self {
            shared,
            wishes: Mutex::default(),
            patched: Mutex::default(),
            kept: AtomicUsize::new(0),
            methods: Mutex::default(),
        }
    }

    /// `name` has slashes. `None` if nothing in the class is wanted.
    pub fn patch(&self, name: &str, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let wishes = lock(&self.wishes).clone();
        if wishes.is_empty() {
            return Ok(None);
        } else if name == GATEWAY {
            return open_gateway(bytes, &wishes).map(Some);
        }
        let name = name.replace('/', ".");
        // Whether a class that is being loaded is a task cannot be told yet, so the hook asks.
        let bodies =
            wishes.bodies && !is_jdk_class(&name) && bytes.windows(9).any(|it| it == b"\0\x07compute");
        if !bodies && !wishes.may_count(&name) {
            return Ok(None);
        }
        let (mut class, mut is_changed) = (Class::parse(bytes)?, false);
        let is_for_jdk_8 = class.major_version() <= JDK_8_CLASS_VERSION;
        let unseen = class
            .methods_run_without_bytecode()?
            .into_iter()
            .map(|it| String::from_utf8_lossy(it).into_owned());
        let unseen: HashSet<_> = unseen.filter(|method| wishes.counts(&name, method)).collect();
        for method in unseen.iter() {
            self.id(format!("{name}.{method}"), false);
        }
        class.edit(|method, pool| {
            let mut edits = Edits::default();
            if method.access & ACC_BRIDGE != 0 {
                return Ok(edits);
            }
            if bodies
                && method.name == b"compute"
                && method.descriptor.starts_with(b"()")
                && method.access & ACC_STATIC == 0
            {
                log_body(method, pool, &mut edits)?;
            }
            let method_name = String::from_utf8_lossy(method.name);
            let is_intrinsic = |whole_name: &str| {
                is_for_jdk_8 && JDK_8_INTRINSICS.iter().any(|it| matches_glob(it, whole_name))
            };
            if wishes.counts(&name, &method_name)
                && !unseen.contains(&*method_name)
                && let whole_name = format!("{name}.{method_name}")
                && let Some(id) = self.id(whole_name.clone(), !is_intrinsic(&whole_name))
            {
                edits.prologue(
                    &[&[op::SIPUSH][..], &id.to_be_bytes(), &call(pool, GATEWAY, "called", "(I)V")?].concat(),
                );
            }
            is_changed |= !edits.is_empty();
            Ok(edits)
        })?;
        is_changed.then(|| lock(&self.patched).insert(name, false));
        is_changed.then(|| class.to_bytes()).transpose()
    }

    pub fn needs_pruning(&self) -> bool {
        lock(&self.patched).len() >= self.kept.load(Relaxed) + PRUNE_EVERY
    }

    /// Forgets unloaded classes. A new one stays, since it may not have finished loading.
    pub fn prune(&self, loaded: &HashSet<String>) {
        let mut patched = lock(&self.patched);
        patched.retain(|name, is_old| !std::mem::replace(is_old, true) || loaded.contains(name));
        self.kept.store(patched.len(), Relaxed);
    }

    /// `None` unless it `is_countable`, and there is room for it.
    fn id(&self, name: String, is_countable: bool) -> Option<u16> {
        let (calls, mut methods) = (&self.shared.calls, lock(&self.methods));
        let id = methods.get(&name).map_or(methods.len(), |id| usize::from(*id));
        let has_name =
            |entry: &&CountedMethod| id < methods.len() || self.shared.names.set(&entry.name, &name).is_ok();
        let Some(entry) = calls.methods.get(id).filter(has_name) else {
            self.shared.header.lost.fetch_add(1, Relaxed);
            return None;
        };
        entry.is_uncountable.fetch_or((!is_countable).into(), Relaxed);
        entry.counted_for.store(self.shared.header.owner.load(Relaxed), Release);
        methods.insert(name, id as u16);
        calls.methods_used.store(methods.len() as u32, Release);
        is_countable.then_some(id as u16)
    }
}

/// Fills in the gateway's empty methods, each with a call of the hook of the same name.
fn open_gateway(bytes: &[u8], wishes: &Wishes) -> Result<Vec<u8>> {
    let mut class = Class::parse(bytes)?;
    class.edit(|method, pool| {
        let mut edits = Edits::default();
        let (arguments, hooks): (&[u8], _) = match method.name {
            b"called" if !wishes.globs.is_empty() => (&[op::ILOAD_0], CALLS),
            b"computing" if wishes.bodies => (&[op::ALOAD_0], EXACT),
            b"computed" if wishes.bodies => (&[], EXACT),
            _ => return Ok(edits),
        };
        edits.prologue(arguments);
        edits.prologue(&call(pool, hooks, str::from_utf8(method.name)?, str::from_utf8(method.descriptor)?)?);
        Ok(edits)
    })?;
    class.to_bytes()
}

fn log_body(method: &Method, pool: &mut Pool, edits: &mut Edits) -> Result<()> {
    edits.prologue(&[op::ALOAD_0]);
    edits.prologue(&call(pool, GATEWAY, "computing", "(Ljava/lang/Object;)V")?);
    let code = call(pool, GATEWAY, "computed", "()V")?;
    edits.finally(method, &code, &[], pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_forgotten_once_it_has_been_missed_twice() {
        let sites = ProgramSites::new(crate::memory::create().unwrap());
        lock(&sites.patched).extend((0..PRUNE_EVERY).map(|number| (number.to_string(), false)));
        assert!(sites.needs_pruning());
        for left in [PRUNE_EVERY, 1] {
            sites.prune(&["7".to_owned()].into());
            assert_eq!(lock(&sites.patched).len(), left);
            assert!(!sites.needs_pruning());
        }
    }
}
