// A2UI's data model, and the bindings and functions that read it.

import { formatDate } from "./dates.js";

/**
 * A node chose what is in these, and the engine has checked only their shape.
 * @typedef {any} Loose
 * @typedef {{ model: { root: Loose }, base: string, index: number }} Scope
 */

/**
 * The keys from the holder of the data model down to a JSON Pointer, which may be relative.
 * @param {Scope} scope
 * @param {string} path
 */
export function keysTo(scope, path) {
  const whole = path.startsWith("/") ? path : `${scope.base}/${path}`;
  const keys = whole.replace(/\/$/, "").split("/").slice(1);
  return ["root", ...keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"))];
}

/** @type {(holder: Loose, key: string) => Loose} */
const ownValue = (holder, key) => (holder instanceof Object && Object.hasOwn(holder, key) ? holder[key] : undefined);

/** @type {(scope: Scope, path: string) => Loose} */
export const readData = (scope, path) => keysTo(scope, path).reduce(ownValue, scope.model);

/**
 * Null removes the value. Keys are defined and not assigned, so that none reaches a prototype.
 * @param {Scope} scope
 * @param {string} path
 * @param {Loose} value
 */
export function writeData(scope, path, value) {
  const keys = keysTo(scope, path);
  /** @type {Loose} */
  let holder = scope.model;
  for (const [depth, key] of keys.entries()) {
    const next = keys[depth + 1];
    if (Array.isArray(holder) && !(/^\d+$/.test(key) && Number(key) <= holder.length)) return;
    if (next === undefined && value === null) return void Reflect.deleteProperty(holder, key);
    if (next === undefined || !(ownValue(holder, key) instanceof Object)) {
      const made = next === undefined ? value : next === "0" ? [] : {};
      Object.defineProperty(holder, key, { value: made, writable: true, enumerable: true, configurable: true });
    }
    holder = holder[key];
  }
}

/** @param {Loose} value */
export function asText(value) {
  return value instanceof Object ? JSON.stringify(value) : String(value ?? "");
}

/** @type {(value: number, bounds: Loose) => boolean} */
const isWithin = (value, { min, max }) => value >= (min ?? -Infinity) && value <= (max ?? Infinity);

/** @type {(given: Loose, style: Intl.NumberFormatOptions) => string} */
function formatAmount({ value, decimals, grouping }, style) {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return new Intl.NumberFormat(undefined, { ...style, ...digits, useGrouping: grouping ?? true }).format(value);
}

/** @type {Record<string, (given: Loose, scope: Scope) => Loose>} */
const FUNCTIONS = {
  required: ({ value }) => (value ?? "").length !== 0,
  regex: ({ value, pattern }) => new RegExp(pattern).test(asText(value)),
  length: (given) => isWithin(asText(given.value).length, given),
  numeric: (given) => asText(given.value) !== "" && isWithin(Number(given.value), given),
  email: ({ value }) => /^[^\s@]+@[^\s@]+$/.test(asText(value)),
  and: ({ values }) => values.every(Boolean),
  or: ({ values }) => values.some(Boolean),
  not: ({ value }) => !value,
  formatString: ({ value }, scope) => interpolate(asText(value), scope),
  formatNumber: (given) => formatAmount(given, {}),
  formatCurrency: (given) => formatAmount(given, { style: "currency", currency: given.currency }),
  formatDate: ({ value, format }) => formatDate(value, asText(format)),
  pluralize: (forms) =>
    (forms.value === 0 && forms.zero) || (forms[new Intl.PluralRules().select(forms.value)] ?? forms.other),
  "@index": ({ offset }, scope) => scope.index + (offset ?? 0),
};

/** How many calls the value that is being resolved may still make. A string can refer to itself. */
let callsLeft = 0;

/** @type {(name: string, given: Loose, scope: Scope) => Loose} */
function callFunction(name, given, scope) {
  if (callsLeft-- <= 0) throw new Error("too many calls");
  return ownValue(FUNCTIONS, name)?.(given, scope);
}

/** @type {(value: Loose, scope: Scope) => Loose} */
function evaluate(value, scope) {
  if (Array.isArray(value)) return value.map((item) => evaluate(item, scope));
  if (!(value instanceof Object)) return value;
  if ("@path" in value) return readData(scope, value["@path"]);
  const each = (/** @type {Loose} */ fields) =>
    Object.fromEntries(Object.entries(fields).map(([key, item]) => [key.replace(/^@@/, "@"), evaluate(item, scope)]));
  return "@call" in value ? callFunction(value["@call"], each(value.args ?? {}), scope) : each(value);
}

/**
 * What a literal, a binding or a call stands for now, or nothing if a call fails.
 * @type {(value: Loose, scope: Scope) => Loose}
 */
export function resolve(value, scope) {
  callsLeft = 200;
  try {
    return evaluate(value, scope);
  } catch {
    return undefined;
  }
}

/**
 * Fills in each `${path}` and `${call(name: value)}`.
 * @param {string} text
 * @param {Scope} scope
 */
function interpolate(text, scope) {
  let at = 0;
  /** @param {RegExp} pattern */
  const take = (pattern) => {
    pattern.lastIndex = at;
    const found = pattern.exec(text);
    if (found) at = pattern.lastIndex;
    return found;
  };
  /** @returns {Loose} */
  const expression = () => {
    if (take(/\s*\$\{/y)) return [expression(), take(/\s*\}/y)][0];
    const quoted = take(/\s*(["'])((?:\\.|(?!\1)[^\\])*)\1/y)?.[2];
    if (quoted !== undefined) return quoted.replace(/\\(.)/g, "$1");
    const word = take(/\s*([^\s(){},]*)\s*/y)?.[1] ?? "";
    if (/^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?)$/.test(word)) return JSON.parse(word);
    if (!take(/\(/y)) return readData(scope, word);
    const given = [];
    for (let name; (name = take(/[\s,]*(\w+)\s*:/y)?.[1]);) given.push([name, expression()]);
    take(/\s*\)/y);
    return callFunction(word, Object.fromEntries(given), scope);
  };
  let filled = "";
  while (at < text.length && filled.length < 1 << 20) {
    if (take(/\\\$\{/y)) filled += "${";
    else if (text.startsWith("${", at)) filled += asText(expression());
    else filled += text[at++];
  }
  return filled;
}
