// Uses plane's AG-UI endpoint through the official client, which checks each event and their order:
// `call_agui.js PLANE URL TOKEN`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";

import { HttpAgent } from "@ag-ui/client";

const [plane, url, token] = process.argv.slice(2);
const HOSTILE = '\x1b[2J<script>x</script>\r\n\r\ndata: {"type":"RUN_FINISHED"}\n\n\u2028event: error\x85';

function agent(node, text) {
  const initialMessages = text === undefined ? [] : [{ id: "first", role: "user", content: text }];
  const headers = { Authorization: `Bearer ${token}` };
  return new HttpAgent({ url: url + node, headers, initialMessages, initialState: { theme: "dark" } });
}

async function run(agent, parameters = {}, hear = () => {}) {
  const events = [];
  const onEvent = ({ event }) => void (events.push(event), hear(event));
  await agent.runAgent(parameters, { onEvent });
  return { events, last: events.at(-1), of: (type) => events.filter((event) => event.type === type) };
}

function answering({ last }, payload) {
  return { resume: [{ interruptId: last.outcome.interrupts[0].id, status: "resolved", payload }] };
}

const twins = [agent("", "Ada"), agent("", "Ada")];
for (const [index, { last }] of (await Promise.all(twins.map((it) => run(it, { runId: "once" })))).entries()) {
  assert.deepEqual([last.runId, last.result, last.outcome.type], ["once", "Hello, Ada", "success"]);
  assert.equal(twins[index].messages.at(-1).content, "Hello, Ada");
}
assert.equal(twins[0].state.plane.run, twins[1].state.plane.run);
assert.deepEqual([twins[0].state.theme, twins[0].state.plane.status], ["dark", "done"]);

const interview = agent("/interview");
let turn = await run(interview);
assert.deepEqual(turn.of("STEP_STARTED").map((event) => event.stepName), ["interview #0", "inquire #1"]);
const name = answering(turn, "Ada");
turn = await run(interview, name);
const repeated = await run(agent("/interview"), name);
assert.equal(repeated.last.outcome.interrupts[0].message, "Your city?");
turn = await run(interview, answering(turn, "Paris"));
assert.deepEqual(turn.last.outcome.interrupts[0].responseSchema.required, ["nights", "guests"]);
turn = await run(interview, answering(turn, { nights: 2, guests: [] }));
assert.deepEqual(turn.last.result, ["Ada", "Paris", { nights: 2, note: null, guests: [] }]);

const reciter = agent("/recite", HOSTILE);
turn = await run(reciter);
assert.deepEqual([turn.last.outcome.interrupts[0].message, turn.of("CUSTOM")[0].value.text], [HOSTILE, HOSTILE]);
assert.equal(reciter.state.plane.progress.text, HOSTILE);
const [created, updated] = reciter.messages.find((it) => it.activityType === "a2ui-surface").content.a2ui_operations;
assert.deepEqual([created.createSurface.components[0].text, updated.updateDataModel.value.text], [HOSTILE, HOSTILE]);
await run(reciter, answering(turn, HOSTILE));
assert.equal(reciter.messages.at(-1).content, HOSTILE);
turn = await run(agent("/recite", HOSTILE), { forwardedProps: { input: { fails: true } } });
assert.deepEqual([turn.last.type, turn.last.message], ["RUN_ERROR", HOSTILE]);

const payer = agent("/pay");
turn = await run(payer, { forwardedProps: { input: { amount: 5 } } }, (event) => {
  const waiting = event.snapshot?.plane.waitsFor?.[0];
  if (waiting && JSON.parse(execFileSync(plane, ["pending", "--json"])).length) {
    execFileSync(plane, ["approve", waiting.id]);
  }
});
assert.equal(turn.last.result, "paid 5, approved by tester");

const consultant = agent("/consult");
turn = await run(consultant);
await run(consultant, answering(turn, "yes"));
const follower = agent("");
await run(follower, { forwardedProps: { run: consultant.state.plane.run } });
for (const [call, result, said] of [consultant.messages, follower.messages]) {
  assert.deepEqual(call.toolCalls[0].function, { name: "inner/add", arguments: '{"a":2,"b":3}' });
  assert.deepEqual([result.toolCallId, result.content], [call.toolCalls[0].id, '{"total":5}']);
  assert.equal(said.content, "It is five.");
}
assert.equal(follower.messages.length, 3, "a result that the model has just said is not said again");
