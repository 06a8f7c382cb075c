//! Says which of the program's methods the profiler wants hooks in.

use fjbpf_common::agent::NEVER_COUNTED;
use fjbpf_common::names::matches_glob;

const HOOK_CLASSES: [&str; 2] = ["java.util.concurrent.Fjbpf", "fjbpf.agent."];

/// Methods are named as `com.acme.Main.run`.
#[derive(Clone, Default)]
pub struct Wishes {
    /// Direct calls of `compute()` are to be logged.
    pub bodies: bool,
    counted: Vec<String>,
    /// Each with the nanoseconds that make a call slow, if the user gave any.
    timed: Vec<(String, Option<u64>)>,
}

impl Wishes {
    /// `globs` is as in the shared memory.
    pub fn new(bodies: bool, globs: &str) -> Self {
        let mut wishes = Self { bodies, ..Self::default() };
        for line in globs.lines() {
            match line.rsplit_once('=') {
                Some((glob, nanos)) => wishes.timed.push((glob.into(), nanos.parse().ok())),
                None => wishes.counted.push(line.into()),
            }
        }
        wishes
    }

    pub fn is_empty(&self) -> bool {
        !self.bodies && !self.has_counted() && !self.has_timed()
    }

    pub fn has_counted(&self) -> bool {
        !self.counted.is_empty()
    }

    pub fn has_timed(&self) -> bool {
        !self.timed.is_empty()
    }

    pub fn counts(&self, method: &str) -> bool {
        is_allowed(method) && self.counted.iter().any(|glob| matches_glob(glob, method))
    }

    /// With its threshold. Of several globs that match, the last holds.
    pub fn times(&self, method: &str) -> Option<Option<u64>> {
        self.timed.iter().rfind(|(glob, _)| is_allowed(method) && matches_glob(glob, method)).map(|it| it.1)
    }

    pub fn may_name_method_of(&self, class: &str) -> bool {
        let agrees = |glob: &String| {
            let literal = glob.split('*').next().unwrap_or_default();
            class.starts_with(literal)
                || literal.strip_prefix(class).is_some_and(|rest| rest.starts_with('.'))
        };
        self.counted.iter().chain(self.timed.iter().map(|it| &it.0)).any(agrees) && is_allowed(class)
    }
}

fn is_allowed(name: &str) -> bool {
    !NEVER_COUNTED.iter().chain(&HOOK_CLASSES).any(|prefix| name.starts_with(prefix))
}
