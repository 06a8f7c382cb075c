// Draws the selected stacks over time. Dragging across it chooses a time range.

import { change } from "./address.js";
import { AXIS_HEIGHT, drawAxis, drawing } from "./canvas.js";
import { amount, chosenSteps, RUN, STEP_COUNT, stepStart } from "./choice.js";
import { page } from "./data.js";
import { describeOnHover } from "./dom.js";
import { moment } from "./format.js";

const CHART_HEIGHT = 84;

/** @param {number} time from the start of the run */
export const timeOfDay = (time) =>
  new Date(page.began_ms + (time - RUN[0]) / 1e6).toISOString().slice(11, 23);

/** @param {Float64Array} amounts in each step */
export function drawChart(amounts) {
  let [from, to] = chosenSteps();
  /** @type {number | undefined} */
  let dragged;
  const share = (/** @type {number} */ step) => (stepStart(step) - RUN[0]) / (RUN[1] - RUN[0]);
  // The first and the last step may be short, and are drawn by their rates.
  const rates = Array.from(amounts, (it, step) => it / (stepStart(step + 1) - stepStart(step)) || 0);
  const inner = rates.length > 2 ? rates.slice(1, -1) : rates;
  const most = Math.max(...inner) || Math.max(...rates);
  const height = () => CHART_HEIGHT;
  const { canvas, redraw } = drawing("The selected stacks over time", height, (pen, width, palette) => {
    drawAxis(pen, palette, [0, width], RUN);
    rates.forEach((rate, step) => {
      const [left, right] = [step, step + 1].map((it) => Math.round(share(it) * width));
      const tall = rate && Math.max(1, Math.min(rate / most, 1) * (CHART_HEIGHT - AXIS_HEIGHT));
      const isChosen = step >= from && step < to;
      pen.fillStyle = palette("band");
      if (isChosen && to - from < STEP_COUNT) pen.fillRect(left, AXIS_HEIGHT, right - left, CHART_HEIGHT);
      pen.fillStyle = palette(isChosen ? "joining" : "gap");
      pen.fillRect(left, CHART_HEIGHT - tall, right - left, tall);
    });
  });
  const stepAt = (/** @type {number} */ x) =>
    Math.max(
      0,
      rates.findLastIndex((_, step) => share(step) * canvas.clientWidth <= x),
    );
  canvas.className = "chart";
  canvas.addEventListener("pointerdown", (event) => {
    dragged = stepAt(event.offsetX);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (dragged === undefined) return;
    [from, to] = [Math.min(dragged, stepAt(event.offsetX)), Math.max(dragged, stepAt(event.offsetX)) + 1];
    redraw();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (dragged === undefined || dragged === stepAt(event.offsetX)) return;
    change(
      { from: from > 0 ? stepStart(from) / 1e9 : null, to: to < STEP_COUNT ? stepStart(to) / 1e9 : null },
      canvas,
    );
  });
  canvas.addEventListener("lostpointercapture", () => {
    [dragged, [from, to]] = [undefined, chosenSteps()];
    redraw();
  });
  describeOnHover(canvas, (x) => {
    const step = stepAt(x);
    const [start, end] = [step, step + 1].map(stepStart);
    return [amount(amounts[step]), `${moment(start)} to ${moment(end)}`, `at ${timeOfDay(start)}`];
  });
  return canvas;
}
