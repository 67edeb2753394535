// Messages, calls and diffs as elements. What is folded is not built until it is opened.

import { data, texts } from "./data.js";
import { amount, button, counted, factsOf, fill, make, tally } from "./format.js";

/** @import {Message} from "./data.js" */
/** @import {Child} from "./format.js" */

/** Longer texts and diffs show their start, and the rest on request. */
const SHOWN_CHARACTERS = 6000;
/** The engine's tags for what a person or an agent wrote. Its other messages start folded. */
const SPOKEN = { USER_PROMPT: "Request", NOTIFICATION: "Notification", "": "Message" };

/** Spans by the message that they gave, and for tools by the call in it. @type {Map<string, number>} */
const spanOfReply = new Map();
/** Results, which are shown with their calls. */
const pairedResults = new Set(data.spans.map((span) => span.result));
data.spans.forEach(({ reply, call }, span) => spanOfReply.set(`${reply}/${call ?? ""}`, span));

/** @param {string} classes @param {Child[]} heading @param {() => Node[]} content @param {boolean} [open] */
export function folder(classes, heading, content, open = false) {
  const element = /** @type {HTMLDetailsElement} */ (make("details", classes, make("summary", "", ...heading)));
  const build = () => element.append(fill(make("div", "body"), content()));
  element.open = open;
  if (open) build();
  else element.addEventListener("toggle", build, { once: true });
  return element;
}

/** @param {string} text @param {(text: string) => HTMLElement} show */
function clipped(text, show) {
  if (text.length <= SHOWN_CHARACTERS * 1.2) return show(text);
  const start = show(text.slice(0, SHOWN_CHARACTERS));
  start.append(button("more", () => start.replaceWith(show(text)), `Show all ${amount(text.length)} characters`));
  return start;
}

/** @param {string} classes @param {string} text */
export const passage = (classes, text) => clipped(text, (shown) => make("div", `passage ${classes}`, shown));

/** @param {string} line */
function kindOfLine(line) {
  if (/^(@@|\+\+\+ |--- |\*\*\* |diff |index )/.test(line)) return "heading";
  return line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "";
}

/** @param {number} span */
export const diffOf = (span) =>
  clipped(texts().diffs[span].trimEnd(), (shown) =>
    fill(make("div", "diff"), shown.split("\n").map((line) => make("div", kindOfLine(line), line || " "))),
  );

/** @param {unknown} input */
function showInput(input) {
  return Object.entries(input ?? {}).flatMap(([name, value]) => [
    make("h4", "", name),
    passage("code", typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  ]);
}

/** @param {{name: string, input: unknown}} call @param {number | undefined} index of its span @param {number} chosen */
function showCall({ name, input }, index, chosen) {
  if (index === undefined) {
    return folder("call", [make("b", "", name), make("span", "facts", "no result")], () => showInput(input));
  }
  const span = data.spans[index];
  const content = () => {
    const result = texts().messages[span.result ?? -1];
    const outcome = result ? [make("h4", "", result.failed ? "error" : "result"), ...showParts(result, -1, chosen)] : [];
    if (!span.change) return [...showInput(input), ...outcome];
    return [diffOf(index), ...outcome, folder("aside", ["Input"], () => showInput(input))];
  };
  const heading = [make("b", "", name), make("span", "subject", span.subject), span.change && tally(span.change)];
  const classes = `call ${span.state}${index === chosen ? " chosen" : ""}`;
  return folder(classes, [...heading, make("span", "facts", factsOf(span))], content, index === chosen);
}

/** @param {Message} message @param {number} id @param {number} chosen @returns {HTMLElement[]} */
function showParts({ role, parts }, id, chosen) {
  let calls = 0;
  return parts.map(({ text, thought, attachment, call }) => {
    if (call) return showCall(call, spanOfReply.get(`${id}/${calls++}`), chosen);
    if (thought) return folder("aside", ["Reasoning"], () => [passage("thought", thought)]);
    if (attachment) return make("p", "note", `An attachment (${attachment}) is left out.`);
    return passage(role === "tool" ? "code" : "", text ?? "");
  });
}

/** @param {number} id @param {number} chosen */
function showMessage(id, chosen) {
  const message = texts().messages[id];
  if (!message || pairedResults.has(id)) return [];
  const index = spanOfReply.get(`${id}/`);
  const span = data.spans[index ?? -1];
  const content = () => showParts(message, id, chosen);
  const spoken = Object.entries(SPOKEN).find(([tag]) => tag === message.label)?.[1];
  if (message.role !== "assistant" && !spoken && !span) {
    const label = message.label.toLowerCase().replaceAll("_", " ");
    return [folder("aside", [label.charAt(0).toUpperCase() + label.slice(1)], content)];
  }
  const author = span?.name ?? (message.role === "assistant" ? "Program" : spoken);
  const heading = make("h3", "", make("b", "", author), span && make("span", "facts", factsOf(span)));
  const classes = `message ${message.role}${index === chosen ? " chosen" : ""}`;
  return [fill(make("article", classes), [heading, ...content()])];
}

/** @param {number | null} link */
function inheritedIds(link) {
  const ids = [];
  for (let at = link; at !== null; at = texts().links[at][0]) {
    const [, first, end] = texts().links[at];
    for (let id = end - 1; id >= first; id--) ids.push(id);
  }
  return ids.toReversed();
}

/** One run's transcript. @param {number} run @param {number} chosen a span to open and mark */
export function transcriptOf(run, chosen) {
  const { system, inherited, messages, reason } = texts().runs[run];
  const earlier = inheritedIds(inherited);
  const history = () => earlier.flatMap((id) => showMessage(id, -1));
  return [
    ...(texts().systems[system] ? [folder("aside", ["System prompt"], () => [passage("", texts().systems[system])])] : []),
    ...(earlier.length > 0 ? [folder("aside inherited", [counted(earlier.length, "earlier message")], history)] : []),
    ...messages.flatMap((id) => showMessage(id, chosen)),
    ...(reason ? [passage("reason", reason)] : []),
  ];
}
