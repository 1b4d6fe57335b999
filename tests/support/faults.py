"""Running bigsub in a process that is really killed, at a chosen point."""

import itertools
import multiprocessing
import os
import signal

import pytest

import bigsub

# Before anything is patched, or a module would keep the small value that it imported.
import bigsub.methods.registry

SMALL_STEPS = {
    "bigsub.methods.pca.sizing.BLOCK_ROWS": 32,
    "bigsub.methods.pca.sizing.ONE_BLOCK_ROWS": 32,
    "bigsub.methods.pca.sizing.LEAST_RUN_ROWS": 64,
    "bigsub.methods.pca.sizing.LEAST_RUN_VALUES": 1,
    "bigsub.methods.pca.sizing.LEAST_SEGMENT_VALUES": 1,
    "bigsub.methods.pca.sizing.SUMMARY_SHARE": 2,
    "bigsub.methods.kpca.exact.INCREMENT_ROWS": 64,
    "bigsub.methods.kpca.exact.BLOCK_ROWS": 32,
    "bigsub.methods.kpca.exact.TILE_WORK": 1 << 21,
    "bigsub.methods.pca.stream.INCREMENT_ROWS": 64,
    "bigsub.methods.discriminant.partitions.LEAST_PARTITION_ROWS": 16,
    "bigsub.methods.discriminant.partitions.MOST_PAGE_SLOTS": 2,
    "bigsub.methods.discriminant.partitions.MOST_PARTITION_ROWS": 32,
    "bigsub.storage.parts.PART_ROWS": 16,
    "bigsub.storage.pacing.LEAST_SECONDS": 0,
    "bigsub.storage.pacing.SHARE": 1e9,
    "bigsub.ingestion.attempt.PARCEL_ROWS": 8,
}
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["distributed", "pytest", "bigsub.training.demo"])


def start(command, *arguments, kill_at=None, patches=None, setup=None, **options):
    """Run `bigsub.<command>` in small steps. It dies at its `kill_at`th fsync or hard link."""
    given = command, arguments, options, kill_at, SMALL_STEPS | (patches or {}), setup
    process = _context.Process(target=_child, args=given)
    process.start()
    return process


def finish(process):
    process.join(120)
    if process.is_alive():
        process.kill()
        pytest.fail("the process hung")
    return process.exitcode


def was_killed(command, *arguments, kill_at, **options):
    status = finish(start(command, *arguments, kill_at=kill_at, **options))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def _child(command, arguments, options, kill_at, patches, setup):
    if setup:
        setup()
    patch, events = pytest.MonkeyPatch(), itertools.count(1)
    for target, value in patches.items():
        patch.setattr(target, value)

    def fatal(function):
        def call(*arguments, **options):
            if next(events) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    os.fsync, os.link = fatal(os.fsync), fatal(os.link)
    try:
        getattr(bigsub, command)(*arguments, **options)
    except bigsub.errors.ConflictError:
        os._exit(3)
