//! Predicts what making some task types faster would gain. It follows the task log a second time, with their work divided.

use fjbpf_model::event::TaskLog;
use fjbpf_model::units::{Nanos, Pid, TaskTypeId};

use super::exact::Exact;
use super::graph::Window;
use super::graph::path::Kind;
use crate::profile::Pattern;
use crate::profile::summary::{self, FasterType, Gain, Graph, Summary};

pub struct WhatIf(Exact);

fn graph_of(summary: &mut Summary, pid: Pid) -> Option<&mut Graph> {
    summary.jvms.iter_mut().rfind(|jvm| jvm.pid == pid)?.graph.as_mut()
}

impl WhatIf {
    pub fn new(window: Window) -> Self {
        Self(Exact::new(false, window))
    }

    pub fn name(&mut self, id: TaskTypeId, name: &str, factors: &[(Pattern, f64)]) {
        self.0.name(id, name);
        if let Some((_, factor)) = factors.iter().rfind(|(pattern, _)| pattern.finds(name)) {
            self.0.model.graph.faster.insert(id.0 as Kind, *factor);
        }
    }

    pub fn apply(&mut self, log: &TaskLog, time: Nanos) {
        self.0.model.apply(log, time);
    }

    /// The summary must have the graph as it was.
    pub fn add_to(&self, pid: Pid, summary: &mut Summary) -> Option<()> {
        let mut imagined = summary.clone();
        self.0.add_to(pid, 0, &mut imagined);
        let (before, after) = (graph_of(summary, pid)?, graph_of(&mut imagined, pid)?);
        let on_one = before.on_one_core.seconds() / after.on_one_core.seconds();
        let on_more = before.program_speedup.iter().zip(&after.program_speedup);
        let on_more =
            on_more.map(|(now, then)| Gain { cores: now.cores, likely: on_one * then.likely / now.likely });
        let faster = self.0.model.graph.faster.iter();
        let mut types: Vec<_> = faster
            .map(|(kind, factor)| FasterType { name: self.0.name_of(*kind).into(), factor: *factor })
            .collect();
        types.sort_by(|a, b| a.name.cmp(&b.name));
        before.what_if = Some(summary::WhatIf {
            types,
            work_ns: after.work_ns,
            span_ns: after.span_ns,
            forked_span_ns: after.forked_span_ns,
            forked_parallelism: after.forked_parallelism,
            speedup: [Gain { cores: 1, likely: on_one }]
                .into_iter()
                .chain(on_more)
                .filter(|it| it.likely.is_finite())
                .collect(),
        });
        Some(())
    }
}
