//! Defines the embedded hook classes in the JVM, fitted to its version.

use anyhow::{Context, Result};
use jni::objects::{JClass, JClassLoader};
use jni::refs::Global;
use jni::strings::JNIString;
use jni::{Env, jni_sig, jni_str};

use crate::classfile::Class;
use crate::jvm::{Jvmti, MethodId};
use crate::program_sites::GATEWAY;
use crate::sites::HOOKS;

macro_rules! classes {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".class")))),*] };
}

const NATIVES: &str = "fjbpf/agent/Natives2";
const QUEUES: &str = "java/util/concurrent/FjbpfQueues2";
const CLASSES: [(&str, &[u8]); 14] = classes![
    "fjbpf/agent/Natives2",
    "java/util/concurrent/FjbpfFields2",
    "java/util/concurrent/FjbpfSlot2",
    "java/util/concurrent/FjbpfTypes2",
    "java/util/concurrent/FjbpfRoots2",
    "java/util/concurrent/FjbpfQueues2",
    "java/util/concurrent/FjbpfTakes2",
    "java/util/concurrent/FjbpfLog2",
    "java/util/concurrent/FjbpfExact2",
    "java/util/concurrent/FjbpfCalls2",
    "java/util/concurrent/FjbpfProgram2",
    "java/util/concurrent/FjbpfOrigins2",
    "java/util/concurrent/FjbpfExecutors2",
    "java/util/concurrent/FjbpfHooks2"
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

/// Gives a class its native methods. They lead back to the whole agent, so they are handed down from its entry point.
pub type RegisterNatives = fn(&mut Env, &JClass) -> Result<()>;

/// The classes that the agent calls or replaces.
pub struct HookClasses {
    pub hooks: Global<JClass<'static>>,
    pub queues: Global<JClass<'static>>,
    pub gateway: Global<JClass<'static>>,
    /// The hook that every task runs under.
    pub exec: MethodId,
}

impl HookClasses {
    /// Defines the hook classes, and loads no class of the pool in doing so.
    pub fn define(env: &mut Env, jvmti: Jvmti, register_natives: RegisterNatives) -> Result<Self> {
        let version = jvmti.java_version()?;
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
        let find = |wanted: &str| {
            let found = defined.iter().find(|(name, _)| *name == wanted);
            found.map(|(_, class)| class).context("a class is not embedded")
        };
        let (hooks, natives) = (find(HOOKS)?, find(NATIVES)?);
        register_natives(env, natives)?;
        if version >= 9 {
            let mut module = |class| {
                env.call_method(class, jni_str!("getModule"), jni_sig!("()Ljava/lang/Module;"), &[])?.l()
            };
            jvmti.add_module_reads(&module(hooks)?, &module(natives)?)?;
        }
        let exec = env.get_static_method_id(
            hooks,
            jni_str!("exec"),
            jni_sig!("(Ljava/util/concurrent/ForkJoinTask;)Z"),
        )?;
        Ok(Self {
            hooks: env.new_global_ref(hooks)?,
            queues: env.new_global_ref(find(QUEUES)?)?,
            gateway: env.new_global_ref(find(GATEWAY)?)?,
            exec: exec.into(),
        })
    }
}
