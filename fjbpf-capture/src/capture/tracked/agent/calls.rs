//! Reads an agent's counts and times of calls, under `--count` and `--trace`.

use fjbpf_model::event::{CallTimes, Calls, Event, Process, SlowCall};
use fjbpf_model::loss::Loss;
use fjbpf_model::text::some_of;
use fjbpf_model::units::Nanos;

use crate::capture::context::CaptureContext;
use crate::capture::tracked::Subject;
use crate::kernel::clock_offsets;

#[derive(Default)]
pub struct CallReader {
    has_warned_of_uncountable_methods: bool,
    /// How far the JVM's clock is ahead of the host's.
    clock_offset: Option<i64>,
}

/// Another loader's class of the same name may have hooks, and would give a part of the calls.
fn is_spared(process: &Process, method: &str) -> bool {
    process.spared_classes.iter().any(|class| method.rsplit_once('.').is_some_and(|it| it.0 == class))
}

impl CallReader {
    pub fn report_calls(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos) {
        let Some(agent) = subject.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let (counts, times, pid) = (agent.link.new_calls(), agent.link.new_call_times(), subject.info.pid);
        capture.has_counted |= !counts.is_empty();
        capture.has_timed |= !times.is_empty();
        let mut uncountable = Vec::new();
        for (method, count) in counts {
            match count {
                Some(_) if is_spared(&subject.info, &method) => {}
                Some(count) => subject.report(capture, [], Event::Calls(Calls { time, pid, method, count })),
                None => uncountable.push(method),
            }
        }
        for times in times {
            match times {
                Ok(it) if is_spared(&subject.info, &it.method) => {}
                Ok(it) => subject.report(capture, [], Event::CallTimes(CallTimes { time, pid, ..it })),
                Err(method) => uncountable.push(method),
            }
        }
        if !uncountable.is_empty() && !std::mem::replace(&mut self.has_warned_of_uncountable_methods, true) {
            uncountable.sort();
            uncountable.dedup();
            let why = anyhow::anyhow!(
                "the JVM can run native methods and intrinsics without their bytecode; name their callers"
            );
            subject.warn(capture, &format!("has no calls counted for {}", some_of(&uncountable)), &why);
        }
    }

    pub fn report_slow_calls(&mut self, subject: &mut Subject, capture: &mut CaptureContext, now: Nanos) {
        let Some(agent) = subject.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let (calls, lost) = agent.link.new_slow_calls();
        capture.losses.add(Loss::SlowCallUnread, lost);
        if let Some(process) = &subject.handle
            && calls.iter().any(|it| subject.threads.by_inner(it.inner_tid).is_none())
        {
            subject.threads.list(process, now);
        }
        for call in calls {
            let read_offset = || {
                clock_offsets(
                    &subject
                        .handle
                        .as_ref()
                        .and_then(|it| it.read("timens_offsets").ok())
                        .unwrap_or_default(),
                )[0]
            };
            let time = Nanos(
                call.end.wrapping_sub(self.clock_offset.get_or_insert_with(read_offset).cast_unsigned()),
            );
            let Some(thread) = subject.threads.by_inner(call.inner_tid).and_then(|tid| subject.thread(tid))
            else {
                capture.losses.add(Loss::SlowCallUnread, 1);
                continue;
            };
            let (tid, length) = (thread.tid, call.length);
            let call =
                SlowCall { time, length, tid, method: call.method, virtual_thread: call.virtual_thread };
            subject.report(capture, [thread], Event::SlowCall(call));
        }
    }
}
