"""Runs source that nobody declared in advance, such as what a model has just written.

Invariant: the source runs only in a child that keeps the listed grants and can start no other node. `python` and
`javascript` take no such list, so a model that is given them as tools cannot pass any on.
"""

import ast
import io
import json
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import plane

FILE = "script.py"
LIMITS = {"memory": "512MiB", "value": "16MiB", "nodes": 1}
SECONDS = 60

Language = Literal["python", "javascript"]


@dataclass
class Ran:
    """What a script did.

    Attributes:
        result: The value of its last expression, as text if it has no JSON form.
        output: What it printed.
    """

    result: Any
    output: str


@plane.node(entry=True)
def run(
    source: str,
    language: Language = "python",
    data: Any = None,
    grants: Sequence[str] = (),
    seconds: Annotated[float, plane.Field(gt=0)] = SECONDS,
) -> Ran:
    """Runs a script with some of this node's grants.

    Args:
        source: The program. The value of its last expression is the result.
        language: What it is written in.
        data: Any JSON, which it finds in the variable `data`.
        grants: What it keeps, such as `read=data` or `net=GET api.example.com`.
        seconds: How long it may take.
    """
    return _start(language, source, data, grants, seconds)


@plane.node
def python(source: str, data: Any = None) -> Ran:
    """Runs Python 3 with its standard library, and no files or network. Gives what it prints and its last expression.

    Args:
        source: The program.
        data: Any JSON, which it finds in the variable `data`.
    """
    return _start("python", source, data, (), SECONDS)


@plane.node
def javascript(source: str, data: Any = None) -> Ran:
    """Runs JavaScript with no modules, files or network. Gives what it logs and its last expression.

    Args:
        source: The program.
        data: Any JSON, which it finds in the variable `data`.
    """
    return _start("javascript", source, data, (), SECONDS)


def _start(language: Language, source: str, data: Any, grants: Sequence[str], seconds: float) -> Ran:
    interpreter = plane.named("interpret" if language == "python" else "js/interpret", Ran)
    narrowed = interpreter.options(label=language, grants=grants, timeout=seconds, limits=LIMITS)
    try:
        return narrowed(source=source.removeprefix("\ufeff"), data=data)
    except plane.Refused as refusal:
        refusal.hint = "of the run's grants, a script keeps only the `grants` that `run` is given, such as `read=data`"
        raise


@plane.node
def interpret(source: str, data: Any) -> Ran:
    """Runs Python source in this node."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            result = _evaluate(source, {"__name__": "__main__", "data": data})
    except plane.Failure:
        raise
    except (Exception, SystemExit) as error:
        if not (isinstance(error, SystemExit) and not error.code):
            raise _failure(error, printed.getvalue()) from None
        result = None
    try:
        json.dumps(result, allow_nan=False)
    except (TypeError, ValueError):
        result = repr(result)
    return Ran(result, printed.getvalue())


def _evaluate(source: str, scope: dict[str, Any]) -> Any:
    module = ast.parse(source, FILE)
    last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, FILE, "exec"), scope)
    return eval(compile(ast.Expression(last.value), FILE, "eval"), scope) if isinstance(last, ast.Expr) else None


def _failure(error: BaseException, output: str) -> plane.Failure:
    """Names the script's own line, which is what its writer needs in order to repair it."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    said = error.msg if isinstance(error, SyntaxError) else error
    message = f"{f'line {line}: ' if line else ''}{type(error).__name__}: {said}"
    kind: plane.Kind = "refused" if isinstance(error, PermissionError) else "error"
    return plane.Failure(message, kind=kind, trace=f"{FILE}:{line}", data={"output": output})
