// Uses a page as a visitor would, and reports what it shows.

/**
 * @typedef {object} Action
 * @property {string} [click] A selector, of whose elements the first with `text` is clicked.
 * @property {string} [text]
 * @property {string} [find]
 * @property {string} [pick]
 * @property {string} [scrollToEnd] The id of a pane.
 */

/** @param {string} selector */
function textsOf(selector) {
  return [...document.querySelectorAll(selector)].map((own) => own.textContent);
}

/** @param {Action} action */
function perform({ click, text = "", find, pick, scrollToEnd }) {
  if (click !== undefined) {
    const index = textsOf(click).findIndex((own) => own.startsWith(text));
    document.querySelectorAll(click)[index].dispatchEvent(new Event("click", { bubbles: true }));
  } else if (scrollToEnd !== undefined) {
    const pane = byId(scrollToEnd);
    pane.scrollTo(pane.scrollWidth, pane.scrollHeight);
    pane.dispatchEvent(new Event("scroll"));
  } else {
    const control = find === undefined ? picker : finder;
    control.value = find ?? pick ?? "";
    control.dispatchEvent(new Event("change"));
  }
}

/**
 * Replaces the page by the texts of each selector's elements, once `actions` are done.
 *
 * @param {Action[]} actions
 * @param {string[]} selectors
 */
function visit(actions, selectors) {
  actions.forEach(perform);
  // As numbers, which the dump of the document need not escape.
  const bytes = new TextEncoder().encode(JSON.stringify(selectors.map(textsOf)));
  document.documentElement.replaceChildren(`[${bytes}]`);
}
