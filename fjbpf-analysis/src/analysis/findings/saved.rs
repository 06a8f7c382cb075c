//! Tests the rules on saved recordings of sick programs and their healthy twins.

use std::fs::File;
use std::path::Path;

use crate::analysis::Analysis;
use crate::profile::Measure;
use crate::profile::summary::Summary;

#[path = "../../../../tests/support/incident.rs"]
mod incident;

fn summary(program: &str, health: &str) -> Summary {
    let saved = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("../tests/incidents/saved/{program}.{health}.data"));
    let mut analysis = Analysis::default();
    fjbpf_model::recording::read(File::open(saved).unwrap(), |event| analysis.apply(event)).unwrap();
    analysis.outline(Measure::Cpu)
}

#[test]
fn each_sick_program_has_its_cause_first_and_no_healthy_one_has_a_finding() {
    let mut mistakes = Vec::new();
    for it in incident::all().filter(|it| it.report.is_none()) {
        for health in ["sick", "healthy"].into_iter().take(if it.kinds.is_empty() { 1 } else { 2 }) {
            let findings = summary(it.program, health).findings.unwrap();
            let found: Vec<_> = findings.iter().map(|it| (it.kind, it.place.as_deref())).collect();
            // One fault is one finding.
            if !it.is_answered_by(health, &found) || found.len() > 1 {
                mistakes.push(format!("{} {health}: {found:?}", it.program));
            }
        }
    }
    assert!(mistakes.is_empty(), "{mistakes:#?}");
}

#[test]
fn a_symptom_is_told_in_the_evidence_of_its_cause() {
    for (program, symptom) in [("queuedOpener", "blocking"), ("collectsOften", "gc_bound")] {
        let evidence = &summary(program, "sick").findings.unwrap()[0].evidence;
        assert!(evidence.contains(&format!("also explains {symptom}")), "{evidence}");
    }
}

#[test]
fn a_collection_that_the_jdk_asks_for_is_not_taken_for_the_programs_call() {
    let advice = |program| summary(program, "sick").findings.unwrap().remove(0).advice;
    assert!(advice("collectsOften").contains("Remove that call"));
    assert!(advice("directBuffers").contains("MaxDirectMemorySize"));
}

#[test]
fn a_healthy_jvm_is_told_what_bounds_it() {
    let bound = |program| summary(program, "healthy").jvms[0].bounded_by.clone().unwrap();
    let [running, waiting] = ["sharedRandom", "smallExecutor"].map(bound);
    assert!(running.contains("mostly runs") && running.contains("at Incidents.draw:"), "{running}");
    assert!(waiting.contains("mostly waits") && waiting.contains("at Incidents.remoteCall:"), "{waiting}");
}
