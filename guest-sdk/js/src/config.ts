// Typed configuration.
//
// The host gives dotted keys, with a string as its own text and any other value as JSON.
// Invariant: the field's type decides which a value is, so the string "123" stays a string.

import { getAll } from "wasi:config/store@0.2.0-rc.1";

import { Failure } from "./failure.js";
import { payloadOf } from "./host.js";
import { declared } from "./node.js";
import { requireLive } from "./runtime/freezing.js";
import { type JsonSchema, type Parsed, type Schema, check, jsonSchema } from "./schema.js";

type Table = Record<string, unknown>;

/**
 * Declares the plugin's settings. The function that it gives reads them: the schema's defaults,
 * overridden by the operator's values.
 */
export function config<S extends Schema>(schema: S): () => Parsed<S> {
  declared.configs.push(schema);
  return () => {
    const shape = jsonSchema(schema, "input");
    const settings = entries().reduce((table, [key, text]) => withSetting(table, key.split("."), text, shape), {});
    try {
      return check(schema, settings, "the configuration") as Parsed<S>;
    } catch (error) {
      if (error instanceof Failure) error.hint = "`plane config` shows each value and where it came from";
      throw error;
    }
  };
}

function entries(): [string, string][] {
  requireLive("reads the configuration");
  try {
    return getAll();
  } catch (thrown) {
    throw new Failure(`reading the configuration: ${(payloadOf(thrown) as { val: string }).val}`);
  }
}

function withSetting(table: Table, [name = "", ...rest]: string[], text: string, shape?: JsonSchema): Table {
  const field = alternatives(shape)
    .map((each) => (each["properties"] as Table | undefined)?.[name] ?? each["additionalProperties"])
    .find((found) => typeof found === "object") as JsonSchema | undefined;
  const inner = Object.hasOwn(table, name) ? (table[name] as Table) : {};
  return { ...table, [name]: rest.length > 0 ? withSetting(inner, rest, text, field) : valueOf(text, field) };
}

function alternatives(shape: JsonSchema | undefined): JsonSchema[] {
  if (shape === undefined) return [];
  return [shape, ...((shape["anyOf"] ?? shape["oneOf"] ?? []) as JsonSchema[]).flatMap(alternatives)];
}

function valueOf(text: string, field: JsonSchema | undefined): unknown {
  if (alternatives(field).some((each) => [each["type"]].flat().includes("string"))) return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** An absent setting has no key, since its text could not be told from the string "null". */
export function defaultsOf(shape: JsonSchema | undefined): unknown {
  if (shape?.["properties"] === undefined) return shape?.["default"] ?? undefined;
  const fields = Object.entries(shape["properties"] as Record<string, JsonSchema>);
  const given = (shape["default"] ?? {}) as Table;
  const defaults = fields.map(([name, field]) => [name, given[name] ?? defaultsOf(field)]);
  const present = defaults.filter(([, value]) => value !== undefined);
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}
