// Gives the last word on a process's exit status. Runners set theirs in listeners, so a listener would come too soon.
// This loads before any library that wraps the same functions, since those put back what they first found.
"use strict";

/** @type {(() => void) | undefined} */
let pending;

function runPending() {
  const action = pending;
  pending = undefined;
  action?.();
}

const host = /** @type {any} */ (process);
const { reallyExit } = host;
const inherited = Object.getPrototypeOf(process);

/** @this {unknown} @param {string} event @param {unknown[]} rest */
function emit(event, ...rest) {
  const result = inherited.emit.call(this, event, ...rest);
  if (event === "exit" && this === process && host._exiting) runPending();
  return result;
}
Object.defineProperty(process, "emit", { value: emit, writable: true, configurable: true });

// A listener that calls process.exit() never returns.
host.reallyExit = function (/** @type {number} */ status) {
  if (!pending) return reallyExit.call(this, status);
  process.exitCode = status;
  runPending();
  return reallyExit.call(this, Number(process.exitCode));
};

/** @param {() => void} action */
exports.afterExitListeners = (action) => {
  pending = action;
};
