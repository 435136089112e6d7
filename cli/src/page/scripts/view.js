// The page's data, as `view.rs` writes it, and the making of elements.

"use strict";

/**
 * @typedef {{title: string, names: string[]}} PageView
 *
 * @typedef {object} Row
 * @property {"code" | "label" | "prose" | "spill" | "reload" | "copy"} kind
 * @property {string} [margin]
 * @property {string} text
 * @property {string} [note]
 * @property {number} [inst]
 * @property {number} [position]
 * @property {number} [block]
 * @property {string[]} [defs]
 * @property {string[]} [uses]
 *
 * @typedef {object} Chart
 * @property {string[]} places
 * @property {{value: string, place: number, start: number, end: number}[]} ranges
 * @property {{row: number, from: number, to: number}[]} transfers
 *
 * @typedef {object} BlockView
 * @property {string} source
 * @property {number} size
 * @property {number} frequency
 * @property {boolean} cold
 * @property {number[]} successors
 *
 * @typedef {object} FunctionView
 * @property {number} codeSize
 * @property {Row[]} clif
 * @property {Row[]} selected
 * @property {Row[]} allocated
 * @property {Row[]} assembly
 * @property {{place: string, text: string, insts: number[]}[]} rules
 * @property {[string, string][]} registers
 * @property {[string, string][]} aliases
 * @property {Chart} chart
 * @property {BlockView[]} blocks
 * @property {{first: number, last: number, depth: number}[]} loops
 */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} id
 * @returns {unknown}
 */
function readData(id) {
  return JSON.parse(byId(id).textContent ?? "");
}

/** @param {Row} row */
function valuesOf(row) {
  return [...(row.defs ?? []), ...(row.uses ?? [])];
}

/**
 * Strings become text nodes, so no input is ever read as markup.
 *
 * @param {string} tag
 * @param {string} classes
 * @param {...(Node | string)} children
 */
function html(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}
