"""A research agent in the shape that LangGraph's take: state, a fan-out, a conditional edge and an interrupt."""

from dataclasses import dataclass, field
from typing import Annotated

import plane
from plane.model import prompt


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
    return prompt(f"List up to five questions that a report on this must answer: {topic}", list[str])[:5]


@plane.node
def research(question: str) -> str:
    return prompt(f"Answer briefly: {question}")


@plane.node
def write(state: State) -> str:
    revision = [f"Revise this draft:\n{state.draft}", f"Feedback: {state.feedback}"] if state.draft else []
    return prompt("\n\n".join([f"Write a report on {state.topic} from these notes.", *state.notes, *revision]))
