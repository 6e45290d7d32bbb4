"""Uses plane's MCP server through the official client: `call_mcp.py PLANE WASM URL TOKEN`."""

import asyncio
import json
import os
import subprocess
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

PLANE, WASM, URL, TOKEN = sys.argv[1:]
HOSTILE = '\x1b[2J<script>x</script>\r\n\r\ndata: {"jsonrpc":"2.0","id":1,"result":{}}\n\n\u2028event: error\x85'


def plane(*args):
    return json.loads(subprocess.run([PLANE, "--json", *args], check=True, capture_output=True).stdout)


def stdio():
    return StdioServerParameters(command=PLANE, args=["mcp", WASM, "--all-nodes"], env=dict(os.environ))


def http():
    client = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=None, trust_env=False)
    return streamable_http_client(URL, http_client=client)


async def with_a_person(transport, mode):
    asked, logged, progress, action = [], [], [], "accept"

    async def elicit(_, params):
        asked.append(params)
        is_booking = params.message == "Your booking?"
        content = {"nights": 2, "guests": '[{"age": 7}]'} if is_booking else {"answer": params.message.upper()}
        return types.ElicitResult(action=action, content=content if action == "accept" else None)

    async def log(params):
        logged.append(params.data)

    async def note(*told):
        progress.append(told)

    async with Client(
        transport, mode=mode, elicitation_callback=elicit, logging_callback=log, log_level="info"
    ) as client:
        assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["add"].input_schema["required"] == ["a", "b"]
        assert tools["add"].output_schema["required"] == ["total"]
        assert tools["greet"].description == "Greets someone."
        assert "test_simple_prompt" not in tools
        assert (await client.call_tool("add", {"a": 2, "b": 3})).structured_content == {"total": 5}
        greeted = await client.call_tool("greet", {"name": "Ada"})
        assert (greeted.content[0].text, greeted.structured_content) == ("Hello, Ada", {"result": "Hello, Ada"})
        wrong = await client.call_tool("add", {"a": "two", "b": 3})
        assert wrong.is_error and "`a`" in wrong.content[0].text, wrong

        booking = {"nights": 2, "note": None, "guests": [{"age": 7}]}
        interviewed = await client.call_tool("interview")
        assert json.loads(interviewed.content[0].text) == ["YOUR NAME?", "YOUR CITY?", booking], interviewed
        assert list(asked[2].requested_schema["properties"]) == ["nights", "note", "guests"]

        recited = await client.call_tool("recite", {"text": HOSTILE}, progress_callback=note)
        assert (recited.content[0].text, asked[3].message) == (HOSTILE.upper(), HOSTILE)
        while not (logged and progress):
            await asyncio.sleep(0.01)
        assert logged == [HOSTILE] and (1, 2, HOSTILE) in progress, (logged, progress)

        action = "decline"
        assert "rejected" in (await client.call_tool("inquire", {"prompt": "Well?"})).content[0].text
        action = "cancel"
        put_off = json.loads((await client.call_tool("inquire", {"prompt": "Well?"})).content[0].text)
        action = "accept"
        assert (await client.call_tool("follow_run", {"run": put_off["run"]})).structured_content["result"] == "WELL?"

        count = len(asked)
        paying = await client.call_tool("pay", {"amount": 5})
        assert paying.is_error and len(asked) == count, "an approval is never put to the caller"

        choices = await client.complete(
            types.PromptReference(name="test_simple_prompt"), {"name": "status", "value": "P"}
        )
        assert choices.completion.values == ["pending"]
        assert json.loads((await client.read_resource("test://template/7/data")).contents[0].text) == {"id": 7}
        return json.loads(paying.content[0].text)


async def later(transport, mode, paying):
    """On another connection, and with nobody to ask."""
    async with Client(transport, mode=mode) as client:

        async def use(tool, /, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        run, [approval] = paying["run"], paying["waits_for"]
        assert approval["kind"] == "approval"
        assert run in [listed["id"] for listed in (await use("list_runs", status="waiting"))["runs"]]
        assert "a person decides" in await use("answer_question", run=run, question=approval["id"], answer="yes")
        plane("approve", approval["id"])
        assert (await use("follow_run", run=run))["result"] == "paid 5, approved by tester"
        assert (await use("explain_run", run=run))["subject"]["node"]["name"] == "pay"

        asking = json.loads(await use("inquire", prompt="Colour?"))
        answer = {"run": asking["run"], "question": asking["waits_for"][0]["id"]}
        assert "does not fit" in await use("answer_question", **answer, answer=5)
        assert (await use("answer_question", **answer, answer="red"))["result"] == "red"

        dozing = json.loads((await client.call_tool("doze", meta={"plane/wait": 0.05})).content[0].text)
        assert "Do not start it again" in dozing["advice"]
        assert (await use("cancel_run", run=dozing["run"]))["status"] == "cancelled"

        twice = [client.call_tool("add", {"a": 1, "b": 1}, meta={"plane/key": mode}) for _ in range(2)]
        first, second = [result.meta["plane/run"] for result in await asyncio.gather(*twice)]
        again = await use("start_run", tool="add", arguments={"a": 1, "b": 1}, key=mode)
        assert first == second and again == {"run": first, "created": False}


async def subscribed():
    updated = asyncio.Queue()

    async def hear(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            updated.put_nowait(str(message.params.uri))

    async with Client(http(), mode="legacy", message_handler=hear) as client:
        await client.subscribe_resource("test://watched-resource")
        await client.call_tool("greet", {"name": "Ada"})
        assert await updated.get() == "test://watched-resource"


async def main():
    await subscribed()
    for transport in [stdio, http]:
        for mode in ["legacy", "auto"]:
            print(transport.__name__, mode)
            await later(transport(), mode, await with_a_person(transport(), mode))


asyncio.run(main())
