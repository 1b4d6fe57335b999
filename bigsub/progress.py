"""Progress, as plain events."""

from collections.abc import Callable

#: Called with the stage's name, the images done and the images in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """Show nothing."""
