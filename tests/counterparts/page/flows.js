// What people do with the page.

import assert from "node:assert/strict";
import { text as readText } from "node:stream/consumers";

import { counts, follow, press, shows } from "./rig.js";

const status = (page, words) => shows(page, "#heading .pill", words);

/** A bank that turns employee 3 away once, and hangs up on employee 5 once. */
async function openBank(rig) {
  const [paid, seen] = [[], new Set()];
  const host = await rig.serve(async (request, response) => {
    const { employee } = JSON.parse(await readText(request));
    const isFirst = !seen.has(employee) && seen.add(employee);
    if (isFirst && employee === 3) return response.writeHead(503).end("try later");
    paid.push(employee);
    if (isFirst && employee === 5) request.socket.destroy();
    else response.end("paid");
  });
  rig.configure(`grants.allow-net = "${host}"`);
  return { paid, url: `http://${host}/pay` };
}

async function answerTerms(page, day) {
  await page.getByLabel("memo").fill("March pay");
  await page.getByLabel("day").fill(day);
  await page.getByLabel("usd").check();
  await press(page, "Answer");
}

export async function payroll(rig) {
  const { page, see, json } = rig;
  const bank = await openBank(rig);
  await shows(page, "main", "No runs yet");
  await see(page, "runs-empty");

  await follow(page, "New run");
  await shows(page, ".entry", "web_payroll");
  await see(page, "offers");
  await page.locator(".entry", { hasText: "web_payroll" }).click();
  await press(page, "Start");
  await shows(page, ".problem", "This is required.");
  await page.getByLabel("bank").fill(bank.url);
  await page.getByLabel("skip").fill("7\nnine");
  await press(page, "Start");
  await shows(page, ".surface .callout", "skip: nine is not a number");
  await see(page, "start");
  await page.getByLabel("skip").fill("7\n\n9\n");
  await page.getByLabel("bank").press("Enter");

  await status(page, "needs a person");
  const run = page.url().split("/").pop();
  assert.deepEqual((await json("show", run)).input, { bank: bank.url, skip: [7, 9] });
  await shows(page, ".tile.group", "× 10");
  await see(page, "run-question");
  await answerTerms(page, "31");
  await shows(page, ".surface .callout", "maximum of 28");
  assert.equal(await page.getByLabel("memo").inputValue(), "March pay");
  await answerTerms(page, "27");

  // This tab is only watched from here on, and another acts.
  await counts(page, ".tile.person", 4);
  await shows(page, "#waiting", "4");
  await see(page, "run-approvals");
  const inbox = await page.context().newPage();
  const [first] = await json("pending");
  await inbox.goto(`/inbox/${first.id}`);
  await shows(inbox, ".item .code", '"payments": 10');
  await see(inbox, "item");
  await press(inbox, "Approve");
  await shows(inbox, "main", "This no longer waits");
  await counts(page, ".tile.person", 3);
  await inbox.keyboard.press("i");
  await inbox.getByLabel("Select all").check();
  await see(inbox, "inbox");
  await press(inbox, "Approve 3");
  await shows(inbox, ".item", "in doubt");
  await shows(inbox, ".item .code", '{"employee":5}');
  await see(inbox, "doubt");
  await press(inbox, "It happened");
  await shows(inbox, "main", "Nothing waits for you");
  await see(inbox, "inbox-empty");
  await inbox.close();

  await status(page, "failed");
  await page.locator(".tile.failed", { hasText: "E-3" }).click();
  await shows(page, "#panel .call", "status 503");
  await see(page, "node-failed");
  await press(page, "Retry");
  await status(page, "done");
  assert.deepEqual(
    bank.paid.toSorted((a, b) => a - b),
    [0, 1, 2, 3, 4, 5, 6, 8, 10, 11],
  );
  const terms = { memo: "March pay", day: 27, currency: "usd", notify: false };
  assert.deepEqual((await json("show", run)).result, { paid: 10, terms, signers: Array(4).fill("tester") });

  await lookAround(rig, run);
  await forkAndCompare(rig, run);
  await search(rig, run);
  assert.equal(bank.paid.length, 10);
}

async function lookAround({ page, see }, run) {
  await page.goto(`/runs/${run}?group=2`);
  await counts(page, "#panel .relative", 10);
  await see(page, "group");
  await page.locator("#panel .relative").nth(4).click();
  await shows(page, ".tile.chosen", "#6");
  await follow(page, "Why");
  await shows(page, "#panel .story", "web_staff");
  assert.deepEqual(await page.locator(".tile.lit .number").allTextContents(), ["#0", "#1", "#6"]);
  await see(page, "why");
  await page.goBack();
  await counts(page, ".lit", 0);
  await page.keyboard.press("Escape");
  await shows(page, "#panel h2", "Overview");

  const sheet = page.locator(".canvas > svg");
  const before = await sheet.boundingBox();
  await page.locator(".canvas").press("ArrowDown");
  assert.equal(Math.round(before.y - (await sheet.boundingBox()).y), 60);

  await page.keyboard.press("t");
  await shows(page, ".lane", "web_terms");
  await see(page, "timeline");
  await page.keyboard.press("l");
  await shows(page, ".event", "by tester");
  await see(page, "log");
  await page.locator(".event", { hasText: "asked" }).first().locator("a.id").click();
  // The run may still have been running then, as the parent records its wait in its own time.
  await shows(page, ".tile.person", "web_terms");
  await shows(page, "#panel", "On what terms");
  await counts(page, "#heading form, #panel form, #panel .surface", 0);
  await see(page, "past");
  await page.getByRole("slider").press("Home");
  await counts(page, ".tile", 1);
  await page.reload();
  await counts(page, ".tile", 1);
  await page.getByRole("slider").press("End");
  await status(page, "done");
}

async function forkAndCompare({ page, see, json }, run) {
  await follow(page, "Fork");
  assert.equal(await page.getByLabel("skip").inputValue(), "7\n9");
  await page.getByLabel("people").fill("4");
  await see(page, "fork");
  await press(page, "Fork");
  await status(page, "needs a person");
  const fork = await json("show", page.url().split("/").pop());
  assert.deepEqual([fork.fork_of, fork.input.people, fork.input.skip], [run, 4, [7, 9]]);
  page.once("dialog", (dialog) => dialog.accept());
  await press(page, "Cancel");
  await status(page, "cancelled");

  await follow(page, "Compare");
  await counts(page, ".side .canvas", 2);
  await shows(page, ".difference", '"people":4');
  await shows(page, ".tile.marked", "web_staff");
  await see(page, "compare");
}

async function search({ page, see, start }, run) {
  await page.keyboard.press("r");
  await counts(page, "a.row", 2);
  await start("web_grow", { wide: 300, deep: 200 }, "--label", "team=blue");
  await counts(page, "a.row [aria-label=done]", 2);
  await see(page, "runs");
  for (const [words, count] of [
    ["team=blue", 1],
    ["PAYROLL", 2],
    ["error:503", 1],
    ["nothing", 0],
    [run, 1],
    ["", 3],
  ]) {
    await page.getByLabel("Search").fill(words);
    await page.waitForURL((url) => (url.searchParams.get("q") ?? "") === words);
    await counts(page, "a.row", count);
  }
  await page.getByRole("radio", { name: "cancelled" }).check();
  await counts(page, "a.row", 1);

  // Folded both ways, and no node is lost.
  await page.goto("/runs/last?node=400");
  await shows(page, ".tile.chosen", "#400");
  const sizes = (await page.locator(".tile .times").allTextContents()).map((text) => Number(text.slice(2)));
  const singles = await page.locator(".tile:not(.group)").count();
  assert.ok(singles < 20 && sizes.includes(300));
  assert.equal(
    sizes.reduce((sum, size) => sum + size, singles),
    501,
  );
  await see(page, "folded");
}

export async function deciding(rig) {
  const { page, start } = rig;
  const long = await start("web_sign", { office: `${"x".repeat(5000)} and the end`, payments: 1 });
  await page.goto("/inbox");
  await shows(page, ".cut", "This is only the start");
  await counts(page, "main form", 0);
  await follow(page, "See all of it to decide");
  await shows(page, ".item .code", "and the end");
  await page.getByLabel("Reason").fill("too long");
  await page.getByLabel("Reason").press("Enter");
  await follow(page, "See the run");
  await shows(page, "#panel .callout", "rejected by tester: too long");
  assert.ok(page.url().endsWith(long));

  const bank = await openBank(rig);
  await rig.plane("run", rig.guests, "web_pay", "--bank", bank.url, "--id", "1");
  await page.goto("/runs/last/fork");
  await page.getByLabel("id", { exact: true }).fill("2");
  await press(page, "Fork");
  await page.getByLabel("A reply to stand in").fill("as if paid");
  await rig.see(page, "proposal");
  await press(page, "Stand in");
  await shows(page, "#panel .code", '"as if paid"');
  assert.deepEqual(bank.paid, [1]);
}

export async function streaming(rig) {
  const { page } = rig;
  let finish;
  const host = await rig.serve((_, response) => {
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    send({ choices: [{ delta: { content: "Once <b>upon</b>" } }] });
    finish = () => {
      const usage = { prompt_tokens: 1000, completion_tokens: 500 };
      send({ choices: [{ delta: { content: " a time" }, finish_reason: "stop" }], usage });
      response.end("data: [DONE]\n\n");
    };
  });
  const model = `provider = "openai"\nmodel = "stub"\nkey = "none"\nbase_url = "http://${host}/v1"`;
  rig.configure(`[models.default]\n${model}\nprice = { input = 1, output = 2 }`);
  await page.goto(
    `/runs/${await rig.start("web_chat", { prompt: "Tell a story" }, "--allow-model", "default")}?node=0`,
  );
  await shows(page, ".stream", "Once <b>upon</b>");
  await rig.see(page, "streaming");
  finish();
  await shows(page, "#panel section .tokens", "Once <b>upon</b> a time");
  await shows(page, ".figures", "$0.002");
  await counts(page, ".stream", 0);
  await rig.see(page, "cost");
}

export async function roles({ stranger, plane, start, see }) {
  const run = await start("web_sign", { office: "audit", payments: 1 });
  const page = await stranger();
  await page.goto(`/runs/${run}`);
  await see(page, "sign-in");
  await page.getByLabel("Token").fill("plane_0");
  await press(page, "Sign in");
  await shows(page, ".toast", "no token of this server's");
  await page.getByLabel("Token").fill(` ${await plane("token", "create", "onlooker", "--role", "view")} `);
  await press(page, "Sign in");
  await shows(page, "#panel .item", "Sign the payroll");
  await counts(page, "main form, a[href='/new']", 0);
  await plane("token", "revoke", "onlooker");
  await shows(page, "h1", "Sign in to plane");

  await page.getByLabel("Token").fill(await plane("token", "create", "auditor", "--role", "approve"));
  await press(page, "Sign in");
  await press(page, "Approve");
  await shows(page, "#panel .code", '"auditor"');
  await press(page, "Sign out");
  await shows(page, "h1", "Sign in to plane");
}
