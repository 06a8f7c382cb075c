//! Finds where the JDK's classes call the hooks that carry a task's origin along.

use anyhow::{Result, ensure};

use crate::classfile::{Class, Edits, Instruction, Method, Pool, op};
use crate::sites::{POOL, QUEUE, call};

const HOOKS: &str = "java/util/concurrent/FjbpfOrigins2";
const ON_TASK: &str = "(Ljava/lang/Object;)V";

/// The tasks that are submitted by being made, and that run themselves.
const SELF_RUNNING: [&str; 3] = [
    "java/util/concurrent/FutureTask",
    "java/util/concurrent/CompletableFuture$AsyncSupply",
    "java/util/concurrent/CompletableFuture$AsyncRun",
];
const FUTURE: &str = "java/util/concurrent/CompletableFuture";
/// These run stages.
const FIRING: [&str; 3] = [
    FUTURE,
    "java/util/concurrent/CompletableFuture$Completion",
    "java/util/concurrent/CompletableFuture$CoCompletion",
];

pub fn classes() -> impl Iterator<Item = &'static str> {
    [QUEUE, POOL].into_iter().chain(SELF_RUNNING).chain(FIRING)
}

pub fn patch(name: &str, class: &mut Class) -> Result<()> {
    let mut patched = 0;
    class.edit(|method, pool| {
        let edits = sites(name, method, pool)?;
        patched += usize::from(!edits.is_empty());
        Ok(edits)
    })?;
    // From JDK 19 on, the pool leaves all pushing to its queues.
    ensure!(patched > 0 || name == POOL, "{name} is not as expected");
    Ok(())
}

fn sites(class: &str, method: &Method, pool: &mut Pool) -> Result<Edits> {
    let mut edits = Edits::default();
    let hook = |pool: &mut Pool, arguments: &[u8], name, descriptor| {
        anyhow::Ok([arguments, &call(pool, HOOKS, name, descriptor)?].concat())
    };
    match (class, method.name) {
        (QUEUE, b"push") | (POOL, b"externalPush") => {
            edits.prologue(&hook(pool, &[op::ALOAD_1], "pushed", "(Task)V")?)
        }
        (_, b"<init>") if SELF_RUNNING.contains(&class) => {
            edits.before_each(method, op::RETURN, &hook(pool, &[op::ALOAD_0], "made", ON_TASK)?)
        }
        (_, b"run" | b"runAndReset") if SELF_RUNNING.contains(&class) => {
            edits.prologue(&hook(pool, &[op::ALOAD_0], "entering", ON_TASK)?);
            let left = hook(pool, &[], "left", "()V")?;
            edits.finally(method, &left, &[], pool)?;
        }
        (_, b"postComplete" | b"run" | b"exec" | b"tryFire") if FIRING.contains(&class) => {
            // The stage lies below the call's one argument.
            let (entering, left) =
                (hook(pool, &[op::DUP2, op::POP], "entering", ON_TASK)?, hook(pool, &[], "left", "()V")?);
            for at in method.uses_of("tryFire", pool) {
                edits.around(at, &entering, &left);
            }
        }
        (FUTURE, _) => {
            // The new stage is left on the operand stack.
            let made = hook(pool, &[op::DUP], "made", ON_TASK)?;
            for at in method.uses_of("<init>", pool).filter(|at| makes_stage(at, pool)) {
                edits.around(at, &[], &made);
            }
        }
        _ => {}
    }
    Ok(edits)
}

/// Whether it calls the constructor of a stage that has code of the program's. Such a stage is submitted by being made too.
fn makes_stage(call: &Instruction, pool: &Pool) -> bool {
    let Some(constructor) = call.member().and_then(|index| pool.member(index).ok()) else { return false };
    let [class, descriptor] = [constructor.class, constructor.descriptor].map(String::from_utf8_lossy);
    ["$Uni", "$Bi", "$Or"]
        .iter()
        .any(|kind| class.strip_prefix(FUTURE).is_some_and(|it| it.starts_with(kind)))
        && ["Ljava/util/function/", "Ljava/lang/Runnable;"].iter().any(|code| descriptor.contains(code))
}
