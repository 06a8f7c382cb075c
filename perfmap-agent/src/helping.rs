//! Tells from the stack which of `ForkJoinPool`'s methods is running or joining a task, where that class is left unpatched.

use std::cell::RefCell;

use fjbpf_common::agent::Caller;

use crate::jvm::{Jvmti, MethodId};

/// The hooks' frames, `doExec` or `join`, and its caller.
const DEPTH: usize = 6;

thread_local! {
    /// Few methods call `doExec` or `join`. Those between them and here are `None`.
    static MET: RefCell<Vec<(MethodId, Option<Caller>)>> = const { RefCell::new(Vec::new()) };
}

pub fn caller(jvmti: Jvmti) -> Option<Caller> {
    let stack = jvmti.stack::<DEPTH>().ok()?;
    let find = |met: &RefCell<Vec<_>>| {
        let mut met = met.borrow_mut();
        stack.into_iter().find_map(|method| match met.iter().find(|(id, _)| *id == method) {
            Some((_, caller)) => *caller,
            None => met.push_mut((method, classify(jvmti, method))).1,
        })
    };
    MET.try_with(find).ok()?
}

fn classify(jvmti: Jvmti, method: MethodId) -> Option<Caller> {
    let (holder, (name, _)) = (jvmti.holder_name(method).ok()?, jvmti.name_and_descriptor(method).ok()?);
    match (holder.strip_prefix("java.util.concurrent."), &*name) {
        (Some("ForkJoinPool"), "helpJoin" | "helpQuiesce") => Some(Caller::Sourcing),
        (Some("ForkJoinPool"), "helpComplete") => Some(Caller::Completing),
        (Some("ForkJoinPool"), "invoke") => Some(Caller::Invoking),
        (Some("ForkJoinTask"), "doExec" | "join") => None,
        (Some(class), _) if class.starts_with("Fjbpf") => None,
        _ => (!holder.starts_with("fjbpf.")).then_some(Caller::Other),
    }
}
