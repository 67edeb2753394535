// The heading, the totals, and the tables of where time and money went.

import { data, dateAt, find, laneOf, lengthOf } from "./data.js";
import { openDetail } from "./detail.js";
import { amount, button, counted, duration, fill, listed, make, money, percent, tally } from "./format.js";
import { chooseSpan, chooseStep } from "./view.js";

/** @import {Spender} from "./data.js" */
/** @import {Child} from "./format.js" */

const SHOWN_ROWS = 8;
const KINDS = { model: "Models", tool: "Tools", check: "Checks", queued: "Queued", user: "Waiting for you", own: "consort" };

/** @param {string} name @param {string} value @param {string} remark */
const figure = (name, value, remark) =>
  make("div", "card", make("dt", "", name), make("dd", "value", value), make("dd", "remark", remark));

function drawFigures() {
  const { total, models } = data.summary;
  const idle = data.gaps.slice(1).reduce((sum, gap) => sum + gap.length, 0);
  const calls = data.spans.filter((span) => span.kind === "model");
  const modelTime = calls.reduce((sum, span) => sum + lengthOf(span), 0);
  const failed = new Set(data.runs.filter((run) => run.state === "failed").map((run) => run.lane)).size;
  const tools = data.spans.filter((span) => span.kind === "tool").length;
  const unpriced = total.unpricedRequests > 0 && `${counted(total.unpricedRequests, "call")} with no price`;
  fill(find("#figures"), [
    figure("Active time", duration(data.length), listed(counted(data.turns.length, "turn"), idle >= 1000 && `${duration(idle)} idle`)),
    figure("Cost", money(total), unpriced || (models.length > 0 ? counted(models.length, "model") : "nothing billed")),
    figure("Tokens in", amount(total.inputTokens), `${amount(total.outputTokens)} out`),
    figure("Cache hits", total.inputTokens > 0 ? percent(total.cacheReadTokens, total.inputTokens) : "–", `${amount(total.cacheReadTokens)} read · ${amount(total.cacheWriteTokens)} written`),
    figure("Model calls", amount(Math.max(total.requests, calls.length)), `${duration(modelTime)} in all`),
    figure("Agents", amount(data.lanes.length), listed(failed > 0 && `${failed} failed`, counted(tools, "tool call"))),
  ]);
}

/** @template Item @param {string[]} columns @param {Item[]} items @param {(item: Item) => Child[]} cells */
function table(columns, items, cells) {
  const row = (/** @type {Item} */ item) => make("tr", "", ...cells(item).map((cell) => make("td", "", cell)));
  const body = fill(make("tbody", ""), items.slice(0, SHOWN_ROWS).map(row));
  const showAll = () => {
    fill(body, items.map(row));
    more.remove();
  };
  const more = button("more", showAll, `Show all ${items.length}`);
  const head = make("thead", "", make("tr", "", ...columns.map((column) => make("th", "", column))));
  return make("div", "", make("table", "", head, body), items.length > SHOWN_ROWS && more);
}

/** @param {string} classes @param {number} part @param {number} whole */
function share(classes, part, whole) {
  const element = make("i", classes);
  element.style.width = `${(100 * part) / Math.max(whole, 1e-9)}%`;
  return element;
}

/** @param {string} id @param {string} title @param {...Child} content */
function section(id, title, ...content) {
  const element = make("section", "card", make("h2", "", title), ...content);
  element.id = id;
  return element;
}

/** @param {() => void} choose @param {...Child} label */
function link(choose, ...label) {
  const follow = () => {
    choose();
    openDetail();
    find("#timeline").scrollIntoView({ block: "nearest" });
  };
  return button("link", follow, ...label);
}

function timeSection() {
  const { time } = data.summary;
  const kinds = Object.entries(KINDS)
    .map(([kind, name]) => ({ kind, name, ms: time.reduce((sum, one) => sum + ((one.kind ?? "own") === kind ? one.ms : 0), 0) }))
    .filter(({ ms }) => ms > 0);
  return section(
    "time",
    "Where the time went",
    make("p", "note", "Along the critical path: only shortening these makes the conversation faster."),
    make("div", "stack", ...kinds.map(({ kind, ms }) => share(kind, ms, data.length))),
    make("ul", "key", ...kinds.map(({ kind, name, ms }) => make("li", kind, `${name} ${percent(ms, data.length)}`))),
    table(["What", "Agent", "Time", "Share"], time, ({ kind, name, agent, ms, longest }) => [
      link(() => chooseStep(longest), make("span", `dot ${kind ?? "own"}`), name),
      agent,
      duration(ms),
      percent(ms, data.length),
    ]),
  );
}

/** @param {string} column @param {Spender[]} spenders */
function spenderTable(column, spenders) {
  const { total } = data.summary;
  // With no price known, tokens are the best measure there is.
  const measure = total.knownCost > 0 ? "knownCost" : "inputTokens";
  return table([column, "Calls", "In", "Cached", "Out", "Cost"], spenders, ({ name, usage }) => [
    make("div", "measured", name, share("model", usage[measure], total[measure])),
    amount(usage.requests),
    amount(usage.inputTokens),
    percent(usage.cacheReadTokens, usage.inputTokens),
    amount(usage.outputTokens),
    money(usage),
  ]);
}

function changesSection() {
  const edits = data.spans.flatMap((span, index) => (span.change ? [{ ...span, index, change: span.change }] : []));
  const rows = table(["File", "Agent", "Lines"], edits, ({ index, name, subject, change }) => [
    link(() => chooseSpan(index), subject ?? name),
    data.lanes[laneOf(index)].agent,
    tally(change),
  ]);
  return edits.length > 0 ? [section("changes", "Edits", rows)] : [];
}

export function drawSummary() {
  const title = data.runs[0]?.prompt || `Conversation ${data.id}`;
  const state = data.turns.at(-1)?.state;
  const began = dateAt(0).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  document.title = `${title} · consort trace`;
  find("#title").textContent = title;
  find("#about").append(
    listed("consort trace", data.id, state && began, data.estimated && "some times are inferred"),
    make("span", `state ${state ?? ""}`, state ?? "empty"),
  );
  drawFigures();
  const { agents, models } = data.summary;
  const spent = section("money", "Where the money went", spenderTable("Agent", agents), spenderTable("Model", models));
  fill(find("#summary"), [timeSection(), ...(models.length > 0 ? [spent] : []), ...changesSection()]);
}
