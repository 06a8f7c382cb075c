//! Makes the page of one lock: each place where its holder was, and each where threads waited, with its stack.

use fjbpf_model::text::printable;
use fjbpf_report::report::table::{About, Cell, Row, Table};
use fjbpf_report::report::tables::{at_place, locks};

use super::{Choice, Content, Standing};

pub fn holders_and_waiters(choice: &Choice) -> Content {
    let mut all = choice.narrowed.summary.locks.iter().flatten();
    let Some(lock) = choice.trail.lock().and_then(|name| all.find(|it| name.is_of(it))) else {
        return Table::new("", "", &[""], [])
            .or_say("Nobody has waited for this lock here. Esc goes back.")
            .into();
    };
    let holders = lock.holders.iter().flatten().map(|it| {
        let title = format!("Held at {}, {}", at_place(&it.place, &it.stack, None), locks::activity(it));
        (title, Cell::Uncertain(it.time_ns), Cell::share(it.time_ns, lock.wait_ns), &it.stack)
    });
    let waiters = lock.waiters.iter().map(|it| {
        let title = format!("Waited at {}", at_place(&it.place, &it.stack, None));
        (title, locks::waited(lock, it.time_ns), Cell::share(it.time_ns, lock.wait_ns), &it.stack)
    });
    let mut content = Content::from(Table::new("", "PLACE AND STACK", &["WAITS", "SHARE"], []));
    for (group, (title, time, share, stack)) in holders.chain(waiters).enumerate() {
        content.table.rows.push(Row::new("", &title, vec![time, share]));
        content.groups.push((group, Standing::Head));
        for (depth, frame) in stack.iter().rev().enumerate() {
            let method = frame.rsplit_once(':').map_or(&**frame, |(method, _)| method);
            let row = Row::new(format!("{title} {depth}"), frame, vec![Cell::Word(""); 2]);
            content.table.rows.push(row.about(About::Method(method.into())));
            content.groups.push((group, Standing::Item));
        }
    }
    let holders = match lock.holders {
        Some(_) => "Its holder's places are estimated from samples.",
        None if lock.kind.can_be_held() => "Its waits were too few for a sample to find its holder.",
        None => "Nobody holds one of these.",
    };
    content
        .table
        .notes
        .push(format!("{}. {holders} Each stack is the heaviest there.", printable(locks::class(lock))));
    content
}
