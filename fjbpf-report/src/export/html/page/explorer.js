// The flame graph's controls: selecting, zooming and searching, by pointer and by keyboard.

import { asked, change, follow, remembered } from "./address.js";
import { Calls } from "./calls.js";
import { amountOf, SELECTING, withNative } from "./choice.js";
import { button, checkBox, describeOnHover, element, legend, note, searchBox } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { count } from "./format.js";
import { EXPLORING, stacksLink } from "./links.js";
import { matcher } from "./search.js";
import { selection } from "./selection.js";
import { NO_STACKS } from "./stacks.js";
import { tree } from "./tree.js";

/** A match is brought into view with at least this share of the width. */
const LEAST_MATCH = 0.02;
const byLine = () => asked("by-line") === "1";

const chosenCalls = remembered([...SELECTING, "by-line"], () => {
  const callers = withNative() ? tree.callers : tree.javaCallers;
  return new Calls(selection().own, callers, byLine() ? tree.lines : tree.methods);
});
const foundCalls = remembered([...SELECTING, "by-line", "search"], () =>
  asked("search").trim() ? chosenCalls().search(matcher(asked("search"))) : undefined,
);

/** What the address asks for. Its `match` is the number of the match that is in view, from 1. */
function askedPicture() {
  const [calls, found] = [chosenCalls(), foundCalls()];
  let focus = calls.callOf(Math.trunc(Number(asked("zoom"))));
  const match = found?.outermost[Number(asked("match")) - 1];
  const isWideIn = (/** @type {number} */ call) =>
    calls.totals[match ?? 0] >= LEAST_MATCH * calls.totals[call];
  if (match !== undefined && !(calls.isWithin(match, focus) && isWideIn(focus))) {
    for (focus = match; focus > 0 && isWideIn(calls.callers[focus]); ) focus = calls.callers[focus];
  }
  return { calls, focus, selected: match ?? focus, found };
}

/** @type {(calls: Calls, call: number) => string[]} */
function describeCall(calls, call) {
  const own =
    call > 0 ? [`its own ${amountOf(calls.own[call], calls.totals[0])}`, `mostly ${calls.tier(call)}`] : [];
  return [calls.name(call), amountOf(calls.totals[call], calls.totals[0]), ...own];
}

/** @param {import("./flame.js").Picture} picture */
function describeMatches({ calls, found }) {
  if (!found) return "";
  if (found.total === 0) return "No frame matches";
  const [all, at] = [found.outermost.length, Number(asked("match"))];
  const which = at > 0 && at <= all ? `; this is ${count(at)}` : "";
  return `Matched ${amountOf(found.total, calls.totals[0])}, in ${count(all)} ${all > 1 ? "calls" : "call"}${which}`;
}

function searchControls() {
  const box = searchBox("Search frames", "search", { match: 1 });
  const step = (/** @type {number} */ by) => {
    const [all, at] = [foundCalls()?.outermost.length, Number(asked("match")) || (by > 0 ? 0 : 1)];
    if (all) change({ match: ((at - 1 + by + all) % all) + 1 }, box, true);
  };
  box.addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));
  return [box, button("Previous", () => step(-1)), button("Next", () => step(1))];
}

export function drawExplorer() {
  const flame = new FlameGraph(askedPicture());
  const [matched, described] = [element("output", "status matched"), element("output", "selected")];
  const zoom = (/** @type {number} */ call) =>
    change({ zoom: flame.picture.calls.nodes[call] || null, match: null }, flame.view);
  const select = (/** @type {number} */ call) => {
    const [name, ...figures] = describeCall(flame.picture.calls, call);
    const title = call > 0 ? stacksLink(name, { frame: name }) : name;
    described.replaceChildren(title, `: ${figures.join("; ")}`);
    flame.picture.selected = call;
    flame.show();
  };
  flame.view.addEventListener("keydown", (event) => {
    const next = event.altKey ? undefined : flame.neighbour(event.key);
    if (next !== undefined) select(next);
    else if (event.key === "Enter") zoom(flame.picture.selected);
    else if (event.key === "Escape") zoom(0);
    else return;
    event.preventDefault();
  });
  flame.canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    zoom(flame.callAt(offsetX, offsetY) ?? flame.picture.focus);
  });
  describeOnHover(flame.canvas, (x, y) => {
    const call = flame.callAt(x, y);
    return call === undefined ? undefined : describeCall(flame.picture.calls, call);
  });

  const [reset, empty] = [button("Reset zoom", () => zoom(0)), note(NO_STACKS)];
  const tiers = [...new Set(tree.frames.slice(0, -1).map(([, , tier]) => tier))].sort();
  const graph = element("div", "", described, flame.view, legend(tiers.map((tier) => [tier, tier])));
  const update = () => {
    flame.picture = askedPicture();
    graph.hidden = flame.picture.calls.size === 1;
    empty.hidden = !graph.hidden;
    matched.textContent = describeMatches(flame.picture);
    select(flame.picture.selected);
  };
  follow(graph, [...SELECTING, ...EXPLORING, "by-line"], update);
  // It cannot be scrolled before it is on the page.
  requestAnimationFrame(() => flame.show());
  return [
    note("Callees are below their callers. Click a frame to zoom, or use the arrow keys, Enter and Escape."),
    element("div", "controls", ...searchControls(), reset, checkBox("by line", "by-line", byLine), matched),
    empty,
    graph,
  ];
}
