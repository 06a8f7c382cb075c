//! Finds where the pool's classes call the hooks. Sites are found by what the code does.

use anyhow::{Result, ensure};

use crate::classfile::{Class, Edits, Instruction, Method, Pool, op};

pub const HOOKS: &str = "java/util/concurrent/FjbpfHooks2";
pub const TASK: &str = "java/util/concurrent/ForkJoinTask";
pub const POOL: &str = "java/util/concurrent/ForkJoinPool";
pub const QUEUE: &str = "java/util/concurrent/ForkJoinPool$WorkQueue";
const TAKES: &str = "java/util/concurrent/FjbpfTakes2";
const ON_QUEUE: &str = "(Ljava/lang/Object;)V";

/// The classes that always have hooks. `FjbpfTakes2.java` says why the pool's own is not always among them.
pub fn classes(java_version: u32) -> &'static [&'static str] {
    if java_version >= 25 { &[TASK, QUEUE] } else { &[TASK, QUEUE, POOL] }
}

/// Methods in which a store to a queue's `base` is not to be reported as a take.
const NOT_TAKES: [&str; 7] = [
    "<init>",
    // The owner's own pops.
    "nextLocalTask",
    "tryRemoveAndExec",
    // Cancellation at shutdown.
    "cleanQueues",
    // Its takes are seen from `topLevelExec`, which also works for workers already inside it.
    "runWorker",
    // Their callers are patched.
    "setBaseOpaque",
    "updateBase",
];

/// Patches one of the [`classes`].
pub fn patch(name: &str, class: &mut Class, java_version: u32) -> Result<()> {
    let mut patched = 0;
    class.edit(|method, pool| {
        let mut edits = if name == TASK { task_sites(method, pool)? } else { take_sites(method, pool)? };
        if name == QUEUE && !classes(java_version).contains(&POOL) {
            helping_sites(method, pool, &mut edits)?;
        }
        patched += usize::from(!edits.is_empty());
        Ok(edits)
    })?;
    ensure!(patched >= if name == TASK { 4 } else { 1 }, "{name} is not as expected");
    Ok(())
}

/// `Task` in the descriptor stands for `ForkJoinTask`.
pub fn call(pool: &mut Pool, class: &str, hook: &str, descriptor: &str) -> Result<[u8; 3]> {
    let [high, low] = pool.add_method(class, hook, &descriptor.replace("Task", &format!("L{TASK};")))?;
    Ok([op::INVOKESTATIC, high, low])
}

fn task_sites(method: &Method, pool: &mut Pool) -> Result<Edits> {
    let mut edits = Edits::default();
    let each = |opcode| method.instructions.iter().filter(move |at| at.opcode() == opcode);
    match method.name {
        b"doExec" => {
            let status = pool.add_field(TASK, "status", "I")?;
            edits.prologue(&[op::ALOAD_0, op::ALOAD_0, op::GETFIELD, status[0], status[1]]);
            edits.prologue(&call(pool, TAKES, "starting", "(TaskI)V")?);
            let is_exec = |at: &&Instruction| {
                at.member()
                    .and_then(|index| pool.member(index).ok())
                    .is_some_and(|callee| callee.name == b"exec")
            };
            let calls: Vec<_> = each(op::INVOKEVIRTUAL).filter(is_exec).collect();
            ensure!(calls.len() == 1, "doExec does not call exec once");
            edits.replace(calls[0], &call(pool, HOOKS, "exec", "(Task)Z")?);
        }
        b"fork" => {
            edits.prologue(&[op::ALOAD_0]);
            edits.prologue(&call(pool, HOOKS, "forked", "(Task)V")?);
        }
        b"tryUnfork" => {
            let code = [&[op::ALOAD_0][..], &call(pool, HOOKS, "unforked", "(ZTask)Z")?].concat();
            edits.before_each(method, op::IRETURN, &code);
        }
        b"pollTask" => {
            let code = [&[op::DUP][..], &call(pool, TAKES, "polled", "(Task)V")?].concat();
            edits.before_each(method, op::ARETURN, &code);
        }
        _ => {}
    }
    Ok(edits)
}

/// A thief advances its victim's `base`, so the receiver of that store is the victim's queue.
fn take_sites(method: &Method, pool: &mut Pool) -> Result<Edits> {
    let mut edits = Edits::default();
    if NOT_TAKES.iter().any(|name| name.as_bytes() == method.name) {
        return Ok(edits);
    }
    if method.name == b"topLevelExec" && method.descriptor == format!("(L{TASK};I)V").as_bytes() {
        edits.prologue(&[op::ALOAD_0]);
        edits.prologue(&call(pool, TAKES, "atTopLevel", ON_QUEUE)?);
    }
    for at in method.instructions {
        let Some(member) = at.member().map(|index| pool.member(index)).transpose()? else { continue };
        let on_queue = member.class == QUEUE.as_bytes();
        // The hook follows the store: were it to overflow the stack first, the queue would be left broken.
        let (before, receiver): (&[u8], u8) = match (at.opcode(), member.name, method.name) {
            (op::PUTFIELD, b"base", _) if on_queue => (&[op::DUP2], op::POP),
            (op::INVOKEVIRTUAL, b"setBaseOpaque" | b"updateBase", _) if on_queue => (&[op::DUP2], op::POP),
            // JDK 11's queue stores its own base through a VarHandle.
            (op::INVOKEVIRTUAL, b"setOpaque", b"poll" | b"helpAsyncBlocker") => (&[], op::ALOAD_0),
            _ => continue,
        };
        let after = [&[receiver][..], &call(pool, TAKES, "took", ON_QUEUE)?].concat();
        edits.around(at, before, &after);
    }
    Ok(edits)
}

/// The queue's methods that the pool calls just before it takes a task in order to help.
fn helping_sites(method: &Method, pool: &mut Pool, edits: &mut Edits) -> Result<()> {
    let (exit, argument, hook, descriptor) = match (method.name, method.descriptor) {
        (b"tryRemoveAndExec", _) => (op::RETURN, op::ALOAD_1, "sought", "(Task)V"),
        (b"nextLocalTask", [b'(', b')', ..]) => (op::ARETURN, op::DUP, "drained", "(Task)V"),
        (b"updateBase", _) => (op::RETURN, op::ALOAD_0, "advanced", ON_QUEUE),
        _ => return Ok(()),
    };
    let code = [&[argument][..], &call(pool, TAKES, hook, descriptor)?].concat();
    edits.before_each(method, exit, &code);
    Ok(())
}
