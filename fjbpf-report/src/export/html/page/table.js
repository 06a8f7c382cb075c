// A table that can be sorted and filtered, and that shows its first rows until more are asked for.

import { asked, change, follow } from "./address.js";
import { button, element, note, searchBox } from "./dom.js";
import { count } from "./format.js";
import { stackListing, stacksLink } from "./links.js";
import { matcher } from "./search.js";

const FIRST_ROWS = 15;
export const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Row} row */
function tableRow(row) {
  const figures = row.cells.map((cell) =>
    cell
      ? element("td", /[▁-▇]/.test(cell[0]) ? "spark" : "", cell[0])
      : Object.assign(element("td", "absent", "–"), { title: "Not measured" }),
  );
  const name = element("div", "", row.link ? stacksLink(row.name, row.link) : row.name);
  if (row.cells[0]?.[0].endsWith("%")) name.style.setProperty("--share", `${100 * Number(row.cells[0][1])}%`);
  const main = element("tr", "", Object.assign(element("th", "name", name), { scope: "row" }), ...figures);
  if (!row.stacks) return [main];
  const target = { pid: row.link?.pid ?? null, measure: "wall" };
  const stacks = row.stacks.map(([title, frames]) => stackListing(title, () => frames, target));
  const below = Object.assign(element("td", "", element("div", "", ...stacks)), {
    colSpan: figures.length + 1,
  });
  return [main, element("tr", "below", below)];
}

/**
 * Figures sort from the largest down, and words by the alphabet. What is missing comes last either way.
 * @param {Row[]} rows
 * @param {number} column from 0 for the name
 * @param {number} sign -1 turns the order round
 */
function sortedRows(rows, column, sign) {
  const value = (/** @type {Row} */ row) => (column === 0 ? row.name : row.cells[column - 1]?.[1]);
  return rows.toSorted((first, second) => {
    const [a, b] = [value(first), value(second)];
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return sign * (typeof a === "number" && typeof b === "number" ? b - a : inOrder(`${a}`, `${b}`));
  });
}

/**
 * @param {string} id names its keys in the address
 * @param {Table} table
 * @returns {Node[]}
 */
export function drawTable(id, table, firstRows = FIRST_ROWS) {
  const lead = [
    ...(table.caption ? [note(table.caption)] : []),
    ...(table.lead?.length ? [element("pre", "", table.lead.join("\n"))] : []),
  ];
  if (table.rows.length === 0) return lead;
  const [sortKey, filterKey, rowsKey] = ["sort", "find", "rows"].map((key) => `${id}.${key}`);
  const labels = [table.subject, ...table.columns];
  const values = table.rows.map((row) => row.cells[0]?.[1] ?? Number.NEGATIVE_INFINITY);
  const isSorted = values.every(
    (it, at) => typeof it === "number" && (at === 0 || it <= Number(values[at - 1])),
  );
  /** The column and the sign. Most tables come sorted by their first figure. */
  const order = () => {
    const column = labels.indexOf(asked(sortKey).replace(/^-/, ""));
    return column < 0 ? [isSorted ? 1 : -1, 1] : [column, asked(sortKey).startsWith("-") ? -1 : 1];
  };
  const headings = labels.map((label, column) => {
    const sort = button(label, () => {
      change({ [sortKey]: `${order()}` === `${column},1` ? `-${label}` : label }, sort);
    });
    return Object.assign(element("th", column === 0 ? "name" : "", sort), { scope: "col" });
  });
  const limit = () => Math.max(firstRows, Number(asked(rowsKey)) || 0);
  const [body, status] = [element("tbody"), element("output", "status")];
  const more = button("Show more", () => change({ [rowsKey]: 4 * limit() }, more));
  follow(body, [sortKey, filterKey, rowsKey], () => {
    const [[column, sign], finds] = [order(), matcher(asked(filterKey))];
    // A glob is for a method's name, which may have its line after it.
    const found = table.rows.filter(({ name }) => finds(name) || finds(name.replace(/:\d+.*/, "")));
    const shown = (column < 0 ? found : sortedRows(found, column, sign)).slice(0, limit());
    body.replaceChildren();
    for (const row of shown) body.append(...tableRow(row));
    headings.forEach((heading, at) => {
      const isText = at === 0 || table.rows.some((row) => typeof row.cells[at - 1]?.[1] === "string");
      heading.ariaSort = at === column ? (isText === sign > 0 ? "ascending" : "descending") : null;
    });
    status.textContent = `${count(shown.length)} of ${count(found.length)} rows`;
    more.hidden = found.length <= shown.length;
  });
  const controls = element("div", "controls", searchBox("Filter by name", filterKey), status, more);
  const whole = element("table", "", element("thead", "", element("tr", "", ...headings)), body);
  return [
    ...lead,
    ...(table.rows.length > 1 || asked(filterKey) ? [controls] : []),
    element("div", "wide", whole),
    ...(table.notes ?? []).map((text) => note(text)),
  ];
}
