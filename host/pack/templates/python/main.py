import plane


@plane.node(entry=True)
def greet(name: str = "World") -> str:
    """Greets someone.

    Args:
        name: Who to greet.
    """
    return compose(name)


@plane.node
def compose(name: str) -> str:
    """Writes the greeting, in a sandbox of its own."""
    return f"Hello, {name}!"
