"""Prints a Perfetto trace's slices and arrows as JSON, decoded with Perfetto's own definitions."""

import json
import sys
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "some fields are not Perfetto's"

tracks, events = {}, []
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
    else:
        assert packet.track_event.track_uuid in tracks, "a track is used before it is declared"
        events.append(packet)

slices, arrows, begun, tails = [], [], {}, {}
# The trace processor takes events in this order too: by time, and then as they were written.
for packet in sorted(events, key=lambda packet: packet.timestamp):
    event, time = packet.track_event, packet.timestamp
    track = tracks[event.track_uuid]
    tid = tracks.get(track.parent_uuid, track).thread.tid
    arguments = {it.name: getattr(it, it.WhichOneof("value")) for it in event.debug_annotations}
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert track.uuid not in begun, "slices overlap"
        begun[track.uuid] = {"tid": tid, "track": track.name, "name": event.name, "start": time, **arguments}
    elif event.type == TrackEvent.TYPE_SLICE_END:
        ended = begun.pop(track.uuid)
        slices.append({**ended, "length": time - ended["start"]})
    else:
        assert event.type == TrackEvent.TYPE_INSTANT
        tails.update({flow: tid for flow in event.flow_ids})
        arrows += [{"from": tails.pop(flow), "to": tid, **arguments} for flow in event.terminating_flow_ids]
assert not begun and not tails, "a slice or an arrow has no end"

threads = {it.thread.tid: it.thread.thread_name for it in tracks.values() if it.HasField("thread")}
json.dump({"threads": threads, "slices": slices, "arrows": arrows}, sys.stdout)
