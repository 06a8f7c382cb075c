//! Keeps the requests that wait for the collector, and what has become of all the others.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fjbpf_model::sync::lock;

/// Between tries, while the run ends.
const FLUSH_WAIT: Duration = Duration::from_secs(1);

pub struct Request {
    pub body: Vec<u8>,
    pub profiles: u64,
    /// The request's size with every stack written out.
    pub expanded: usize,
    /// How often the collector has put it off.
    pub refusals: u32,
}

/// Each profile is in one of the first four.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub sent: u64,
    pub rejected: u64,
    pub crowded_out: u64,
    /// In the queue, or being sent.
    pub waiting: u64,
    pub retries: u64,
    /// The size of the requests in the queue.
    pub bytes: u64,
}

pub struct Queue {
    most_bytes: u64,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    requests: VecDeque<Request>,
    tally: Tally,
    /// When the collector, and when our own back-off, allow the next try.
    allowed: [Instant; 2],
    is_flushing: bool,
}

impl Queue {
    pub fn new(most_bytes: u64) -> Self {
        let state = State {
            requests: VecDeque::new(),
            tally: Tally::default(),
            allowed: [Instant::now(); 2],
            is_flushing: false,
        };
        Self { most_bytes, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// The oldest make room, since the newest say most about what is wrong now.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *lock(&self.state);
        change(state);
        state.tally.bytes = state.requests.iter().map(|request| request.body.len() as u64).sum();
        while state.tally.bytes > self.most_bytes
            && let Some(oldest) = state.requests.pop_front()
        {
            state.tally.bytes -= oldest.body.len() as u64;
            state.tally.waiting -= oldest.profiles;
            state.tally.crowded_out += oldest.profiles;
        }
        self.changed.notify_all();
    }

    pub fn push(&self, request: Request) {
        self.change(|state| {
            state.tally.waiting += request.profiles;
            state.requests.push_back(request);
        });
    }

    /// Waits until there is one, and it may be tried. It must then be settled or put back.
    pub fn take(&self) -> Request {
        let mut state = lock(&self.state);
        loop {
            let wait = state.allowed[0].max(state.allowed[1]).saturating_duration_since(Instant::now());
            if let Some(request) = state.requests.pop_front_if(|_| wait.is_zero()) {
                return request;
            }
            let wait = if wait.is_zero() { Duration::MAX } else { wait };
            state = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub fn settle(&self, request: &Request, rejected: u64) {
        self.change(|State { tally, .. }| {
            tally.waiting -= request.profiles;
            tally.sent = tally.sent + request.profiles - rejected;
            tally.rejected += rejected;
        });
    }

    pub fn put_back(&self, request: Request, asked: Duration, back_off: Duration) {
        self.change(|state| {
            state.allowed = [asked, if state.is_flushing { FLUSH_WAIT } else { back_off }]
                .map(|wait| Instant::now() + wait);
            state.tally.retries += 1;
            state.requests.push_front(request);
        });
    }

    pub fn tally(&self) -> Tally {
        lock(&self.state).tally
    }

    /// Cuts the back-off short, and waits for the queue to empty.
    pub fn flush(&self, patience: Duration) -> Tally {
        self.change(|state| (state.is_flushing, state.allowed[1]) = (true, Instant::now()));
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), patience, |state| state.tally.waiting > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_every_profile_is_accounted_for() {
        let queue = Queue::new(25);
        let push =
            |number| queue.push(Request { body: vec![number; 10], profiles: 3, expanded: 0, refusals: 0 });
        push(0);
        let slow = queue.take();
        (1..=4).for_each(push);
        queue.put_back(slow, Duration::ZERO, Duration::from_secs(3600));
        let tally = Tally { crowded_out: 9, waiting: 6, retries: 1, bytes: 20, ..Tally::default() };
        assert_eq!(queue.flush(Duration::ZERO), tally);
        for (number, rejected) in [(3, 0), (4, 1)] {
            let request = queue.take();
            assert_eq!(request.body[0], number);
            queue.settle(&request, rejected);
        }
        assert_eq!(queue.flush(Duration::MAX), Tally { sent: 5, rejected: 1, waiting: 0, bytes: 0, ..tally });
    }
}
