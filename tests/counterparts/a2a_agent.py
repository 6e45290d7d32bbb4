"""An agent on the official A2A SDK. It prints its URL, and then a line for each message and cancellation.

It speaks JSON-RPC at `/` and HTTP+JSON at `/rest`. A message `wait PATH` is worked on until that file exists.
"""

import asyncio
import os
import socket

import uvicorn
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Clerk(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        print("message", text, flush=True)
        if text == "hello":
            return await event_queue.enqueue_event(new_text_message("hello to you"))
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        else:
            await asyncio.sleep(0.2)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if text == "book a table":
            return await task.requires_input(task.new_agent_message([new_text_part("For how many?")]))
        if text == "divide by zero":
            return await task.failed(task.new_agent_message([new_text_part("it cannot be done")]))
        await task.start_work()
        while text.startswith("wait ") and not os.path.exists(text.removeprefix("wait ")):
            await asyncio.sleep(0.05)
        data = [new_data_part(part) for part in get_data_parts(context.message.parts)]
        await task.add_artifact([new_text_part(f"done: {text}"), *data])
        await task.complete()

    async def cancel(self, context, event_queue):
        print("cancelled", flush=True)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]


def card(path, binding):
    interface = AgentInterface(url=f"http://127.0.0.1:{port}{path}", protocol_binding=binding, protocol_version="1.0")
    return AgentCard(
        name="clerk",
        description="Does errands.",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="errands", name="Errands", description="Does errands.", tags=["errands"])],
    )


handler = DefaultRequestHandler(Clerk(), InMemoryTaskStore(), card("/", "JSONRPC"))
routes = [
    *create_agent_card_routes(card("/", "JSONRPC")),
    *create_agent_card_routes(card("/rest", "HTTP+JSON"), card_url="/rest/.well-known/agent-card.json"),
    *create_jsonrpc_routes(handler, "/"),
    *create_rest_routes(handler, path_prefix="/rest"),
]
print(f"http://127.0.0.1:{port} listening", flush=True)
uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="error")).run([listener])
