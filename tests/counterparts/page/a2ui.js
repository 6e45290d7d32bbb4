// plane's A2UI beside the protocol's own schemas and examples.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import Ajv from "ajv/dist/2020.js";

import { counts, press, shows } from "./rig.js";

const SCHEMAS = join(import.meta.dirname, "../node_modules/@a2ui/web_core/src/v1_0/schemas");
const read = (...path) => JSON.parse(readFileSync(join(SCHEMAS, ...path), "utf8"));
const EXAMPLES = readdirSync(join(SCHEMAS, "catalogs/basic/examples")).map((name) =>
  read("catalogs/basic/examples", name),
);

function officialCheck() {
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const catalog = { ...read("catalogs/basic/catalog.json"), $id: "https://a2ui.org/specification/v1_0/catalog.json" };
  return ajv.addSchema(read("common_types.json")).addSchema(catalog).compile(read("agent_to_renderer.json"));
}

/** Copies of `value` with one thing removed, added or replaced, at any depth. */
function* changesOf(value) {
  yield* [null, 1.5, "other", [], { "@path": "/a" }];
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries())
      for (const changed of changesOf(item)) yield value.with(index, changed);
  } else if (value instanceof Object) {
    yield { ...value, unknown: 1 };
    for (const [key, item] of Object.entries(value)) {
      yield Object.fromEntries(Object.entries(value).filter(([other]) => other !== key));
      for (const changed of changesOf(item)) yield { ...value, [key]: changed };
    }
  }
}

async function runOn({ work, json, guests }, node, messages, ...flags) {
  writeFileSync(join(work, "input.json"), JSON.stringify({ messages }));
  return json("run", guests, node, "--input", `@${join(work, "input.json")}`, ...flags);
}

export async function agreement(rig) {
  const [fits, examples] = [officialCheck(), EXAMPLES.flatMap((example) => example.messages)];
  const components = examples.flatMap(
    (message) => (message.updateComponents ?? message.createSurface)?.components ?? [],
  );
  const sort = (component) => `${component.component} ${JSON.stringify(component).match(/"@call":"\w+"/)}`;
  const seeds = [
    ...[...new Map(components.map((component) => [sort(component), component])).values()].map((component) => ({
      updateComponents: { surfaceId: "s", components: [component] },
    })),
    { createSurface: { surfaceId: "s", sendDataModel: true, dataModel: {}, metadata: { extensions: { a: 1 } } } },
    { updateDataModel: { surfaceId: "s", path: "/a", value: 1 } },
    { deleteSurface: { surfaceId: "s" } },
    { agentFunctionResponse: { functionCallId: "c", error: { code: "a", message: "b" } } },
    {
      callRendererFunction: {
        functionCallId: "c",
        callFunction: { "@call": "not", catalogId: "b", args: { value: true } },
      },
    },
  ];
  const changed = seeds.flatMap((seed) => [...changesOf({ version: "1.0", ...seed })]);
  const messages = [...examples, ...new Map(changed.map((message) => [JSON.stringify(message), message])).values()];
  const failures = await runOn(rig, "web_try", messages);
  const disputed = messages.flatMap((message, index) => {
    return fits(message) === (failures[index] === null) ? [] : [`${JSON.stringify(message)}: ${failures[index]}`];
  });
  assert.deepEqual(disputed, []);
  assert.ok(failures.filter(Boolean).length > 500 && failures.slice(0, examples.length).every((it) => it === null));

  // The form of every node that the tests have.
  await rig.page.goto("/new");
  const forms = await rig.page.evaluate(async () => {
    const pages = await Promise.all(
      [...document.querySelectorAll("a.entry")].map(async (link) => (await fetch(link.href)).text()),
    );
    return pages.map(
      (html) => new DOMParser().parseFromString(html, "text/html").querySelector(".surfaces").dataset.messages,
    );
  });
  assert.ok(forms.length > 50);
  for (const form of forms) assert.ok(fits(JSON.parse(form)), form);
}

export async function drawing(rig) {
  const { page } = rig;
  const named = (name) => EXAMPLES.find((example) => example.name === name).messages;
  for (const some of [0, 1, 2].map((part) => EXAMPLES.filter((_, index) => index % 3 === part))) {
    await runOn(
      rig,
      "web_send",
      some.flatMap((example) => example.messages),
    );
    await page.goto("/runs/last");
    await counts(page, ".surface > :first-child:not(:empty)", some.length);
  }

  const total =
    "${formatCurrency(value: ${/price}, currency: 'EUR')} on ${formatDate(value: ${/day}, format: 'd MMM')}";
  const options = ["small", "large"].map((value) => ({ label: value, value }));
  const context = { size: { "@path": "/size" }, note: { "@path": "/note" } };
  const components = [
    { id: "root", component: "Column", children: ["total", "size", "note", "echo", "go"] },
    { id: "total", component: "Text", text: { "@call": "formatString", args: { value: `## **Due:** ${total}` } } },
    { id: "size", component: "ChoicePicker", label: "Size", options, value: { "@path": "/size" } },
    { id: "note", component: "TextField", label: "Note", value: { "@path": "/note" } },
    { id: "echo", component: "Text", variant: "caption", text: { "@path": "/note" } },
    {
      id: "go",
      component: "Button",
      variant: "primary",
      child: "label",
      action: { event: { name: "choose", context } },
    },
    { id: "label", component: "Text", text: "Order" },
  ];
  const messages = [
    { version: "1.0", createSurface: { surfaceId: "order", components, dataModel: { price: 1, day: "2030-05-17" } } },
    { version: "1.0", updateDataModel: { surfaceId: "order", path: "/price", value: 1234.5 } },
    ...named("ChildList Template Expansion"),
    { version: "1.0", createSurface: { surfaceId: "gone", components: [{ id: "root", component: "Divider" }] } },
    { version: "1.0", deleteSurface: { surfaceId: "gone" } },
  ];
  await page.goto(`/runs/${await rig.start("web_draw", { messages })}`);
  await shows(page, ".surface h3", "Due: €1,234.50 on 17 May");
  await shows(page, ".surface .across", "Cherry");
  await counts(page, ".surface", 2);
  await page.getByLabel("large").check();
  await page.getByLabel("Note").fill("no ice");
  await shows(page, ".surface .hint", "no ice");
  await rig.see(page, "surface");
  await press(page, "Order");
  await shows(page, "#heading .pill", "done");
  assert.deepEqual((await rig.json("show", "last")).result, [["large"], "no ice"]);
}
