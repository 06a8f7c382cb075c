//! Finds threads that keep busy, and may wake each other, with work that can never come to anything.

use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::at_call;
use super::{Draft, Kind};

/// Few samples fall just as a read returns, so each stands for thousands of reads.
const LEAST_SAMPLES: u64 = 3;
const LEAST_TIME: Nanos = Nanos::millis(500);

/// A selector reports a socket whose peer has gone as readable for ever, so a program that does not close it goes round at full speed.
pub fn at_end_of_stream(case: &Case) -> Option<Draft> {
    let (spot, time) = (case.evidence.rereading.first()?, case.evidence.rereading_for);
    let busy = case.mean(spot.crews.iter().map(|crew| case.crew(*crew).on_cpu).sum());
    let name = &case.crew(*spot.crews.first()?).name;
    (spot.count >= LEAST_SAMPLES && time >= LEAST_TIME).then(|| Draft {
        kind: Kind::Stuck,
        subject: name.clone(),
        place: spot.place.clone(),
        evidence: format!(
            "For {}, {name} has kept reading a socket or a pipe that has ended, {}. It keeps {busy:.1} CPUs busy.",
            duration(time),
            at_call(spot.place.as_deref(), spot.detail.as_deref()),
        ),
        advice: "When a read gives -1, close the stream, or stop selecting it for reads.".into(),
        weight: 1.0,
        crews: spot.crews.clone(),
    })
}
