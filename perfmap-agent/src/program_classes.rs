//! Chooses which of the program's loaded classes to replace, so that they gain or lose their hooks.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use fjbpf_common::frameworks::is_jdk_class;
use jni::Env;
use jni::objects::JClass;

use crate::jvm::{Jvmti, MethodId};
use crate::long_calls::{self, Tasks};
use crate::wishes::Wishes;

pub struct Choice<'local> {
    /// Each with its name.
    pub to_replace: Vec<(String, JClass<'local>)>,
    /// The classes that must stay as they are, each with a method of its that is in a long call.
    pub spared: BTreeMap<String, String>,
}

/// Chooses among the classes that are `patched` now, and those that should be. `task` is `ForkJoinTask`.
pub fn choose<'local>(
    env: &mut Env<'local>,
    jvmti: Jvmti,
    (wishes, patched): (&Wishes, &HashSet<String>),
    (task, tasks): (&JClass, &Tasks),
) -> Result<Choice<'local>> {
    let method_name = |method: &MethodId| jvmti.name_and_descriptor(*method).map(|(name, _)| name).ok();
    let mut candidates = Vec::new();
    for class in jvmti.loaded_classes(env)? {
        let Ok(name) = jvmti.class_name(&class) else { continue };
        let is_task = wishes.bodies && !is_jdk_class(&name) && env.is_assignable_from(&class, task)?;
        let has_hooks = patched.contains(&name);
        if !(has_hooks || is_task || wishes.may_name_method_of(&name))
            || !jvmti.is_modifiable(&class).unwrap_or(false)
        {
            continue;
        }
        // A class that is not linked yet does not show its methods, and none of them is running.
        let methods = jvmti.methods(&class).ok();
        let is_wanted = |method: String| {
            let whole_name = format!("{name}.{method}");
            is_task && method == "compute"
                || wishes.counts(&whole_name)
                || wishes.times(&whole_name).is_some()
        };
        if has_hooks || methods.as_ref().is_none_or(|all| all.iter().filter_map(method_name).any(is_wanted)) {
            candidates.push((name, class, methods.unwrap_or_default()));
        }
    }

    let methods = candidates.iter().flat_map(|(.., methods)| methods).copied().collect();
    let long = long_calls::find(env, jvmti, tasks, &methods)?;
    let mut spared = BTreeMap::new();
    for (name, _, methods) in &candidates {
        if let Some(method) = methods.iter().find(|method| long.contains(method)) {
            spared.insert(name.clone(), method_name(method).unwrap_or_default());
        }
    }
    // Classes of one name share their counts, so they are all counted or none is.
    candidates.retain(|(name, ..)| !spared.contains_key(name));
    Ok(Choice { to_replace: candidates.into_iter().map(|(name, class, _)| (name, class)).collect(), spared })
}
