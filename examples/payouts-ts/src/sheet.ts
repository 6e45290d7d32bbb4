// Reads payments from CSV. Invariant: no amount passes through a fraction, and what could be read in
// two ways is an error that names its line.

import { readFileSync } from "node:fs";

import { type InfoRecord, parse } from "csv-parse/sync";
import { Failure } from "plane";
import * as z from "zod";

const COLUMNS = ["id", "payee", "amount", "currency"] as const;

/** As the file has it. */
export const Row = z.object({
  line: z.int(),
  id: z.string(),
  payee: z.string(),
  amount: z.string(),
  currency: z.string(),
});

export const Payment = Row.omit({ amount: true }).extend({ cents: z.int().positive() });

export function readRows(file: string): z.output<typeof Row>[] {
  const [header, ...rows] = records(file);
  const names = header?.cells.map((cell) => cell.toLowerCase()) ?? [];
  const places = COLUMNS.map((column) => {
    if (names.filter((name) => name === column).length === 1) return names.indexOf(column);
    throw new Failure(`${file} does not have one column \`${column}\``, { hint: `give it the header \`${COLUMNS}\`` });
  });
  return rows.map(({ line, cells }) => {
    const [id, payee, amount, currency] = places.map((place) => cells[place]);
    return { line, id, payee, amount, currency };
  });
}

function records(file: string): { line: number; cells: string[] }[] {
  const text = readFileSync(file, "utf8").replace(/\r\n?/g, "\n");
  if (text.includes("\ufffd")) throw new Failure(`${file} is not UTF-8 text`, { hint: "save it as CSV UTF-8" });
  const delimiter = /[,;\t|]/.exec(text)?.[0] ?? ",";
  const options = { delimiter, bom: true, trim: true, skip_empty_lines: true, skip_records_with_empty_values: true };
  try {
    const parsed = parse(text, { ...options, info: true }) as unknown as { info: InfoRecord; record: string[] }[];
    return parsed.map(({ info, record }) => ({ line: info.lines, cells: record }));
  } catch (error) {
    throw new Failure(`${file}: ${(error as Error).message}`, { hint: "put quotes around a value with a delimiter" });
  }
}

export function paymentOf({ line, id, payee, amount, currency }: z.output<typeof Row>): z.input<typeof Payment> {
  const wrong = (why: string, hint?: string): Failure => new Failure(`line ${line}: ${why}`, { hint });
  for (const [column, text] of Object.entries({ id, payee })) {
    if (!/^\P{Cc}{1,200}$/u.test(text)) throw wrong(`the ${column} is not one short line`);
  }
  if (!/^[a-z]{3}$/i.test(currency)) throw wrong("the currency is not a code of three letters, such as EUR");
  const [, whole, fraction = ""] = /^(\d{1,10})(?:[.,](\d\d?))?$/.exec(amount) ?? [];
  const cents = Number(whole + fraction.padEnd(2, "0"));
  if (!(cents > 0)) throw wrong(`the amount "${amount}" is not a plain number above zero`, "write it like 1234.50");
  return { line, id, payee, cents, currency: currency.toUpperCase() };
}

/** 1250 gives `12.50`. */
export function decimal(cents: bigint): string {
  return `${cents / 100n}.${`${cents % 100n}`.padStart(2, "0")}`;
}
