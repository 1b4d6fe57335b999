"""The `bigsub` command."""

import sys
from typing import Annotated

import typer

from bigsub.cli import console, learning, looking, stores, using
from bigsub.errors import BigsubError
from bigsub.notes import logger

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # Plain help starts faster, and a rich traceback would print pixels and credentials.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    learning.demo,
    stores.ingest,
    stores.split,
    learning.fit,
    using.transform,
    using.identify,
    using.evaluate,
    looking.draw,
    looking.info,
    looking.verify,
    looking.export,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bigsub {version('bigsub')}")
        raise typer.Exit


@app.callback()
def bigsub(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn face subspaces from more images than fit in memory."""


def main(arguments: list[str] | None = None) -> None:
    handler = console.NoteHandler()
    logger.addHandler(handler)
    try:
        app(arguments, prog_name="bigsub")
    except BigsubError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except MemoryError:
        _fail("The memory ran out. Give a lower --memory, and run this again.")
    finally:
        logger.removeHandler(handler)


def _fail(message: str) -> None:
    console.tell(f"Error: {message}")
    sys.exit(1)
