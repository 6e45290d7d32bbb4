"""Does each stage of `plane switch` through the official MCP client: `call_switch.py PLANE TRACES`."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

PLANE, TRACES = sys.argv[1:]


async def main():
    async with Client(StdioServerParameters(command=PLANE, args=["mcp"], env=dict(os.environ))) as client:

        async def call(name, **arguments):
            result = await client.call_tool(f"switch_{name}", arguments)
            assert not result.is_error, result
            return result.structured_content

        async def refusal(name, **arguments):
            result = await client.call_tool(f"switch_{name}", arguments)
            assert result.is_error, result
            return result.content[0].text

        tools = [tool for tool in (await client.list_tools()).tools if tool.name.startswith("switch_")]
        parameters = {name for tool in tools for name in tool.input_schema.get("properties", {})}
        assert len(tools) == 10 and "remote" in parameters
        assert not [name for name in parameters if "key" in name or "url" in name or name == "devin"]

        assert (await call("import", jsonl=[TRACES]))["model_calls"] == 45
        assert "lookup_order" in (await call("profile"))["tools"]
        workflow = (await call("map"))["workflows"][0]["id"]
        assert (await call("cases", per_workflow=2))["cases"] == 8
        assert "nothing was sent" in await refusal("replay", target="openai", target_model="gpt-5")
        assert "base_url" in await refusal("replay", base_url="http://127.0.0.1:1")
        assert (await call("replay", chain=True))["answered"] == 8
        assert (await call("report"))["outcomes"]["failed"] == 0
        assert [part["id"] for part in (await call("read_report", workflow=workflow))["workflows"]] == [workflow]
        assert (await call("status"))["next"] is None
        assert (await call("run", demo=True, state_dir="demo"))["report"]["outcomes"]["failed"] > 0
        assert {"mock", "anthropic"} <= {target["name"] for target in (await call("list_providers"))["providers"]}


asyncio.run(main())
