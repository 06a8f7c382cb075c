// Prints a pprof file as JSON, as the `pprof-format` package decodes it.

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { Profile } from "pprof-format";

const profile = Profile.decode(gunzipSync(readFileSync(process.argv[2])));

/** @param {number | bigint} index */
const text = (index) => profile.stringTable.strings[Number(index)];

/**
 * @template {{id: number | bigint}} Entry
 * @param {Entry[]} entries
 */
function byId(entries) {
  const known = new Map(entries.map((entry) => [Number(entry.id), entry]));
  return (/** @type {number | bigint} */ id) => {
    const entry = known.get(Number(id));
    if (!entry) throw new Error(`nothing has the id ${id}`);
    return entry;
  };
}

const [location, method] = [byId(profile.location), byId(profile.function)];
const samples = profile.sample.map((sample) => ({
  stack: sample.locationId
    .flatMap((id) => location(id).line)
    .map((line) => text(method(line.functionId).name) + (line.line ? `:${line.line}` : ""))
    .reverse(),
  values: sample.value.map(Number),
  ...Object.fromEntries(sample.label.map((label) => [text(label.key), text(label.str)])),
}));
const types = [...profile.sampleType, profile.periodType].map(
  (it) => it && `${text(it.type)}/${text(it.unit)}`,
);
console.log(
  JSON.stringify({
    samples,
    types,
    period: Number(profile.period),
    began_ms: Number(profile.timeNanos) / 1e6,
    duration_ns: Number(profile.durationNanos),
    comments: profile.comment.map(text),
  }),
);
