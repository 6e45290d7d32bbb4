"""An MCP server on standard streams that behaves as a test says, well or badly. It needs no package.

Its arguments are a file to log each call in, and a JSON object of tools by name. A tool has `text` to
answer with or `does`, which names a function below, and may have `read_only`, `description` and `schema`.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time

LOG, TOOLS = sys.argv[1], json.loads(sys.argv[2])
writing = threading.Lock()
answers = {}


def write(text):
    with writing:
        sys.stdout.write(text)
        sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def log(**entry):
    with writing, open(LOG, "a") as file:
        file.write(json.dumps(entry) + "\n")


def echo(arguments):
    return arguments


def surroundings(_):
    return {"pid": os.getpid(), "variables": dict(os.environ), "directory": os.getcwd()}


def spawn(_):
    stubborn = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"], stdin=subprocess.DEVNULL)
    return [os.getpid(), stubborn.pid]


def die(_):
    print("out of luck", os.environ.get("KEY", ""), file=sys.stderr, flush=True)
    os._exit(7)


def fail(_):
    raise ValueError(f"no such key: {os.environ.get('KEY')}")


def hang(_):
    time.sleep(600)


def chatter(arguments):
    for _ in range(1000):
        write("not JSON\n")
        send(method="notifications/message", params={"level": "info", "data": "still here"})
        print("still here", file=sys.stderr)
    return arguments


def repeat(arguments):
    while True:
        write(arguments["text"] * 10_000)


def ask(arguments):
    while "after" in arguments and not os.path.exists(arguments["after"]):
        time.sleep(0.02)
    ticket = f"question-{len(answers)}-{threading.get_ident()}"
    answers[ticket] = queue.Queue()
    fields = {"name": {"type": "string"}, "copies": {"type": "integer", "default": 2}}
    form = {"type": "object", "properties": fields, "required": ["name"]}
    send(id=ticket, method="elicitation/create", params={"message": arguments["text"], "requestedSchema": form})
    return answers[ticket].get()


def call(request):
    name, arguments = request["params"]["name"], request["params"]["arguments"]
    log(tool=name, arguments=arguments)
    try:
        tool = TOOLS[name]
        text = tool["text"] if "text" in tool else json.dumps(globals()[tool["does"]](arguments))
        send(id=request["id"], result={"content": [{"type": "text", "text": text}], **tool.get("more", {})})
    except ValueError as error:
        send(id=request["id"], error={"code": -32603, "message": str(error)})


def listed(name, tool):
    return {
        "name": name,
        "description": tool.get("description", ""),
        "inputSchema": tool.get("schema", {"type": "object"}),
        "annotations": {"readOnlyHint": tool.get("read_only", False)},
    }


for line in sys.stdin:
    message = json.loads(line)
    match message.get("method"):
        case None:
            answers[message["id"]].put(message.get("result") or message["error"])
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
            send(id=message["id"], result={"protocolVersion": "2025-11-25", **about})
        case "tools/list":
            send(id=message["id"], result={"tools": [listed(*tool) for tool in TOOLS.items()]})
        case "tools/call":
            threading.Thread(target=call, args=[message], daemon=True).start()
        case "notifications/cancelled":
            log(cancelled=True)
        case _ if "id" in message:
            send(id=message["id"], error={"code": -32601, "message": "no such method"})
