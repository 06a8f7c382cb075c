//! Writes the report as it is by default, without its trifles.

use std::cmp::Reverse;
use std::io::{self, Write};

use fjbpf_analysis::profile::summary::{Pool, Summary};
use fjbpf_model::text::count;
use fjbpf_model::units::Nanos;

use super::plain::{write, write_table};
use super::sections::Section;
use super::table::Cell;

/// A time is a trifle if it is under this share of the run, and under this length too.
const TRIFLE: (f64, Nanos) = (0.001, Nanos::millis(10));
const MOST_POOLS: usize = 4;
/// In the other tables a row with little time may have a count that matters, or all the rows may be small.
const WITH_TRIFLES: [Section; 9] = [
    Section::Jvm,
    Section::Blocked,
    Section::Locks,
    Section::LongestWaits,
    Section::Threads,
    Section::Executors,
    Section::Pinned,
    Section::Gc,
    Section::ClassInits,
];

/// The time in which its workers had something to do.
fn busy_time(pool: &Pool) -> Nanos {
    let states = pool.workers.iter().flat_map(|it| [it.on_cpu_ns, it.runnable_ns, it.blocked_ns, it.join_ns]);
    let sampled = pool.overhead_ns + pool.tasks.iter().map(|it| it.cpu_ns).sum();
    sampled.max(states.flatten().sum())
}

/// Shows at most `limit` rows of each section.
pub fn write_briefly(summary: &Summary, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let least = summary.duration_ns.scaled(TRIFLE.0).min(TRIFLE.1);
    let mut brief = summary.clone();
    brief.pools.retain(|pool| {
        busy_time(pool) >= least || pool.queues.as_ref().is_some_and(|it| it.left_submitted > 0)
    });
    brief.pools.sort_by_key(|pool| Reverse(busy_time(pool)));
    brief.pools.truncate(MOST_POOLS);

    // A worker that is stuck is busy, and uses no CPU.
    let matters =
        |cell: &Cell| cell.time() >= Some(least) || matches!(cell, Cell::Share(share) if *share >= TRIFLE.0);
    write(summary, [], limit, out)?;
    for section in Section::all() {
        let mut table = section.table(if section.is_by_pool() { &brief } else { summary });
        if WITH_TRIFLES.contains(&section) {
            table.rows.retain(|row| row.cells.iter().any(matters));
        }
        write_table(&table, limit, out)?;
    }
    match summary.pools.len() - brief.pools.len() {
        0 => Ok(()),
        left_out => writeln!(
            out,
            "\nPools that did less are left out: {}. `-n ROWS` shows them.",
            count(left_out as u64)
        ),
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::Measure;
    use fjbpf_analysis::profile::summary::Finding;
    use fjbpf_analysis::profile::testing::profile;

    use super::*;

    #[test]
    fn findings_come_first_and_two_thousand_pools_take_no_more_room_than_ten() {
        let mut summary = profile(&[("*Tile.compute", 900)]).summary(Measure::Cpu);
        let [subject, evidence, advice] = ["render", "It is so.", "Mend it."].map(String::from);
        summary.findings = Some(vec![Finding {
            kind: "churn",
            subject,
            evidence,
            advice,
            pid: summary.pools[0].pid,
            weight: 0.5,
            ..Finding::default()
        }]);
        let [few, many] = [10, 2000].map(|pools| {
            let (pools, mut out) =
                ((0..pools).map(|id| Pool { id, ..summary.pools[0].clone() }).collect(), Vec::new());
            write_briefly(&Summary { pools, ..summary.clone() }, 10, &mut out).unwrap();
            String::from_utf8(out).unwrap()
        });
        assert_eq!(few.lines().nth(3), Some("Findings"));
        assert!(few.lines().count() == many.lines().count() && many.contains("left out: 1,996."), "{many}");
    }
}
