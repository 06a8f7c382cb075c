//! Prints a live run's messages on standard error as it goes.

use std::collections::BTreeSet;

use fjbpf_model::event::Event;
use fjbpf_model::units::{Nanos, Pid};

use super::live::Live;
use super::say;

#[derive(Default)]
pub struct Messages {
    /// The opening line, and all that has come since. Scripts start their load when they see that line, so it is held
    /// back until the hooks are in. Sampling is not.
    held: Vec<String>,
    with_broken_logs: BTreeSet<Pid>,
    recompiling: BTreeSet<Pid>,
}

impl Messages {
    pub fn opening_with(line: String) -> Self {
        Self { held: vec![line], ..Self::default() }
    }

    /// To be called even if there are no events.
    pub fn take(&mut self, live: &Live, events: &[Event]) {
        for event in events {
            let message = match event {
                Event::Warning(warning) => warning.clone(),
                Event::TaskLog(log) if log.broken && self.with_broken_logs.insert(log.pid) => {
                    format!("pid {} lost task events, so it will have no task graph", log.pid)
                }
                Event::HookedTime(it) if it.recompiling > Nanos(0) && self.recompiling.insert(it.pid) => {
                    format!(
                        "pid {} is recompiling its code, as a JDK before 23 does when the agent first comes, and is slower \
                     for some seconds; reports mark that time, and --no-attach avoids it",
                        it.pid
                    )
                }
                _ => continue,
            };
            self.held.push(message);
        }
        if live.is_settled() || events.last() == Some(&Event::End) {
            self.held.drain(..).for_each(say);
        }
    }
}
