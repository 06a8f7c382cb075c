//! Asks whether to attach to the JVMs that are only being observed.

use std::time::{Duration, Instant};

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::units::{Nanos, Pid};

/// A JVM's workers count as busy once they have used this much CPU.
const BUSY: Nanos = Nanos::millis(50);
/// JVMs have this long to show that, so that one question covers them all.
const ASK_AFTER: Nanos = Nanos::millis(1000);
/// An Enter that comes sooner was meant for the row under the question.
const TIME_TO_READ: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Offer {
    /// The JVMs that the question on screen is about.
    pub jvms: Vec<(Pid, String)>,
    is_allowed: bool,
    first_asked: Option<Instant>,
}

impl Offer {
    pub fn new(is_allowed: bool) -> Self {
        Self { is_allowed, ..Self::default() }
    }

    pub fn ask_once(&mut self, summary: &Summary) {
        if self.first_asked.is_none() && summary.duration_ns >= ASK_AFTER {
            self.ask(summary, BUSY);
        }
    }

    pub fn ask(&mut self, summary: &Summary, least_busy: Nanos) {
        let is_busy = |pid: Pid| {
            let workers = summary.pools.iter().filter(|pool| pool.pid == pid).flat_map(|pool| &pool.workers);
            workers
                .filter_map(|worker| worker.on_cpu_ns)
                .reduce(|a, b| a + b)
                .is_some_and(|cpu| cpu >= least_busy)
        };
        let jvms = summary.jvms.iter().filter(|jvm| self.is_allowed && !jvm.attached && is_busy(jvm.pid));
        self.jvms = jvms.map(|jvm| (jvm.pid, summary.process_name(jvm.pid).into())).collect();
        self.first_asked = self.first_asked.or((!self.jvms.is_empty()).then(Instant::now));
    }

    pub fn could_be_read(&self) -> bool {
        self.first_asked.is_some_and(|asked| asked.elapsed() >= TIME_TO_READ)
    }

    pub fn take(&mut self) -> Vec<Pid> {
        self.jvms.drain(..).map(|(pid, _)| pid).collect()
    }
}
