//! Makes a profile for tests from a shorthand.

use fjbpf_model::testing::events;

use super::Profile;

/// The profile of [`events`].
pub fn profile(stacks: &[(&str, usize)]) -> Profile {
    let mut profile = Profile::default();
    for event in events(stacks) {
        profile.apply(event);
    }
    profile
}
