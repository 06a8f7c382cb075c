//! Says which stacks a finding or a row of a table leads to, in the words of the page's address.

use fjbpf_analysis::profile::summary::{Finding, Lock, Summary};
use fjbpf_analysis::profile::{Measure, Site, Stacks, ThreadSet};
use fjbpf_model::event::StackId;
use fjbpf_model::text::without_numbers;
use serde_json::{Value, json};

use crate::report::sections::Section;
use crate::report::table::{About, Call, Cell, Row};
use crate::report::tables::graph::subject;
use crate::report::tables::{at_place, locks};

/// A lock shows the stacks of this many of its holders' places, and of its waiters'.
const LOCK_PLACES: usize = 5;

/// Tells a row of the blocked time from all the others of its process.
pub fn site_name(Site { place, wait }: &Site, task: Option<&str>) -> String {
    let thread = if wait.is_virtual { " of a virtual thread" } else { "" };
    let task = task.map(|task| format!(" ({task})")).unwrap_or_default();
    format!("{}{thread} at {}{task}", wait.name(), place.as_deref().unwrap_or("no line of yours"))
}

/// The measure that has all of a thread's time, as far as that was recorded.
fn all_time(summary: &Summary) -> Measure {
    if summary.blocking.is_some() { Measure::Wall } else { Measure::Cpu }
}

fn to(about: &About, summary: &Summary) -> Value {
    let measure = all_time(summary);
    match about {
        About::Nothing | About::Worker(..) => Value::Null,
        About::Process(pid) => json!({"pid": pid}),
        About::Pool(pid, pool) => json!({"pid": pid, "pool": pool, "measure": measure}),
        About::Overhead(pid, pool) => {
            json!({"pid": pid, "pool": pool, "overhead": 1, "measure": Measure::Cpu})
        }
        About::Task(pid, task) => json!({"pid": pid, "task": task, "measure": measure}),
        About::Blocked(pid, task, site) => {
            json!({"pid": pid, "site": site_name(site, task.as_deref()), "measure": Measure::OffCpu})
        }
        About::Method(method) => json!({"frame": method}),
        About::Threads(pid, ThreadSet::Group(group)) => {
            json!({"pid": pid, "group": group, "measure": measure})
        }
        About::Threads(pid, ThreadSet::Executor(it)) => {
            json!({"pid": pid, "executor": it.name, "measure": measure})
        }
        About::Place(it) => json!({"pid": it.pid, "frame": it.frame, "task": it.task, "measure": it.measure}),
        About::Call(Call { pid, tid, thread, method, range: (from, to) }) => {
            // The page has a group's threads together, so the method tells this call's stacks from most others.
            let (group, [from, to]) =
                (tid.map(|_| without_numbers(thread)), [from, to].map(|it| it.seconds()));
            json!({"pid": pid, "group": group, "frame": method, "from": from, "to": to, "measure": measure, "idle": 1})
        }
        About::Lock(lock) => json!({"pid": lock.pid, "frame": lock.place, "measure": Measure::OffCpu}),
    }
}

/// What a row leads to, and whatever more the page shows of it than its cells.
pub fn of_row(section: Section, row: &Row, summary: &Summary) -> Value {
    let mut more = json!({"link": to(&row.about, summary)});
    match (section, &row.about) {
        (Section::Calls, _) => more["link"] = json!({"frame": row.name}),
        (Section::AllocatedClasses, _) => {
            more["link"] = json!({"frame": row.name, "measure": Measure::Alloc})
        }
        (Section::LongestWaits, _) => {
            let mut waits = summary.longest_waits.iter().flatten();
            if let Some(it) = waits.find(|it| row.key.starts_with(&format!("{} {} ", it.tid, it.start_ns))) {
                more["wait"] = json!([without_numbers(&it.thread), it.start_ns, it.start_ns + it.time_ns]);
                more["stacks"] = json!([["Its stack", it.stack]]);
            }
        }
        (_, About::Lock(name)) => {
            more["stacks"] = json!(summary.locks.iter().flatten().find(|it| name.is_of(it)).map(lock_stacks));
        }
        _ => {}
    }
    more
}

fn lock_stacks(lock: &Lock) -> Vec<(String, &[String])> {
    let share = |time| Cell::share(time, lock.wait_ns).text();
    let holders = lock.holders.iter().flatten().take(LOCK_PLACES).map(|it| {
        let (place, activity) = (at_place(&it.place, &it.stack, None), locks::activity(it));
        (format!("{} with the holder at {place}, {activity}", share(it.time_ns)), &it.stack[..])
    });
    let waiters = lock.waiters.iter().take(LOCK_PLACES).map(|it| {
        (format!("{} waited at {}", share(it.time_ns), at_place(&it.place, &it.stack, None)), &it.stack[..])
    });
    holders.chain(waiters).collect()
}

/// A place where threads are only started, or exceptions made, may have no time at all. So the page also gets one stack that reaches it.
pub fn finding(it: &Finding, summary: &Summary, stacks: &Stacks) -> Value {
    let mut finding = json!(it);
    finding["subject_link"] = to(&subject(summary, it), summary);
    if let Some(place) = &it.place {
        let mut frames = stacks.frame_ids().filter(|id| place.starts_with(&stacks.frame(*id).name));
        let frame = frames.find(|id| stacks.frame(*id).with_line() == *place);
        let node = stacks.nodes().iter().position(|node| Some(node.stack.frame) == frame);
        finding["stack"] = json!(node.map(|node| stacks.names(StackId(node as u32))));
    }
    finding
}
