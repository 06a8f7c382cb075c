// Reads the HTML export's parts. Given a frame's name, it chooses CPU time, searches for that frame, zooms to it and sorts a table.

import { painted, visit } from "./browser.js";

/** @typedef {import("playwright-core").Page} Tab */

const [file, wanted] = process.argv.slice(2);

/** @param {Tab} page */
async function explore(page) {
  const [flame, status] = [page.locator("#flame canvas"), page.locator("#flame .selected")];
  const [whole, unsearched] = [await status.textContent(), await painted(page, "flame", "match")];
  await page.getByLabel("Search frames").fill(wanted);
  // This takes the outline off the match that is in view.
  await page.getByText("Reset zoom").click();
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
  if (wanted) await page.locator(".switch").getByText("CPU").click();
  /** @type {Record<string, string>} */
  const parts = {};
  for (const part of await page.locator("header, section").all()) {
    parts[(await part.getAttribute("id")) ?? "header"] = (await part.innerText()).replace(/\s+/g, " ");
  }
  const reasons = await page.locator("#missing li").allInnerTexts();
  return { ...parts, reasons, ...(wanted ? { explored: await explore(page) } : {}) };
});
