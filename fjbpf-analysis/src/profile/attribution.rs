//! Decides whose work a sample is.
//!
//! A sample belongs to the innermost task body on its stack, however that body was started, unless pool
//! code lies above it. The stack names the class that declares the body. The agent's slot adds what the
//! stack cannot tell: which subclass is running an inherited body, and what is inside an adapter.

use std::borrow::Cow;

use fjbpf_common::frameworks::{Meaning, class_and_method, is_jdk_class};
use fjbpf_model::event::{FrameKind, Role};

use super::stacks::Classified;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner<T> {
    Task(T),
    /// Forking, joining and the like.
    Pool,
    /// The agent's.
    Hooks,
    /// The pool's code too, but looking for work or about to wait for it.
    Scanning,
    Neither,
}

impl<T> Owner<T> {
    pub fn task(self) -> Option<T> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    pub fn is_pools(&self) -> bool {
        matches!(self, Self::Pool | Self::Hooks | Self::Scanning)
    }

    pub fn as_ref(&self) -> Owner<&T> {
        match self {
            Self::Task(task) => Owner::Task(task),
            Self::Pool => Owner::Pool,
            Self::Hooks => Owner::Hooks,
            Self::Scanning => Owner::Scanning,
            Self::Neither => Owner::Neither,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Owner<U> {
        match self {
            Self::Task(task) => Owner::Task(change(task)),
            Self::Pool => Owner::Pool,
            Self::Hooks => Owner::Hooks,
            Self::Scanning => Owner::Scanning,
            Self::Neither => Owner::Neither,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Attribution<T> {
    pub owner: Owner<T>,
    /// The program called the task's `compute()` itself.
    pub is_direct: bool,
    /// Nothing told which of the types that share that `compute()` it was called on.
    pub is_guess: bool,
    /// The task is not a fork/join pool's. It may be a loop that waits for work itself.
    pub is_executors: bool,
}

impl<T> From<Owner<T>> for Attribution<T> {
    fn from(owner: Owner<T>) -> Self {
        Self { owner, is_direct: false, is_guess: false, is_executors: false }
    }
}

/// A task type that the thread's slot named.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub name: &'a str,
    pub body: Option<&'a str>,
}

/// With `through_pool`, the pool's code above a body is that task's too.
pub fn attribute<'a>(
    leaf_to_root: impl Iterator<Item = &'a Classified>,
    executing: Option<Slot<'a>>,
    unforked: Option<Slot<'a>>,
    through_pool: bool,
) -> Attribution<Cow<'a, str>> {
    let mut frames = leaf_to_root.filter(|frame| frame.kind.is_java() || frame.kind == FrameKind::Gap);
    let mut above: Vec<&Classified> = Vec::new();
    // Pool code also calls back, as with `onCompletion` and `ManagedBlocker`, and that is the task's work.
    let mut called_back = through_pool;
    while let Some(frame) = frames.next() {
        let is_body = frame.role == Some(Role::Body);
        if frame.kind == FrameKind::Gap {
            return executing.map_or(Owner::Neither, |slot| Owner::Task(slot.name.into())).into();
        } else if is_body && frame.is(Meaning::FRAMEWORK) {
            return in_framework_body(frame, &above, executing).into();
        } else if is_body {
            let caller = frames.find(|caller| caller.role != Some(Role::Bridge));
            let is_from_pool =
                |it: &Classified| it.is(Meaning::JDK) && it.is(Meaning::EXEC | Meaning::EXECUTION);
            let direct = caller.is_some_and(|caller| !is_from_pool(caller));
            return in_user_body(class_of(frame), direct, &above, executing, unforked);
        } else if frame.is(Meaning::HOOK) && !through_pool {
            return Owner::Hooks.into();
        } else if frame.is(Meaning::POOL) && !called_back {
            let mut pools = std::iter::once(frame).chain(frames).take_while(|frame| frame.role.is_none());
            let innermost = pools.find(|frame| frame.is(Meaning::SCAN | Meaning::QUEUE_OR_RUN));
            let is_scanning = innermost.is_some_and(|frame| frame.is(Meaning::SCAN));
            return if is_scanning { Owner::Scanning } else { Owner::Pool }.into();
        } else if frame.is(Meaning::RUNS_TASKS)
            && let Some(slot) = executing
        {
            return Attribution { is_executors: true, ..Owner::Task(slot.name.into()).into() };
        }
        called_back |= !frame.is(Meaning::JDK) || frame.is(Meaning::COMPLETION_CALLBACK);
        above.push(frame);
    }
    Owner::Neither.into()
}

fn class_of(frame: &Classified) -> &str {
    class_and_method(&frame.name).0
}

fn in_user_body<'a>(
    class: &'a str,
    direct: bool,
    above: &[&'a Classified],
    executing: Option<Slot<'a>>,
    unforked: Option<Slot<'a>>,
) -> Attribution<Cow<'a, str>> {
    let with_this_body =
        |slot: Option<Slot<'a>>| slot.filter(|slot| slot.body == Some(class)).map(|slot| slot.name);
    // An inherited body that calls into a subclass gives its task's class away.
    let subclass = || {
        let extends_it = |frame: &&&Classified| matches!(&frame.role, Some(Role::Extends(all)) if all.iter().any(|it| it == class));
        above.iter().rev().find(extends_it).map(|frame| class_of(frame))
    };
    let known = if direct {
        subclass().or(with_this_body(unforked))
    } else {
        with_this_body(executing).or_else(subclass)
    };
    let name = known.or(with_this_body(executing)).unwrap_or(class);
    Attribution {
        owner: Owner::Task(name.into()),
        is_direct: direct,
        is_guess: direct && known.is_none(),
        is_executors: false,
    }
}

/// An adapter, a future, a stream or a library's task, or the `exec()` that is about to call a user's `compute()`.
fn in_framework_body<'a>(
    body: &'a Classified,
    above: &[&'a Classified],
    executing: Option<Slot<'a>>,
) -> Owner<Cow<'a, str>> {
    let executing_type = executing.map(|it| it.name.into());
    if body.is(Meaning::CALLS_COMPUTE) {
        return executing_type.map_or(Owner::Pool, Owner::Task);
    }
    let labelled = executing.filter(|slot| slot.body.is_none() && !is_jdk_class(slot.name));
    // The agent names a stream by the method that starts it, which is nearly always where its lambdas are written.
    let is_stream = body.is(Meaning::STREAM);
    let from_stack = || {
        let code = wrapped_code(above)?;
        Some(enclosing_method(code).filter(|_| is_stream).map_or(code.into(), Cow::Owned))
    };
    Owner::Task(
        labelled
            .map(|slot| slot.name.into())
            .or_else(from_stack)
            .or(executing_type)
            .unwrap_or(class_of(body).into()),
    )
}

/// The task type of a virtual thread, from a stack that has only its own frames.
pub fn code_of_virtual_thread<'a>(leaf_to_root: impl Iterator<Item = &'a Classified>) -> Option<&'a str> {
    let frames: Vec<_> =
        leaf_to_root.filter(|frame| frame.kind.is_java() || frame.kind == FrameKind::Gap).collect();
    wrapped_code(&frames).filter(|_| frames.last().is_some_and(|root| root.kind != FrameKind::Gap))
}

/// `Main.run` for `Main.lambda$run$0`.
fn enclosing_method(lambda: &str) -> Option<String> {
    let (class, method) = lambda.rsplit_once(".lambda$")?;
    Some(match method.rsplit_once('$')?.0 {
        // That is javac 8's name for a lambda within a lambda.
        "null" => return None,
        "static" => format!("{class}.<clinit>"),
        "new" => format!("{class}.<init>"),
        method => format!("{class}.{method}"),
    })
}

/// Names the first of the user's code above an adapter as the agent would: a lambda by its method, and an
/// object by its class.
fn wrapped_code<'a>(above: &[&'a Classified]) -> Option<&'a str> {
    let mut through_lambda = false;
    for frame in above.iter().rev().filter(|frame| !frame.is(Meaning::FRAMEWORK)) {
        if !frame.is(Meaning::LAMBDA) {
            return Some(if through_lambda { &frame.name } else { class_of(frame) });
        }
        through_lambda = true;
    }
    None
}

#[cfg(test)]
mod tests {
    use fjbpf_model::testing::frames;

    use super::*;
    use crate::profile::stacks::classify_all;

    const RUN: &str = "c.ForkJoinWorkerThread.run c.ForkJoinTask.doExec";

    fn check(stack: &str, executing: Option<Slot>, unforked: Option<Slot>, expected: Owner<&str>) {
        let frames = classify_all(frames(&format!("{RUN} {stack}")));
        let found = attribute(frames.iter().rev(), executing, unforked, false);
        assert_eq!(found.owner, expected.map(Cow::from), "{stack}");
    }

    fn slot<'a>(name: &'a str, body: &'a str) -> Option<Slot<'a>> {
        Some(Slot { name, body: Some(body).filter(|body| !body.is_empty()) })
    }

    #[test]
    fn the_innermost_body_wins_even_when_called_directly() {
        check(
            "*c.RecursiveAction.exec *A.compute *B.compute Util.spin",
            slot("A", "A"),
            None,
            Owner::Task("B"),
        );
        check("*c.RecursiveAction.exec *A.compute Util.spin", None, None, Owner::Task("A"));
    }

    #[test]
    fn pool_code_above_a_body_is_overhead_unless_it_calls_back() {
        check("*c.RecursiveAction.exec *A.compute c.ForkJoinTask.fork", slot("A", "A"), None, Owner::Pool);
        check(
            "*c.CountedCompleter.exec *A.compute c.CountedCompleter.tryComplete A.onCompletion",
            None,
            None,
            Owner::Task("A"),
        );
        check(
            "*c.RecursiveAction.exec *A.compute B.<init> c.ForkJoinTask.<init>",
            None,
            None,
            Owner::Task("A"),
        );
    }

    #[test]
    fn looking_for_work_is_told_from_running_what_was_found() {
        let joining = "*A.compute c.ForkJoinTask.join c.ForkJoinTask.awaitDone c.ForkJoinPool.helpJoin";
        check(&format!("{joining} c.ForkJoinPool.signalWork"), None, None, Owner::Scanning);
        check(&format!("{joining} c.ForkJoinTask.doExec c.ForkJoinTask.setDone"), None, None, Owner::Pool);
    }

    #[test]
    fn a_users_method_that_is_named_like_the_pools_does_not_make_its_callees_scanning() {
        let frames = classify_all(frames("M.main M.scan c.ForkJoinPool.invoke c.ForkJoinPool.signalWork"));
        assert_eq!(attribute(frames.iter().rev(), None, None, false).owner, Owner::Pool);
    }

    #[test]
    fn an_inherited_body_belongs_to_the_subclass() {
        let (heavy, light) = (slot("Heavy", "Base"), slot("Light", "Base"));
        check("*c.RecursiveTask.exec =Base.compute *Base.compute", heavy, light, Owner::Task("Heavy"));
        check("*c.RecursiveAction.exec *Base.compute *Base.compute", heavy, light, Owner::Task("Light"));
        check(
            "*c.RecursiveAction.exec *Base.compute *Base.compute Light.work<Base",
            heavy,
            None,
            Owner::Task("Light"),
        );
        check("*c.RecursiveAction.exec *Base.compute", None, None, Owner::Task("Base"));
    }

    #[test]
    fn adapters_are_named_after_the_code_inside() {
        let adapter = "*c.ForkJoinTask$AdaptedRunnable.exec";
        let lambda = format!("{adapter} M$$Lambda.run M.lambda$main$0 Util.spin");
        check(&lambda, None, None, Owner::Task("M.lambda$main$0"));
        check(&lambda, slot("M.sum", ""), None, Owner::Task("M.sum"));
        check(&format!("{adapter} M$Job.run Util.spin"), None, None, Owner::Task("M$Job"));
        let stream = "*java.util.stream.AbstractTask.compute M$$Lambda.accept M.lambda$sum$3 Util.spin";
        check(stream, None, None, Owner::Task("M.sum"));
        let mailbox =
            "*akka.dispatch.Mailbox.exec akka.actor.ActorCell.invoke scala.Function1.apply M$Actor.receive";
        check(mailbox, None, None, Owner::Task("M$Actor"));
        check("*akka.dispatch.Mailbox.exec", slot("M$Actor", ""), None, Owner::Task("M$Actor"));
    }
}
