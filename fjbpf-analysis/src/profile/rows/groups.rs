//! Makes the rows for groups of threads.

use std::collections::BTreeMap;

use fjbpf_model::event::Thread;
use fjbpf_model::text::{common_name, without_numbers};
use fjbpf_model::units::Nanos;

use super::reading::Reading;
use crate::profile::aggregators::threads::ThreadTotals;
use crate::profile::catalog::{ProcessIndex, ThreadIndex, VIRTUAL_THREADS};
use crate::profile::query::Term;
use crate::profile::summary::ThreadGroup;

type Member<'a> = (ThreadIndex, &'a Thread, &'a ThreadTotals);

pub fn rows(reading @ Reading { catalog, totals, query, .. }: Reading) -> Vec<ThreadGroup> {
    let mut groups = BTreeMap::<_, Vec<Member>>::new();
    for (index, thread) in catalog.threads().filter(|(_, thread)| query.keeps_thread(thread)) {
        let process = catalog.process_of(index);
        if let Some(spent) =
            totals.threads.get(index).filter(|_| catalog.process(process).jvm_version.is_some())
        {
            groups.entry((process, without_numbers(&thread.name))).or_default().push((index, thread, spent));
        }
    }
    let platform =
        groups.into_iter().map(|((_, pattern), members)| platform_threads(reading, pattern, &members));
    let with_virtual = totals.groups.virtual_threads.keys();
    let mut rows: Vec<_> =
        platform.chain(with_virtual.map(|process| virtual_threads(reading, *process))).collect();
    rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
    rows
}

fn platform_threads(
    Reading { catalog, totals, query, .. }: Reading,
    pattern: String,
    members: &[Member],
) -> ThreadGroup {
    // The kernel's accounts are of whole threads.
    let are_whole = catalog.has_ebpf() && !query.terms.iter().any(Term::splits_processes);
    let sum = |of: fn(&ThreadTotals) -> Nanos| members.iter().map(|(.., spent)| of(spent)).sum();
    let blocked =
        |(index, ..): &Member| totals.groups.blocked.get(index).copied().filter(|_| catalog.has_ebpf());
    let starts = members.iter().filter_map(|(.., spent)| spent.times.as_ref()?.starts);
    let followed = members.iter().filter(|it @ (.., spent)| spent.life.is_some() && blocked(it).is_some());
    ThreadGroup {
        cpu_ns: sum(if are_whole { ThreadTotals::on_cpu } else { |spent| spent.sampled }),
        pid: members[0].1.pid,
        name: common_name(members.iter().map(|(_, thread, _)| thread.name.as_str())),
        pattern,
        // Without eBPF, only those that were sampled are known.
        count: catalog.has_ebpf().then_some(members.len() as u64),
        started: starts.reduce(u64::saturating_add),
        is_virtual: false,
        runnable_ns: are_whole.then(|| sum(ThreadTotals::runnable)),
        blocked_ns: members.iter().filter_map(blocked).reduce(|sum, more| sum + more),
        members: followed.map(|(_, thread, _)| (thread.tid, thread.name.clone())).collect(),
    }
}

fn virtual_threads(Reading { catalog, totals, .. }: Reading, process: ProcessIndex) -> ThreadGroup {
    let (spent, process) = (totals.groups.virtual_threads[&process], catalog.process(process));
    ThreadGroup {
        cpu_ns: spent.cpu,
        pid: process.pid,
        name: VIRTUAL_THREADS.into(),
        pattern: VIRTUAL_THREADS.into(),
        is_virtual: true,
        runnable_ns: process.samples_virtual_waits.then_some(spent.runnable),
        blocked_ns: process.samples_virtual_waits.then_some(spent.blocked),
        ..ThreadGroup::default()
    }
}
