// A module hook that hands Vitest's main class to vitest.cjs. Vitest does not export it, and a reporter given by a flag
// would displace those in the user's configuration.
"use strict";

/** @param {string} url @param {any} loaded */
function withHandover(url, loaded) {
  if (loaded.format !== "module" || !url.includes("/vitest/dist/")) return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!/^(class Vitest|var Vitest = class) \{/m.test(source)) return loaded;
  return { ...loaded, source: `${source}\nglobalThis[Symbol.for("consort.vitest")]?.(Vitest);\n` };
}

/** @typedef {(url: string, context: unknown) => any} Next */

/** @param {string} url @param {unknown} context @param {Next} next */
exports.load = async (url, context, next) => withHandover(url, await next(url, context));

/** @param {string} url @param {unknown} context @param {Next} next */
exports.loadSync = (url, context, next) => withHandover(url, next(url, context));
