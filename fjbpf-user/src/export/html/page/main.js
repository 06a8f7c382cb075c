// Puts the page together from its data.

import { chooser, element, note, orWhy } from "./dom.js";
import { drawFlame } from "./flame.js";
import { count, percent } from "./format.js";
import { drawMatrix } from "./matrix.js";
import { drawSizes } from "./sizes.js";
import { drawSpeedup } from "./speedup.js";
import { drawTable } from "./table.js";
import { drawTimeline } from "./timeline.js";

/** @param {string} id */
const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "");

/** @param {Finding[]} findings */
function drawFindings(findings) {
  return findings.map(({ kind, subject, weight, evidence, advice }) => {
    const stake = element("span", "status", `about ${percent(weight)} of the time at stake`);
    const heading = element("h3", "", element("mark", "", kind), element("span", "", subject), stake);
    return element("article", "", heading, element("p", "", evidence), element("p", "advice", advice));
  });
}

/**
 * @param {Page} page
 * @param {(pool: Pool) => Node[]} draw
 */
function eachPool(page, draw) {
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const drawPool = (/** @type {Pool} */ pool) => {
    pool.workers.sort((a, b) => Number(a.helper) - Number(b.helper) || byName(a.name, b.name));
    const leftOut =
      pool.left_out > 0 ? [note(`The ${count(pool.left_out)} least busy workers are left out.`)] : [];
    return [...draw(pool), ...leftOut];
  };
  return orWhy(page.pools, (pools) => chooser(pools, (pool) => `${pool.name}, pid ${pool.pid}`, drawPool));
}

/**
 * @param {Page} page
 * @param {Flame} flame
 */
function drawPage(page, flame) {
  const stacks = typeof page.hot_spots === "string" ? page.hot_spots : flame;
  /** @type {[id: string, title: string, content: Node[]][]} */
  const parts = [
    ["findings", "Findings", orWhy(page.findings, drawFindings)],
    ["hot-spots", "Hot spots", orWhy(page.hot_spots, drawTable)],
    ["tasks", "Tasks", orWhy(page.tasks, drawTable)],
    ["flame", "Flame graph", orWhy(stacks, (it) => drawFlame(it, page))],
    ["sizes", "Task sizes", orWhy(page.sizes, drawSizes)],
    ["workers", "Workers", orWhy(page.workers, drawTable)],
    ["timeline", "Timeline", eachPool(page, (pool) => drawTimeline(pool, page))],
    ["steals", "Steals", eachPool(page, (pool) => orWhy(pool.matrix, (cells) => drawMatrix(pool, cells)))],
    [
      "speed-up",
      "Predicted speed-up",
      orWhy(page.speedup, (all) => chooser(all, (it) => `pid ${it.pid}`, drawSpeedup)),
    ],
  ];
  const figures = page.figures.map(([label, value]) =>
    element(
      "div",
      "",
      element("dt", "", label),
      element("dd", value ? "" : "absent", value ?? "not measured"),
    ),
  );
  const caveats = page.caveats.map((text) => element("p", "caveat", text));
  const links = parts.map(([id, title]) => Object.assign(element("a", "", title), { href: `#${id}` }));
  const sections = parts.map(([id, title, content]) =>
    Object.assign(element("section", "", element("h2", "", title), ...content), { id }),
  );
  document.title = `fjbpf: ${page.title}`;
  document.body.append(
    element("nav", "", element("b", "", "fjbpf"), ...links),
    element("header", "", element("h1", "", page.title), element("dl", "", ...figures), ...caveats),
    element("main", "", ...sections),
  );
}

drawPage(embedded("page-data"), embedded("flame-data"));
