//! Makes the page of one lock: each place where its holder was, and each where threads waited, with its stack.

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
    let title =
        |time, what: String| format!("{} of the waits {what}", Cell::share(time, lock.wait_ns).text());
    let holders = lock.holders.iter().flatten().map(|it| {
        let place = at_place(&it.place, &it.stack, None);
        (title(it.time_ns, format!("had the holder at {place}, {}", locks::activity(it))), place, &it.stack)
    });
    let waiters = lock.waiters.iter().map(|it| {
        let place = at_place(&it.place, &it.stack, None);
        (title(it.time_ns, format!("were at {place}")), format!("waiter {place}"), &it.stack)
    });
    let mut content = Content::from(Table::new("", "PLACE AND STACK", &[""], []));
    for (group, (title, key, stack)) in holders.chain(waiters).enumerate() {
        content.table.rows.push(Row { key: key.clone(), ..Row::new("", &title, vec![Cell::Word("")]) });
        content.groups.push((group, Standing::Head));
        for (depth, frame) in stack.iter().rev().enumerate() {
            let is_line = |(_, line): &(&str, &str)| line.parse::<u32>().is_ok();
            let method = frame.rsplit_once(':').filter(is_line).map_or(&**frame, |(method, _)| method);
            let row = Row::new(format!("{key} {depth}"), frame, vec![Cell::Word("")]);
            content.table.rows.push(row.about(About::Method(method.into())));
            content.groups.push((group, Standing::Item));
        }
    }
    let holders = match lock.holders {
        Some(_) => "Its holder's places are estimated from samples.",
        None if lock.kind.can_be_held() => "Its waits were too few for a sample to find its holder.",
        None => "Nobody holds one of these.",
    };
    content.table.notes.push(format!("{holders} Each stack is the heaviest at its place."));
    content
}
