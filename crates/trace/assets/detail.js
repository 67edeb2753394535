// The panel with the chosen agent's transcript and changes.

import { data, dateAt, find, lengthOf, runsOf, spansOfLane } from "./data.js";
import { button, counted, duration, factsOf, fill, listed, make, spending, tally } from "./format.js";
import { diffOf, folder, transcriptOf } from "./transcript.js";
import { changes, view } from "./view.js";

const panel = find("#detail");
let showsChanges = false;

export function openDetail() {
  panel.hidden = false;
  showsChanges = false;
  drawDetail();
}

export function closeDetail() {
  panel.hidden = true;
  find("#chart").focus({ preventScroll: true });
}

/** An agent's figures. @param {number} lane */
export function factsOfLane(lane) {
  const { usage } = data.lanes[lane];
  const runs = runsOf(lane);
  const time = duration(runs.reduce((sum, run) => sum + lengthOf(run), 0));
  const calls = usage.requests > 0 && listed(counted(usage.requests, "model call"), spending(usage));
  return listed(runs[runs.length - 1].state, time, calls);
}

function transcripts() {
  const { runs } = data.lanes[view.lane];
  const span = data.spans[view.span];
  // A wait is shown as the call that waited.
  const chosen = span?.within ?? view.span;
  if (runs.length === 1) return transcriptOf(runs[0], chosen);
  return runs.map((index, position) => {
    const run = data.runs[index];
    const facts = listed(duration(lengthOf(run)), run.state !== "completed" && run.state);
    const heading = [make("b", "", `${position + 1}.`), make("span", "subject", run.prompt), make("span", "facts", facts)];
    return folder("run", heading, () => transcriptOf(index, chosen), index === (span?.run ?? runs[runs.length - 1]));
  });
}

/** @param {number[]} edits */
function changesOf(edits) {
  return edits.map((index) => {
    const { name, subject, change = [] } = data.spans[index];
    return folder("call", [make("b", "", name), make("span", "subject", subject), tally(change)], () => [diffOf(index)], true);
  });
}

/** @param {string} name @param {boolean} ofChanges */
function tab(name, ofChanges) {
  const select = () => {
    showsChanges = ofChanges;
    drawDetail();
    find(".tab[aria-pressed=true]").focus();
  };
  const element = button(`tab ${ofChanges ? "changes" : "transcript"}`, select, name);
  element.ariaPressed = String(ofChanges === showsChanges);
  return element;
}

function drawDetail() {
  if (panel.hidden) return;
  const span = data.spans[view.span];
  const runs = runsOf(view.lane);
  const edits = spansOfLane[view.lane].filter((index) => data.spans[index].change);
  showsChanges &&= edits.length > 0;
  const close = button("close", closeDetail, "×");
  close.ariaLabel = "Close";
  const header = make(
    "header",
    "",
    make("h2", "", data.lanes[view.lane].agent, make("small", "", runs[runs.length - 1].type), close),
    make("p", "facts", factsOfLane(view.lane)),
    span && make("p", `choice ${span.kind}`, listed(span.name, dateAt(span.start).toLocaleTimeString(), factsOf(span))),
    make("nav", "", tab("Transcript", false), edits.length > 0 && tab(`Changes (${edits.length})`, true)),
  );
  const content = fill(make("div", "content"), showsChanges ? changesOf(edits) : transcripts());
  content.tabIndex = 0;
  panel.replaceChildren(header, content);
  const marked = content.querySelector(".chosen");
  if (marked) content.scrollTop = marked.getBoundingClientRect().top - content.getBoundingClientRect().top - 48;
}

export const startDetail = () => changes.addEventListener("choice", drawDetail);
