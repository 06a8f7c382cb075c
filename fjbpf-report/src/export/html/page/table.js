// A table that can be sorted and filtered, and that shows its first rows until more are asked for.

import { button, element, note, searchBox } from "./dom.js";
import { count } from "./format.js";

const FIRST_ROWS = 15;

/** @param {Table["rows"][number]} row */
function tableRow(row) {
  const figures = row.cells.map((cell) =>
    cell
      ? element("td", /[▁-▇]/.test(cell[0]) ? "spark" : "", cell[0])
      : Object.assign(element("td", "absent", "–"), { title: "Not measured" }),
  );
  const name = Object.assign(element("th", "name", row.name), { scope: "row" });
  if (row.cells[0]?.[0].endsWith("%")) name.style.setProperty("--share", `${100 * row.cells[0][1]}%`);
  return element("tr", "", name, ...figures);
}

/** @param {Table} table */
export function drawTable(table) {
  const lead = [
    ...(table.caption ? [note(table.caption)] : []),
    ...(table.lead.length > 0 ? [element("pre", "wide", table.lead.join("\n"))] : []),
  ];
  if (table.rows.length === 0) return lead;
  let [rows, wanted, limit] = [table.rows, "", FIRST_ROWS];
  const [body, status] = [element("tbody"), element("span", "status")];
  const more = button("Show more", () => {
    limit *= 4;
    fill();
  });
  const fill = () => {
    const matching = rows.filter((row) => row.name.toLowerCase().includes(wanted));
    body.replaceChildren(...matching.slice(0, limit).map(tableRow));
    status.textContent = `${count(body.children.length)} of ${count(matching.length)} rows`;
    more.hidden = matching.length <= limit;
  };
  const headings = table.columns.map((label, column) => {
    const sort = () => {
      const sign = headings[column].ariaSort === "descending" ? 1 : -1;
      for (const heading of headings) heading.ariaSort = null;
      headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
      rows = [...table.rows].sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
        a && b ? sign * (a[1] - b[1]) : Number(!a) - Number(!b),
      );
      fill();
    };
    return element("th", "", button(label, sort));
  });
  const filter = searchBox("Filter by name", (text) => {
    wanted = text;
    fill();
  });
  fill();
  const head = element("thead", "", element("tr", "", element("th", "name", table.subject), ...headings));
  return [
    ...lead,
    ...(rows.length > FIRST_ROWS ? [element("div", "controls", filter, status, more)] : []),
    element("div", "wide", element("table", "", head, body)),
    ...table.notes.map(note),
  ];
}
