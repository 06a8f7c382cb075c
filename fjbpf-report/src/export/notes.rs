//! Says what someone who has only the exported file must know to read it rightly.

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Query, Term};
use fjbpf_model::text::{count, duration, printable};
use fjbpf_model::units::Nanos;

/// Sentences, safe to print, on how the figures fall short of the whole run.
pub fn caveats(summary: &Summary, query: &Query) -> Vec<String> {
    scope(summary, query).iter().chain(&summary.warnings).map(|note| printable(note).into_owned()).collect()
}

/// What part of the run this is, if it is not all.
pub fn scope(summary: &Summary, query: &Query) -> Vec<String> {
    let Query { terms, threads, from, to, .. } = query;
    let globs = terms.iter().filter_map(Term::flag);
    let flags: Vec<_> = globs
        .flat_map(|(flag, globs)| globs.iter().map(move |glob| format!("{flag} '{}'", glob.text())))
        .chain(threads.iter().map(|glob| format!("--thread '{glob}'")))
        .chain(query.pids().map(|pid| format!("--pid {pid}")))
        .chain((*from > Nanos(0)).then(|| format!("--from {}", duration(*from).replace(' ', ""))))
        .chain(to.map(|to| format!("--to {}", duration(to).replace(' ', ""))))
        .collect();
    let filtered = (!flags.is_empty()).then(|| format!("Filtered by {}.", flags.join(" ")));
    let truncated = summary.truncated.then(|| "The recording is truncated; this is what it holds.".into());
    filtered.into_iter().chain(truncated).collect()
}

/// Says so if some of the steals have no place in time.
pub fn aggregated_steals(summary: &Summary) -> Option<String> {
    let counts = summary.pools.iter().filter_map(|pool| pool.steals_timed.zip(pool.steals));
    let (timed, all) = counts.fold((0_u64, 0_u64), |(timed, all), more| {
        (timed.saturating_add(more.0), all.saturating_add(more.1))
    });
    (timed < all).then(|| format!("Thinned: {} of {} steals are placed in time.", count(timed), count(all)))
}
