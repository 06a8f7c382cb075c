//! Reads an agent's counts of calls, under `--count`.

use fjbpf_model::event::{Calls, Event};
use fjbpf_model::text::some_of;
use fjbpf_model::units::Nanos;

use crate::capture::context::CaptureContext;
use crate::capture::tracked::Subject;

#[derive(Default)]
pub struct CallReader {
    has_warned_of_uncountable_methods: bool,
}

impl CallReader {
    pub fn report_calls(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos) {
        let Some(agent) = subject.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let mut uncountable = Vec::new();
        for (method, count) in agent.link.new_calls() {
            capture.has_counted = true;
            let Some(count) = count else {
                uncountable.push(method);
                continue;
            };
            // Another loader's class of the same name may have hooks, and would give a part of the calls.
            if subject
                .info
                .spared_classes
                .iter()
                .any(|class| method.rsplit_once('.').is_some_and(|it| it.0 == class))
            {
                continue;
            }
            subject.report(capture, [], Event::Calls(Calls { time, pid: subject.info.pid, method, count }));
        }
        if !uncountable.is_empty() && !std::mem::replace(&mut self.has_warned_of_uncountable_methods, true) {
            uncountable.sort();
            let why = anyhow::anyhow!(
                "the JVM can run native methods and intrinsics without their bytecode; count their callers"
            );
            subject.warn(capture, &format!("has no calls counted for {}", some_of(&uncountable)), &why);
        }
    }
}
