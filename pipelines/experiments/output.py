"""Repeating experiments, and writing their means as tables and plots."""

import argparse
import json
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from loky import ProcessPoolExecutor, cpu_count
from matplotlib.figure import Figure

from pipelines.experiments.protocol import Results

MOST_COLUMNS = 8


def options(description: str) -> argparse.ArgumentParser:
    logging.getLogger("bigsub").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets; see docs/papers.md")
    parser.add_argument("out", type=Path, help="a folder for the tables and plots")
    parser.add_argument("--repeats", type=int, default=50, help="the seeds are 0, 1, 2 and so on")
    return parser


def averaged(experiments: Sequence[Callable[[int], Results]], repeats: int) -> Results:
    """Each repetition has one core to itself, so that times can be compared."""
    means: Results = {}
    with ProcessPoolExecutor(cpu_count(), env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
        for experiment in experiments:
            runs = list(pool.map(experiment, range(repeats)))
            for title, table in runs[0].items():
                means[title] = {
                    name: {x: float(np.mean([run[title][name][x] for run in runs])) for x in row}
                    for name, row in table.items()
                }
                print(title, flush=True)
    return means


def write(results: Results, out: Path, preface: str) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(json.dumps(results, indent=1))
    lines = [preface, ""]
    for title, table in results.items():
        picture = re.sub(r"\W+", "-", title.lower()).strip("-") + ".png"
        _plot(title, table).savefig(out / picture, dpi=110)
        xs = sorted({x for row in table.values() for x in row})
        xs = [xs[i] for i in np.unique(np.linspace(0, len(xs) - 1, MOST_COLUMNS).astype(int))]
        rows = [["", *map(str, xs)], ["---"] * (len(xs) + 1)]
        rows += [
            [name, *(f"{row[x]:.4g}" if x in row else "" for x in xs)]
            for name, row in table.items()
        ]
        lines += [
            f"## {title}",
            "",
            *(f"| {' | '.join(cells)} |" for cells in rows),
            "",
            f"![]({picture})",
            "",
        ]
    (out / "results.md").write_text("\n".join(lines), "utf-8")
    print(f"Wrote {out / 'results.md'}.")


def _plot(title: str, table: dict[str, dict[int, float]]) -> Figure:
    figure = Figure((8, 4.5), layout="constrained")
    axes, values = figure.add_subplot(), [value for row in table.values() for value in row.values()]
    # Curves that agree would hide each other if all were drawn alike.
    for (name, row), marker in zip(table.items(), "osD^vx+*.", strict=False):
        axes.plot(
            list(row),
            list(row.values()),
            marker=marker * (len(row) < 20),
            fillstyle="none",
            label=name,
        )
    is_by_component = "correlation" in title
    scale = "log" if 0 < 30 * min(values) < max(values) and not is_by_component else "linear"
    axes.set(xlabel="component" if is_by_component else "training rows", yscale=scale)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    figure.suptitle(title, fontsize=11)
    figure.legend(loc="outside right center", fontsize=8)
    return figure
