// Puts the page together.

import { asked, follow, showSection } from "./address.js";
import { page } from "./data.js";
import { element, link } from "./dom.js";
import { chosenParts } from "./sections.js";
import { drawToolbar } from "./toolbar.js";

/** @type {(id: string, title: string, content: Node[]) => HTMLElement} */
const section = (id, title, content) =>
  Object.assign(element("section", "", element("h2", "", title), ...content), { id, tabIndex: -1 });

/**
 * Those that have one reason share a line.
 * @param {import("./sections.js").Part[]} missing
 */
function missingParts(missing) {
  const lines = [...new Set(missing.map((it) => `${it.content}`))].map((why) => {
    const titles = missing.filter((it) => it.content === why).map((it) => it.title);
    return element("li", "", element("b", "", `${titles.join(", ")}: `), why);
  });
  return section("missing", "Not in this recording", [element("ul", "note", ...lines)]);
}

function drawHeader() {
  const figures = page.figures.map(([label, value]) =>
    element(
      "div",
      "",
      element("dt", "", label),
      element("dd", value ? "" : "absent", value ?? "not measured"),
    ),
  );
  const caveats = page.caveats.map((text) => element("p", "caveat", text));
  return element("header", "", element("h1", "", page.title), element("dl", "", ...figures), ...caveats);
}

/** One that is about a process begins with its pid. */
function drawWarnings() {
  const isOthers = (/** @type {string} */ text) =>
    asked("pid") && text.startsWith("pid ") && !text.startsWith(`pid ${asked("pid")} `);
  return page.warnings.filter((text) => !isOthers(text)).map((text) => element("p", "note", `Note: ${text}`));
}

function drawPage() {
  const [main, links, toolbar] = [element("main"), element("div"), drawToolbar()];
  const contents = element("details", "", element("summary", "", "Sections"), links);
  const isWide = matchMedia("(min-width: 1000px)");
  const fold = () => Object.assign(contents, { open: isWide.matches });
  isWide.addEventListener("change", fold);
  links.addEventListener("click", fold, { capture: true });
  fold();
  document.title = `fjbpf: ${page.title}`;
  document.body.append(element("nav", "", element("b", "", "fjbpf"), contents), drawHeader(), toolbar, main);
  // The toolbar stays at the top, and may take two lines.
  const { style } = document.documentElement;
  const makeRoom = () => style.setProperty("--toolbar", `${toolbar.offsetHeight + 4}px`);
  addEventListener("resize", makeRoom);
  makeRoom();
  follow(main, ["pid"], () => {
    const parts = chosenParts();
    const shown = parts.flatMap(({ id, title, content }) =>
      typeof content === "string" ? [] : [{ id, title, content }],
    );
    const missing = parts.filter((it) => typeof it.content === "string");
    main.replaceChildren(...shown.map(({ id, title, content }) => section(id, title, content)));
    main.firstElementChild?.append(...drawWarnings());
    if (missing.length > 0) main.append(missingParts(missing));
    links.replaceChildren(...shown.map(({ id, title }) => link(title, id)));
  });
  if (location.hash) showSection();
}

drawPage();
