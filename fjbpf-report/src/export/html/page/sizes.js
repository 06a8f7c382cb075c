// A histogram of each task type's executions, by their own CPU time.

import { button, describeOnHover, element, note } from "./dom.js";
import { count, duration } from "./format.js";
import { stacksLink } from "./links.js";

const FIRST_HISTOGRAMS = 12;

/**
 * @param {TaskSizes} task
 * @param {number[]} limits the upper end of each bar
 */
function histogram({ name, pid, sizes }, limits) {
  const most = Math.max(...sizes.histogram.map((bucket) => bucket.count));
  const bars = limits.map((limit) => {
    const [runs, bar] = [
      sizes.histogram.find((bucket) => bucket.below_ns === limit)?.count ?? 0,
      element("i"),
    ];
    bar.style.height = runs > 0 ? `max(2px, ${(100 * runs) / most}%)` : "0";
    const column = element("div", "", bar);
    describeOnHover(column, () => [`${duration(limit / 2)} to ${duration(limit)}`, `runs: ${count(runs)}`]);
    return column;
  });
  const [least, greatest] = [limits[0] / 2, limits[limits.length - 1]];
  const marks = [least, Math.sqrt(least * greatest), greatest].map((it) => element("span", "", duration(it)));
  const [p50, p99, max] = [sizes.p50_ns, sizes.p99_ns, sizes.max_ns].map(duration);
  return element(
    "figure",
    "",
    Object.assign(element("figcaption", "", stacksLink(name, { pid, task: name, measure: "cpu" })), {
      title: `pid ${pid}`,
    }),
    note(`runs ${count(sizes.count)} · p50 ${p50} · p99 ${p99} · max ${max}`),
    element("div", "bars", ...bars),
    element("div", "axis", ...marks),
  );
}

/** @param {TaskSizes[]} tasks */
export function drawSizes(tasks) {
  const used = [...new Set(tasks.flatMap((task) => task.sizes.histogram.map((bucket) => bucket.below_ns)))];
  const least = Math.max(1, Math.min(...used));
  const limits = Array.from({ length: Math.log2(Math.max(...used) / least) + 1 }, (_, at) => least * 2 ** at);
  const draw = (/** @type {TaskSizes} */ task) => histogram(task, limits);
  const grid = element("div", "grid", ...tasks.slice(0, FIRST_HISTOGRAMS).map(draw));
  const all = button(`Show all ${count(tasks.length)}`, () => {
    grid.replaceChildren(...tasks.map(draw));
    all.hidden = true;
  });
  all.hidden = tasks.length <= FIRST_HISTOGRAMS;
  return [
    note("Each execution's own CPU time, measured. Each bar is a doubling, on one axis for all."),
    grid,
    all,
  ];
}
