"""The `bigsub` command."""

import gc
import signal
import sys

import click

from bigsub import __version__
from bigsub.cli import console, keeping, learning, looking, stores, using
from bigsub.errors import BigsubError
from bigsub.notes import logger

#: EX_TEMPFAIL of sysexits.h: stopped early, and worth running again.
INCOMPLETE = 75
INTERRUPTED = 128 + signal.SIGINT


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Click would end with 1, as after an error.
            ctx.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(__version__, message="bigsub %(version)s", help="Show the version.")
def app() -> None:
    """Learn face subspaces from more images than fit in memory."""


for command in (
    learning.demo,
    stores.ingest,
    stores.split,
    learning.fit,
    using.transform,
    using.identify,
    using.evaluate,
    looking.report,
    looking.draw,
    looking.info,
    looking.verify,
    looking.export,
    keeping.run,
    keeping.rollback,
    keeping.forget,
    keeping.relabel,
    keeping.restore,
    keeping.clean,
):
    app.add_command(command)


def main(arguments: list[str] | None = None) -> None:
    handler = console.NoteHandler()
    logger.addHandler(handler)
    stopped: list[int] = []

    def stop(number: int, frame: object) -> None:
        # Slurm signals every process of a job, and a script may pass the signal on once more.
        if not stopped:
            stopped.append(number)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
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
        signal.signal(signal.SIGTERM, before)
        if arguments is None:
            # The process is about to end, and collecting all its modules first would take a while.
            gc.freeze()
        if stopped:
            console.tell("Stopped. Run this again to go on from the checkpoint.")
            sys.exit(INCOMPLETE)


def _fail(message: str) -> None:
    console.tell(f"Error: {message}")
    sys.exit(1)
