// Numbers as words, and the one way in which text gets into the page.

import { lengthOf } from "./data.js";

/** @import {Span, Usage} from "./data.js" */
/** @typedef {Node | string | false | undefined} Child */

/**
 * Strings become text nodes, so nothing is ever read as markup.
 * @param {string} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/**
 * @param {string} classes
 * @param {() => void} action
 * @param {...Child} children
 */
export function button(classes, action, ...children) {
  const element = make("button", classes, ...children);
  element.addEventListener("click", action);
  return element;
}

/** Too many to pass as arguments. @param {HTMLElement} parent @param {Node[]} children */
export function fill(parent, children) {
  parent.replaceChildren();
  children.forEach((child) => parent.append(child));
  return parent;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(ms < 9995 ? 2 : 1)} s`;
  const [seconds, minutes, hours] = [1000, 60_000, 3_600_000].map((unit) => Math.round(ms / unit));
  if (seconds < 3600) return inTwoUnits(seconds, 60, "min", "s");
  return minutes < 1440 ? inTwoUnits(minutes, 60, "h", "min") : inTwoUnits(hours, 24, "d", "h");
}

/** @param {number} count of the small unit @param {number} ratio @param {string} large @param {string} small */
function inTwoUnits(count, ratio, large, small) {
  const whole = Math.floor(count / ratio);
  return count % ratio === 0 || whole >= 20 ? `${Math.round(count / ratio)} ${large}` : `${whole} ${large} ${count % ratio} ${small}`;
}

/** @param {number} count */
export function amount(count) {
  if (count < 10_000) return String(count);
  return count < 999_950 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(2)}M`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${Math.round((100 * part) / Math.max(whole, 1e-9))}%`;

/** An unknown price is never shown as zero. @param {Usage} usage */
export function money({ knownCost, unpricedRequests }) {
  const known = `$${knownCost.toFixed(knownCost < 1 ? 4 : 2)}`;
  if (unpricedRequests === 0) return known;
  return knownCost > 0 ? `${known} + unknown` : "unknown";
}

/** @param {Usage} usage */
export function spending(usage) {
  const cached = percent(usage.cacheReadTokens, usage.inputTokens);
  const cost = usage.knownCost === 0 && usage.unpricedRequests > 0 ? "cost unknown" : money(usage);
  return `${amount(usage.inputTokens)} in (${cached} cached), ${amount(usage.outputTokens)} out, ${cost}`;
}

/** @param {...(string | false | undefined)} facts */
export const listed = (...facts) => facts.filter(Boolean).join(" · ");

/** @param {Span} span */
export const factsOf = (span) =>
  listed(duration(lengthOf(span)), span.state !== "completed" && span.state, span.usage && spending(span.usage));

/** @param {number[]} change */
export const tally = ([added, removed]) =>
  make("span", "tally", make("ins", "", `+${added}`), " ", make("del", "", `−${removed}`));
