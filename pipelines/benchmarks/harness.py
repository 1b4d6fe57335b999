"""Measuring a contender in a process of its own."""

import json
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Options:
    faces: Path
    labels: Path | None
    scratch: Path
    k: int
    repeats: int
    score_all: bool
    baseline: Path | None
    seed: int
    only: str
    scale: float


@dataclass(frozen=True)
class Measured:
    seconds: float
    #: The most resident memory, summed over the process and its children.
    peak_bytes: int
    result: Any


def bigsub(*arguments: object, root: Path = ROOT) -> Measured:
    """The whole command, from the start of Python to its exit. `root` holds the package."""
    # Without -P, a package in the working directory would come first.
    command = [sys.executable, "-P", "-m", "bigsub", *map(str, arguments), "--json"]
    return _measure(command, root=root)


def fresh_fit(data: Path, model: Path, *options: object, root: Path = ROOT) -> Measured:
    shutil.rmtree(model, ignore_errors=True)
    return bigsub("fit", data, model, *options, root=root)


def whole(function: Callable[..., Any], *arguments: object, limit: float = math.inf) -> Measured:
    """A function as a process of its own, from the start of Python to its exit."""
    module = sys.modules[function.__module__].__spec__.name
    call = f"m.{function.__name__}(*json.loads(sys.argv[1]))"
    script = f"import json, sys, {module} as m; print(json.dumps({call}))"
    return _measure([sys.executable, "-c", script, json.dumps(arguments, default=str)], limit)


def peer(
    function: Callable[..., dict[str, Any]], *arguments: object, limit: float = math.inf
) -> Measured:
    """A function that times its own fit, so that a peer pays for neither imports nor loading."""
    measured = whole(function, *arguments, limit=limit)
    return Measured(measured.result["seconds"], measured.peak_bytes, measured.result)


def median(measure: Callable[[], Measured], repeats: int) -> Measured:
    return sorted((measure() for _ in range(repeats)), key=lambda m: m.seconds)[repeats // 2]


def in_turn(contenders: dict[str, Callable[[], Measured]], repeats: int) -> dict[str, Measured]:
    """The median of each. They take turns, so that a slow minute falls on all of them alike."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(repeats)]
    return {name: median(iter([r[name] for r in rounds]).__next__, repeats) for name in contenders}


def seconds_of(action: Callable[[], object], repeats: int = 1) -> float:
    return statistics.median(timeit.repeat(action, number=1, repeat=repeats))


def matrix_rate() -> float:
    """Operations a second in a large float32 product, on all cores."""
    square = np.ones((3000, 3000), np.float32)
    return 2 * 3000**3 / seconds_of(lambda: square @ square, 5)


@contextmanager
def stopwatch() -> Iterator[dict[str, Any]]:
    result: dict[str, Any] = {}
    started = time.perf_counter()
    yield result
    result["seconds"] = time.perf_counter() - started


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()


def gigabytes(measured: Measured) -> str:
    return f"{measured.peak_bytes / 1e9:.2f} GB"


def _measure(command: list[str], limit: float = math.inf, root: Path = ROOT) -> Measured:
    environment = os.environ | {"PYTHONPATH": str(root)}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=out, stderr=err, env=environment)
        family, polls = [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if polls % 25 == 0:
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            if time.perf_counter() - started > limit:
                process.kill()
                process.wait()
                raise TimeoutError
            polls += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command[-1]} ended with {process.returncode}:\n{err.read()}")
        return Measured(seconds, peak, json.loads(out.read().splitlines()[-1]))
