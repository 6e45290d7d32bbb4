// Checks a file of payments, asks once, and pays each.
//
// Nothing here deals with crashes. plane records each request before it is sent, and sends none a
// second time unless a person says so.

import { type Child, Failure, approve, call, node, runs } from "plane";
import * as z from "zod";

import { Payment, Row, decimal, paymentOf, readRows } from "./sheet.ts";

const MOST_LISTED = 10;

export const payouts = node(
  {
    description: "Pays every row of a CSV file, if all of them are right and a person approves.",
    input: z.object({
      file: z.string().describe("A CSV file with the columns id, payee, amount and currency."),
      url: z.url().describe("Where to POST each payment."),
    }),
    output: z.object({ paid: z.int(), totals: z.record(z.string(), z.string()) }),
  },
  async ({ file, url }) => {
    const rows = await call(read_rows, { file });
    const checks = rows.map((row) => call(check, row, { label: row.id, grants: [] }));
    const payments = await every(checks, "rows are wrong, so nothing was paid", "correct the file and run it again");
    const totals = totalsOf(payments);
    if (payments.length === 0) return { paid: 0, totals };

    await approve("pay", { file, url, payments: payments.length, totals });

    const transfers = payments.map((payment, index) =>
      call(pay, { payment, url }, { label: payment.id, causes: [checks[index]] }),
    );
    await every(transfers, "payments failed", "`plane retry` sends these again, and none that was paid");
    return { paid: payments.length, totals };
  },
);

/** Lets all children end, so that one failure cuts no other payment short, and names those that failed. */
async function every<T>(children: Child<T>[], wentWrong: string, hint: string): Promise<T[]> {
  const outcomes = await Promise.allSettled(children);
  const failures = outcomes.flatMap((outcome): Failure[] => (outcome.status === "rejected" ? [outcome.reason] : []));
  if (failures.length === 0) return Promise.all(children);
  const listed = failures.slice(0, MOST_LISTED).map((failure) => failure.message);
  throw new Failure([`${failures.length} of ${children.length} ${wentWrong}:`, ...listed].join("\n"), {
    kind: failures[0].kind,
    hint: failures[0].hint ?? hint,
  });
}

function totalsOf(payments: z.output<typeof Payment>[]): Record<string, string> {
  const [lines, totals] = [new Map<string, number>(), new Map<string, bigint>()];
  for (const { line, id, cents, currency } of payments) {
    const earlier = lines.get(id.toLowerCase());
    if (earlier) throw new Failure(`lines ${earlier} and ${line} have the same id, "${id}", so nothing was paid`);
    lines.set(id.toLowerCase(), line);
    totals.set(currency, (totals.get(currency) ?? 0n) + BigInt(cents));
  }
  return Object.fromEntries([...totals].sort().map(([currency, cents]) => [currency, decimal(cents)]));
}

export const read_rows = node({ description: "Reads the file.", input: z.object({ file: z.string() }) }, ({ file }) =>
  readRows(file),
);

export const check = node({ description: "Checks one row.", input: Row, output: Payment }, paymentOf);

export const pay = node(
  { description: "Sends one payment.", input: z.object({ payment: Payment, url: z.url() }) },
  async ({ payment: { line, id, payee, cents, currency }, url }) => {
    const token = process.env.PAYMENTS_TOKEN;
    const response = await fetch(url, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        "Idempotency-Key": `${runs.current()}-${line}`,
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      body: JSON.stringify({ id, payee, amount: decimal(BigInt(cents)), currency }),
      redirect: "manual",
    });
    if (!response.ok) throw new Failure(`${id}: the server answered ${response.status}, which is not a payment`);
  },
);
