//! A run with no end: hands the events on to metrics, to a collector and to rotating files, in bounded memory.

mod disk;
mod listener;
mod metrics;
pub mod otlp;
mod rotation;
mod window;

use std::sync::{Arc, Mutex};

pub use disk::Disk;
pub use listener::Listener;
use metrics::Metrics;
pub use rotation::Rotation;
use window::Window;

use crate::event::Event;
use crate::sync::lock;
use crate::units::Nanos;

/// A period ends early when its stacks take this much.
const PERIOD_BYTES: usize = 64 << 20;

/// Tells the user of a trouble that does not end the run.
pub type Say = fn(String);

pub struct Server {
    interval: Nanos,
    metrics: Option<Arc<Mutex<Published>>>,
    exporter: Option<otlp::Exporter>,
    disk: Option<Disk>,
    /// Counters rise with each stretch, so that a scrape is never more than a second behind.
    stretch: Option<Window>,
    /// Profiles and findings cover the interval.
    period: Option<Window>,
}

#[derive(Default)]
struct Published {
    metrics: Metrics,
    /// Made once for each stretch, so that scrapers cannot keep the lock from the run.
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
    ) -> Self {
        let metrics = listener.map(|listener| {
            let metrics = Arc::<Mutex<Published>>::default();
            let shared = metrics.clone();
            listener.serve(move || lock(&shared).page());
            metrics
        });
        Self { interval, metrics, exporter, disk, stretch: None, period: None }
    }

    pub fn take(&mut self, event: Event) {
        self.disk.iter_mut().for_each(|disk| disk.take(&event));
        let Some(event) = event.without_task_log() else { return };
        if let Event::Begin(begin) = &event {
            let is_over = |period: &mut Window| {
                // The nearest boundary, since stretches are a little longer or shorter than a second.
                period.analysis.profile.duration() + Nanos::millis(500) >= self.interval
                    || period.size() > PERIOD_BYTES
            };
            let period = self.period.take_if(is_over);
            self.close(period);
            self.stretch = self.metrics.is_some().then(|| Window::new(begin, false));
            if self.metrics.is_some() || self.exporter.is_some() {
                self.period.get_or_insert_with(|| Window::new(begin, self.exporter.is_some()));
            }
        }
        self.stretch.iter_mut().for_each(|stretch| stretch.apply(event.clone()));
        if let Some(period) = &mut self.period {
            period.apply(event);
        }
    }

    /// Ends the stretch, and the period if one is given.
    fn close(&mut self, period: Option<Window>) {
        if let Some((exporter, period)) = self.exporter.as_mut().zip(period.as_ref()) {
            exporter.send(period);
        }
        let Some(metrics) = &self.metrics else { return };
        let [stretch, period] =
            [self.stretch.take(), period].map(|window| Some(window?.analysis.outline(Default::default())));
        let Published { metrics, page } = &mut *lock(metrics);
        *page = None;
        stretch.iter().for_each(|summary| metrics.add_stretch(summary));
        period.iter().for_each(|summary| metrics.set_findings(summary));
        self.exporter.iter().for_each(|exporter| metrics.set_exports(exporter.tally()));
        self.disk.iter().for_each(|disk| metrics.set_recording(disk.tally()));
    }

    /// Sends what is left, and says what was lost.
    pub fn finish(mut self) {
        let period = self.period.take();
        self.close(period);
        self.disk.into_iter().for_each(Disk::finish);
        self.exporter.into_iter().for_each(otlp::Exporter::finish);
    }
}
