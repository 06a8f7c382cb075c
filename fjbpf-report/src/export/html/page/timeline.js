// A pool's workers over time. Each step is divided among the states that its worker was in.

import { drawing, fitted, gutter } from "./canvas.js";
import { describeOnHover, element, legend, note } from "./dom.js";
import { count, duration, percent, workerName } from "./format.js";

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
const AXIS_HEIGHT = 22;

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

/**
 * @param {Pool} pool
 * @param {Page} page
 */
export function drawTimeline(pool, { duration_ns, step_ns }) {
  const [names, row] = [pool.workers.map(workerName), pool.workers.length > 24 ? 15 : 30];
  const height = () => AXIS_HEIGHT + row * names.length;
  const { canvas } = drawing("The workers' timeline", height, (pen, width, palette) => {
    const left = gutter(names, width);
    const x = (/** @type {number} */ time) =>
      Math.round(left + (width - left) * Math.min(time / duration_ns, 1));
    pen.fillStyle = palette("faint");
    const least = (duration_ns * 90) / (width - left);
    const power = 10 ** Math.floor(Math.log10(least));
    const apart = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    for (let time = 0; x(time) < width - 30; time += apart) {
      pen.textAlign = time === 0 ? "left" : "center";
      pen.fillText(time === 0 ? "0" : duration(time), x(time), 7);
      pen.fillRect(x(time), 15, 1, 5);
    }
    pen.textAlign = "left";
    pool.workers.forEach(({ timeline }, index) => {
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
        if (timeline.steals?.[at]) pen.fillRect((from + to) / 2 - 1, top - 2, 2, tall / 4 + 2);
      });
    });
  });
  describeOnHover(canvas, (x, y) => {
    const [index, left] = [Math.floor((y - AXIS_HEIGHT) / row), gutter(names, canvas.clientWidth)];
    const worker = pool.workers[index];
    const at = Math.floor((((x - left) / (canvas.clientWidth - left)) * duration_ns) / step_ns);
    if (!worker) return undefined;
    const steps = worker.timeline;
    if (steps?.on_cpu_ns[at] === undefined) return [names[index], `tid ${worker.tid}`];
    const [from, to] = [at * step_ns, Math.min((at + 1) * step_ns, duration_ns)];
    const states = STATES.filter(([, , time]) => time(steps, at) > 0);
    return [
      names[index],
      `${duration(from)} to ${duration(to)}`,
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
