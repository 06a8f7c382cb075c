//! Tells from the stack that makes an exception what class it has, who throws it, and where it will be caught.

use fjbpf_common::frameworks::{Meaning, class_and_method};
use fjbpf_model::event::StackId;

use super::spots::Described;
use crate::profile::stacks::Stacks;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// Nothing catches it before a future does.
    EndsTask,
    /// The same for a periodic task.
    EndsTimer,
    /// It tells a caller of a future's failure.
    Reports,
    /// It may be caught, or not be thrown at all.
    Other,
}

/// The exception's class, which is that of the outermost constructor that leads to `Throwable`'s, and the stack that calls that.
fn maker(stacks: &Stacks, stack: StackId) -> Option<(&str, Option<StackId>)> {
    let java = stacks.upwards(stack).filter(|(_, frame)| frame.kind.is_java());
    let making = java.skip_while(|(_, frame)| !frame.is(Meaning::THROW));
    // Any object's constructor may throw, and is then next on the stack.
    let making = making
        .take_while(|(_, frame)| frame.is(Meaning::THROW) || frame.is(Meaning::CONSTRUCTOR) && !frame.throws);
    let (made, frame) = making.last()?;
    Some((class_and_method(&frame.name).0, stacks.node(made).stack.callers))
}

/// The line that makes it, and its class. A stack that looks for a handler has only its own line.
pub fn thrower(stacks: &Stacks, stack: StackId) -> Described {
    match maker(stacks, stack) {
        Some((class, caller)) => (caller.and_then(|it| stacks.place(it)), Some(class.into())),
        None => (stacks.place(stack), None),
    }
}

pub fn fate(stacks: &Stacks, stack: StackId) -> Fate {
    let Some((_, Some(caller))) = maker(stacks, stack) else { return Fate::Other };
    let frames = stacks.leaf_to_root(caller);
    // The JVM throws what it makes, as for a null reference. A method may make one for its caller to throw.
    let is_thrown = frames.clone().take(2).any(|frame| frame.throws || !frame.kind.is_java());
    let mut java = frames.filter(|frame| frame.kind.is_java());
    if java.clone().take_while(|frame| frame.is(Meaning::JDK)).any(|frame| frame.is(Meaning::REPORTS_FAILURE))
    {
        return Fate::Reports;
    }
    match java.find(|frame| frame.catches || frame.is(Meaning::KEEPS_FAILURE)).filter(|_| is_thrown) {
        Some(frame) if frame.is(Meaning::REPEATS) => Fate::EndsTimer,
        Some(frame) if frame.is(Meaning::KEEPS_FAILURE) => Fate::EndsTask,
        _ => Fate::Other,
    }
}
