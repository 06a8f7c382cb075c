// A histogram of each task type's executions, by their own CPU time.

import { button, describeOnHover, element, note } from "./dom.js";
import { count, duration } from "./format.js";

const FIRST_HISTOGRAMS = 12;

/** @param {TaskSizes} task */
function histogram({ name, pid, sizes }) {
  const most = Math.max(...sizes.histogram.map((bucket) => bucket.count));
  const bars = sizes.histogram.map((bucket) => {
    const bar = element("i");
    bar.style.height = bucket.count > 0 ? `max(2px, ${(100 * bucket.count) / most}%)` : "0";
    const column = element("div", "", bar);
    const range = `${duration(bucket.below_ns / 2)} to ${duration(bucket.below_ns)}`;
    describeOnHover(column, () => [range, `${count(bucket.count)} runs`]);
    return column;
  });
  const ends = [(sizes.histogram[0]?.below_ns ?? 0) / 2, sizes.histogram.at(-1)?.below_ns ?? 0];
  const [p50, p99, max] = [sizes.p50_ns, sizes.p99_ns, sizes.max_ns].map(duration);
  return element(
    "figure",
    "",
    Object.assign(element("figcaption", "", name), { title: `pid ${pid}` }),
    note(`${count(sizes.count)} runs · p50 ${p50} · p99 ${p99} · max ${max}`),
    element("div", "bars", ...bars),
    element("div", "axis", ...ends.map((end) => element("span", "", duration(end)))),
  );
}

/** @param {TaskSizes[]} tasks */
export function drawSizes(tasks) {
  const grid = element("div", "grid", ...tasks.slice(0, FIRST_HISTOGRAMS).map(histogram));
  const all = button(`Show all ${count(tasks.length)}`, () => {
    grid.replaceChildren(...tasks.map(histogram));
    all.hidden = true;
  });
  all.hidden = tasks.length <= FIRST_HISTOGRAMS;
  return [note("Each execution's own CPU time, measured. Each bar is a doubling."), grid, all];
}
