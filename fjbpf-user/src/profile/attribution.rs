//! Decides whose work a sample is.
//!
//! A sample belongs to the innermost task body on its stack, however that body was started, unless pool
//! code lies above it. The stack names the class that declares the body. The agent's slot adds what the
//! stack cannot tell: which subclass is running an inherited body, and what is inside an adapter.

use fjbpf_common::names::{is_framework_class, is_jdk_class, is_lambda_class};

use crate::event::{Frame, FrameKind, Role};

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

/// The pool's methods that look for a task, on one JDK or another.
const SCANS: [&str; 12] = [
    "runWorker",
    "scan",
    "awaitWork",
    "deactivate",
    "awaitJoin",
    "helpJoin",
    "helpStealer",
    "helpComplete",
    "helpQuiesce",
    "helpQuiescePool",
    "tryCompensate",
    "awaitDone",
];
/// Those that run one that they have found.
const RUNS: [&str; 7] =
    ["doExec", "topLevelExec", "runTask", "fork", "tryRemove", "tryRemoveAndExec", "tryUnpush"];

/// A task type that the thread's slot named.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub name: &'a str,
    pub body: Option<&'a str>,
}

/// With `through_pool`, the pool's code above a body is that task's too.
pub fn owner<'a>(
    leaf_to_root: impl Iterator<Item = &'a Frame>,
    executing: Option<Slot<'a>>,
    unforked: Option<Slot<'a>>,
    through_pool: bool,
) -> Owner<&'a str> {
    let mut frames = leaf_to_root.filter(|frame| frame.kind.is_java() || frame.kind == FrameKind::Gap);
    let mut above: Vec<&Frame> = Vec::new();
    // Pool code also calls back, as with `onCompletion` and `ManagedBlocker`, and that is the task's work.
    let mut called_back = through_pool;
    while let Some(frame) = frames.next() {
        let (class, method) = split(frame);
        if frame.kind == FrameKind::Gap {
            return executing.map_or(Owner::Neither, |slot| Owner::Task(slot.name));
        } else if frame.role == Some(Role::Body) && is_framework_class(class) {
            return in_framework_body(class, &above, executing);
        } else if frame.role == Some(Role::Body) {
            let caller = frames.find(|caller| caller.role != Some(Role::Bridge));
            let direct = caller.is_some_and(|caller| !is_jdk_class(split(caller).0) || !is_exec(caller));
            return Owner::Task(in_user_body(class, direct, &above, executing, unforked));
        } else if class.starts_with("java.util.concurrent.Fjbpf") && !through_pool {
            return Owner::Hooks;
        } else if is_pool_code(class, method) && !called_back {
            let pools = std::iter::once(frame).chain(frames).take_while(|frame| frame.role.is_none());
            let telling =
                pools.map(|frame| split(frame).1).find(|name| SCANS.contains(name) || RUNS.contains(name));
            return if telling.is_some_and(|name| SCANS.contains(&name)) {
                Owner::Scanning
            } else {
                Owner::Pool
            };
        }
        called_back |= !is_jdk_class(class) || method == "onCompletion";
        above.push(frame);
    }
    Owner::Neither
}

pub fn split(frame: &Frame) -> (&str, &str) {
    frame.name.rsplit_once('.').unwrap_or(("", &frame.name))
}

fn is_exec(frame: &Frame) -> bool {
    matches!(split(frame).1, "exec" | "doExec")
}

fn is_pool_code(class: &str, method: &str) -> bool {
    match class.strip_prefix("java.util.concurrent.") {
        Some("ForkJoinTask" | "CountedCompleter") => method != "<init>",
        Some(class) => ["ForkJoinPool", "ForkJoinWorkerThread"].iter().any(|name| class.starts_with(name)),
        None => false,
    }
}

/// All that lies between one task's body and the next.
pub fn is_pool_frame(frame: &Frame) -> bool {
    let (class, method) = split(frame);
    let is_glue =
        |class: &str| ["Fjbpf", "Recursive", "ForkJoinTask$"].iter().any(|name| class.starts_with(name));
    is_pool_code(class, method)
        || method != "<init>" && class.strip_prefix("java.util.concurrent.").is_some_and(is_glue)
}

fn in_user_body<'a>(
    class: &'a str,
    direct: bool,
    above: &[&'a Frame],
    executing: Option<Slot<'a>>,
    unforked: Option<Slot<'a>>,
) -> &'a str {
    let with_this_body =
        |slot: Option<Slot<'a>>| slot.filter(|slot| slot.body == Some(class)).map(|slot| slot.name);
    // An inherited body that calls into a subclass gives its task's class away.
    let subclass = || {
        let extends_it = |frame: &&&Frame| matches!(&frame.role, Some(Role::Extends(all)) if all.iter().any(|it| it == class));
        above.iter().rev().find(extends_it).map(|frame| split(frame).0)
    };
    let found = if direct {
        subclass().or(with_this_body(unforked)).or(with_this_body(executing))
    } else {
        with_this_body(executing).or_else(subclass)
    };
    found.unwrap_or(class)
}

/// An adapter, a future, a stream or a library's task, or the `exec()` that is about to call a user's `compute()`.
fn in_framework_body<'a>(class: &'a str, above: &[&'a Frame], executing: Option<Slot<'a>>) -> Owner<&'a str> {
    let name = class.strip_prefix("java.util.concurrent.");
    if matches!(name, Some("RecursiveAction" | "RecursiveTask" | "CountedCompleter")) {
        return executing.map_or(Owner::Pool, |slot| Owner::Task(slot.name));
    }
    let labelled = executing.filter(|slot| slot.body.is_none() && !is_jdk_class(slot.name));
    Owner::Task(
        labelled
            .map(|slot| slot.name)
            .or_else(|| wrapped_code(above))
            .or(executing.map(|slot| slot.name))
            .unwrap_or(class),
    )
}

/// Names the first of the user's code above an adapter as the agent would: a lambda by its method, and an
/// object by its class.
fn wrapped_code<'a>(above: &[&'a Frame]) -> Option<&'a str> {
    let mut through_lambda = false;
    for frame in above.iter().rev().filter(|frame| !is_framework_class(split(frame).0)) {
        match split(frame).0 {
            class if is_lambda_class(class) => through_lambda = true,
            _ if through_lambda => return Some(&frame.name),
            class => return Some(class),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::frames;

    const RUN: &str = "c.ForkJoinWorkerThread.run c.ForkJoinTask.doExec";

    fn check(stack: &str, executing: Option<Slot>, unforked: Option<Slot>, expected: Owner<&str>) {
        let frames = frames(&format!("{RUN} {stack}"));
        assert_eq!(owner(frames.iter().rev(), executing, unforked, false), expected, "{stack}");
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
        let mailbox =
            "*akka.dispatch.Mailbox.exec akka.actor.ActorCell.invoke scala.Function1.apply M$Actor.receive";
        check(mailbox, None, None, Owner::Task("M$Actor"));
        check("*akka.dispatch.Mailbox.exec", slot("M$Actor", ""), None, Owner::Task("M$Actor"));
    }
}
