//! Finds programs that spend their CPU on exceptions, or whose tasks end by them.

use fjbpf_model::text::{count, duration};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at, percent, share};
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
    let tasks = case.summary.tasks.iter().filter(|task| task.pid == case.jvm.pid);
    let task = tasks.max_by_key(|task| task.failed)?;
    let (failed, all) = (task.failed?, task.count?);
    let (cost, thrown) =
        (failed as f64 / all.max(1) as f64, case.evidence.throwing.iter().find(|it| it.detail.is_some()));
    let which = thrown.map(|it| {
        format!(" Most are {} {}.", it.detail.as_deref().unwrap_or_default(), at(it.place.as_deref()))
    });
    (failed >= 10 && cost >= 0.05).then(|| Draft {
        kind: Kind::Failures,
        subject: task.name.clone(),
        place: thrown.and_then(|it| it.place.clone()),
        evidence: format!(
            "{} of its {} tasks ended by an exception, which only their futures hold.{}",
            count(failed),
            count(all),
            which.unwrap_or_default()
        ),
        advice: "Mend that cause. Read each future's result, or log its failure in whenComplete.".into(),
        weight: cost,
        crews: thrown.map_or_else(Vec::new, |it| it.crews.clone()),
    })
}
