// Says which sections the page has for the chosen process, and draws each.

import { asked } from "./address.js";
import { FOCUS, isNarrowed, measure, SCOPE, SELECTING, weighedBy, withIdle, withNative } from "./choice.js";
import { page, stackData } from "./data.js";
import { chooser, note, orWhy, redrawn } from "./dom.js";
import { drawExplorer } from "./explorer.js";
import { drawFinding } from "./findings.js";
import { count } from "./format.js";
import { drawMatrix } from "./matrix.js";
import { hotSpots, NARROWED_TABLES } from "./narrowed.js";
import { drawSizes } from "./sizes.js";
import { drawSpeedup } from "./speedup.js";
import { drawStacks } from "./stacks.js";
import { drawTable, inOrder } from "./table.js";
import { drawTimeline } from "./timeline.js";
import { stackOptions } from "./toolbar.js";

/** @typedef {{ id: string, title: string, content: Node[] | string }} Part a string says why it is missing */

/**
 * @template {object} Data
 * @param {string} id
 * @param {string} title
 * @param {Data | string} data
 * @param {(data: Data) => Node[]} draw
 * @returns {Part}
 */
const part = (id, title, data, draw) => ({
  id,
  title,
  content: typeof data === "string" ? data : draw(data),
});

/** For a section that is not kept by thread or by time. */
const ofWholeRun = () =>
  redrawn(SCOPE, () =>
    isNarrowed()
      ? [Object.assign(note("Of the whole run, and all its threads."), { className: "whole" })]
      : [],
  );

/**
 * @param {Pool[]} pools
 * @param {(pool: Pool) => Node[]} draw
 */
function eachPool(pools, draw) {
  const drawPool = (/** @type {Pool} */ pool) => {
    pool.workers.sort((a, b) => Number(a.helper) - Number(b.helper) || inOrder(a.name, b.name));
    const leftOut =
      pool.left_out > 0 ? [note(`The ${count(pool.left_out)} least busy workers are left out.`)] : [];
    return [...draw(pool), ...leftOut];
  };
  return chooser("shown-pool", pools, (pool) => `${pool.name}, pid ${pool.pid}`, drawPool, SCOPE);
}

/**
 * @param {string} id
 * @param {Table} table of the whole run
 */
function narrowable(id, table) {
  const narrow = NARROWED_TABLES[id];
  if (!narrow) return [ofWholeRun(), ...drawTable(id, table)];
  const draw = () => orWhy(isNarrowed() ? narrow(table) : table, (it) => drawTable(id, it));
  return [redrawn([...SCOPE, "idle"], draw)];
}

/** The sections that are made of the stacks, which any process has. */
function stackParts() {
  // The report's own table also has cycles, calls and the marks of uncertain times.
  const whole = page.views[""].sections.find(({ id }) => id === "hot-spots")?.table ?? "";
  const isAsReported = () =>
    ![...SCOPE, ...FOCUS].some(asked) &&
    measure() === page.measure &&
    withIdle() === page.with_idle &&
    !withNative();
  const draw = () =>
    isAsReported()
      ? orWhy(whole, (it) => drawTable("hot-spots", { ...it, caption: weighedBy() }))
      : orWhy(hotSpots(), (it) => drawTable("hot-spots", it));
  const stacks = stackData.amounts.length > 0 ? stackData : `${whole}`;
  return [
    part("stacks", "Stacks", stacks, () => [stackOptions(), redrawn(SELECTING, drawStacks)]),
    part("flame", "Flame graph", stacks, () => [stackOptions(), ...drawExplorer()]),
    part("hot-spots", "Hot spots", stacks, () => [stackOptions(), redrawn(SELECTING, draw)]),
  ];
}

/**
 * The parts that stand for one section of the report. Most are its table. Some are drawn as charts, and some are
 * followed by a chart that the report has no room for.
 * @param {View["sections"][number]} section
 * @param {View} view
 * @returns {Part[]}
 */
function partsOf({ id, title, table }, view) {
  const asTable = () => part(id, title, table, (it) => narrowable(id, it));
  switch (id) {
    case "findings":
      return [{ id, title, content: [ofWholeRun(), ...orWhy(view.findings, (all) => all.map(drawFinding))] }];
    case "hot-spots":
      return stackParts();
    case "task-graph": {
      const draw = (/** @type {Curve[]} */ all) =>
        chooser("shown-jvm", all, (it) => `pid ${it.pid}`, drawSpeedup);
      return [
        asTable(),
        part("speed-up", "Predicted speed-up", view.speedup, (all) => [ofWholeRun(), ...draw(all)]),
      ];
    }
    case "sizes":
      return [part(id, title, view.sizes, (all) => [ofWholeRun(), ...drawSizes(all)])];
    case "timeline": {
      const matrix = (/** @type {Pool} */ pool) => orWhy(pool.matrix, (cells) => drawMatrix(pool, cells));
      const hasNoSteals =
        typeof view.pools !== "string" && view.pools.every((it) => typeof it.matrix === "string");
      const stealing = hasNoSteals ? `${/** @type {Pool[]} */ (view.pools)[0].matrix}` : view.pools;
      return [
        part(id, title, view.pools, (pools) => eachPool(pools, drawTimeline)),
        part("steals", "Steals", stealing, (pools) => [ofWholeRun(), ...eachPool(pools, matrix)]),
      ];
    }
    default:
      return [asTable()];
  }
}

export function chosenParts() {
  const isOnlyProcess = page.processes.length === 1 && `${page.processes[0][0]}` === asked("pid");
  const view = page.views[isOnlyProcess ? "" : asked("pid")];
  return view?.sections ? view.sections.flatMap((section) => partsOf(section, view)) : stackParts();
}
