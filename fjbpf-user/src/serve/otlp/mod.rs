//! Sends profiles to an OpenTelemetry collector, on a thread of its own, from a queue of bounded size.

mod client;
mod queue;
mod tls;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use client::Outcome;
pub use client::{Client, Endpoint};
use fjbpf_model::text::count;
use fjbpf_report::export::otlp::{Period, requests};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
pub use queue::Tally;
use queue::{Queue, Request};
pub use tls::Tls;

use super::Say;
use super::window::Window;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A request that is answered this often with 429 is given up, so that it cannot hold up the others.
const MOST_REFUSALS: u32 = 5;
/// With stacks written out. That is a little below what Pyroscope takes by default.
const BYTES_A_SECOND: f64 = 3.5e6;
/// Well within what systemd and Kubernetes allow after SIGTERM.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

pub struct Exporter {
    queue: Arc<Queue>,
    attributes: BTreeMap<String, String>,
    say: Say,
    has_overflowed: bool,
}

impl Exporter {
    /// The thread is not waited for, since it may be in a request that never ends.
    pub fn start(client: Client, attributes: BTreeMap<String, String>, queue_bytes: u64, say: Say) -> Self {
        let queue = Arc::new(Queue::new(queue_bytes));
        let shared = queue.clone();
        std::thread::spawn(move || deliver(&client, &shared, say));
        Self { queue, attributes, say, has_overflowed: false }
    }

    pub(super) fn send(&mut self, window: &Window) {
        let period =
            Period { profile: &window.analysis.profile, began: window.began, attributes: &self.attributes };
        for (request, expanded) in requests(period, &window.sums) {
            let scopes = request.resource_profiles.iter().flat_map(|resource| &resource.scope_profiles);
            let profiles = scopes.map(|scope| scope.profiles.len() as u64).sum();
            let mut body = GzEncoder::new(Vec::new(), Compression::fast());
            let body = body.write_all(&request.encode_to_vec()).and_then(|()| body.finish());
            self.queue.push(Request {
                body: body.expect("memory takes every write"),
                profiles,
                expanded,
                refusals: 0,
            });
        }
        if !self.has_overflowed && self.tally().crowded_out > 0 {
            self.has_overflowed = true;
            (self.say)("the queue of profiles is full, so the oldest are dropped; mend the collector, or raise --otlp-queue".into());
        }
    }

    pub(super) fn tally(&self) -> Tally {
        self.queue.tally()
    }

    pub(super) fn finish(self) {
        let Tally { sent, rejected, crowded_out, waiting, .. } = self.queue.flush(FLUSH_PATIENCE);
        let causes = [
            (rejected, "rejected"),
            (crowded_out, "for want of room in the queue"),
            (waiting, "unsent at the end"),
        ];
        let dropped: Vec<_> = causes
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(number, why)| format!("{} {why}", count(*number)))
            .collect();
        let dropped = if dropped.is_empty() { "none".into() } else { dropped.join(", ") };
        (self.say)(format!("profiles sent: {}; dropped: {dropped}", count(sent)));
    }
}

/// A trouble is said once, until another or a success takes its place.
fn deliver(client: &Client, queue: &Queue, say: Say) {
    let (mut wait, mut said, mut has_given_up) = (FIRST_WAIT, None, false);
    loop {
        let (mut request, sent) = (queue.take(), Instant::now());
        let outcome = client.post(&request.body, request.profiles);
        let (trouble, fate) = match &outcome {
            Outcome::Taken { trouble, .. } => (trouble.as_ref(), ""),
            Outcome::Later { trouble, .. } => (Some(trouble), "; they are kept, and retried"),
        };
        let kind = trouble.map(|trouble| trouble.kind.clone());
        if kind != said {
            let again = || format!("{} takes profiles again", client.endpoint);
            say(trouble.map_or_else(again, |trouble| trouble.message.clone() + fate));
            said = kind;
        }
        match outcome {
            Outcome::Taken { rejected, .. } => {
                queue.settle(&request, rejected);
                wait = FIRST_WAIT;
                let pace = Duration::from_secs_f64(request.expanded as f64 / BYTES_A_SECOND);
                std::thread::sleep(pace.saturating_sub(sent.elapsed()));
            }
            Outcome::Later { is_over_limit: true, asked, .. } if request.refusals + 1 >= MOST_REFUSALS => {
                if !std::mem::replace(&mut has_given_up, true) {
                    say(format!(
                        "{} put the same profiles off {MOST_REFUSALS} times, so they are dropped; raise its limits",
                        client.endpoint
                    ));
                }
                queue.settle(&request, request.profiles);
                std::thread::sleep(asked.unwrap_or_default());
            }
            // The jitter keeps a fleet from coming back all at once.
            Outcome::Later { asked, is_over_limit, .. } => {
                request.refusals += u32::from(is_over_limit);
                queue.put_back(request, asked.unwrap_or_default(), wait.mul_f64(0.5 + fastrand::f64()));
                wait = (2 * wait).min(LONGEST_WAIT);
            }
        }
    }
}
