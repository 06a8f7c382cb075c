// Who stole from whom: a row for each thief, and a column for each victim.

import { drawing, fitted, gutter } from "./canvas.js";
import { describeOnHover, note } from "./dom.js";
import { count, percent, workerName } from "./format.js";

const HEADING_HEIGHT = 36;

/**
 * @param {Pool} pool
 * @param {StealCell[]} cells
 */
export function drawMatrix(pool, cells) {
  const names = pool.workers.map((worker, index) => `${index + 1} ${workerName(worker)}`);
  const places = new Map(pool.workers.map((worker, index) => [worker.tid, index]));
  const counts = names.map(() => names.map(() => 0));
  for (const [thief, victim, steals] of cells)
    counts[places.get(thief) ?? 0][places.get(victim) ?? 0] += steals;
  const most = Math.max(...counts.map((row) => Math.max(...row)));
  const all = cells.reduce((sum, cell) => sum + cell[2], 0);

  const layout = (/** @type {number} */ width) => {
    const left = gutter(names, width);
    const across = Math.max(1, Math.min(84, Math.floor((width - left) / names.length)));
    return { left, across, down: Math.min(across, 30) };
  };
  const height = (/** @type {number} */ width) => HEADING_HEIGHT + layout(width).down * names.length + 6;
  const { canvas } = drawing("The steal matrix", height, (pen, width, palette) => {
    const { left, across, down } = layout(width);
    const gap = across > 5 ? 1 : 0;
    pen.fillStyle = palette("faint");
    pen.fillText("THIEF ↓", 0, 26);
    pen.fillText("VICTIM →", left, 8);
    counts.forEach((row, thief) => {
      const y = HEADING_HEIGHT + thief * down;
      Object.assign(pen, { fillStyle: palette("ink"), textAlign: "left" });
      const name = `${thief + 1} ${fitted(pen, workerName(pool.workers[thief]), left - 16 - 7.3 * `${thief + 1}`.length)}`;
      if (thief % Math.ceil(14 / down) === 0) pen.fillText(name, 0, y + down / 2, left - 8);
      pen.textAlign = "center";
      if (thief % Math.ceil(30 / across) === 0)
        pen.fillText(`${thief + 1}`, left + (thief + 0.5) * across, 26);
      row.forEach((steals, victim) => {
        const x = left + victim * across;
        pen.fillStyle = palette(steals > 0 ? "heat" : "stripe");
        pen.globalAlpha = steals > 0 ? 0.2 + 0.8 * Math.sqrt(steals / most) : 1;
        pen.fillRect(x, y, across - gap, down - gap);
        Object.assign(pen, { fillStyle: palette("ink"), globalAlpha: 1 });
        if (thief !== victim && across >= 40)
          pen.fillText(count(steals), x + across / 2, y + down / 2, across - 6);
      });
    });
  });
  describeOnHover(canvas, (x, y) => {
    const { left, across, down } = layout(canvas.clientWidth);
    const [thief, victim] = [Math.floor((y - HEADING_HEIGHT) / down), Math.floor((x - left) / across)];
    const steals = counts[thief]?.[victim];
    if (steals === undefined) return undefined;
    const [by, from] = [thief, victim].map((index) => workerName(pool.workers[index]));
    return [`${count(steals)} steals, ${percent(steals / all)}`, `by ${by}`, `from ${from}`];
  });
  return [note(`${count(all)} steals, counted exactly. The strongest colour is ${count(most)}.`), canvas];
}
