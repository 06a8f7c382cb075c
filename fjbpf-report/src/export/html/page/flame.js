// Draws a flame graph with its roots at the top, and tells which call is where. Only the rows in view are drawn.

import { drawing, fitted } from "./canvas.js";
import { element } from "./dom.js";

const CALL_HEIGHT = 19;
const ROWS_IN_VIEW = 30;
/** In pixels. */
const NARROWEST_CALL = 0.5;

/**
 * @typedef {object} Picture
 * @property {import("./calls.js").Calls} calls
 * @property {number} focus the call that fills the width
 * @property {number} selected
 * @property {import("./calls.js").Found | undefined} found
 */

export class FlameGraph {
  /** @param {Picture} picture */
  constructor(picture) {
    this.picture = picture;
    /** @type {{ inputs: unknown[], rows: import("./calls.js").Box[][] }} */
    this.layout = { inputs: [], rows: [] };
    const height = () => Math.min(this.rows().length, ROWS_IN_VIEW) * CALL_HEIGHT;
    this.extent = element("div");
    this.view = Object.assign(element("div", "flame", this.extent), { tabIndex: 0, role: "application" });
    this.view.ariaLabel = "Flame graph. Arrows select a frame, Enter zooms to it, and Escape zooms out.";
    this.view.style.maxHeight = `${ROWS_IN_VIEW * CALL_HEIGHT}px`;
    const { canvas, redraw } = drawing("Flame graph", height, (...it) => this.paint(...it));
    this.canvas = canvas;
    this.redraw = redraw;
    this.extent.append(canvas);
    this.view.addEventListener("scroll", redraw);
  }

  width() {
    return this.view.clientWidth || innerWidth;
  }

  rows() {
    const { calls, focus, found } = this.picture;
    const inputs = [calls, focus, found, this.width()];
    if (inputs.some((it, at) => it !== this.layout.inputs[at])) {
      this.layout = { inputs, rows: calls.layOut(focus, NARROWEST_CALL / this.width(), found) };
      this.extent.style.height = `${this.layout.rows.length * CALL_HEIGHT}px`;
    }
    return this.layout.rows;
  }

  /** @type {(pen: import("./canvas.js").Pen, width: number, palette: import("./canvas.js").Palette) => void} */
  paint(pen, width, palette) {
    const [{ calls, focus, selected, found }, top] = [this.picture, this.view.scrollTop];
    const first = Math.floor(top / CALL_HEIGHT);
    for (const box of this.rows()
      .slice(first, first + ROWS_IN_VIEW + 1)
      .flat()) {
      const [x, length, y] = [
        box.start * width,
        box.width * width,
        calls.depths[box.call] * CALL_HEIGHT - top,
      ];
      // A call that is too narrow to see stands for the matches below it.
      const isMatch = found?.matches(box.call) || length < NARROWEST_CALL;
      pen.globalAlpha = !isMatch && (found || calls.depths[box.call] < calls.depths[focus]) ? 0.45 : 1;
      pen.fillStyle = palette(isMatch && found ? "match" : calls.tier(box.call));
      pen.fillRect(x, y, length > 3 ? length - 1 : Math.max(length, isMatch ? 1 : 0), CALL_HEIGHT - 1);
      Object.assign(pen, {
        globalAlpha: 1,
        fillStyle: palette("ink"),
        strokeStyle: palette("ink"),
        lineWidth: 2,
      });
      const name = length > 28 ? fitted(pen, calls.name(box.call), length - 8) : "";
      if (name) pen.fillText(name, x + 4, y + CALL_HEIGHT / 2, length - 8);
      if (box.call === selected) pen.strokeRect(x + 1, y + 1, Math.max(length - 3, 1), CALL_HEIGHT - 3);
    }
  }

  /** @type {(x: number, y: number) => number | undefined} */
  callAt(x, y) {
    const [row, share] = [this.rows()[Math.floor((y + this.view.scrollTop) / CALL_HEIGHT)], x / this.width()];
    return row?.find(({ start, width }) => share >= start && share < start + width)?.call;
  }

  /**
   * The call that an arrow key leads to from the selected one.
   * @param {string} key
   */
  neighbour(key) {
    const [{ calls, selected }, rows] = [this.picture, this.rows()];
    const depth = calls.depths[selected];
    const place = rows[depth]?.findIndex((box) => box.call === selected) ?? 0;
    return {
      ArrowUp: calls.callers[selected],
      ArrowDown: rows[depth + 1]?.find((box) => calls.callers[box.call] === selected)?.call ?? selected,
      ArrowLeft: rows[depth]?.[place - 1]?.call ?? selected,
      ArrowRight: rows[depth]?.[place + 1]?.call ?? selected,
    }[key];
  }

  /** Draws it, scrolled so that the selected call is in view, with some of its callees. */
  show() {
    const [depth, rows] = [this.picture.calls.depths[this.picture.selected], this.rows().length];
    const first = this.view.scrollTop / CALL_HEIGHT;
    this.redraw();
    if (depth < first || Math.min(depth + 3, rows) > first + ROWS_IN_VIEW) {
      this.view.scrollTop = (depth - ROWS_IN_VIEW / 3) * CALL_HEIGHT;
      this.redraw();
    }
  }
}
