//! Tests what holds for any file, however it was damaged.

use fjbpf_properties::check;

use super::{Condition, file_of_chunks, read};
use crate::event::Event;

#[test]
fn property_damage_is_reported_and_invents_nothing() {
    let [first, last] = [Event::Warning("first".into()), Event::End];
    let sound = file_of_chunks(
        &[&first, &first, &last].map(|event| minicbor::to_vec(event).unwrap()).each_ref().map(Vec::as_slice),
    );
    let whole_chunk = (sound.len() - 12) / 4;
    check(5000, move |choices| {
        let damaged = choices.damaged(&sound);
        let condition = read(&damaged[..], |event| assert!(event == first || event == last));
        // A chunk that is taken out whole, or repeated, leaves a sound recording.
        let may_be_sound = damaged == sound || damaged.len().abs_diff(sound.len()) >= whole_chunk;
        assert!(may_be_sound || condition.ok() != Some(Condition::Whole));
    });
}
