"""Models, tools, agents, programs and mail."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import plane
from plane import agents, model, tools
from plane.model import Image, Message, Tool


@plane.node
def prompt(text: str) -> str:
    return model.prompt(text)


@plane.node
def brief(text: str) -> str:
    return model.prompt(text, max_tokens=2)


@plane.node
def has_model() -> bool:
    return model.is_granted()


@dataclass
class Verdict:
    mood: Literal["glad", "sad"]
    stars: Annotated[int, plane.Field(ge=1, le=5)]


@plane.node
def classify(text: str) -> Verdict:
    return model.prompt(text, Verdict)


@dataclass
class Add:
    """Adds two numbers."""

    a: int
    b: int


@plane.node
def converse(text: str) -> Any:
    """Shows the model `other` an image, and answers its calls of `add` until it makes none."""
    history = [Message("user", text, images=[Image.of("image/png", b"\x89PNG")])]
    offered = [Tool.of("add", Add)]
    while True:
        reply = model.chat(history, model="other", system="Be brief.", tools=offered, max_tokens=50, temperature=0.5)
        if not reply.message.tool_calls:
            return {"text": reply.message.text, "stop": reply.stop, "tokens": reply.usage and reply.usage.output_tokens}
        history.append(reply.message)
        for call in reply.message.tool_calls:
            try:
                numbers = call.parse(Add)
                history.append(call.result(numbers.a + numbers.b))
            except plane.Failure:
                history.append(call.error("not numbers"))


@plane.node
def embed(texts: list[str]) -> list[list[float]]:
    return model.embed(texts, model="other").vectors


@plane.node
def list_tools() -> list[str]:
    return [tool.name for tool in tools.list()]


@plane.node
def use_tool(tool: str, arguments: Any) -> Any:
    output = tools.call(tool, arguments)
    return {"text": output.text, "structured": output.structured}


@plane.node
def consult(url: str, text: str, reply: str) -> list[str]:
    """Gives the agent's name and all that it says. Each of its questions is answered with `reply`."""
    said, answer = [agents.card(url)["name"]], agents.send(url, text)
    while answer.asks:
        said.append(answer.text)
        answer = agents.send(url, reply, after=answer)
    return [*said, answer.text]


@plane.node
def concatenate(path: str) -> list[int]:
    """Runs `cat FILE -` on bytes that are not UTF-8."""
    return list(plane.exec.run("cat", plane.exec.Reads(path), "-", stdin=b"\xff\0").stdout)


@plane.node
def send_mail(to: str) -> str:
    return plane.mail.send(to, "Hello", "Grüße")
