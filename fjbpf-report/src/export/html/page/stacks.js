// Draws what the selected stacks come to: when they ran, at which lines, and the heaviest of them in full.

import { asked } from "./address.js";
import { drawChart, timeOfDay } from "./chart.js";
import { amountOf, chosenTime, FOCUS, hasTimeRange, weighedBy, withNative } from "./choice.js";
import { stackData } from "./data.js";
import { element, note } from "./dom.js";
import { count, moment } from "./format.js";
import { stackListing } from "./links.js";
import { amountCell, shareCell } from "./narrowed.js";
import { chosenFrames, selection } from "./selection.js";
import { drawTable } from "./table.js";
import { tree } from "./tree.js";

const FIRST_LINES = 5;
const HEAVIEST_STACKS = 5;
export const NO_STACKS = "No stack matches. Choose another measure, show the idle waits, or remove a filter.";

/** For each node: the innermost line of the user's code. */
const usersLines = tree.innermost(([, , , isUsers]) => isUsers);

/** By the lines of the chosen method, or else by the user's own. */
function linesTable() {
  const { own, leaves, total } = selection();
  const ofMethod = tree.methods.known.has(asked("frame")) ? chosenFrames() : undefined;
  const hasLines = ofMethod && leaves.some((leaf) => tree.frames[tree.frameOf[ofMethod[leaf]]][1] !== null);
  const places = hasLines ? ofMethod : usersLines;
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const leaf of leaves) {
    const line = places[leaf] > 0 ? tree.line(places[leaf]) : "";
    sums.set(line, (sums.get(line) ?? 0) + own[leaf]);
  }
  const rows = [...sums]
    .sort(([, a], [, b]) => b - a)
    .map(([line, sum]) => ({
      name: line || "(no line of yours)",
      link: line ? { frame: line } : null,
      cells: [shareCell(sum, total), amountCell(sum)],
    }));
  const subject = hasLines ? "LINE, WITH ITS CALLEES" : "INNERMOST LINE OUTSIDE THE JDK";
  return drawTable("lines", { subject, columns: ["SHARE", "AMOUNT"], rows }, FIRST_LINES);
}

function heaviestStacks() {
  const [{ own, leaves, total }, callers] = [selection(), withNative() ? tree.callers : tree.javaCallers];
  const heaviest = leaves.toSorted((a, b) => own[b] - own[a]).slice(0, HEAVIEST_STACKS);
  const stacks = heaviest.map((leaf) => {
    const lines = [];
    for (let node = leaf; node > 0; node = callers[node]) lines.push(tree.line(node));
    const from = [0, leaf].includes(usersLines[leaf]) ? "" : ` from ${tree.line(usersLines[leaf])}`;
    return { leaf, lines, end: `${tree.line(leaf)}${from}` };
  });
  const listings = stacks.map(({ leaf, lines, end }, rank) => {
    // Stacks that end alike are told apart by the innermost line that only one of them has.
    const alike = stacks.filter((it) => it.leaf !== leaf && it.end === end);
    const through = alike.length > 0 && lines.find((line) => !alike.some((it) => it.lines.includes(line)));
    const title = `${amountOf(own[leaf], total)} in ${end}${through ? `, through ${through}` : ""}`;
    return stackListing(title, () => lines.toReversed(), {}, rank === 0 && FOCUS.some(asked));
  });
  return [element("h3", "", `The heaviest of ${count(leaves.length)} different stacks`), ...listings];
}

export function drawStacks() {
  const [{ total, inScope, chart }, [from, to]] = [selection(), chosenTime()];
  const when = hasTimeRange()
    ? `From ${moment(from)} to ${moment(to)}, which is ${timeOfDay(from)} to ${timeOfDay(to)}.`
    : "Drag across the chart to choose a time.";
  const overTime = [note(`${weighedBy()} ${when}`), drawChart(chart)];
  if (total === 0) return [note(NO_STACKS), ...(chart.some((it) => it > 0) ? overTime : [])];
  const leftOut = `The lightest ${count(stackData.left_out)} calls are left out. Export a shorter time or fewer threads to see them.`;
  return [
    element(
      "p",
      "total",
      element("b", "", amountOf(total, inScope)),
      " of all in the chosen threads and time.",
    ),
    ...overTime,
    ...linesTable(),
    ...heaviestStacks(),
    ...(stackData.left_out > 0 ? [note(leftOut)] : []),
  ];
}
