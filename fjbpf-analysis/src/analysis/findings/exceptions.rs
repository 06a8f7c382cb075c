//! Finds programs that spend their CPU on exceptions, or whose tasks end by them.

use fjbpf_model::text::{count, duration};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at, one, percent, share};
use super::{Draft, Kind};

pub fn exceptions(case: &Case) -> Option<Draft> {
    let all = &case.evidence.throwing;
    let (lost, worst) = (
        all.iter().map(|it| it.time).sum::<Nanos>(),
        all.iter().find(|it| it.detail.is_some()).or(all.first())?,
    );
    let (cost, class) = (share(lost, case.cpu()), worst.detail.as_deref().unwrap_or("an exception"));
    (cost >= 0.2 && lost >= Nanos::millis(200) && case.mean(lost) >= 0.05).then(|| Draft {
        kind: Kind::Exceptions,
        subject: class.into(),
        place: worst.place.clone(),
        evidence: format!(
            "Making exceptions and finding their handlers took {}, {} of the program's CPU time. The most was for {class} {}.",
            duration(lost), percent(cost.min(1.0)), at(worst.place.as_deref()),
        ),
        advice: "Test for that case and return a value, in place of throwing. If it must throw, make the exception without a stack trace.".into(),
        weight: cost,
        crews: worst.crews.clone(),
    })
}

pub fn failures(case: &Case) -> Option<Draft> {
    let evidence = case.evidence;
    let (timer, all) = (
        evidence.ended_timers.first(),
        evidence.failures.iter().map(|it| it.count).fold(0, u64::saturating_add),
    );
    let worst = timer.or(evidence.failures.first())?;
    let (class, place) = (worst.detail.as_deref()?, at(worst.place.as_deref()));
    let thrown = one(class);
    let tasks =
        worst.crews.iter().filter_map(|crew| case.tasks_run(case.crew(*crew))).fold(0, u64::saturating_add);
    let counted = evidence.throws_counted_for.map_or(1.0, |time| case.mean(time).clamp(0.01, 1.0));
    let cost = if timer.is_some() { 0.5 } else { all as f64 / (tasks as f64 * counted).max(all as f64) };
    let when = evidence
        .throws_counted_for
        .map(|time| format!(" in the {} for which they were counted", duration(time)));
    let is_unseen = all >= 10 && cost >= 0.05 && evidence.failures_reported < all / 2;
    let (evidence, advice) = match timer {
        Some(_) => (
            format!(
                "A periodic task has ended by {thrown} {place}. It is never run again, and only its future holds the exception."
            ),
            "Catch and log all that a periodic task may throw, and mend that cause.",
        ),
        None => (
            format!(
                "About {} tasks ended by an exception{}, mostly {thrown} {place}. Their futures hold those, and no caller was seen to ask.",
                count(all),
                when.unwrap_or_default(),
            ),
            "Mend that cause. Read each future's result, or log its failure in whenComplete.",
        ),
    };
    (timer.is_some() || is_unseen).then(|| Draft {
        kind: Kind::Failures,
        subject: class.into(),
        place: worst.place.clone(),
        evidence,
        advice: advice.into(),
        weight: cost,
        crews: worst.crews.clone(),
    })
}
