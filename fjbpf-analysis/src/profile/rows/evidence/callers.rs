//! Tells how the program came to the line at which a thread sleeps.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::event::StackId;

use crate::profile::stacks::{Classified, Stacks};
use crate::profile::summary::Nested;

/// The frames outside the JDK that have lines, from the innermost on.
fn users_frames(stacks: &Stacks, stack: StackId) -> impl Iterator<Item = &Classified> {
    stacks.leaf_to_root(stack).filter(|it| it.kind.is_java() && !it.is(Meaning::JDK) && it.line.is_some())
}

/// The line that called the method of the stack's place.
pub fn caller(stacks: &Stacks, stack: StackId) -> Option<String> {
    users_frames(stacks, stack).nth(1).map(|it| it.with_line())
}

/// Looks only at the method that asks for the resource. Others, such as filters and interceptors, are on a stack twice with no harm.
pub fn nested(stacks: &Stacks, stack: StackId) -> Option<Nested> {
    let frames: Vec<_> = users_frames(stacks, stack).collect();
    let asks = frames.iter().rposition(|it| it.is(Meaning::BORROW)).map_or(0, |borrows| borrows + 1);
    let (inner, callers) = frames[asks..].split_first()?;
    let outer = callers.iter().position(|it| it.name == inner.name && it.line > inner.line)?;
    // A library calls back into the program, and that is where it can be changed.
    let mut between = callers[..outer].iter().rev();
    let through = between.clone().find(|it| package(it) != package(inner)).or_else(|| between.next());
    Some(Nested { method: inner.name.clone(), through: through.unwrap_or(&callers[outer]).with_line() })
}

fn package(frame: &Classified) -> Option<&str> {
    frame.name.rsplitn(3, '.').nth(2)
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::{Frame, FrameKind, Stack};

    use super::*;
    use crate::profile::stacks::Interner;

    /// Root first.
    fn through(lines: &str) -> Option<String> {
        let (mut interner, mut callers) = (Interner::default(), None);
        for (name, line) in lines.split(' ').filter_map(|it| it.split_once(':')) {
            let frame = Frame { line: line.parse().ok(), ..Frame::new(name.to_owned(), FrameKind::Compiled) };
            let frame = interner.add_frame(frame);
            callers = Some(interner.add_stack(Stack { callers, frame }));
        }
        nested(&interner.stacks, callers?).map(|it| it.through)
    }

    #[test]
    fn a_second_request_from_within_the_first_is_traced_to_the_programs_line() {
        let by_permit = "a.App.main:3 a.App.limited:12 a.App.step:20 a.App.limited:10";
        assert_eq!(through(by_permit).as_deref(), Some("a.App.step:20"));
        let by_library = "a.App.main:3 db.Sql.query:12 db.Rows.each:5 a.App.map:20 db.Sql.query:10 db.Source.getConnection:7 db.Bag.wait:9";
        assert_eq!(through(by_library).as_deref(), Some("a.App.map:20"));
    }

    #[test]
    fn interceptors_and_retries_hold_nothing() {
        let intercepted =
            "aop.Call.proceed:186 aop.Log.invoke:9 aop.Call.proceed:163 a.App.query:10 db.Source.borrow:7";
        assert_eq!(through(intercepted), None);
        assert_eq!(through("a.App.query:8 a.App.retry:20 a.App.query:10 db.Source.borrow:7"), None);
    }
}
