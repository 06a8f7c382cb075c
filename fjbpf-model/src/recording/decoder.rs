//! Turns chunks into events on a thread of its own, while the reader's caller is busy with the chunk before.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::Scope;

use minicbor::Decoder;

use crate::event::{Event, Sample, Stack};

/// Events cross between the threads in batches of this many, and so many batches may wait.
const BATCH: usize = 4096;
const WAITING: usize = 16;

/// A chunk whose checksum is right.
pub struct Chunk {
    pub compressed: Vec<u8>,
    pub plain_len: usize,
}

/// Events in their order. Moving memory from one core to another costs as much as decoding it, so the common kinds, which are far
/// smaller than an [`Event`], have lists of their own.
#[derive(Default)]
struct Batch {
    order: Vec<List>,
    stacks: Vec<Stack>,
    samples: Vec<Sample>,
    others: Vec<Event>,
}

enum List {
    Stacks,
    Samples,
    Others,
}

impl Batch {
    fn push(&mut self, event: Event) {
        let list = match event {
            Event::Stack(it) => {
                self.stacks.push(it);
                List::Stacks
            }
            Event::Sample(it) => {
                self.samples.push(it);
                List::Samples
            }
            other => {
                self.others.push(other);
                List::Others
            }
        };
        self.order.push(list);
    }

    fn into_events(self) -> impl Iterator<Item = Event> {
        let (mut stacks, mut samples, mut others) =
            (self.stacks.into_iter(), self.samples.into_iter(), self.others.into_iter());
        self.order.into_iter().filter_map(move |list| match list {
            List::Stacks => stacks.next().map(Event::Stack),
            List::Samples => samples.next().map(Event::Sample),
            List::Others => others.next(),
        })
    }
}

enum Decoded {
    Events(Batch),
    /// A chunk is over. It tells whether all of it could be read.
    End(bool),
}

pub struct Decoding {
    chunks: Sender<Chunk>,
    decoded: Receiver<Decoded>,
}

impl Decoding {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>) -> Self {
        let ((chunks, inbox), (out, decoded)) = (mpsc::channel(), mpsc::sync_channel(WAITING));
        scope.spawn(move || inbox.into_iter().for_each(|chunk| send_events(&chunk, &out)));
        Self { chunks, decoded }
    }

    pub fn add(&self, chunk: Chunk) {
        let _ = self.chunks.send(chunk);
    }

    /// Delivers the events of the oldest chunk that was added. Returns whether all of it could be read.
    pub fn take(&self, deliver: &mut impl FnMut(Event)) -> bool {
        for decoded in &self.decoded {
            match decoded {
                Decoded::Events(events) => events.into_events().for_each(&mut *deliver),
                Decoded::End(is_sound) => return is_sound,
            }
        }
        false
    }
}

fn send_events(chunk: &Chunk, out: &SyncSender<Decoded>) {
    let mut batch = Batch::default();
    let mut add = |event| {
        batch.push(event);
        if batch.order.len() == BATCH {
            let _ = out.send(Decoded::Events(std::mem::take(&mut batch)));
        }
    };
    let plain = zstd::bulk::decompress(&chunk.compressed, chunk.plain_len);
    let is_sound = plain.is_ok_and(|plain| decode(&plain, &mut add).is_ok());
    let _ = out.send(Decoded::Events(batch)).and_then(|()| out.send(Decoded::End(is_sound)));
}

pub fn decode(plain: &[u8], deliver: &mut impl FnMut(Event)) -> Result<(), minicbor::decode::Error> {
    let mut decoder = Decoder::new(plain);
    while decoder.position() < plain.len() {
        let mut ahead = decoder.clone();
        ahead.array()?;
        if ahead.u32()? < Event::KINDS { deliver(decoder.decode()?) } else { decoder.skip()? }
    }
    Ok(())
}
