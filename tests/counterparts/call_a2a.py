"""Uses plane's A2A server through the official client: `call_a2a.py PLANE URL TOKEN`."""

import asyncio
import subprocess
import sys
import uuid

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

PLANE, URL, TOKEN = sys.argv[1:]
HOSTILE = '\x1b[2J<script>x</script>\r\n\r\ndata: {"jsonrpc":"2.0","id":1,"result":{}}\n\n\u2028event: error\x85'


def message(content, skill=None, **more):
    parts = [{"text": content} if isinstance(content, str) else {"data": content}]
    fields = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **more}
    return ParseDict(
        {"message": fields | ({"metadata": {"skill": skill}} if skill else {})}, types.SendMessageRequest()
    )


async def fails(kind, work):
    try:
        await work
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


async def events(stream):
    return [MessageToDict(event) async for event in stream]


def state(holder):
    return holder["status"]["state"].removeprefix("TASK_STATE_")


def said(holder):
    return holder["status"]["message"]["parts"][0]["text"]


async def main():
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=None, trust_env=False)
    card = await A2ACardResolver(http, URL).get_agent_card()
    assert (card.name, card.skills[0].id) == ("desk", card.skills[0].name) and card.capabilities.streaming
    assert "Greets someone." in [skill.description for skill in card.skills]
    streaming = await create_client(URL, ClientConfig(httpx_client=http))
    plain = await create_client(card, ClientConfig(httpx_client=http, streaming=False))

    async def send(request):
        [event] = await events(plain.send_message(request))
        return event["task"]

    greeting = message("Ada", contextId="talk")
    first, second = await asyncio.gather(send(greeting), send(greeting))
    assert first["id"] == second["id"] and (state(first), first["contextId"]) == ("COMPLETED", "talk")
    assert first["artifacts"][0]["parts"] == [{"text": "Hello, Ada"}]
    assert MessageToDict(await plain.get_task(types.GetTaskRequest(id=first["id"]))) == first
    await fails(errors.UnsupportedOperationError, send(message("more", taskId=first["id"])))
    await fails(errors.TaskNotCancelableError, plain.cancel_task(types.CancelTaskRequest(id=first["id"])))
    await fails(errors.TaskNotFoundError, plain.get_task(types.GetTaskRequest(id="last")))
    assert "`a`, `b`" in await fails(errors.InvalidParamsError, send(message("two and three", "add")))
    await fails(errors.InvalidParamsError, events(streaming.send_message(message({"a": "x", "b": 1}, "add"))))

    opened, result, ended = await events(streaming.send_message(message({"a": 2, "b": 3}, "add")))
    assert (state(opened["task"]), state(ended["statusUpdate"])) == ("WORKING", "COMPLETED")
    assert result["artifactUpdate"]["artifact"]["parts"][0]["data"] == {"total": 5}

    task = await send(message("go", "interview"))
    assert (state(task), said(task)) == ("INPUT_REQUIRED", "Your name?")
    for answer, question in [("Ada", "Your city?"), ("Paris", "Your booking?")]:
        reply = message(answer, taskId=task["id"])
        assert [said(await send(reply)) for _ in range(2)] == [question] * 2, "a repeated answer answers nothing more"
    await fails(errors.InvalidParamsError, send(message({"nights": -1}, taskId=task["id"])))
    reply = message({"nights": 2, "guests": []}, taskId=task["id"])
    done = await send(reply)
    assert done == await send(reply)
    assert done["artifacts"][0]["parts"][0]["data"] == ["Ada", "Paris", {"nights": 2, "note": None, "guests": []}]

    updates = [it["statusUpdate"] for it in (await events(streaming.send_message(message(HOSTILE, "recite"))))[1:]]
    parts = [update["status"]["message"]["parts"][0] for update in updates]
    assert (state(updates[-1]), said(updates[-1])) == ("INPUT_REQUIRED", HOSTILE)
    assert {"text": f"1 of 2 {HOSTILE}".rstrip()} in parts, parts
    assert [part["data"] for part in parts if "data" in part][0]["createSurface"]["components"][0]["text"] == HOSTILE
    failed = await send(message({"text": HOSTILE, "fails": True}, "recite"))
    assert (state(failed), said(failed)) == ("FAILED", HOSTILE)

    paying = await send(message({"amount": 5}, "pay"))
    assert state(paying) == "AUTH_REQUIRED"
    await fails(errors.UnsupportedOperationError, send(message("yes, approve", taskId=paying["id"])))
    subscription = streaming.subscribe(types.SubscribeToTaskRequest(id=paying["id"]))
    assert state(MessageToDict((await anext(subscription)).task)) == "AUTH_REQUIRED"
    subprocess.run([PLANE, "approve", paying["status"]["message"]["messageId"]], check=True)
    *_, result, ended = await events(subscription)
    assert result["artifactUpdate"]["artifact"]["parts"] == [{"text": "paid 5, approved by tester"}]
    assert state(ended["statusUpdate"]) == "COMPLETED"

    dozing = message("", "doze")
    dozing.configuration.return_immediately = True
    dozing = await send(dozing)
    assert state(dozing) == "WORKING"
    assert state(MessageToDict(await plain.cancel_task(types.CancelTaskRequest(id=dozing["id"])))) == "CANCELED"

    async def listed(**conditions):
        return await plain.list_tasks(types.ListTasksRequest(**conditions))

    page = await listed(page_size=4)
    rest = await listed(page_token=page.next_page_token)
    ids = [task.id for task in [*page.tasks, *rest.tasks]]
    assert (page.total_size, len(set(ids)), ids[0], rest.next_page_token) == (7, 7, dozing["id"], "")
    assert [task.id for task in (await listed(context_id="talk")).tasks] == [first["id"]]
    assert [task.id for task in (await listed(status="TASK_STATE_INPUT_REQUIRED")).tasks] == [updates[0]["taskId"]]

    consulted = await events(streaming.send_message(message("", "consult")))
    chunks = [event["artifactUpdate"] for event in consulted if "artifactUpdate" in event]
    assert "".join(chunk["artifact"]["parts"][0]["text"] for chunk in chunks) == "It is five."
    assert not chunks[0].get("append") and chunks[-1]["lastChunk"]
    assert (await send(message("", "consult")))["artifacts"][0]["parts"] == [{"text": "It is five."}]


asyncio.run(main())
