// Builds the page's elements. Every string becomes text, and never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} text */
export const note = (text) => element("p", "note", text);

/**
 * Draws a part, or says why it is missing.
 * @template {object} Data
 * @param {Data | string} data
 * @param {(data: Data) => Node[]} draw
 */
export const orWhy = (data, draw) =>
  typeof data === "string" ? [element("p", "missing", data)] : draw(data);

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  const made = element("button", "", label);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} label
 * @param {(wanted: string) => void} action is given the text in lower case
 */
export function searchBox(label, action) {
  const box = Object.assign(element("input"), { type: "search", placeholder: label, ariaLabel: label });
  box.addEventListener("input", () => action(box.value.toLowerCase()));
  return box;
}

/** @param {[colour: string, label: string][]} entries each colour is a property of the style sheet */
export function legend(entries) {
  const keys = entries.map(([name, label]) => {
    const swatch = element("i");
    swatch.style.background = `var(--${name})`;
    return element("span", "", swatch, label);
  });
  return element("div", "legend", ...keys);
}

/**
 * Shows one of several things at a time.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} name
 * @param {(item: Item) => Node[]} draw
 */
export function chooser(items, name, draw) {
  const menu = element("select", "", ...items.map((item) => element("option", "", name(item))));
  const shown = element("div", "", ...draw(items[0]));
  menu.ariaLabel = "Which to show";
  menu.addEventListener("change", () => shown.replaceChildren(...draw(items[menu.selectedIndex])));
  return [items.length > 1 ? menu : element("h3", "", name(items[0])), shown];
}

const tooltip = Object.assign(element("div", "tooltip"), { hidden: true, role: "tooltip" });

/**
 * Describes whatever is under the pointer.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | undefined} describe gives a heading, and lines to follow it
 */
export function describeOnHover(target, describe) {
  target.addEventListener("pointermove", (event) => {
    const [heading, ...lines] = describe(event.offsetX, event.offsetY) ?? [];
    tooltip.hidden = heading === undefined;
    tooltip.replaceChildren(
      element("b", "", heading ?? ""),
      ...lines.map((line) => element("div", "", line)),
    );
    document.body.append(tooltip);
    const { clientWidth, clientHeight } = document.documentElement;
    const isLow = event.clientY + tooltip.offsetHeight + 24 > clientHeight;
    const left = Math.max(0, Math.min(event.clientX + 12, clientWidth - tooltip.offsetWidth - 8));
    tooltip.style.translate = `${left}px ${event.clientY + (isLow ? -tooltip.offsetHeight - 12 : 18)}px`;
  });
  target.addEventListener("pointerleave", () => {
    tooltip.hidden = true;
  });
}
