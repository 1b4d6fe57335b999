"""How well components that were learnt from images with gaps rebuild the complete images."""

import numpy as np

from bigsub import IncrementalPCA
from pipelines.benchmarks.certificate import exact
from pipelines.benchmarks.harness import Options, print_table, stopwatch

HIDDEN = 0.2


def _blocks(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    gaps, (height, width) = np.zeros(shape, bool), (round(n * HIDDEN**0.5) for n in shape[1:3])
    for image in gaps:
        top, left = rng.integers([shape[1] - height + 1, shape[2] - width + 1])
        image[top : top + height, left : left + width] = True
    return gaps


def run(options: Options) -> None:
    images, rng = np.load(options.faces).astype(np.float32), np.random.default_rng(options.seed)
    rows, table = images.reshape(len(images), -1), []

    def error(mean: np.ndarray, axes: np.ndarray) -> str:
        return f"{np.mean(((centred := rows - mean) - centred @ axes.T @ axes) ** 2):.1f}"

    best = error(rows.mean(axis=0), exact(rows, options.k)[1])
    masks = {"Pixels": rng.random(images.shape) < HIDDEN, "A block": _blocks(images.shape, rng)}
    for name, gaps in masks.items():
        given = np.where(gaps.reshape(rows.shape), np.nan, rows)
        with stopwatch() as taken:
            model = IncrementalPCA(options.k, missing="impute").fit(given)
        filled = np.where(np.isnan(given), mean := np.nanmean(given, axis=0), given)
        errors = error(model.mean_, model.components_), error(mean, exact(filled, options.k)[1])
        table.append([name, f"{taken['seconds']:.1f} s", *errors, best])
    print_table(["Hidden", "Time", "Imputed", "Mean filling", "Nothing hidden"], table)
