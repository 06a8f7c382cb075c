//! Names task types after the user's code, and numbers them. Equal names share an id.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::Result;
use fjbpf_common::agent::Shared;
use fjbpf_common::frameworks::is_jdk_class;
use fjbpf_common::names::{OTHER_TYPES, is_lambda_class, stable_class_name};
use jni::Env;
use jni::objects::JClass;

use crate::classfile::{Member, Pool};
use crate::jvm::{Jvmti, MethodId};
use crate::lock;

/// The type of tasks that cannot be named, or for which the table has no room.
pub const OTHER: u32 = 1;
/// How far below a stream's root task its starter is looked for.
const CALLER_DEPTH: usize = 24;
/// Method ids outlive their classes, so the cache of them is emptied at this size.
const MAX_CALLERS: usize = 16 * 1024;

pub struct TaskTypes {
    shared: &'static Shared,
    ids: Mutex<HashMap<String, u32>>,
    /// `None` for the JDK's methods.
    callers: Mutex<HashMap<MethodId, Option<u32>>>,
}

impl TaskTypes {
    pub fn new(shared: &'static Shared) -> Self {
        // The table is still empty, so there is room.
        let _ = shared.names.set(&shared.types[OTHER as usize].name, OTHER_TYPES);
        shared.header.types_used.store(OTHER + 1, Release);
        Self { shared, ids: Mutex::default(), callers: Mutex::default() }
    }

    pub fn of_class(&self, env: &mut Env, jvmti: Jvmti, class: &JClass) -> Result<u32> {
        let name = jvmti.class_name(class)?;
        if is_lambda_class(&name)
            && let Some(target) = lambda_target(jvmti, class)
        {
            return Ok(self.id(&target, ""));
        }
        let body = body_holder(env, jvmti, class)?.filter(|holder| !is_jdk_class(holder));
        Ok(self.id(stable_class_name(&name), stable_class_name(&body.unwrap_or_default())))
    }

    /// A type named after the innermost of the user's methods on this thread's stack.
    pub fn of_caller(&self, jvmti: Jvmti) -> Option<u32> {
        // One thread at a time: before JDK 23, two that ask for the ids of replaced methods can crash the JVM.
        let mut callers = lock(&self.callers);
        let stack = jvmti.stack::<CALLER_DEPTH>().ok()?;
        if callers.len() > MAX_CALLERS {
            callers.clear();
        }
        stack.into_iter().find_map(|method| {
            *callers.entry(method).or_insert_with(|| {
                let holder = jvmti.holder_name(method).ok().filter(|holder| !is_jdk_class(holder))?;
                let (name, _) = jvmti.name_and_descriptor(method).ok()?;
                Some(self.id(&format!("{}.{name}", stable_class_name(&holder)), ""))
            })
        })
    }

    fn id(&self, name: &str, body: &str) -> u32 {
        let used = &self.shared.header.types_used;
        let mut ids = lock(&self.ids);
        if let Some(&id) = ids.get(name) {
            return id;
        }
        let id = used.load(Relaxed);
        let Some(entry) = self.shared.types.get(id as usize) else { return OTHER };
        if self
            .shared
            .names
            .set(&entry.name, name)
            .and_then(|()| self.shared.names.set(&entry.body, body))
            .is_err()
        {
            return OTHER;
        }
        used.store(id + 1, Release);
        ids.insert(name.to_owned(), id);
        id
    }
}

/// The class that declares the `compute()` or `exec()` that this class's instances run.
///
/// `GetMethodID` would be shorter, but waits if another thread is still initialising the class.
fn body_holder(env: &mut Env, jvmti: Jvmti, class: &JClass) -> Result<Option<String>> {
    for method in jvmti.methods(class)? {
        let (name, descriptor) = jvmti.name_and_descriptor(method)?;
        if matches!(&*name, "compute" | "exec")
            && descriptor.starts_with("()")
            && !jvmti.is_abstract(method)?
        {
            return jvmti.class_name(class).map(Some);
        }
    }
    env.with_local_frame(4, |env| match env.get_superclass(class)? {
        Some(parent) => body_holder(env, jvmti, &parent),
        None => Ok(None),
    })
}

/// The method that a lambda's class calls, such as `Main.lambda$main$0`. The class's own name tells little.
fn lambda_target(jvmti: Jvmti, class: &JClass) -> Option<String> {
    let (bytes, count) = jvmti.constant_pool(class).ok()?;
    let pool = Pool::parse(&bytes, count).ok()?;
    let name = |member: Member| {
        let class = String::from_utf8_lossy(member.class).replace('/', ".");
        (stable_class_name(&class).to_owned(), String::from_utf8_lossy(member.name).into_owned())
    };
    // The rest of what it calls is plumbing: constructors, boxing and serialisation.
    let is_plumbing = |(class, method): &(String, String)| {
        let boxing = method == "valueOf" || method.ends_with("Value");
        is_lambda_class(class) || is_jdk_class(class) && (method == "<init>" || boxing)
    };
    let (class, method) = pool.methods().map(name).find(|callee| !is_plumbing(callee))?;
    Some(format!("{class}.{method}"))
}
