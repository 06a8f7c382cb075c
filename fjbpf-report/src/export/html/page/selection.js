// Picks the stacks that the address asks for, and adds them up.

import { asked, remembered } from "./address.js";
import { chosenSteps, measure, SELECTING, STEP_COUNT, withIdle, withNative } from "./choice.js";
import { stackData } from "./data.js";
import { tree } from "./tree.js";

/** @type {Record<string, string[]>} */
const PARTS = { wall: ["cpu", "off-cpu", "wall"] };

/** @type {(key: string, value: string | number | null) => boolean} */
const agrees = (key, value) => asked(key) === "" || asked(key) === `${value}`;

/** @param {Source} source */
export const isInProcess = (source) => agrees("pid", source.pid);

/** @param {Source} source */
const isInScope = (source) => isInProcess(source) && agrees("group", source.group);

/** @param {Source} source */
const isInFocus = (source) =>
  agrees("task", source.task) &&
  agrees("executor", source.executor) &&
  agrees("pool", source.pool) &&
  agrees("overhead", Number(source.is_overhead)) &&
  agrees("site", source.site);

/**
 * Visits each wanted row with its amount in the chosen time.
 * @param {(row: number) => boolean} isWanted
 * @param {(row: number, amount: number) => void} visit
 * @returns their amounts in each step of the whole run
 */
function eachRow(isWanted, visit) {
  const { rows, steps, amounts } = stackData;
  const [[from, to], chart] = [chosenSteps(), new Float64Array(STEP_COUNT)];
  for (let row = 0, at = 0; row < rows.lengths.length; at += rows.lengths[row++]) {
    if (!isWanted(row)) continue;
    let sum = 0;
    for (let each = at; each < at + rows.lengths[row]; each++) {
      chart[steps[each]] += amounts[each];
      if (steps[each] >= from && steps[each] < to) sum += amounts[each];
    }
    if (sum > 0) visit(row, sum);
  }
  return chart;
}

/** Each source in the chosen process and thread group, with its amount in the chosen time. */
export const sourceSums = remembered(SELECTING, () => {
  const { sources, rows } = stackData;
  const [wanted, sums] = [sources.map(isInScope), new Float64Array(sources.length)];
  eachRow(
    (row) => wanted[rows.sources[row]],
    (row, sum) => {
      sums[rows.sources[row]] += sum;
    },
  );
  return sources.map((source, at) => ({ source, sum: sums[at] })).filter(({ sum }) => sum > 0);
});

/** For each node: its innermost frame that is of the chosen method or line. */
export const chosenFrames = remembered(["frame"], () => {
  const wanted = asked("frame");
  return wanted ? tree.innermost(([name], line) => name === wanted || line === wanted) : undefined;
});

export const selection = remembered(SELECTING, () => {
  const { sources, rows } = stackData;
  const [parts, frames] = [PARTS[measure()] ?? [measure()], chosenFrames()];
  const isWeighed = (/** @type {Source} */ it) => parts.includes(it.part) && (withIdle() || !it.is_idle);
  const wanted = sources.map((source) => isWeighed(source) && isInScope(source) && isInFocus(source));
  // A native frame that is asked for is not folded away.
  const isFolded = (/** @type {number} */ row) => !frames || frames[rows.java_leaves[row]] > 0;
  const [own, leaves, folds] = [new Float64Array(tree.size), /** @type {number[]} */ ([]), !withNative()];
  let total = 0;
  const chart = eachRow(
    (row) => wanted[rows.sources[row]] && (!frames || frames[rows.leaves[row]] > 0),
    (row, sum) => {
      const leaf = folds && isFolded(row) ? rows.java_leaves[row] : rows.leaves[row];
      if (own[leaf] === 0) leaves.push(leaf);
      own[leaf] += sum;
      total += sum;
    },
  );
  const inScope = sourceSums().reduce((all, { source, sum }) => all + (isWeighed(source) ? sum : 0), 0);
  /** `own` has the amount of each node's stack, and `leaves` are those that have any. `inScope` is the total whatever the focus. */
  return { own, leaves, total, inScope, chart };
});
