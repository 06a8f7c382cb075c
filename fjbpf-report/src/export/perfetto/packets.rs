//! Writes tracks, and the slices and marks on them, as Perfetto's packets.

use std::io::{self, Write};

use fjbpf_model::text::printable;
use fjbpf_model::units::{Nanos, Pid, Tid};
use prost::Message;

use super::proto::*;

#[derive(Clone, Copy)]
pub struct Track(u64);

/// What the viewer lists for a selected slice.
pub enum Argument<'a> {
    Number(&'a str, u64),
    Text(&'a str, &'a str),
}

/// An end of the arrow with this id.
pub enum Arrow {
    Tail(u64),
    Head(u64),
}

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    tracks: u64,
}

fn plain(text: &str) -> String {
    printable(text).into_owned()
}

fn event(kind: i32, track: Track, name: Option<&str>, arguments: &[Argument]) -> TrackEvent {
    let annotation = |argument: &Argument| match *argument {
        Argument::Number(name, value) => {
            Annotation { name: name.into(), uint_value: Some(value), string_value: None }
        }
        Argument::Text(name, text) => {
            Annotation { name: name.into(), uint_value: None, string_value: Some(plain(text)) }
        }
    };
    let debug_annotations = arguments.iter().map(annotation).collect();
    TrackEvent { kind, track_uuid: track.0, name: name.map(plain), debug_annotations, ..Default::default() }
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, tracks: 0 }
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.out
            .write_all(&Trace { packet: Packet { trusted_packet_sequence_id: 1, ..packet } }.encode_to_vec())
    }

    fn declare(&mut self, track: TrackDescriptor) -> io::Result<Track> {
        self.tracks += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.tracks, ..track });
        self.write(Packet { track_descriptor, ..Default::default() }).map(|()| Track(self.tracks))
    }

    fn happen(&mut self, time: Nanos, event: TrackEvent) -> io::Result<()> {
        self.write(Packet { timestamp: Some(time.0), track_event: Some(event), ..Default::default() })
    }

    pub fn process(&mut self, pid: Pid, name: &str) -> io::Result<Track> {
        let process = Some(ProcessDescriptor { pid: pid.0, process_name: plain(name) });
        self.declare(TrackDescriptor { process, ..Default::default() })
    }

    pub fn thread(&mut self, pid: Pid, tid: Tid, name: &str) -> io::Result<Track> {
        let thread = Some(ThreadDescriptor { pid: pid.0, tid: tid.0, thread_name: plain(name) });
        self.declare(TrackDescriptor { thread, ..Default::default() })
    }

    pub fn track(&mut self, parent: Option<Track>, name: &str) -> io::Result<Track> {
        let parent_uuid = parent.map(|parent| parent.0);
        self.declare(TrackDescriptor { name: Some(plain(name)), parent_uuid, ..Default::default() })
    }

    /// The slices of one track must not overlap.
    pub fn slice(
        &mut self,
        track: Track,
        (start, end): (Nanos, Nanos),
        name: &str,
        arguments: &[Argument],
    ) -> io::Result<()> {
        self.happen(start, event(SLICE_BEGIN, track, Some(name), arguments))?;
        self.happen(end, event(SLICE_END, track, None, &[]))
    }

    pub fn mark(
        &mut self,
        track: Track,
        time: Nanos,
        name: &str,
        arguments: &[Argument],
        arrow: Option<Arrow>,
    ) -> io::Result<()> {
        let mut event = event(INSTANT, track, Some(name), arguments);
        match arrow {
            Some(Arrow::Tail(id)) => event.flow_id = Some(id),
            Some(Arrow::Head(id)) => event.terminating_flow_id = Some(id),
            None => {}
        }
        self.happen(time, event)
    }
}
