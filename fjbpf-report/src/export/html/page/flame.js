// The flame graph, with its roots at the top. Only the rows in view are drawn.

import { Calls } from "./calls.js";
import { drawing, fitted } from "./canvas.js";
import { button, describeOnHover, element, legend, note, searchBox } from "./dom.js";
import { bytes, count, duration, percent } from "./format.js";

const CALL_HEIGHT = 19;
const ROWS_IN_VIEW = 32;
/** In pixels. */
const NARROWEST_CALL = 0.5;

/**
 * @param {Flame} flame
 * @param {Page} page
 */
export function drawFlame(flame, page) {
  const calls = new Calls(flame);
  const weigh = (/** @type {number} */ amount) =>
    `${(page.unit === "ns" ? duration : bytes)(amount)}, ${percent(amount / calls.totals[0])}`;
  let [focus, shown] = [0, [0]];
  /** @type {ReturnType<Calls["search"]> | undefined} */
  let found;

  /** A call's left edge and its width, as shares of the canvas. */
  const place = (/** @type {number} */ call) =>
    call <= focus
      ? [0, 1]
      : [
          (calls.starts[call] - calls.starts[focus]) / calls.totals[focus],
          calls.totals[call] / calls.totals[focus],
        ];
  const rows = (/** @type {number} */ width) => {
    shown = calls.visible(focus, (calls.totals[focus] * NARROWEST_CALL) / width);
    const deepest = shown.reduce((most, call) => Math.max(most, calls.depth(call)), 0);
    extent.style.height = `${(deepest + 1) * CALL_HEIGHT}px`;
    return Math.min(deepest + 1, ROWS_IN_VIEW) * CALL_HEIGHT;
  };
  const { canvas, redraw } = drawing("Flame graph", rows, (pen, width, palette) => {
    // Matches that are too narrow to be drawn otherwise get a pixel each.
    const slivers = found?.outermost.filter(
      (call) => call > focus && call < calls.ends[focus] && place(call)[1] * width < NARROWEST_CALL,
    );
    for (const call of shown.concat(slivers ?? [])) {
      const y = calls.depth(call) * CALL_HEIGHT - view.scrollTop;
      if (y <= -CALL_HEIGHT || y >= ROWS_IN_VIEW * CALL_HEIGHT) continue;
      const [[x, length], [name, tier]] = [place(call).map((share) => share * width), calls.frame(call)];
      const isMatch = found?.matches(call);
      pen.globalAlpha = !isMatch && (found || call < focus) ? 0.45 : 1;
      pen.fillStyle = palette(isMatch ? "match" : tier);
      pen.fillRect(x, y, length > 3 ? length - 1 : Math.max(length, isMatch ? 1 : 0), CALL_HEIGHT - 1);
      pen.globalAlpha = 1;
      pen.fillStyle = palette("ink");
      if (length > 28) pen.fillText(fitted(pen, name, length - 8), x + 4, y + CALL_HEIGHT / 2, length - 8);
    }
  });
  const extent = element("div", "", canvas);
  const view = Object.assign(element("div", "flame", extent), { tabIndex: 0 });
  view.style.maxHeight = `${ROWS_IN_VIEW * CALL_HEIGHT}px`;

  /** @type {(x: number, y: number) => number | undefined} */
  const callAt = (x, y) => {
    const [depth, share] = [Math.floor((y + view.scrollTop) / CALL_HEIGHT), x / canvas.clientWidth];
    const covers = (/** @type {number[]} */ [left, length]) => share >= left && share < left + length;
    return shown.find((call) => calls.depth(call) === depth && covers(place(call)));
  };
  const [zoomed, matched] = [element("output", "status zoomed"), element("output", "status matched")];
  const reset = button("Reset zoom", () => zoom(0));
  const zoom = (/** @type {number} */ call) => {
    focus = call;
    reset.disabled = call === 0;
    zoomed.textContent = `${calls.frame(call)[0]}: ${weigh(calls.totals[call])}`;
    redraw();
  };
  const verb = flame.left_out > 0 ? "Matched at least" : "Matched";
  const search = searchBox("Search frames", (wanted) => {
    found = wanted ? calls.search(wanted) : undefined;
    matched.textContent = found
      ? found.total > 0
        ? `${verb} ${weigh(found.total)}`
        : "No frame matches"
      : "";
    redraw();
  });
  view.addEventListener("scroll", redraw);
  view.addEventListener("keydown", (event) => event.key === "Escape" && zoom(0));
  canvas.addEventListener("click", (event) => zoom(callAt(event.offsetX, event.offsetY) ?? focus));
  describeOnHover(canvas, (x, y) => {
    const call = callAt(x, y);
    if (call === undefined) return undefined;
    const [name, tier] = calls.frame(call);
    return [name, weigh(calls.totals[call]), call > 0 ? `mostly ${tier}` : ""];
  });
  zoom(0);

  const tiers = [...new Set(flame.kinds.map(([, tier]) => tier))].sort();
  const leftOut = `The lightest ${count(flame.left_out)} calls are neither drawn nor searched. Filter to see them.`;
  return [
    note(`${page.weighed_by} Callees are below their callers. Click a frame to zoom.`),
    element("div", "controls", search, matched, reset, zoomed),
    view,
    legend(tiers.map((tier) => [tier, tier])),
    ...(flame.left_out > 0 ? [note(leftOut)] : []),
  ];
}
