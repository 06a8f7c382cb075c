//! Names what a thread in a long sleep waits for: a file, a peer, or the class of a lock.

use std::sync::Arc;

use fjbpf_hotspot::{HeapError, HotSpot};
use fjbpf_model::units::Nanos;

use super::Reading;
use super::names::Names;
use crate::capture::long_sleeps::Sleep;
use crate::kernel::{now, thread_cpu};
use crate::process::{Awaited, Handle, Peers};

/// Listing the connections may take this share of a CPU. A large machine has so many that it must not come out of the
/// other jobs' budget.
const LISTING_SHARE: f64 = 0.0025;
/// The most CPU time that can be saved up for it.
const LISTING_SAVINGS: Nanos = Nanos::millis(50);

pub struct Finder {
    process: Arc<Handle>,
    peers: Peers,
    /// When `peers` was read.
    listed_at: Nanos,
}

/// The account of listing connections, for all JVMs.
#[derive(Default)]
pub struct Listing {
    /// When it may next be done.
    next: Nanos,
    /// The CPU time that it has taken so far.
    pub cost: Nanos,
}

impl Finder {
    pub fn new(process: Arc<Handle>) -> Self {
        Self { process, peers: Peers::default(), listed_at: Nanos(0) }
    }

    /// `None` if the sleep is on nothing that has a name.
    pub fn find(
        &mut self,
        sleep: Sleep,
        (jvm, names): (&HotSpot, &Names),
        listing: &mut Listing,
    ) -> Option<Reading> {
        let read_int = |address| Some(i32::from_le_bytes(jvm.bytes(address, 4)?.try_into().ok()?));
        let awaited = self.process.awaited(sleep.tid, read_int)?;
        let mut seen_at = now();
        let name = match awaited {
            Awaited::File(path) => path,
            Awaited::Socket(inode) => {
                if !self.peers.contains_key(&inode) && self.listed_at < sleep.since {
                    if seen_at < listing.next {
                        return Some(Reading::AskAgain(sleep));
                    }
                    self.list_peers(listing);
                }
                self.peers.get(&inode)?.to_string()
            }
            Awaited::Futex => {
                let thread = names.java_thread(sleep.inner_tid)?;
                let found = jvm.read_heap(|heap| heap.awaited_class(thread));
                seen_at = now();
                match found {
                    Err(HeapError::Collecting) => return Some(Reading::AskAgain(sleep)),
                    found => found.ok()??,
                }
            }
        };
        Some(Reading::Awaited { sleep, seen_at, name })
    }

    fn list_peers(&mut self, listing: &mut Listing) {
        let before = thread_cpu();
        (self.listed_at, self.peers) = (now(), self.process.peers());
        let cost = thread_cpu() - before;
        listing.cost += cost;
        let [cost, savings] = [cost, LISTING_SAVINGS].map(|cpu| cpu.scaled(1.0 / LISTING_SHARE));
        listing.next = listing.next.max(now() - savings) + cost;
    }
}
