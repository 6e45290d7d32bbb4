"""A research agent in the shape that LangGraph's take: state, a fan-out, a conditional edge and an interrupt."""

import os
from dataclasses import dataclass, field
from typing import Annotated

import plane


class Settings(plane.Config):
    """Any server that speaks OpenAI's chat completions."""

    url: str = "https://api.openai.com/v1/chat/completions"
    model: str = "gpt-4o-mini"


@dataclass
class State:
    topic: str
    notes: list[str] = field(default_factory=list)
    draft: str = ""
    feedback: str = ""


@dataclass
class Review:
    """What to do with the draft.

    Attributes:
        accept: Whether it is good as it is.
        feedback: What to change, if it is not.
    """

    accept: bool
    feedback: str = ""


@plane.node(entry=True)
def agent(topic: str, rounds: Annotated[int, plane.Field(ge=1)] = 3) -> str:
    """Researches a topic, and rewrites a report on it until a person accepts it.

    Args:
        topic: What to write about.
        rounds: The most drafts to write.
    """
    state = State(topic)
    state.notes = plane.map(plan(topic), research.options(retry=3).step, at_most=4).all()
    for _ in range(rounds):
        state.draft = write(state)
        review = plane.ask(f"Is this ready?\n\n{state.draft}", Review)
        if review.accept:
            return state.draft
        state.feedback = review.feedback
    raise plane.Failure(f"none of {rounds} drafts was accepted")


@plane.node
def plan(topic: str) -> list[str]:
    """Splits a topic into questions."""
    lines = chat(f"List up to five questions, one a line, that a report on this must answer: {topic}").splitlines()
    return [line.strip() for line in lines if line.strip()][:5]


@plane.node
def research(question: str) -> str:
    return chat(f"Answer briefly: {question}")


@plane.node
def write(state: State) -> str:
    revision = [f"Revise this draft:\n{state.draft}", f"Feedback: {state.feedback}"] if state.draft else []
    return chat("\n\n".join([f"Write a report on {state.topic} from these notes.", *state.notes, *revision]))


def chat(prompt: str) -> str:
    settings = Settings.load()
    reply = plane.http.post(
        settings.url,
        json={"model": settings.model, "messages": [{"role": "user", "content": prompt}]},
        bearer=os.environ["MODEL_KEY"],
        # Asking a model twice changes nothing, so a call that a crash cut short needs no one's decision.
        effect="repeatable",
    )
    return str(reply.json()["choices"][0]["message"]["content"])
