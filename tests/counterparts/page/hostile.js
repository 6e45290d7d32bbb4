// A guest's text stays text, in every view and in an exported file.

import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { counts, follow, press, shows } from "./rig.js";

const TEXT = [
  "<b id=injected>\u202e",
  `"'></template></title></svg></script><img src=x onerror=injected=1><script>injected=1</script>`,
  "<style>*{display:none}</style>[a](javascript:injected=1)![](/x)\n\nevent: page\ndata: 1\x1b[2J",
].join("");

async function staysText(page, where) {
  await shows(page, where, "<b id=");
  const found = await page.evaluate(() => ({
    injected: [typeof window.injected, typeof {}.injected],
    elements: document.querySelectorAll("#page :is(b, img, script, style, [onerror], [href^=javascript])").length,
    hidden: ["\u202e", "\x1b"].filter((character) => (document.title + document.body.innerText).includes(character)),
  }));
  assert.deepEqual(found, { injected: ["undefined", "undefined"], elements: 0, hidden: [] }, page.url());
}

async function lookAtRun(page, address) {
  for (const [query, where] of [
    ["", ".surface"],
    ["", ".tile.failed"],
    ["?node=0", "#panel .call"],
    ["?node=1", "#panel .callout"],
    ["?node=0&why=1", ".story"],
    ["?group=4", "#panel .relative"],
    ["?view=timeline", ".lane"],
    ["?view=log", ".event"],
    ["?at=50", ".tile"],
  ]) {
    await page.goto(address + query);
    await staysText(page, where);
  }
}

export async function hostile({ page, start, plane, stranger, work, see }) {
  const run = await start("web_shout", { text: TEXT }, "--label", "note=<b id=injected>");
  await staysText(page, "a.row");
  await follow(page, "Inbox 1");
  await staysText(page, ".item .code");
  await shows(page, ".prompt", "<b id=injected>\\u{202e}");
  await see(page, "hostile-inbox");
  await press(page, "Approve");
  await page.getByLabel("Answer").fill(TEXT);
  await staysText(page, ".prompt");
  await press(page, "Answer");
  await shows(page, "main", "Nothing waits for you");

  await lookAtRun(page, `/runs/${run}`);
  await page.goto(`/runs/${run}`);
  await page.locator(".surface button").first().click();
  await staysText(page, "#panel .callout");
  assert.equal(page.context().pages().length, 1);
  await see(page, "hostile-run");
  await page.goto(`/compare?a=${run}&b=${await start("web_echo", { text: TEXT })}`);
  await staysText(page, ".difference");
  await page.goto(`/runs/${encodeURIComponent(TEXT)}`);
  await staysText(page, ".callout");
  await see(page, "error");

  const file = join(work, "run.html");
  await plane("export", run, "--format", "html", "-o", file);
  const offline = await stranger();
  offline.on("request", (request) => assert.match(request.url(), /^(file|data):/));
  await lookAtRun(offline, pathToFileURL(file).href);
  await offline.getByRole("slider").press("Home");
  await counts(offline, ".tile", 1);
  await follow(offline, "Back to the present");
  await offline.locator("[data-tile=n2]").click();
  await follow(offline, "Why");
  await shows(offline, ".tile.lit", "web_shout");
  await see(offline, "export");
}
