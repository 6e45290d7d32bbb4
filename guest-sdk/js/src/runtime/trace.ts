// Turns places in the bundle into the author's files and lines.

/** The name that the bundle runs under. */
export const BUNDLE = "plugin.js";

const MOST_FRAMES = 20;

/**
 * A row of file names as JSON, then a row for each line of the bundle, with `column,file,line` for each
 * place where the source line changes. It is text, so that a failure decodes only the rows that it needs.
 */
let readTable = (): string => "[]";
let rows: string[] | undefined;

export function useLineTable(read: () => string): void {
  readTable = read;
}

function locate(line: number, column: number): string | undefined {
  rows ??= readTable().split("\n");
  const spans = (rows[line] ?? "").split(" ").map((span) => span.split(",").map(Number));
  const [, file = -1, sourceLine] = spans.findLast(([start = 0]) => start < column) ?? [];
  const name = (JSON.parse(rows[0] ?? "[]") as (string | null)[])[file];
  return name ? `${name}:${sourceLine}` : undefined;
}

/** The frames of a stack that lie in the project's files and dependencies, innermost first. */
export function authorsTrace(stack: string | undefined): string | undefined {
  const frames: string[] = [];
  for (const frame of String(stack).split("\n")) {
    const [, name = "", file, line, column] = /^(.*)@(?:.*\/)?(.*):(\d+):(\d+)$/.exec(frame) ?? [];
    const place = file === BUNDLE ? locate(Number(line), Number(column)) : undefined;
    // The engine names a closure after all that encloses it, as in `outer/inner<`.
    const innermost = /([\w$.]+)[</]*$/.exec(name)?.[1];
    if (place !== undefined) frames.push(innermost && innermost !== "default" ? `${innermost} (${place})` : place);
    if (frames.length === MOST_FRAMES) break;
  }
  return frames.length > 0 ? frames.join("\n") : undefined;
}
