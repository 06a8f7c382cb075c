// Canvases that stay sharp, and follow the page's width and its colours.

import { element } from "./dom.js";
import { moment } from "./format.js";

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {(name: string) => string} Palette looks up a colour of the style sheet */

/**
 * @param {string} label for those who cannot see it
 * @param {(width: number) => number} height
 * @param {(pen: Pen, width: number, palette: Palette) => void} paint
 */
export function drawing(label, height, paint) {
  const canvas = Object.assign(element("canvas"), { role: "img", ariaLabel: label });
  // So that what follows it does not move once it is drawn.
  canvas.style.height = `${height(innerWidth)}px`;
  const redraw = () => {
    const [width, pen] = [canvas.clientWidth, canvas.getContext("2d")];
    if (!pen || width === 0) return;
    canvas.style.height = `${height(width)}px`;
    [canvas.width, canvas.height] = [width, height(width)].map((size) => Math.round(size * devicePixelRatio));
    const [style, known] = [getComputedStyle(canvas), new Map()];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `${style.fontSize} ${style.fontFamily}`, textBaseline: "middle" });
    paint(
      pen,
      width,
      (name) => known.get(name) ?? known.set(name, style.getPropertyValue(`--${name}`)).get(name),
    );
  };
  // Drawing sets the height, which an observer may not do at once.
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(canvas);
  canvas.addEventListener("theme", redraw);
  return { canvas, redraw };
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("theme"));
});

export const AXIS_HEIGHT = 22;

/**
 * Marks round times along the top.
 * @param {Pen} pen
 * @param {Palette} palette
 * @param {number[]} edges in pixels
 * @param {number[]} times at those, from the start of the run
 */
export function drawAxis(pen, palette, [left, right], [from, to]) {
  const least = Math.max(1e6, ((to - from) * 90) / (right - left));
  const power = 10 ** Math.floor(Math.log10(least));
  const apart = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const x = (/** @type {number} */ time) => Math.round(left + ((right - left) * (time - from)) / (to - from));
  pen.fillStyle = palette("faint");
  for (let time = Math.ceil(from / apart) * apart; x(time) < right - 30; time += apart) {
    pen.textAlign = x(time) < left + 30 ? "left" : "center";
    pen.fillText(moment(time), x(time), 7);
    pen.fillRect(x(time), 15, 1, 5);
  }
  pen.textAlign = "left";
}

/**
 * Cuts off the start of a name, since its end tells more.
 * @param {Pen} pen whose font has one width
 * @param {string} name
 * @param {number} width
 */
export function fitted(pen, name, width) {
  const room = Math.floor(width / pen.measureText("0").width);
  if (name.length <= room) return name;
  return room < 3 ? "" : `…${name.slice(1 - room)}`;
}

/**
 * The room that these names need beside a chart.
 * @param {string[]} names
 * @param {number} width of the whole
 */
export const gutter = (names, width) =>
  Math.min(width / 3, 7.3 * Math.max(...names.map((it) => it.length)) + 16);
