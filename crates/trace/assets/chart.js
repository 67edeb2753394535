// Draws the timeline. Only what is in sight has elements, so its cost does not grow with the trace.

import { data, find, hasChildren, lengthOf, runsOf, spansOfLane, spawners, stepsOfLane } from "./data.js";
import { amount, duration, fill, make, money } from "./format.js";
import { changes, matches, view } from "./view.js";

/** @import {Span, Step, Stretch} from "./data.js" */

const BRIEF_PX = 4;
const BAR_PX = 18;
const TRACK_PX = 22;
/** An agent with more tracks than this gets thin ones below its first. */
const MOST_FULL_TRACKS = 4;
const LANE_PADDING_PX = 3;
const THINNEST_BAR_PX = 2;
const NARROWEST_CAPTION_PX = 34;
const TICK_SPACING_PX = 90;
/** Shorter gaps get no mark. */
const NOTABLE_GAP_MS = 1000;

export const chart = find("#chart");
export const axis = find("#axis .plot");
const lanesBox = find("#lanes");

/** The top of each row, and the bottom of the last. */
let tops = [0];
let plotWidth = 0;
let drawing = false;

/** @param {number} lane */
function trackHeight(lane) {
  const { tracks } = data.lanes[lane];
  return tracks <= MOST_FULL_TRACKS ? TRACK_PX : Math.min(10, (MOST_FULL_TRACKS * TRACK_PX) / tracks);
}

/** @param {number} time */
const xOf = (time) => ((time - view.start) / lengthOf(view)) * plotWidth;

/** @param {Stretch} stretch */
const inSight = ({ start, end }) => end >= view.start && start <= view.end;

/** @param {HTMLElement} element @param {Stretch} stretch @param {string} [caption] */
function place(element, stretch, caption = "") {
  const left = Math.min(Math.max(xOf(stretch.start), -4), plotWidth - THINNEST_BAR_PX);
  const width = Math.max(Math.min(xOf(stretch.end), plotWidth + 4) - left, THINNEST_BAR_PX);
  Object.assign(element.style, { left: `${left}px`, width: `${width}px` });
  if (caption && width >= NARROWEST_CAPTION_PX) element.append(make("span", "", caption));
  return element;
}

/** Makes a filter that passes over what would fall on pixels that its track has already filled. */
function sieve() {
  /** @type {Map<number, number>} */
  const filled = new Map();
  return (/** @type {Stretch} */ stretch, track = 0) => {
    const right = Math.ceil(xOf(stretch.end));
    const isNew = inSight(stretch) && right > (filled.get(track) ?? -1);
    if (isNew) filled.set(track, right);
    return isNew;
  };
}

/** @param {Span} span */
const captionOf = ({ kind, name, subject }) =>
  kind === "model" ? name.slice(name.lastIndexOf("/") + 1) : `${name} ${subject ?? ""}`;

/** Where the bars of a track lie in their lane. @param {number} lane @param {number} track */
function bandOf(lane, track) {
  if (track === 0) return { top: LANE_PADDING_PX, height: BAR_PX };
  const pitch = trackHeight(lane);
  const height = pitch === TRACK_PX ? BAR_PX : Math.max(pitch - 2, 1);
  return { top: LANE_PADDING_PX + TRACK_PX + (track - 1) * pitch, height };
}

/** @param {number} lane @param {Step} step */
function underline(lane, step) {
  const { top, height } = bandOf(lane, data.spans[step.span ?? -1]?.track ?? 0);
  const line = make("div", "critical");
  line.style.top = `${top + height + 1}px`;
  return place(line, step);
}

/** @param {number} lane @param {number} index */
function drawSpan(lane, index) {
  const span = data.spans[index];
  const bar = make("div", `bar ${spawners.has(index) ? "spawn" : span.kind} ${span.state}`);
  const { top, height } = bandOf(lane, span.track);
  // A quick call is drawn wider than it lasted, and the model call after it would cover it.
  bar.classList.toggle("brief", span.kind === "tool" && xOf(span.end) - xOf(span.start) < BRIEF_PX);
  bar.classList.toggle("chosen", index === view.span);
  bar.classList.toggle("found", view.query !== "" && (matches(span.name) || matches(span.subject)));
  bar.dataset.span = String(index);
  Object.assign(bar.style, { top: `${top}px`, height: `${height}px` });
  return place(bar, span, height === BAR_PX ? captionOf(span) : "");
}

/** @param {number} lane */
function drawLabel(lane) {
  const { agent, depth, usage } = data.lanes[lane];
  const runs = runsOf(lane);
  const { type, state } = runs[runs.length - 1];
  const fold = make("span", hasChildren(lane) ? `fold ${view.folded.has(lane) ? "shut" : "open"}` : "leaf");
  const cost = usage.unpricedRequests > 0 ? `${amount(usage.inputTokens + usage.outputTokens)} tok` : money(usage);
  const label = make(
    "div",
    "label",
    fold,
    make("span", "name", agent, !agent.startsWith(type) && make("small", "", type)),
    state !== "completed" && make("span", `state ${state}`, state),
    make("span", "cost", usage.requests > 0 && cost),
  );
  label.style.paddingLeft = `${6 + depth * 14}px`;
  return label;
}

/** @param {number} row */
function drawLane(row) {
  const lane = view.rows[row];
  const [isNewRun, isNewSpan, isNewCall, isNewStep] = [sieve(), sieve(), sieve(), sieve()];
  const runs = runsOf(lane).filter((run) => isNewRun(run));
  const spans = spansOfLane[lane].filter((index) => {
    const span = data.spans[index];
    const isNew = span.kind === "tool" ? isNewCall : isNewSpan;
    return isNew(span, span.within === undefined ? span.track : -1 - span.track) || index === view.span;
  });
  const steps = stepsOfLane[lane].filter((step) => isNewStep(step));
  const plot = fill(make("div", "plot"), [
    ...runs.map((run) => place(make("div", "run"), run)),
    ...spans.map((span) => drawSpan(lane, span)),
    ...steps.map((step) => underline(lane, step)),
  ]);
  const element = make("div", lane === view.lane ? "row lane chosen" : "row lane", drawLabel(lane), plot);
  element.dataset.lane = String(lane);
  Object.assign(element.style, { top: `${tops[row]}px`, height: `${tops[row + 1] - tops[row]}px` });
  return element;
}

/** Round times, far enough apart for their labels. */
function ticks() {
  const least = (lengthOf(view) * TICK_SPACING_PX) / Math.max(plotWidth, 1);
  const seconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600].map((count) => count * 1000);
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...seconds];
  const step = steps.find((one) => one >= least) ?? Math.ceil(least / 3_600_000) * 3_600_000;
  const decimals = [1000, 100, 10, 1].findIndex((unit) => step % unit === 0);
  const times = [];
  for (let at = Math.ceil(view.start / step) * step; at <= view.end; at += step) {
    const [minutes, rest] = [Math.floor(at / 60_000), ((at % 60_000) / 1000).toFixed(decimals)];
    const label = minutes === 0 ? `${rest} s` : `${minutes} min${Number(rest) === 0 ? "" : ` ${rest} s`}`;
    times.push({ at, label });
  }
  return times;
}

/** @param {string} classes @param {number} time @param {string} [label] */
function rule(classes, time, label) {
  const element = make("div", classes, label);
  element.style.left = `${xOf(time)}px`;
  return element;
}

/** Draws the rows above the lanes, and returns the lines that run down from them. */
function drawHead() {
  const gaps = data.gaps.slice(1).filter(({ at, length }) => length >= NOTABLE_GAP_MS && inSight({ start: at, end: at }));
  const times = ticks();
  const labelled = gaps.slice(0, 0);
  for (const gap of gaps) {
    if (xOf(gap.at) - xOf(labelled.at(-1)?.at ?? -Infinity) > TICK_SPACING_PX * 1.2) labelled.push(gap);
  }
  const isClear = (/** @type {number} */ time) => labelled.every(({ at }) => Math.abs(xOf(at) - xOf(time) - 24) > 76);
  fill(axis, [
    ...times.map(({ at, label }) => rule("tick", at, isClear(at) && xOf(at) < plotWidth - 40 ? label : "")),
    ...labelled.map(({ at, length }) => rule("idle", at, `${duration(length)} idle`)),
  ]);

  const turns = data.turns.flatMap((turn, index) => {
    if (!inSight(turn)) return [];
    const bar = place(make("div", `bar turn ${turn.state}`), turn, `${index + 1}. ${data.runs[turn.run].prompt}`);
    bar.dataset.turn = String(index);
    return [bar];
  });
  fill(find("#turns .plot"), turns);

  const isNewStep = sieve();
  const steps = data.path.flatMap((step, index) => {
    if (!isNewStep(step)) return [];
    const span = data.spans[step.span ?? -1];
    const { agent } = data.lanes[data.runs[step.run].lane];
    const caption = span && span.kind !== "model" ? `${agent}: ${span.name}` : agent;
    const bar = place(make("div", `bar ${span?.kind ?? "own"}`), step, caption);
    bar.dataset.step = String(index);
    return [bar];
  });
  fill(find("#path .plot"), steps);
  return [...times.map(({ at }) => rule("line", at)), ...gaps.map(({ at }) => rule("line cut", at))];
}

function draw() {
  drawing = false;
  plotWidth = axis.clientWidth;
  const [top, bottom] = [chart.scrollTop - 100, chart.scrollTop + chart.clientHeight + 100];
  const rows = view.rows.flatMap((_, row) => (tops[row + 1] >= top && tops[row] <= bottom ? [drawLane(row)] : []));
  const nothing = rows.length === 0 ? [make("p", "nothing", "No agent matches.")] : [];
  fill(lanesBox, [fill(make("div", "grid"), drawHead()), ...rows, ...nothing]);
}

function drawSoon() {
  if (!drawing) requestAnimationFrame(draw);
  drawing = true;
}

function layOut() {
  tops = [0];
  view.rows.forEach((lane, row) => {
    const height = TRACK_PX + (data.lanes[lane].tracks - 1) * trackHeight(lane) + 2 * LANE_PADDING_PX;
    tops.push(tops[row] + Math.round(height));
  });
  lanesBox.style.height = `${Math.max(tops[tops.length - 1], 40)}px`;
  drawSoon();
}

function scrollToChoice() {
  const row = view.rows.indexOf(view.lane);
  const room = chart.clientHeight - lanesBox.offsetTop;
  chart.scrollTop = Math.min(Math.max(chart.scrollTop, tops[row + 1] - room), tops[row]);
  drawSoon();
}

export function startChart() {
  changes.addEventListener("window", drawSoon);
  changes.addEventListener("rows", layOut);
  changes.addEventListener("choice", scrollToChoice);
  chart.addEventListener("scroll", drawSoon);
  new ResizeObserver(drawSoon).observe(chart);
  layOut();
  draw();
}
