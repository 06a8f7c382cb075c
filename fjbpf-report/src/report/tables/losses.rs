//! Makes the table of what is missing from a profile and why, for `report -v`.

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::loss::Lost;

use crate::report::table::{Cell, Row, Table};

pub fn by_reason(summary: &Summary) -> Table {
    let name = |what| match what {
        Lost::Sample => "sample",
        Lost::Event => "event",
        Lost::Detail => "detail",
    };
    let explained = summary.losses.each().map(|(loss, count)| {
        let (what, why) = loss.explain();
        (count, name(what), why)
    });
    let unexplained =
        [(Lost::Sample, summary.samples.lost), (Lost::Event, summary.events_lost)].map(|(what, all)| {
            (all.saturating_sub(summary.losses.total(what)), name(what), "the recording does not say why")
        });
    let gaps = summary.gaps.iter().map(|(gap, count)| (*count, "callers", gap.as_str()));
    let rows = explained.chain(unexplained).chain(gaps).filter(|(count, ..)| *count > 0);
    let rows: Vec<_> = rows
        .map(|(count, what, why)| Row::new(what, why, vec![Cell::Count(count), Cell::Word(what)]))
        .collect();
    let lead = Vec::from_iter(rows.is_empty().then(|| "Nothing was lost.".into()));
    Table { lead, ..Table::new("Losses", "REASON", &["COUNT", "LOST"], rows).sorted() }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::loss::Loss;

    use super::*;

    #[test]
    fn what_an_old_recording_lost_is_counted_though_it_gives_no_reason() {
        let mut summary = Summary { events_lost: 10, ..Summary::default() };
        summary.losses.add(Loss::UndeclaredThread, 3);
        summary.losses.add(Loss::SleepOverTooSoon, 5);
        let rows = by_reason(&summary).rows;
        let rows: Vec<_> = rows.iter().map(|row| format!("{} {}", row.cells[0].text(), row.key)).collect();
        let expected = [
            "7 event the recording does not say why",
            "5 detail a sleeping thread woke while its stack was being read",
            "3 event the recording does not declare its thread",
        ];
        assert_eq!(rows, expected);
    }
}
