// Draws the findings, each with a way to its stacks.

import { page } from "./data.js";
import { element, note } from "./dom.js";
import { hasStacks, stackListing, stacksLink, withLinks } from "./links.js";

/** @param {Finding} finding */
export function drawFinding({
  kind,
  subject,
  subject_link,
  place,
  stack,
  pid,
  process,
  weight,
  evidence,
  advice,
}) {
  // A finding is about the whole run, and a thread that is stuck may look idle.
  const held = kind === "leak" ? [subject === "heap" ? "live" : "native-memory"] : [];
  const measure = [...held, "wall"].find((wanted) => page.measures.some(([id]) => id === wanted)) ?? "cpu";
  const percent = Math.round(100 * weight);
  const whole = { pid, group: null, from: null, to: null, measure };
  const atLine = { ...whole, idle: 1 };
  const hasPlace = place !== null && hasStacks(place);
  const target = hasPlace ? { ...atLine, frame: place } : { ...whole, ...subject_link };
  const heading = element(
    "h3",
    "",
    element("mark", "", kind),
    stacksLink(subject, target),
    element(
      "span",
      "status",
      kind === "leak" ? `at ${percent}% of its limit` : `an estimated ${percent}% of the time`,
    ),
  );
  const where = place === null ? [] : [", at ", hasPlace ? stacksLink(place, target) : place];
  return element(
    "article",
    "",
    heading,
    note(`In pid ${pid} (${process})`, ...where, "."),
    element("p", "", ...withLinks(evidence, atLine)),
    element("p", "advice", element("b", "", "What to change: "), ...withLinks(advice, atLine)),
    ...(stack && !hasPlace ? [stackListing("A stack that reaches that line", () => stack, whole)] : []),
  );
}
