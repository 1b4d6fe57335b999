"""The `bigsub` command."""

import gc
import os
import signal
import sys

import click

from bigsub import __version__
from bigsub.cli import comparison, console, ingestion, maintenance, output, recognition, training
from bigsub.errors import BigsubError
from bigsub.messages import logger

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
    *(training.demo, training.learn, ingestion.ingest, ingestion.split, training.fit),
    *(training.merge, output.transform, recognition.identify, recognition.match),
    *(recognition.enroll, recognition.evaluate, comparison.compare, output.report, output.draw),
    *(maintenance.info, maintenance.verify, output.export, training.run, maintenance.rollback),
    *(maintenance.forget, maintenance.relabel, maintenance.restore, maintenance.clean),
):
    app.add_command(command)


def main(arguments: list[str] | None = None) -> None:
    # Arrow's own allocator keeps some 250 MB that it has finished with, and is no faster.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if arguments is None:
        # A listing of a million files has no cycles, and would be searched for them many times.
        gc.set_threshold(100_000)
    # A job file spells its keys as Python does.
    is_job = (arguments or sys.argv[1:])[:1] == ["run"]
    handler = console.Messages({} if is_job else _flags())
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
        _fail(handler, str(error))
    except OSError as error:
        _fail(
            handler, f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        )
    except MemoryError:
        _fail(handler, "The memory ran out. Give a lower `memory`, and run this again.")
    finally:
        logger.removeHandler(handler)
        signal.signal(signal.SIGTERM, before)
        if arguments is None:
            # The process is about to end, and collecting all its modules first would take a while.
            gc.freeze()
        if stopped:
            console.tell("Stopped. Run this again to go on from the checkpoint.")
            sys.exit(INCOMPLETE)


def _flags() -> dict[str, str]:
    given = (parameter for command in app.commands.values() for parameter in command.params)
    return {str(one.name): one.opts[0] for one in given if isinstance(one, click.Option)}


def _fail(messages: console.Messages, message: str) -> None:
    messages.tell("Error", message)
    sys.exit(1)
