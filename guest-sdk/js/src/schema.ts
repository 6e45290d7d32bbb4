// Schemas: any Standard Schema (Zod, Valibot, ArkType), or a plain JSON Schema.
//
// Invariant: the JSON Schema that the host is given accepts all that the author's schema does. The
// author's own then has the last word, inside the node.

import { invalid } from "./failure.js";

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Verdict = { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly Issue[] };
type Side = "input" | "output";

interface StandardSchema {
  readonly "~standard": {
    readonly validate: (value: unknown) => Verdict | Promise<Verdict>;
    readonly types?: Readonly<Record<Side, unknown>> | undefined;
    readonly jsonSchema?: Readonly<
      Record<Side, (options: { target: "draft-2020-12"; libraryOptions: Record<string, unknown> }) => JsonSchema>
    >;
  };
}

export type JsonSchema = Record<string, unknown>;
export type Schema = StandardSchema | JsonSchema;

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Without a type, authors use a value as they see fit.
export type Untyped = any;
type TypeOf<S, Of extends Side> = S extends StandardSchema ? NonNullable<S["~standard"]["types"]>[Of] : Untyped;

/** What a schema takes. */
export type Given<S> = TypeOf<S, "input">;
/** What a schema gives, with its defaults and transforms applied. */
export type Parsed<S> = TypeOf<S, "output">;

const MOST_ISSUES = 5;

function standard(schema: Schema | undefined): StandardSchema["~standard"] | undefined {
  return (schema as Partial<StandardSchema> | undefined)?.["~standard"];
}

/** The parsed value, or a promise of it if the schema is asynchronous. The host checks plain schemas. */
export function check(schema: Schema | undefined, value: unknown, what: string): unknown {
  const verdict = standard(schema)?.validate(value);
  if (verdict === undefined) return value;
  return verdict instanceof Promise ? verdict.then((settled) => accept(settled, what)) : accept(verdict, what);
}

function accept(verdict: Verdict, what: string): unknown {
  if (verdict.issues === undefined) return verdict.value;
  const problems = verdict.issues.slice(0, MOST_ISSUES).map(({ message, path = [] }) => {
    const place = path.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
    return place === "" ? message : `\`${place}\`: ${message}`;
  });
  throw invalid(`${what} does not fit its schema: ${problems.join("; ")}`);
}

/** None if the schema's library cannot write one. */
export function jsonSchema(schema: Schema | undefined, side: Side): JsonSchema | undefined {
  const library = standard(schema);
  if (library === undefined) return schema as JsonSchema | undefined;
  const written = library.jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } });
  if (written === undefined) return undefined;
  const portable = JSON.parse(JSON.stringify(written, portableKeyword)) as JsonSchema;
  // So that a mistyped field is not passed over for its default.
  if (side === "input" && portable["type"] === "object" && !("allOf" in portable)) {
    portable["additionalProperties"] ??= false;
  }
  return portable;
}

function portableKeyword(keyword: string, value: unknown): unknown {
  // A JSON Schema has no place for a pattern's flags, and the host's engine has no look-around.
  if ((keyword === "pattern" || keyword === "$schema") && typeof value === "string") return undefined;
  const isNoBound = (keyword === "minimum" || keyword === "maximum") && Math.abs(value as number) === 2 ** 53 - 1;
  return isNoBound ? undefined : value;
}
