"""Answers computed without bigsub."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def flat(images):
    return np.asarray(images, np.float64).reshape(len(images), -1)


def batch_pca(images, center=True):
    """The scatter's eigenvalues and eigenvectors (as rows), by one SVD."""
    rows = flat(images)
    _, values, vectors = np.linalg.svd(rows - center * rows.mean(axis=0), full_matrices=False)
    return values**2, vectors


def excess_error(images, components):
    rows = flat(images)
    rows -= rows.mean(axis=0)
    scatter = rows.T @ rows
    d, components = len(scatter), components.astype(np.float64)
    best = scipy.linalg.eigvalsh(scatter, subset_by_index=(d - len(components), d - 1)).sum()
    held = np.sum((components @ scatter) * components)
    return (best - held) / (np.trace(scatter) - best)


def angles(these, those):
    """Between corresponding unit rows, whatever their signs."""
    signs = np.sign(np.sum(these * those, axis=1))[:, None]
    return 2 * np.arcsin(np.linalg.norm(these - np.where(signs, signs, 1) * those, axis=1) / 2)


def nearest_neighbor_accuracy(train, train_labels, test, test_labels):
    return np.mean(train_labels[cdist(test, train).argmin(axis=1)] == test_labels)


def printed_update(values, vectors, sigma1, sigma2, sigma3, k):
    """One step of Zhao, Yuen and Kwok's Algorithms 2 and 3, in the paper's own steps.

    `sigma1` is the Gram matrix of the old rows, of which `values` (singular values) and `vectors`
    (columns) are the rank-k summary. Returns the same for old and new rows together.
    """
    eigenvalues, u = np.linalg.eigh(sigma1)
    nonzero = eigenvalues > 1e-12 * eigenvalues[-1]
    eigenvalues, u = eigenvalues[nonzero][::-1], u[:, nonzero][:, ::-1]
    u[:, :k] *= np.sign(np.sum(u[:, :k] * vectors, axis=0))
    q1 = (u / np.sqrt(eigenvalues)).T @ sigma2
    rest, w = np.linalg.eigh(sigma3 - q1.T @ q1)
    q3 = (w * np.sqrt(rest.clip(0))) @ w.T
    triangle = np.linalg.qr(np.vstack([q1[k:], q3]), mode="r")
    small = np.block([[np.diag(values), q1[:k]], [np.zeros((len(triangle), k)), triangle]])
    _, new_values, right = np.linalg.svd(small)
    return new_values[:k], scipy.linalg.block_diag(vectors, np.eye(len(sigma3))) @ right[:k].T


def scatters(rows, sets, weights=None):
    """Sw and Sb."""
    rows, sets = flat(rows), np.asarray(sets)
    weights = np.ones(len(rows)) if weights is None else weights
    means = np.empty_like(rows)
    for name in np.unique(sets):
        means[sets == name] = np.average(rows[sets == name], 0, weights[sets == name])
    parts = rows - means, means - np.average(rows, 0, weights)
    return [(part.T * weights) @ part for part in parts]


def bisected_trace_ratio(between, within, k):
    """The second paper's solver."""
    low, high = 0.0, np.linalg.eigvalsh(between)[-k:].sum() / np.linalg.eigvalsh(within)[:k].sum()
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        above = np.linalg.eigvalsh(between - middle * within)[-k:].sum() > 0
        low, high = (middle, high) if above else (low, middle)
    return low


def held_out_accuracy(model, images, labels, train):
    features = model.transform(flat(images))
    return nearest_neighbor_accuracy(
        features[train], labels[train], features[~train], labels[~train]
    )
