// The speed-up to expect of the program on more cores. Both axes double at each line.

import { drawing } from "./canvas.js";
import { element, legend, note } from "./dom.js";
import { duration } from "./format.js";
import { drawTable } from "./table.js";

const CHART = { height: 320, left: 44, right: 16, top: 12, bottom: 40 };

/** @param {Curve} curve */
function speedupChart(curve) {
  const points = [{ cores: 1, low: 1, likely: 1, high: 1 }, ...curve.points];
  const across = Math.log2(points.at(-1)?.cores ?? 2);
  const up = Math.max(1, Math.ceil(Math.log2(Math.max(...points.map((point) => point.high))) - 0.05));
  const height = () => CHART.height;
  return drawing("Predicted speed-up", height, (pen, width, palette) => {
    const floor = CHART.height - CHART.bottom;
    /** @type {(cores: number, speedup: number) => [number, number]} */
    const at = (cores, speedup) => [
      CHART.left + ((width - CHART.left - CHART.right) * Math.log2(cores)) / across,
      floor - ((floor - CHART.top) * Math.log2(speedup)) / up,
    ];
    /** @type {(path: [number, number][], colour: string, lineWidth?: number) => void} */
    const line = (path, colour, lineWidth = 1) => {
      Object.assign(pen, { strokeStyle: palette(colour), lineWidth }).beginPath();
      for (const point of path) pen.lineTo(...point);
      pen.stroke();
    };
    Object.assign(pen, { fillStyle: palette("faint"), textAlign: "right" });
    for (let speedup = 1; speedup <= 2 ** up; speedup *= 2) {
      line([at(1, speedup), at(2 ** across, speedup)], "rule");
      pen.fillText(`${speedup}×`, CHART.left - 8, at(1, speedup)[1]);
    }
    pen.textAlign = "center";
    for (const { cores } of points) pen.fillText(`${cores}`, at(cores, 1)[0], floor + 14);
    pen.fillText("cores", width / 2, floor + 32);
    const [highs, lows] = [
      points.map((it) => at(it.cores, it.high)),
      points.map((it) => at(it.cores, it.low)),
    ];
    line([...highs, ...lows.reverse()], "band");
    pen.fillStyle = palette("band");
    pen.fill();
    pen.setLineDash([4, 4]);
    const ideal = 2 ** Math.min(up, across);
    line([at(1, 1), at(ideal, ideal)], "faint");
    pen.setLineDash([]);
    const likely = points.map((it) => at(it.cores, it.likely));
    line(likely, "accent", 2.5);
  }).canvas;
}

/** @param {Curve} curve */
export function drawSpeedup(curve) {
  const rows = curve.points.map(({ cores, low, likely, high }, at) => ({
    name: `${cores}`,
    cells: [low, likely, high, curve.tasks_alone[at]].map(
      (it) => /** @type {[string, number]} */ ([`${it.toFixed(1)}×`, it]),
    ),
  }));
  const keys = legend([
    ["accent", "likely"],
    ["band", "low to high"],
    ["faint", "perfect (dashed)"],
  ]);
  const table = drawTable("speed-up", {
    subject: "CORES",
    columns: ["LOW", "LIKELY", "HIGH", "TASKS ALONE"],
    rows,
  });
  return [
    note(
      `A prediction for the whole program against one worker, from ${duration(curve.work_ns)} of work and a span of ` +
        `${duration(curve.span_ns)}, with ${curve.besides}. It knows nothing of memory bandwidth or shared cores.`,
    ),
    element("div", "beside", element("div", "", speedupChart(curve), keys), element("div", "", ...table)),
  ];
}
