//! Tells which of an interval's findings are news, and of a kind that `--keep-on` asks for.

use std::collections::HashMap;

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::text::printable;
use fjbpf_model::units::{Nanos, Pid};

/// A finding is news again once it has been absent for this long. One that lasts all night must not push its own onset out.
const FORGOTTEN_AFTER: Nanos = Nanos::millis(600_000);

pub struct Incident {
    pub kind: &'static str,
    /// Already safe to print.
    pub description: String,
    /// Of the interval that it was found in.
    pub start: Nanos,
    pub end: Nanos,
}

pub struct Incidents {
    kinds: Vec<&'static str>,
    /// When each kind was last found in each JVM. Subjects and places are left out, since they vary within one incident.
    last_seen: HashMap<(Pid, &'static str), Nanos>,
}

impl Incidents {
    pub fn new(kinds: Vec<&'static str>) -> Self {
        Self { kinds, last_seen: HashMap::new() }
    }

    /// `start` is that of the interval which the summary covers.
    pub fn news(&mut self, summary: &Summary, start: Nanos) -> Vec<Incident> {
        let (end, mut news) = (start + summary.duration_ns, Vec::new());
        self.last_seen.retain(|_, seen| start - *seen < FORGOTTEN_AFTER);
        for it in summary.findings.iter().flatten().filter(|it| self.kinds.contains(&it.kind)) {
            if self.last_seen.insert((it.pid, it.kind), end).is_none() {
                let what =
                    format!("the finding {} in pid {} ({}): {}", it.kind, it.pid, it.process, it.subject);
                news.push(Incident { kind: it.kind, description: printable(&what).into_owned(), start, end });
            }
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::summary::Finding;

    use super::*;

    #[test]
    fn a_finding_that_lasts_is_news_once_and_again_after_a_long_absence() {
        let finding = |kind| Finding { kind, ..Finding::default() };
        let summary =
            Summary { findings: Some(vec![finding("churn"), finding("stuck")]), ..Summary::default() };
        let mut incidents = Incidents::new(vec!["stuck"]);
        let news =
            [0, 9, 18, 29].map(|minute| incidents.news(&summary, Nanos::millis(60_000 * minute)).len());
        assert_eq!(news, [1, 0, 0, 1]);
    }
}
