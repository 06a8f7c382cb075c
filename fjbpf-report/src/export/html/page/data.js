// Reads the data that the page holds. `types.d.ts` describes it.

/** @param {string} id */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "");
}

/** @type {Page} */
export const page = embedded("page-data");
/** @type {StackData} */
export const stackData = embedded("stack-data");
