//! Puts hooks in the program's own classes, which only `--exact`, `--count` and `--trace` ask for.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use fjbpf_common::agent::Shared;
use fjbpf_common::frameworks::is_jdk_class;
use fjbpf_common::names::matches_glob;

use crate::classfile::{Class, Edits, Method, Pool, op};
use crate::exact_sites::EXACT;
use crate::lock;
use crate::method_ids::MethodIds;
use crate::sites::call;
use crate::slow_calls::SlowCalls;
use crate::wishes::Wishes;

/// The class through which the program's classes call all hooks.
pub const GATEWAY: &str = "java/util/concurrent/FjbpfProgram2";
const CALLS: &str = "java/util/concurrent/FjbpfCalls2";
/// In classes patched.
const PRUNE_EVERY: usize = 4096;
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

pub struct ProgramSites {
    pub wishes: Mutex<Wishes>,
    /// The classes to restore, and whether each was here at the last pruning.
    pub patched: Mutex<HashMap<String, bool>>,
    kept: AtomicUsize,
    counted: MethodIds,
    timed: MethodIds,
    pub slow_calls: SlowCalls,
}

impl ProgramSites {
    pub fn new(shared: &'static Shared) -> Self {
        Self {
            wishes: Mutex::default(),
            patched: Mutex::default(),
            kept: AtomicUsize::new(0),
            counted: MethodIds::new(shared, &shared.calls.methods, &shared.calls.methods_used),
            timed: MethodIds::new(shared, &shared.timings.methods, &shared.timings.methods_used),
            slow_calls: SlowCalls::new(&shared.timings),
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
        if !bodies && !wishes.may_name_method_of(&name) {
            return Ok(None);
        }
        let (mut class, mut is_changed) = (Class::parse(bytes)?, false);
        let is_for_jdk_8 = class.major_version() <= JDK_8_CLASS_VERSION;
        let unseen = class
            .methods_run_without_bytecode()?
            .into_iter()
            .map(|it| String::from_utf8_lossy(it).into_owned());
        let unseen: HashSet<_> = unseen.map(|method| format!("{name}.{method}")).collect();
        let can_be_hooked = |method: &str| {
            let is_intrinsic = is_for_jdk_8 && JDK_8_INTRINSICS.iter().any(|it| matches_glob(it, method));
            !unseen.contains(method) && !is_intrinsic
        };
        let counted =
            |method: &str| wishes.counts(method).then(|| self.counted.of(method, can_be_hooked(method)))?;
        let timed = |method: &str| {
            let given = wishes.times(method)?;
            self.timed
                .of(method, can_be_hooked(method))
                .inspect(|id| self.slow_calls.begin((*id).into(), given))
        };
        // A native method has no code to edit, and must be listed all the same.
        for method in &unseen {
            let _ = (counted(method), timed(method));
        }
        let whole_name = |method: &Method| {
            (!method.is_bridge()).then(|| format!("{name}.{}", String::from_utf8_lossy(method.name)))
        };
        let with_id = |id: u16, hook: [u8; 3]| [&[op::SIPUSH][..], &id.to_be_bytes(), &hook].concat();
        class.edit(|method, pool| {
            let mut edits = Edits::default();
            let is_body = method.name == b"compute" && method.descriptor.starts_with(b"()");
            if bodies && is_body && !method.is_static() && !method.is_bridge() {
                log_body(method, pool, &mut edits)?;
            }
            if let Some(id) = whole_name(method).and_then(|it| counted(&it)) {
                edits.prologue(&with_id(id, call(pool, GATEWAY, "called", "(I)V")?));
            }
            is_changed |= !edits.is_empty();
            Ok(edits)
        })?;
        // One set of edits has room for only one handler.
        class.edit(|method, pool| {
            let mut edits = Edits::default();
            if let Some(id) = whole_name(method).and_then(|it| timed(&it)) {
                let end = with_id(id, call(pool, GATEWAY, "ended", "(JI)V")?);
                edits.carry_long(method, [&call(pool, GATEWAY, "began", "()J")?, &end], pool)?;
                is_changed = true;
            }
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
}

/// Fills in the gateway's empty methods, each with a call of the hook of the same name.
fn open_gateway(bytes: &[u8], wishes: &Wishes) -> Result<Vec<u8>> {
    let mut class = Class::parse(bytes)?;
    class.edit(|method, pool| {
        let mut edits = Edits::default();
        let (arguments, hooks): (&[u8], _) = match method.name {
            b"began" if wishes.has_timed() => {
                edits.replace(&method.instructions[0], &call(pool, CALLS, "began", "()J")?);
                return Ok(edits);
            }
            b"ended" if wishes.has_timed() => (&[op::LLOAD_0, op::ILOAD_2], CALLS),
            b"called" if wishes.has_counted() => (&[op::ILOAD_0], CALLS),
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
