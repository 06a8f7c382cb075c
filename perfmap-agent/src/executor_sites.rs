//! Finds where executors' classes call the hooks that time and label their tasks.
//!
//! A worker never leaves its loop, and so goes on running that method's old code. The hooks are in the methods that it calls.

use anyhow::{Result, ensure};
use fjbpf_common::frameworks::Hooked;

use crate::classfile::{Class, Edits, Method, Pool, op};
use crate::sites::call;

const HOOKS: &str = "java/util/concurrent/FjbpfExecutors2";
const RUNNABLE: &str = "java/lang/Runnable";
const TAKES_TASK: &[u8] = b"(Ljava/lang/Runnable;)V";
const ON_TWO: &str = "(Ljava/lang/Object;Ljava/lang/Object;)V";
const THIS_AND_TASK: &[u8] = &[op::ALOAD_0, op::ALOAD_1];
/// With the task on the operand stack.
const TASK_AND_THIS: &[u8] = &[op::DUP, op::ALOAD_0];
const ACC_STATIC: u16 = 0x8;

pub fn patch(name: &str, way: Hooked, class: &mut Class) -> Result<()> {
    let mut patched = 0;
    class.edit(|method, pool| {
        let mut sites = Sites { class: name, method, pool, edits: Edits::default() };
        if method.access & ACC_STATIC == 0 {
            sites.find(way)?;
        }
        patched += usize::from(!sites.edits.is_empty());
        Ok(sites.edits)
    })?;
    ensure!(patched >= 2, "{name} is not as expected");
    Ok(())
}

struct Sites<'a> {
    class: &'a str,
    method: &'a Method<'a>,
    pool: &'a mut Pool,
    edits: Edits,
}

impl Sites<'_> {
    fn find(&mut self, way: Hooked) -> Result<()> {
        use Hooked::{JdkPool, JettyPool, NettyLoop, TomcatPool, Worker};
        match (way, str::from_utf8(self.method.name)?, self.method.descriptor) {
            (JdkPool, "execute", TAKES_TASK) | (NettyLoop, "offerTask", _) => {
                self.first(THIS_AND_TASK, "submitted", ON_TWO)
            }
            (JdkPool | NettyLoop, "reject", TAKES_TASK) => self.first(THIS_AND_TASK, "rejected", ON_TWO),
            (TomcatPool | JettyPool, "execute", TAKES_TASK) => {
                self.first(THIS_AND_TASK, "submitted", ON_TWO)?;
                let rejected = self.hook(THIS_AND_TASK, "rejected", ON_TWO)?;
                self.edits.on_exit(self.method, [&[], &rejected], &[self.class, RUNNABLE], self.pool)
            }
            (JdkPool | TomcatPool, "remove", _) | (NettyLoop, "removeTask", _) => self.before_returns(
                op::IRETURN,
                THIS_AND_TASK,
                "removed",
                "(ZLjava/lang/Object;Ljava/lang/Object;)Z",
            ),
            (JdkPool | TomcatPool, "getTask", _) | (NettyLoop, "takeTask", _) => {
                self.first(&[], "done", "()V")?;
                self.before_returns(op::ARETURN, TASK_AND_THIS, "taken", ON_TWO)
            }
            (Worker, "run", b"()V") => {
                let arguments = [self.field("firstTask", RUNNABLE)?, self.executor_of_worker()?].concat();
                self.first(&arguments, "taken", ON_TWO)
            }
            (Worker, "lock", b"()V") => {
                let executor = self.executor_of_worker()?;
                self.first(&executor, "starting", "(Ljava/lang/Object;)V")
            }
            (JettyPool, "runJob", TAKES_TASK) => {
                self.first(&[op::ALOAD_1, op::ALOAD_0], "taken", ON_TWO)?;
                let done = self.hook(&[], "done", "()V")?;
                self.edits.finally(self.method, &done, &[], self.pool)
            }
            (NettyLoop, "runAllTasks" | "runAllTasksFrom", _) => self.around_calls("safeExecute"),
            _ => Ok(()),
        }
    }

    /// Code that pushes `arguments` and calls a hook.
    fn hook(&mut self, arguments: &[u8], name: &str, descriptor: &str) -> Result<Vec<u8>> {
        Ok([arguments, &call(self.pool, HOOKS, name, descriptor)?].concat())
    }

    fn first(&mut self, arguments: &[u8], name: &str, descriptor: &str) -> Result<()> {
        let code = self.hook(arguments, name, descriptor)?;
        self.edits.prologue(&code);
        Ok(())
    }

    fn before_returns(&mut self, opcode: u8, arguments: &[u8], name: &str, descriptor: &str) -> Result<()> {
        let code = self.hook(arguments, name, descriptor)?;
        self.edits.before_each(self.method, opcode, &code);
        Ok(())
    }

    /// Each call of that static method runs the task that it is given.
    fn around_calls(&mut self, callee: &str) -> Result<()> {
        let (taken, done) = (self.hook(TASK_AND_THIS, "taken", ON_TWO)?, self.hook(&[], "done", "()V")?);
        for at in self.method.uses_of(callee, self.pool).filter(|at| at.opcode() == op::INVOKESTATIC) {
            self.edits.around(at, &taken, &done);
        }
        Ok(())
    }

    /// Code that pushes a field of this object. A copy of the class that lacks it must get no hooks.
    fn field(&mut self, name: &str, class: &str) -> Result<Vec<u8>> {
        ensure!(self.pool.names_member(self.class, name), "{} has no field {name}", self.class);
        let [high, low] = self.pool.add_field(self.class, name, &format!("L{class};"))?;
        Ok(vec![op::ALOAD_0, op::GETFIELD, high, low])
    }

    fn executor_of_worker(&mut self) -> Result<Vec<u8>> {
        self.field("this$0", self.class.trim_end_matches("$Worker"))
    }
}
