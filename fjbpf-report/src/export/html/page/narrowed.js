// Works out again, from the stacks, the tables that can be narrowed to a thread group or a time.

import { asked } from "./address.js";
import { amount, chosenTime, weighedBy, withIdle } from "./choice.js";
import { page } from "./data.js";
import { duration, percent } from "./format.js";
import { selection, sourceSums } from "./selection.js";
import { tree } from "./tree.js";

export const NOTHING_HERE = "There is none of this in what is chosen.";

/** @type {(part: number, whole: number) => Cell} */
export const shareCell = (part, whole) => [percent(part / whole), part / whole];

/** @param {number} value of the chosen measure */
export const amountCell = (value) => /** @type {Cell} */ ([amount(value), value]);

/** @returns {Table | string} */
export function hotSpots() {
  const [{ own, leaves, total }, { methods, lines, frameOf, callers }] = [selection(), tree];
  const [selves, totals, lastLeaves] = [0, 1, 2].map(() => new Float64Array(methods.names.length));
  const [byLine, heaviest] = [new Float64Array(lines.names.length), new Int32Array(methods.names.length)];
  for (const leaf of leaves) {
    const [method, line] = [methods.ids[frameOf[leaf]], lines.ids[frameOf[leaf]]];
    byLine[line] += own[leaf];
    if (selves[method] === 0 || byLine[line] > byLine[heaviest[method]]) heaviest[method] = line;
    selves[method] += own[leaf];
    for (let node = leaf; node > 0; node = callers[node]) {
      const caller = methods.ids[frameOf[node]];
      // A method that calls itself counts once.
      if (lastLeaves[caller] !== leaf) totals[caller] += own[leaf];
      lastLeaves[caller] = leaf;
    }
  }
  const used = [...methods.names.keys()].filter((method) => totals[method] > 0);
  used.sort((a, b) => selves[b] - selves[a] || totals[b] - totals[a]);
  const rows = used.map((method) => {
    const both = [selves[method], totals[method]];
    return {
      name: both[0] > 0 ? lines.names[heaviest[method]] : methods.names[method],
      link: { frame: methods.names[method] },
      cells: [...both.map((it) => shareCell(it, total)), ...both.map(amountCell)],
    };
  });
  const columns = ["SELF", "TOTAL", "SELF AMOUNT", "TOTAL AMOUNT"];
  return rows.length > 0 ? { caption: weighedBy(), subject: "METHOD", columns, rows } : NOTHING_HERE;
}

/**
 * A row for each value that the sources have of one field.
 * @param {"site" | "group" | "task" | "executor"} field
 * @param {string} subject
 * @param {[part: string, heading: string][]} parts
 * @returns {Table | string}
 */
function tableBy(field, subject, parts) {
  const measured = parts.filter(([part]) => page.measures.some(([id]) => id === part));
  /** @type {Map<string, { link: Target, sums: number[] }>} */
  const byName = new Map();
  for (const { source, sum } of sourceSums()) {
    const [value, column] = [source[field], measured.findIndex(([part]) => part === source.part)];
    if (value === null || column < 0 || (source.is_idle && !withIdle())) continue;
    const name = page.processes.length > 1 && !asked("pid") ? `${value} (pid ${source.pid})` : value;
    const link = { pid: source.pid, [field]: value, measure: measured.length > 1 ? "wall" : source.part };
    const row = byName.get(name) ?? { link, sums: measured.map(() => 0) };
    row.sums[column] += sum;
    byName.set(name, row);
  }
  const rows = [...byName]
    .sort(([, a], [, b]) => b.sums[0] - a.sums[0])
    .map(([name, { link, sums }]) => ({
      name,
      link,
      cells: sums.map((it) => /** @type {Cell} */ ([duration(it), it])),
    }));
  const caption = "CPU time, and the waits of virtual threads, are estimated from samples.";
  return rows.length > 0 ? { caption, subject, columns: measured.map(([, it]) => it), rows } : NOTHING_HERE;
}

/** @type {[part: string, heading: string][]} */
const CPU_AND_BLOCKED = [
  ["cpu", "CPU"],
  ["off-cpu", "BLOCKED"],
];

/**
 * @param {Table} table
 * @returns {Table | string}
 */
function longestWaits(table) {
  const [[from, to], group] = [chosenTime().map((time) => time - page.from_ns), asked("group")];
  const rows = table.rows.filter(
    ({ wait }) => wait && wait[1] < to && wait[2] > from && (!group || wait[0] === group),
  );
  const caption = "Those of the whole run's longest waits that reach into what is chosen.";
  return rows.length > 0
    ? { ...table, caption, rows }
    : "None of the whole run's longest waits is in what is chosen.";
}

/**
 * By section: its table for the chosen thread group and time, given that of the whole run.
 * @type {Record<string, ((whole: Table) => Table | string) | undefined>}
 */
export const NARROWED_TABLES = {
  blocked: () => tableBy("site", "KIND AT PLACE (TASK)", [["off-cpu", "TIME"]]),
  threads: () => tableBy("group", "GROUP", CPU_AND_BLOCKED),
  tasks: () => tableBy("task", "TASK", CPU_AND_BLOCKED),
  "longest-waits": longestWaits,
};
