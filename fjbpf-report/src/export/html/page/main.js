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
  return findings.map(({ kind, subject, place, pid, process, weight, evidence, advice }) => {
    const stake = element("span", "status", `about ${percent(weight)} of the time at stake`);
    const heading = element("h3", "", element("mark", "", kind), element("span", "", subject), stake);
    const where = note(`In pid ${pid} (${process})${place === null ? "" : `, at ${place}`}.`);
    return element("article", "", heading, where, element("p", "", evidence), element("p", "advice", advice));
  });
}

/**
 * @param {Pool[]} pools
 * @param {(pool: Pool) => Node[]} draw
 */
function eachPool(pools, draw) {
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const drawPool = (/** @type {Pool} */ pool) => {
    pool.workers.sort((a, b) => Number(a.helper) - Number(b.helper) || byName(a.name, b.name));
    const leftOut =
      pool.left_out > 0 ? [note(`The ${count(pool.left_out)} least busy workers are left out.`)] : [];
    return [...draw(pool), ...leftOut];
  };
  return chooser(pools, (pool) => `${pool.name}, pid ${pool.pid}`, drawPool);
}

/** @typedef {{ id: string, title: string, isMissing: boolean, content: Node[] }} Part */

/**
 * @template {object} Data
 * @param {string} id
 * @param {string} title
 * @param {Data | string} data
 * @param {(data: Data) => Node[]} draw
 * @returns {Part}
 */
const part = (id, title, data, draw) => ({
  id,
  title,
  isMissing: typeof data === "string",
  content: orWhy(data, draw),
});

/**
 * The parts that stand for one section of the report. Most are its table. Some are drawn as charts, and some are
 * followed by a chart that the report has no room for.
 * @param {Page["sections"][number]} section
 * @param {Page} page
 * @param {Flame} flame
 */
function partsOf({ id, title, table }, page, flame) {
  const asTable = () => part(id, title, table, drawTable);
  switch (id) {
    case "findings":
      return [part(id, title, page.findings, drawFindings)];
    case "hot-spots": {
      const stacks = typeof table === "string" ? table : flame;
      return [asTable(), part("flame", "Flame graph", stacks, (it) => drawFlame(it, page))];
    }
    case "task-graph": {
      const draw = (/** @type {Curve[]} */ all) => chooser(all, (it) => `pid ${it.pid}`, drawSpeedup);
      return [asTable(), part("speed-up", "Predicted speed-up", page.speedup, draw)];
    }
    case "sizes":
      return [part(id, title, page.sizes, drawSizes)];
    case "timeline": {
      const matrix = (/** @type {Pool} */ pool) => orWhy(pool.matrix, (cells) => drawMatrix(pool, cells));
      return [
        part(id, title, page.pools, (pools) => eachPool(pools, (pool) => drawTimeline(pool, page))),
        part("steals", "Steals", page.pools, (pools) => eachPool(pools, matrix)),
      ];
    }
    default:
      return [asTable()];
  }
}

/**
 * @param {Page} page
 * @param {Flame} flame
 */
function drawPage(page, flame) {
  const parts = page.sections.flatMap((section) => partsOf(section, page, flame));
  const figures = page.figures.map(([label, value]) =>
    element(
      "div",
      "",
      element("dt", "", label),
      element("dd", value ? "" : "absent", value ?? "not measured"),
    ),
  );
  const caveats = page.caveats.map((text) => element("p", "caveat", text));
  const links = parts
    .filter((it) => !it.isMissing)
    .map(({ id, title }) => Object.assign(element("a", "", title), { href: `#${id}` }));
  const sections = parts.map(({ id, title, content }) =>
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
