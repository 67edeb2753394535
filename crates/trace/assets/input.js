// The mouse and the keyboard.

import { axis, chart } from "./chart.js";
import { data, extentOf, find, hasChildren, lengthOf, runsOf, spansOfLane } from "./data.js";
import { closeDetail, factsOfLane, openDetail } from "./detail.js";
import { duration, factsOf, listed, make } from "./format.js";
import { changes, choose, chooseSpan, chooseStep, filterRows, pan, reveal, toggleFold, view, zoom, zoomOut, zoomTo } from "./view.js";

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;
const PAGE_ROWS = 12;
/** A press that moves less than this is a click. */
const DRAG_PX = 4;

const search = /** @type {HTMLInputElement} */ (find("#search"));
const tip = find("#tip");
let latestStep = -1;

/** The number that the nearest element with this data attribute holds. @param {Element} target @param {string} name */
function numberAt(target, name) {
  const value = target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`);
  return value ? Number(value) : undefined;
}

/** @param {Event} event */
function pointedAt(event) {
  const target = /** @type {Element} */ (event.target);
  const [span, step, turn, lane] = ["span", "step", "turn", "lane"].map((name) => numberAt(target, name));
  return { span, step, turn, lane, isFold: target.matches(".fold"), isLabel: target.closest(".label") !== null };
}

/** A title, a subject and figures. @param {number} lane @param {number} index of a span, or -1 */
function describe(lane, index) {
  const span = data.spans[index];
  if (span) return [span.name, span.subject ?? "", factsOf(span)];
  return [data.lanes[lane].agent, runsOf(lane).at(-1)?.prompt ?? "", factsOfLane(lane)];
}

/** @param {ReturnType<typeof pointedAt>} target */
function tipFor({ span, step, turn, lane, isLabel }) {
  if (turn !== undefined) {
    const { run, state } = data.turns[turn];
    return [`Turn ${turn + 1}`, data.runs[run].prompt, listed(duration(lengthOf(data.turns[turn])), state)];
  }
  if (step !== undefined) {
    const { name, subject } = data.spans[data.path[step].span ?? -1] ?? { name: "between steps" };
    const { agent } = data.lanes[data.runs[data.path[step].run].lane];
    return [name, subject ?? "", listed(agent, duration(lengthOf(data.path[step])))];
  }
  return lane !== undefined && (isLabel || span !== undefined) ? describe(lane, span ?? -1) : undefined;
}

/** @param {PointerEvent} event */
function showTip(event) {
  const lines = event.buttons === 0 ? tipFor(pointedAt(event)) : undefined;
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(make("b", "", lines[0]), make("p", "", lines[1]), make("p", "facts", lines[2]));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

/** @param {ReturnType<typeof pointedAt>} target */
function click({ span, step, turn, lane, isFold }) {
  if (turn !== undefined) return zoomTo(data.turns[turn]);
  if (lane !== undefined && isFold) return toggleFold(lane);
  if (step !== undefined) chooseStep((latestStep = step));
  else if (lane !== undefined) choose(lane, span);
  else return;
  openDetail();
}

/** Lanes are drawn afresh as they move, so what was pressed is noted at once. @param {PointerEvent} press */
function dragOrClick(press) {
  const target = pointedAt(press);
  if (press.button !== 0 || press.target === chart) return;
  const pressed = new AbortController();
  const { signal } = pressed;
  let [last, dragged] = [press, false];
  const move = (/** @type {PointerEvent} */ event) => {
    dragged ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > DRAG_PX;
    if (!dragged) return;
    pan((last.clientX - event.clientX) / axis.clientWidth);
    chart.scrollTop += last.clientY - event.clientY;
    last = event;
  };
  const release = () => {
    pressed.abort();
    if (!dragged) click(target);
  };
  addEventListener("pointermove", move, { signal });
  addEventListener("pointerup", release, { signal });
  addEventListener("pointercancel", () => pressed.abort(), { signal });
}

/** @param {WheelEvent} event */
function wheel(event) {
  const { left, width } = axis.getBoundingClientRect();
  const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) {
    zoom(Math.exp(-Math.min(Math.max(event.deltaY, -40), 40) / 100), Math.max(0, (event.clientX - left) / width));
  } else if (Math.abs(sideways) >= Math.abs(event.deltaY)) pan(sideways / width);
  else return;
  event.preventDefault();
}

/** @param {number[]} items @param {number} current @param {number} by */
const moved = (items, current, by) => items[Math.min(Math.max(items.indexOf(current) + by, 0), items.length - 1)];

/** @param {number} by */
function moveLane(by) {
  if (view.rows.length > 0) choose(moved(view.rows, view.lane, by));
}

/** @param {number} by */
function moveSpan(by) {
  if (view.lane < 0) moveLane(1);
  const spans = spansOfLane[view.lane] ?? [];
  if (spans.length > 0) chooseSpan(moved(spans, view.span, by));
}

/** Passes over the moments between steps. @param {number} by */
function moveStep(by) {
  const steps = data.path.flatMap(({ span }, step) => (span !== null || step === latestStep ? [step] : []));
  if (steps.length === 0) return;
  latestStep = moved(steps, latestStep, by);
  chooseStep(latestStep);
  reveal(data.path[latestStep]);
}

function zoomToChoice() {
  if (view.lane >= 0) zoomTo(data.spans[view.span] ?? extentOf(view.lane));
}

/** Keys that work anywhere but in the search box. @type {Record<string, (() => void) | undefined>} */
const PAGE_KEYS = {
  "+": () => zoom(ZOOM_STEP, 0.5),
  "=": () => zoom(ZOOM_STEP, 0.5),
  "-": () => zoom(1 / ZOOM_STEP, 0.5),
  0: zoomOut,
  f: zoomToChoice,
  a: () => pan(-PAN_STEP),
  d: () => pan(PAN_STEP),
  n: () => moveStep(1),
  p: () => moveStep(-1),
  "/": () => search.focus(),
  "?": () => find("#keys").togglePopover(),
  Escape: () => (find("#keys").matches(":popover-open") ? find("#keys").hidePopover() : closeDetail()),
};

/** Keys that mean something else outside the chart. @type {typeof PAGE_KEYS} */
const CHART_KEYS = {
  ArrowDown: () => moveLane(1),
  ArrowUp: () => moveLane(-1),
  PageDown: () => moveLane(PAGE_ROWS),
  PageUp: () => moveLane(-PAGE_ROWS),
  End: () => moveLane(Infinity),
  Home: () => moveLane(-Infinity),
  ArrowRight: () => moveSpan(1),
  ArrowLeft: () => moveSpan(-1),
  Enter: () => view.lane >= 0 && openDetail(),
  " ": () => hasChildren(view.lane) && toggleFold(view.lane),
};

/** @param {KeyboardEvent} event */
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const leaveSearch = ["Enter", "Escape", "ArrowDown"].includes(event.key) ? () => chart.focus() : undefined;
  const ofChart = event.target === chart ? CHART_KEYS[event.key] : undefined;
  const action = event.target === search ? leaveSearch : (ofChart ?? PAGE_KEYS[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
}

export function startInput() {
  const onlyCritical = /** @type {HTMLInputElement} */ (find("#only-critical"));
  const filter = () => {
    Object.assign(view, { query: search.value.trim().toLowerCase(), onlyCritical: onlyCritical.checked });
    filterRows();
  };
  [search, onlyCritical].forEach((control) => control.addEventListener("input", filter));
  find("#zoom-in").addEventListener("click", () => zoom(ZOOM_STEP, 0.5));
  find("#zoom-out").addEventListener("click", () => zoom(1 / ZOOM_STEP, 0.5));
  find("#fit").addEventListener("click", zoomOut);
  chart.addEventListener("pointerdown", dragOrClick);
  chart.addEventListener("pointermove", showTip);
  chart.addEventListener("pointerleave", () => (tip.hidden = true));
  chart.addEventListener("wheel", wheel, { passive: false });
  addEventListener("keydown", press);
  ["window", "choice"].forEach((what) => changes.addEventListener(what, () => (tip.hidden = true)));
  changes.addEventListener("choice", () => {
    find("#status").textContent = listed(view.span >= 0 && data.lanes[view.lane].agent, ...describe(view.lane, view.span));
  });
}
