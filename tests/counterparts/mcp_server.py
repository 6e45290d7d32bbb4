"""A server on the official MCP SDK: on standard streams or, with the argument `http`, at a URL that it prints."""

import socket
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop", log_level="ERROR")


class Parcel(BaseModel):
    city: str
    express: bool = False


def where_to(item: str) -> Elicit[Parcel]:
    return Elicit(f"Where shall the {item} go?", Parcel)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def version(context: Context) -> str:
    return context.protocol_version


@server.tool()
def refund() -> str:
    raise ToolError("the till is empty")


@server.tool()
def ship(item: str, parcel: Annotated[Parcel, Resolve(where_to)]) -> str:
    return f"{item} to {parcel.city}, express: {parcel.express}"


if sys.argv[1:] == ["http"]:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]} listening", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
