// What is shown and chosen. Whoever changes it calls `changed`.

import { data, laneOf, lengthOf, parentOfLane, runsOf, spansOfLane, stepsOfLane } from "./data.js";

/** @import {Stretch} from "./data.js" */

/** The journal counts whole milliseconds. */
const NARROWEST_MS = 10;
const WIDEST_MS = Math.max(data.length, NARROWEST_MS);

export const view = {
  start: 0,
  end: WIDEST_MS,
  /** The lanes that are shown. */
  rows: data.lanes.map((_, lane) => lane),
  /** @type {Set<number>} */
  folded: new Set(),
  query: "",
  onlyCritical: false,
  /** The chosen lane, or -1. */
  lane: -1,
  /** The chosen span in it, or -1. */
  span: -1,
};

export const changes = new EventTarget();

/** @param {"window" | "rows" | "choice"} what */
export const changed = (what) => changes.dispatchEvent(new Event(what));

/** @param {number} start @param {number} length */
function setWindow(start, length) {
  const fitting = Math.min(Math.max(length, NARROWEST_MS), WIDEST_MS);
  view.start = Math.min(Math.max(start, 0), WIDEST_MS - fitting);
  view.end = view.start + fitting;
  changed("window");
}

/** @param {number} factor above 1 to zoom in @param {number} anchor the share of the width that stays in place */
export function zoom(factor, anchor) {
  const length = Math.max(lengthOf(view) / factor, NARROWEST_MS);
  setWindow(view.start + (lengthOf(view) - length) * anchor, length);
}

/** @param {number} share of the width */
export const pan = (share) => setWindow(view.start + share * lengthOf(view), lengthOf(view));

/** @param {Stretch} stretch */
export function zoomTo(stretch) {
  const length = Math.max(lengthOf(stretch) * 1.06, NARROWEST_MS);
  setWindow((stretch.start + stretch.end - length) / 2, length);
}

export const zoomOut = () => setWindow(0, WIDEST_MS);

/** Pans until some of it is in sight. @param {Stretch} stretch */
export function reveal({ start, end }) {
  if (end < view.start || start > view.end) setWindow(start - lengthOf(view) / 4, lengthOf(view));
}

/** Whether a text holds what is being looked for. @param {string | undefined} text */
export const matches = (text) => text !== undefined && text.toLowerCase().includes(view.query);

/** @param {number} lane */
function isWanted(lane) {
  if (view.onlyCritical && stepsOfLane[lane].length === 0) return false;
  return (
    matches(data.lanes[lane].agent) ||
    runsOf(lane).some((run) => matches(run.type) || matches(run.prompt) || run.state === view.query) ||
    spansOfLane[lane].some((span) => matches(data.spans[span].name) || matches(data.spans[span].subject))
  );
}

/** Shows the lanes that pass the filters, with their ancestors, and the chosen one in any case. */
export function filterRows() {
  const wanted = data.lanes.map((_, lane) => lane === view.lane || isWanted(lane));
  for (let lane = wanted.length - 1; lane >= 0; lane--) {
    if (wanted[lane] && parentOfLane[lane] >= 0) wanted[parentOfLane[lane]] = true;
  }
  view.rows = [];
  parentOfLane.forEach((parent, lane) => {
    wanted[lane] &&= parent < 0 || (wanted[parent] && !view.folded.has(parent));
    if (wanted[lane]) view.rows.push(lane);
  });
  changed("rows");
}

/** @param {number} lane */
export function toggleFold(lane) {
  if (!view.folded.delete(lane)) view.folded.add(lane);
  filterRows();
}

/** @param {number} lane @param {number} [span] */
export function choose(lane, span = -1) {
  Object.assign(view, { lane, span });
  if (!view.rows.includes(lane)) {
    for (let above = parentOfLane[lane]; above >= 0; above = parentOfLane[above]) view.folded.delete(above);
    filterRows();
  }
  if (span >= 0) reveal(data.spans[span]);
  changed("choice");
}

/** @param {number} span */
export const chooseSpan = (span) => choose(laneOf(span), span);

/** @param {number} step of the critical path */
export const chooseStep = (step) => choose(data.runs[data.path[step].run].lane, data.path[step].span ?? -1);
