// Searches a flame graph for a frame and zooms to it, as a user would.

import { visit } from "./browser.js";

const [file, wanted] = process.argv.slice(2);

await visit(file, async (page) => {
  const titles = await page.locator("#frames > g > title").allTextContents();
  const box = (/** @type {string} */ name) =>
    page
      .locator("#frames > g")
      .nth(titles.findIndex((title) => title.startsWith(`${name} (`)))
      .locator("rect");
  const width = async () => (await box(wanted).boundingBox())?.width;
  const [root, before] = [await box("all").boundingBox(), await width()];
  page.once("dialog", (prompt) => prompt.accept(`^${wanted.replace(/[$.]/g, "\\$&")} `));
  await page.locator("#search").click();
  const matched = await page.locator("#matched").textContent();
  await box(wanted).dispatchEvent("click");
  const zoomed = await width();
  await page.locator("#unzoom").click();
  return { titles, root, matched, widths: [before, zoomed, await width()] };
});
