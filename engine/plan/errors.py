"""A mistake in a workflow, with where to correct it."""


class Origin:
    """Where something was typed. As a dataclass it would count in the name of a saved run."""

    def __init__(
        self, name: str = "", node: str | None = None, line: int = 0, value: object = None
    ) -> None:
        """With no `node`, it is the nearest that has the input `name`, and if possible `value`."""
        self.input, self.node, self.line, self.value = name, node, line, value


NOWHERE = Origin()


class InputError(ValueError):
    def __init__(self, message: str, origin: Origin = NOWHERE) -> None:
        super().__init__(f"Line {origin.line}: {message}" if origin.line else message)
        self.origin = origin
