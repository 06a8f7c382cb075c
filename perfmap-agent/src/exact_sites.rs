//! Finds where the pool's classes call the hooks that log every task and dependency.

use anyhow::{Result, ensure};

use crate::classfile::{Class, Edits, Method, Pool, op};
use crate::sites::{POOL, QUEUE, TASK, call};

pub const EXACT: &str = "java/util/concurrent/FjbpfExact2";
const COMPLETER: &str = "java/util/concurrent/CountedCompleter";
const FUTURE: &str = "java/util/concurrent/CompletableFuture";
const FUTURE_TASK: &str = "java/util/concurrent/FutureTask";
/// The classes that `--exact` patches, with those that always have hooks. The nested ones are the stages that wait for
/// two futures.
pub const CLASSES: [&str; 11] = [
    TASK,
    QUEUE,
    POOL,
    COMPLETER,
    FUTURE,
    FUTURE_TASK,
    "java/util/concurrent/CompletableFuture$BiApply",
    "java/util/concurrent/CompletableFuture$BiAccept",
    "java/util/concurrent/CompletableFuture$BiRun",
    "java/util/concurrent/CompletableFuture$BiRelay",
    "java/util/concurrent/CompletableFuture$UniCompose",
];
const ARRAY: &str = "[Ljava/util/concurrent/ForkJoinTask;";
const COLLECTION: &str = "java/util/Collection";

/// The methods that lower a pending count unless they find it zero.
const COUNTS_DOWN: [&[u8]; 4] =
    [b"tryComplete", b"propagateCompletion", b"firstComplete", b"decrementPendingCountUnlessZero"];

pub fn patch(name: &str, class: &mut Class) -> Result<()> {
    let mut patched = 0;
    class.edit(|method, pool| {
        let mut sites = Sites { method, pool, edits: Edits::default() };
        match name {
            TASK => sites.task()?,
            COMPLETER => sites.completer()?,
            FUTURE => sites.future()?,
            FUTURE_TASK if method.name == b"setException" => sites.first(&[], "caught", "()V")?,
            QUEUE | POOL => sites.queueing(name)?,
            _ if method.name == b"tryFire" => sites.reads_results()?,
            _ => {}
        }
        patched += usize::from(!sites.edits.is_empty());
        Ok(sites.edits)
    })?;
    // On JDK 8 a stage leaves the reading to the future's own methods.
    let least = match name {
        TASK => 16,
        _ => usize::from(!name.starts_with(FUTURE) || name == FUTURE),
    };
    ensure!(patched >= least, "{name} is not as expected");
    Ok(())
}

struct Sites<'a> {
    method: &'a Method<'a>,
    pool: &'a mut Pool,
    edits: Edits,
}

impl Sites<'_> {
    /// Code that pushes `arguments` and calls a hook.
    fn hook(&mut self, arguments: &[u8], name: &str, descriptor: &str) -> Result<Vec<u8>> {
        Ok([arguments, &call(self.pool, EXACT, name, descriptor)?].concat())
    }

    fn first(&mut self, arguments: &[u8], name: &str, descriptor: &str) -> Result<()> {
        let code = self.hook(arguments, name, descriptor)?;
        self.edits.prologue(&code);
        Ok(())
    }

    /// The whole method is the pool's time. `locals` are the classes of its first variables.
    fn pause(&mut self, locals: &[&str], arguments: &[u8], name: &str, descriptor: &str) -> Result<()> {
        self.first(&[], "pausing", "()V")?;
        let code = self.hook(arguments, name, descriptor)?;
        self.edits.finally(self.method, &code, locals, self.pool)
    }

    fn before_returns(&mut self, opcode: u8, arguments: &[u8], name: &str, descriptor: &str) -> Result<()> {
        let code = self.hook(arguments, name, descriptor)?;
        self.edits.before_each(self.method, opcode, &code);
        Ok(())
    }

    fn calls(&self, name: &str) -> bool {
        self.method.uses_of(name, self.pool).next().is_some()
    }

    /// `code` follows each read of the field, with the field's holder beneath the value.
    fn after_reads(&mut self, field: &str, code: &[u8]) {
        for at in self.method.uses_of(field, self.pool).filter(|at| at.opcode() == op::GETFIELD) {
            self.edits.around(at, &[op::DUP], code);
        }
    }

    fn reads_results(&mut self) -> Result<()> {
        let code = self.hook(&[], "read", "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;")?;
        self.after_reads("result", &code);
        Ok(())
    }

    fn future(&mut self) -> Result<()> {
        match str::from_utf8(self.method.name)? {
            "join" | "get" => self.pause(&[FUTURE], &[op::ALOAD_0], "awaited", "(Ljava/lang/Object;)V"),
            "completeNull" | "completeValue" | "completeThrowable" | "completeRelay" | "internalComplete" => {
                // With two arguments, it passes an earlier stage's exception on.
                if self.method.descriptor == b"(Ljava/lang/Throwable;)Z" {
                    self.first(&[], "caught", "()V")?;
                }
                self.first(&[op::ALOAD_0], "settling", "(Ljava/lang/Object;)V")
            }
            // These only look whether a stage is still to be waited for.
            "unipush" | "bipush" => Ok(()),
            name if ["uni", "bi", "andTree"].iter().any(|start| name.starts_with(start)) => {
                self.reads_results()
            }
            _ => Ok(()),
        }
    }

    fn task(&mut self) -> Result<()> {
        const THIS: &[u8] = &[op::ALOAD_0];
        match str::from_utf8(self.method.name)? {
            "fork" => self.first(&[], "forking", "()V"),
            "join" | "get" | "quietlyJoin" | "quietlyJoinUninterruptibly" => {
                self.pause(&[TASK], THIS, "joined", "(Task)V")
            }
            "invoke" | "quietlyInvoke" => self.pause(&[TASK], THIS, "invoked", "(Task)V"),
            // What the pool's invokeAll waits with, in place of quietlyJoin.
            name if name.contains("PoolInvoke") => self.pause(&[TASK], THIS, "joined", "(Task)V"),
            "invokeAll" => match self.method.descriptor {
                [b'(', b'[', ..] => self.pause(&[ARRAY], THIS, "invokedArray", "([Task)V"),
                [.., b'V'] => {
                    self.pause(&[TASK, TASK], &[op::ALOAD_0, op::ALOAD_1], "invokedPair", "(TaskTask)V")
                }
                _ => self.pause(&[COLLECTION], THIS, "invokedList", "(Ljava/util/Collection;)V"),
            },
            "helpQuiesce" => self.pause(&[], &[], "quiet", "()V"),
            "cancel" if self.calls("trySetCancelled") => Ok(()),
            "tryUnfork" => self.before_returns(op::IRETURN, THIS, "unforked", "(ZTask)Z"),
            "pollTask" | "pollNextLocalTask" | "pollSubmission" => {
                self.before_returns(op::ARETURN, &[op::DUP], "polled", "(Task)V")
            }
            "reinitialize" => self.first(THIS, "reinitializing", "(Task)V"),
            "complete"
            | "quietlyComplete"
            | "cancel"
            | "trySetCancelled"
            | "trySetThrown"
            | "recordExceptionalCompletion" => self.first(THIS, "completing", "(Task)V"),
            _ => Ok(()),
        }
    }

    fn completer(&mut self) -> Result<()> {
        match self.method.name {
            b"addToPendingCount" => self.first(&[op::ALOAD_0, op::ILOAD_1], "adding", "(TaskI)V"),
            b"compareAndSetPendingCount" => {
                self.first(&[op::ALOAD_0, op::ILOAD_1, op::ILOAD_2], "setting", "(TaskII)V")
            }
            b"helpComplete" => self.pause(&[], &[], "resuming", "()V"),
            name if COUNTS_DOWN.contains(&name) => {
                let code = self.hook(&[], "pending", "(TaskI)I")?;
                self.after_reads("pending", &code);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Every task is queued by exactly one of `push` and `externalPush`.
    fn queueing(&mut self, class: &str) -> Result<()> {
        match (class, self.method.name) {
            (QUEUE, b"push") | (POOL, b"externalPush") => {
                self.first(&[op::ALOAD_1], "spawning", "(Task)V")?;
                let code = self.hook(&[], "resuming", "()V")?;
                let rejected =
                    self.hook(&[op::DUP, op::ALOAD_1], "rejected", "(Ljava/lang/Throwable;Task)V")?;
                self.edits.on_exit(self.method, [&code, &rejected], &[class, TASK], self.pool)
            }
            (POOL, b"awaitQuiescence") => self.pause(&[], &[], "quiet", "()V"),
            (POOL, b"invoke") => self.pause(&[POOL, TASK], &[op::ALOAD_1], "invoked", "(Task)V"),
            _ => Ok(()),
        }
    }
}
