// Opens a file in headless Chromium, and notes whatever a harmless page would not do.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/**
 * Prints what `use` finds as JSON, with the page's errors, dialogs and requests as `faults`.
 * @param {string} file
 * @param {(page: import("playwright-core").Page) => Promise<object>} use
 */
export async function visit(file, use) {
  const places = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
  const browser = await chromium.launch({ executablePath: places.find(existsSync) });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true });
    const address = pathToFileURL(file).href;
    /** @type {string[]} */
    const faults = [];
    page.on("console", (message) => faults.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => faults.push(`error: ${error.message}`));
    page.on("request", (request) => request.url() === address || faults.push(`request: ${request.url()}`));
    // The search in an SVG asks for its term with a prompt.
    page.on("dialog", (dialog) => dialog.type() === "prompt" || (faults.push("dialog") && dialog.dismiss()));
    await page.goto(address);
    const found = await use(page);
    if ((await page.locator("img").count()) > 0) faults.push("a name became markup");
    console.log(JSON.stringify({ ...found, faults }));
  } finally {
    await browser.close();
  }
}

/**
 * Where a canvas has one of the style sheet's colours: how many pixels, and one in the longest run of them.
 * @param {import("playwright-core").Page} page
 * @param {string} part
 * @param {string} colour
 */
export const painted = (page, part, colour) =>
  page.locator(`#${part} canvas`).evaluate(async (/** @type {HTMLCanvasElement} */ canvas, colour) => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    // Chromium warns on the console if one canvas is read many times.
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy?.drawImage(canvas, 0, 0);
    const pixels = copy?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    const hex = getComputedStyle(canvas).getPropertyValue(`--${colour}`);
    const rgba = [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16)).concat(255);
    let [count, run, longest, middle] = [0, 0, 0, 0];
    for (let at = 0; at < pixels.length / 4; at++) {
      const has = rgba.every((value, channel) => pixels[4 * at + channel] === value);
      [count, run] = [count + Number(has), has ? (at % canvas.width ? run : 0) + 1 : 0];
      if (run > longest) [longest, middle] = [run, at - (run >> 1)];
    }
    const position = { x: middle % canvas.width, y: Math.floor(middle / canvas.width) + 2 };
    return { count, share: longest / canvas.width, position };
  }, colour);
