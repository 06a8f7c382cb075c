// Reads the HTML export's parts. Given a frame's name, it also searches for that, zooms to it and sorts a table.

import { visit } from "./browser.js";

/** @typedef {import("playwright-core").Page} Tab */

const [file, wanted] = process.argv.slice(2);

/**
 * Where a canvas has one of the style sheet's colours: how many pixels, and one in the longest run of them.
 * @param {Tab} page
 * @param {string} part
 * @param {string} colour
 */
const painted = (page, part, colour) =>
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

/** @param {Tab} page */
async function explore(page) {
  const [flame, status] = [page.locator("#flame canvas"), page.locator("#flame .zoomed")];
  const [whole, unsearched] = [await status.textContent(), await painted(page, "flame", "match")];
  await page.getByLabel("Search frames").fill(wanted);
  const found = await painted(page, "flame", "match");
  await flame.click({ position: found.position });
  const [zoomed, filled] = [await status.textContent(), await painted(page, "flame", "match")];
  await page.getByText("Reset zoom").click();
  const shares = [unsearched, found, filled, await painted(page, "flame", "match")].map((it) => it.share);

  await page.locator("#steals canvas").hover({ position: (await painted(page, "steals", "heat")).position });
  const steals = await page.getByRole("tooltip").locator("b").textContent();
  await page.locator("#tasks").getByRole("button", { name: "BLOCKED" }).click();
  await page.emulateMedia({ colorScheme: "dark" });
  const pixels = {
    running: (await painted(page, "timeline", "running")).count,
    blocked: (await painted(page, "timeline", "blocked")).count,
    curve: (await painted(page, "speed-up", "accent")).count,
    dark_match: (await painted(page, "flame", "match")).count,
  };
  const matched = await page.locator("#flame .matched").textContent();
  const most_blocked = await page.locator("#tasks tbody th").first().textContent();
  return { whole, matched, zoomed, shares, steals, most_blocked, pixels };
}

await visit(file, async (page) => {
  /** @type {Record<string, string>} */
  const parts = {};
  for (const part of await page.locator("header, section").all()) {
    parts[(await part.getAttribute("id")) ?? "header"] = (await part.innerText()).replace(/\s+/g, " ");
  }
  return { ...parts, ...(wanted ? { explored: await explore(page) } : {}) };
});
