//! Tests that a real recording whose numbers were changed at random can still be reported.

use std::collections::HashMap;

use fjbpf_analysis::analysis::{Analysis, Modeller};
use fjbpf_analysis::profile::Measure;
use fjbpf_model::event::Event;
use fjbpf_model::recording::{file_of_chunks, read};
use fjbpf_properties::{Choices, check};

use crate::export::{Follower, html, jfr};
use crate::report;
use crate::report::sections::Section;

const RECORDING: &[u8] = include_bytes!("../../../tests/recordings/format-1.data");
const OF_MEMORY: &[u8] = include_bytes!("../../../tests/recordings/format-2-memory.data");

/// One chunk's declarations and a few events of each other kind, each by itself. Stored results take the place of the task log's.
fn records(recording: &[u8], chunk: usize, with_results: bool) -> Vec<Vec<u8>> {
    let (mut events, mut met) = (Vec::new(), HashMap::<_, usize>::new());
    read(recording, |event| events.push(event)).unwrap();
    let begins: Vec<_> =
        (0..events.len()).filter(|index| matches!(events[*index], Event::Begin(_))).collect();
    let mut is_kept = |event: &mut Event| {
        if let Event::TaskLog(log) = event {
            for (_, entries) in log.threads.iter_mut() {
                *entries = entries.iter().take(100).collect();
            }
        }
        let count = met.entry(std::mem::discriminant(event)).or_default();
        *count += 1;
        *count <= if event.time().is_some() || matches!(event, Event::StateInterval(_)) { 30 } else { 1000 }
    };
    let is_declared = |event: &Event| match event {
        Event::Sample(sample) => sample.context.stack.0 < 1000,
        _ => true,
    };
    events.truncate(begins[chunk + 1]);
    events.drain(..begins[chunk]);
    events.retain_mut(|event| is_declared(event) && is_kept(event));
    let mut modeller = Modeller::new(false);
    events.iter().for_each(|event| modeller.apply(event));
    let graphs: Vec<_> = modeller.results().filter(|_| with_results).collect();
    events.iter().chain(&graphs).map(|event| minicbor::to_vec(event).unwrap()).collect()
}

/// Gives one of the record's numbers another value, or changes its task log, and leaves it well formed.
fn forge(record: &mut Vec<u8>, choices: &mut Choices) {
    let (mut decoder, mut numbers) = (minicbor::Decoder::new(record), Vec::new());
    while decoder.position() < record.len() {
        let start = decoder.position();
        match record[start] >> 5 {
            0 => numbers.push((decoder.u64().unwrap(), start..decoder.position())),
            2 if choices.below(2) == 0 => {
                let (len, end) = (decoder.bytes().unwrap().len(), decoder.position());
                return choices.overwrite(&mut record[end - len..end]);
            }
            4 => drop(decoder.array()),
            _ => decoder.skip().unwrap(),
        }
    }
    let (old, place) = choices.pick(&numbers).clone();
    record.splice(place, minicbor::to_vec(choices.near(old)).unwrap());
}

#[test]
fn property_any_events_can_be_reported() {
    any_events_can_be_reported(records(RECORDING, 0, false), 1500);
}

#[test]
fn property_any_stored_results_can_be_reported() {
    any_events_can_be_reported(records(RECORDING, 0, true), 500);
}

#[test]
fn property_any_figures_of_memory_and_calls_can_be_reported() {
    any_events_can_be_reported(records(OF_MEMORY, 1, false), 500);
}

fn any_events_can_be_reported(sound: Vec<Vec<u8>>, seeds: u64) {
    // So that the rare kinds are met as often as frames and stacks.
    let mut kinds = HashMap::<_, Vec<_>>::new();
    for (index, record) in sound.iter().enumerate() {
        kinds.entry(record[..3].to_vec()).or_default().push(index);
    }
    let mut kinds: Vec<_> = kinds.into_values().collect();
    kinds.sort();
    check(fjbpf_properties::slow_seeds(seeds), move |choices| {
        let mut records = sound.clone();
        for _ in 0..=choices.below(24) {
            let kind = choices.pick(&kinds);
            // The same change is made to one record, or to all of its kind so that their sums run over.
            let (one, is_for_all, same) = ([*choices.pick(kind)], choices.below(2) == 0, choices.clone());
            for index in if is_for_all && kind.len() < 100 { &kind[..] } else { &one } {
                let mut forged = records[*index].clone();
                *choices = same.clone();
                forge(&mut forged, choices);
                // One that is malformed would hide all those after it.
                if minicbor::decode::<Event>(&forged).is_ok() {
                    records[*index] = forged;
                }
            }
        }
        let (plain, last) = (records.concat(), choices.pick(&records));
        let file = file_of_chunks(&[&plain, &plain, &choices.damaged(last)]);
        let mut analysis = Analysis::default();
        read(&file[..], |event| analysis.apply(event)).unwrap();
        let summary = analysis.summary(*choices.pick(&[
            Measure::Cpu,
            Measure::OffCpu,
            Measure::Alloc,
            Measure::Wall,
            Measure::Live,
            Measure::NativeMemory,
        ]));
        assert!(summary.samples.complete <= summary.samples.total);
        report::write(&summary, Section::all(), 5, &mut std::io::sink()).unwrap();
        serde_json::to_writer(std::io::sink(), &summary).unwrap();
        // These take longer than all the rest.
        if choices.below(8) == 0 {
            let mut page = html::Page::new(&analysis, Measure::Cpu);
            let followed = follow(&file, &mut page);
            page.write(&followed.profile, &mut std::io::sink()).unwrap();
            let mut sink = std::io::sink();
            let mut recording = jfr::Recording::new(&mut sink);
            let followed = follow(&file, &mut recording);
            recording.finish(&followed.profile).unwrap();
        }
    });
}

fn follow(file: &[u8], follower: &mut dyn Follower) -> Analysis {
    let mut analysis = Analysis::default();
    analysis.profile.keep_trace();
    read(file, |event| {
        analysis.apply(event);
        for traced in analysis.profile.take_trace() {
            follower.take(&analysis.profile, traced).unwrap();
        }
    })
    .unwrap();
    analysis
}
