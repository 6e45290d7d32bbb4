// Models, tools, agents, programs and mail.

import { type ChatMessage, agents, exec, mail, model, node, tools } from "plane";
import * as z from "zod";

const Text = z.object({ text: z.string() });
const Verdict = z.object({ mood: z.enum(["glad", "sad"]), stars: z.int().min(1).max(5) });
const Add = z.object({ a: z.int(), b: z.int() });

export const prompt = node({ input: Text }, ({ text }) => model.prompt(text));

export const brief = node({ input: Text }, ({ text }) => model.prompt(text, { maxTokens: 2 }));

export const has_model = node(() => model.isGranted());

export const classify = node({ input: Text, output: Verdict }, ({ text }) => model.prompt(text, { output: Verdict }));

export const converse = node({ input: Text }, async ({ text }) => {
  const images = [model.image("image/png", Uint8Array.of(0x89, 0x50, 0x4e, 0x47))];
  const history: ChatMessage[] = [{ role: "user", text, images }];
  for (;;) {
    const { message, stop, usage } = await model.chat(history, {
      model: "other",
      system: "Be brief.",
      tools: [{ name: "add", description: "Adds two numbers.", parameters: Add }],
      maxTokens: 50,
      temperature: 0.5,
    });
    if (message.toolCalls.length === 0) return { text: message.text, stop, tokens: usage?.outputTokens };
    history.push(message);
    for (const call of message.toolCalls) {
      const { data } = Add.safeParse(call.arguments);
      const text = data ? `${data.a + data.b}` : "not numbers";
      history.push({ role: "tool", toolCallId: call.id, text, isError: !data });
    }
  }
});

export const embed = node(
  { input: z.object({ texts: z.array(z.string()) }) },
  async ({ texts }) => (await model.embed(texts, { model: "other" })).vectors,
);

export const list_tools = node(async () => (await tools.list()).map((tool) => tool.name));

export const use_tool = node({ input: z.object({ tool: z.string(), arguments: z.looseObject({}) }) }, async (given) => {
  const { text, structured } = await tools.call(given.tool, given.arguments);
  return { text, structured };
});

export const consult = node({ input: Text.extend({ url: z.string(), reply: z.string() }) }, async (given) => {
  const said = [(await agents.card(given.url))["name"]];
  let answer = await agents.send(given.url, given.text);
  for (; answer.asks; answer = await agents.send(given.url, given.reply, { after: answer })) said.push(answer.text);
  return [...said, answer.text];
});

export const concatenate = node({ input: z.object({ path: z.string() }) }, async ({ path }) => [
  ...(await exec("cat", [{ read: path }, "-"], { stdin: Uint8Array.of(0xff, 0) })).stdout,
]);

export const send_mail = node({ input: z.object({ to: z.string() }) }, ({ to }) => mail.send(to, "Hello", "Grüße"));
