// A pool's workers over time. Each step is divided among the states that its worker was in.

import { asked } from "./address.js";
import { AXIS_HEIGHT, drawAxis, drawing, fitted, gutter } from "./canvas.js";
import { chosenTime } from "./choice.js";
import { page } from "./data.js";
import { describeOnHover, element, legend, note } from "./dom.js";
import { count, duration, moment, percent, workerName } from "./format.js";

/** @type {[colour: string, label: string, time: (steps: Steps, at: number) => number][]} */
const STATES = [
  ["running", "on CPU", (steps, at) => steps.on_cpu_ns[at] - (steps.scanning_ns[at] ?? 0)],
  ["scanning", "looking for work (estimated)", (steps, at) => steps.scanning_ns[at] ?? 0],
  ["runnable", "waiting for a CPU", (steps, at) => steps.runnable_ns[at]],
  ["blocked", "blocked", (steps, at) => steps.blocked_ns[at]],
  ["joining", "in a join", (steps, at) => steps.join_ns[at]],
  ["collecting", "stopped for GC", (steps, at) => steps.gc_ns[at]],
  ["idle", "idle", (steps, at) => steps.idle_ns[at]],
];

/** @param {Pool} pool */
function timelineNotes(pool) {
  const thinned = pool.workers.reduce((sum, worker) => sum + (worker.thinned_ns ?? 0), 0);
  const [timed, steals] = [pool.steals_timed ?? 0, pool.steals ?? 0];
  return [
    thinned > 0 &&
      `Thinned: ${duration(thinned)} of the workers' time is placed only to a quarter of a second.`,
    timed < steals && `Thinned: ${count(timed)} of ${count(steals)} steals are marked.`,
    pool.steals === null && "Steals were not measured, so none is marked.",
  ].flatMap((text) => (text ? [note(text)] : []));
}

/** @param {Pool} pool */
export function drawTimeline(pool) {
  const { from_ns, duration_ns, step_ns } = page;
  const workers = pool.workers.filter((worker) => ["", worker.group].includes(asked("group")));
  const [first, last] = chosenTime().map((time) => time - from_ns);
  if (workers.length === 0 || first >= last) return [note("This pool has no worker in what is chosen.")];
  const [names, row] = [workers.map(workerName), workers.length > 24 ? 15 : 30];
  const height = () => AXIS_HEIGHT + row * names.length;
  const { canvas } = drawing("The workers' timeline", height, (pen, width, palette) => {
    const left = gutter(names, width);
    const x = (/** @type {number} */ time) =>
      Math.round(left + (width - left) * Math.max(0, Math.min((time - first) / (last - first), 1)));
    drawAxis(pen, palette, [left, width], chosenTime());
    workers.forEach(({ timeline }, index) => {
      const [top, tall] = [AXIS_HEIGHT + index * row + 3, row - 4];
      pen.fillStyle = palette("ink");
      pen.fillText(fitted(pen, names[index], left - 8), 0, top + tall / 2, left - 8);
      if (!timeline) pen.fillText("not measured", left, top + tall / 2);
      timeline?.on_cpu_ns.forEach((_, at) => {
        const [from, to] = [x(at * step_ns), x((at + 1) * step_ns)];
        const times = STATES.map(([, , time]) => time(timeline, at));
        const observed = times.reduce((sum, time) => sum + time);
        const whole = Math.max(observed, Math.min(step_ns, duration_ns - at * step_ns));
        let bottom = top + tall;
        STATES.forEach(([colour], state) => {
          const part = (tall * times[state]) / whole;
          bottom -= part;
          pen.fillStyle = palette(colour);
          if (part > 0) pen.fillRect(from, bottom, to - from, part);
        });
        pen.fillStyle = palette("ink");
        if (timeline.steals?.[at] && to > from) pen.fillRect((from + to) / 2 - 1, top - 2, 2, tall / 4 + 2);
      });
    });
  });
  describeOnHover(canvas, (x, y) => {
    const [index, left] = [Math.floor((y - AXIS_HEIGHT) / row), gutter(names, canvas.clientWidth)];
    const worker = workers[index];
    const at = Math.floor((first + ((x - left) / (canvas.clientWidth - left)) * (last - first)) / step_ns);
    if (!worker) return undefined;
    const steps = worker.timeline;
    if (x < left || steps?.on_cpu_ns[at] === undefined) return [names[index], `tid ${worker.tid}`];
    const [from, to] = [at * step_ns, Math.min((at + 1) * step_ns, duration_ns)];
    const states = STATES.filter(([, , time]) => time(steps, at) > 0);
    return [
      names[index],
      `${moment(from_ns + from)} to ${moment(from_ns + to)}`,
      ...states.map(([, label, time]) => `${label}: ${percent(time(steps, at) / (to - from))}`),
      states.length > 0 ? "" : "not observed",
      steps.steals?.[at] ? `steals: ${count(steps.steals[at])}` : "",
    ];
  });
  return [
    note(`Each step is ${duration(step_ns)}. A worker was not observed where its row is blank.`),
    legend([
      ...STATES.map(([colour, label]) => /** @type {[string, string]} */ ([colour, label])),
      ["ink", "it stole"],
    ]),
    element("div", "tall", canvas),
    ...timelineNotes(pool),
  ];
}
