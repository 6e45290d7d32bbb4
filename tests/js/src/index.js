// Nodes for what is particular to JavaScript. `tests/e2e/js` runs them.

export * from "./library.js";
export * from "./promises.js";
export * from "./requests.js";
