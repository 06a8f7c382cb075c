//! Hands the events of an endless run on to metrics, to a collector and to rotating files, in bounded memory.

mod disk;
mod incidents;
mod keeper;
mod listener;
mod metrics;
pub mod otlp;
mod rotation;
mod window;

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex};

pub use disk::Disk;
use fjbpf_analysis::profile::{Caveat, Measure};
use fjbpf_model::event::Event;
use fjbpf_model::sync::lock;
use fjbpf_model::units::Nanos;
use incidents::Incidents;
pub use keeper::Keeper;
pub use listener::Listener;
use metrics::Metrics;
pub use rotation::Rotation;
use window::Window;

/// A period ends early when its stacks take this much.
const PERIOD_BYTES: usize = 64 << 20;

/// Tells the user of a trouble that does not end the run.
pub type Say = fn(String);

pub struct Server {
    interval: Nanos,
    metrics: Option<Arc<Mutex<Published>>>,
    exporter: Option<otlp::Exporter>,
    disk: Option<Disk>,
    /// With `--keep-on`.
    incidents: Option<Incidents>,
    /// Counters rise with each chunk, so that a scrape is never more than a second behind.
    chunk: Option<Window>,
    /// Profiles and findings cover the interval.
    period: Option<Window>,
    /// Metrics and profiles have no place for a caveat, so each kind is said, once.
    caveats_said: HashSet<Discriminant<Caveat>>,
    say: Say,
}

#[derive(Default)]
struct Published {
    metrics: Metrics,
    /// Made once for each chunk, so that scrapers cannot keep the lock from the run.
    page: Option<Arc<str>>,
}

impl Published {
    fn page(&mut self) -> Arc<str> {
        self.page.get_or_insert_with(|| self.metrics.to_string().into()).clone()
    }
}

impl Server {
    pub fn new(
        interval: Nanos,
        listener: Option<Listener>,
        exporter: Option<otlp::Exporter>,
        disk: Option<Disk>,
        keep_on: Vec<&'static str>,
        say: Say,
    ) -> Self {
        let metrics = listener.map(|listener| {
            let metrics = Arc::<Mutex<Published>>::default();
            let shared = metrics.clone();
            listener.serve(move || lock(&shared).page());
            metrics
        });
        Self {
            interval,
            metrics,
            exporter,
            disk,
            incidents: (!keep_on.is_empty()).then(|| Incidents::new(keep_on)),
            chunk: None,
            period: None,
            caveats_said: HashSet::new(),
            say,
        }
    }

    pub fn take(&mut self, event: Event) {
        if let Some(disk) = &mut self.disk {
            disk.take(&event);
        }
        let Some(event) = event.without_task_log() else { return };
        if let Event::Begin(begin) = &event {
            let is_over = |period: &mut Window| {
                // The nearest boundary, since chunks are a little longer or shorter than a second.
                period.analysis.profile.duration() + Nanos::millis(500) >= self.interval
                    || period.size() > PERIOD_BYTES
            };
            let period = self.period.take_if(is_over);
            self.close(period);
            self.chunk = self.metrics.is_some().then(|| Window::new(begin, false));
            if self.metrics.is_some() || self.exporter.is_some() || self.incidents.is_some() {
                self.period.get_or_insert_with(|| Window::new(begin, self.exporter.is_some()));
            }
        }
        if let Some(chunk) = &mut self.chunk {
            chunk.apply(event.clone());
        }
        if let Some(period) = &mut self.period {
            period.apply(event);
        }
    }

    /// Ends the chunk, and the period if one is given.
    fn close(&mut self, period: Option<Window>) {
        let period = period.map(Window::finish);
        for caveat in period.iter().flat_map(|period| period.analysis.profile.caveats(Measure::Cpu)) {
            if self.caveats_said.insert(discriminant(&caveat)) {
                (self.say)(caveat.to_string());
            }
        }
        if let Some((exporter, period)) = self.exporter.as_mut().zip(period.as_ref()) {
            exporter.send(period);
        }
        let period = period.filter(|_| self.metrics.is_some() || self.incidents.is_some());
        let start = period.as_ref().map(|period| period.start);
        let [chunk, period] =
            [self.chunk.take(), period].map(|window| Some(window?.analysis.outline(Default::default())));
        if let (Some(incidents), Some(disk), Some((period, start))) =
            (&mut self.incidents, &mut self.disk, period.as_ref().zip(start))
        {
            disk.keep(incidents.news(period, start));
        }
        let Some(metrics) = &self.metrics else { return };
        let Published { metrics, page } = &mut *lock(metrics);
        *page = None;
        for summary in chunk.iter() {
            metrics.add_chunk(summary);
        }
        for summary in period.iter() {
            metrics.set_findings(summary);
        }
        if let Some(exporter) = &self.exporter {
            metrics.set_exports(exporter.tally());
        }
        if let Some(disk) = &self.disk {
            metrics.set_recording(disk.tally(), disk.kept());
        }
    }

    /// Sends what is left, and says what was lost.
    pub fn finish(mut self) {
        let period = self.period.take();
        self.close(period);
        self.disk.into_iter().for_each(Disk::finish);
        self.exporter.into_iter().for_each(otlp::Exporter::finish);
    }
}
