#!/usr/bin/env python3
"""Fits the weights in src/passages/signals.rs. It needs numpy.

    scripts/first-request --signals target/release/examples/find REPO... > signals.jsonl
    crates/finder/fit_passages.py signals.jsonl

The pieces of a task, and "none of them", share a chance of 1 by a softmax. The fit makes the touched pieces likely.
The shipped weights come from 145 issues and commit subjects of nine repositories.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

STEPS = 600
STEP_SIZE = 0.1
PENALTY = 0.002

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Task:
    """The last row of each array stands for none of the pieces."""

    signals: Vector
    touched: Vector


def is_touched(piece: dict[str, Any], hunks: list[tuple[str, int, int]]) -> bool:
    # A fix adds tests to its Rust file, but those are not what it must change.
    if dict(piece["signals"])["test"]:
        return False
    passage = piece["passage"]
    lines = passage["lines"]
    return any(path == passage["path"] and a <= lines["end"] and lines["start"] <= b for path, a, b in hunks)


def load(row: dict[str, Any]) -> Task:
    signals = [[value for _, value in piece["signals"]] for piece in row["pieces"]]
    touched = [is_touched(piece, row["hunks"]) for piece in row["pieces"]]
    return Task(np.array([*signals, [0.0] * len(signals[0])]), np.array([*touched, not any(touched)], dtype=float))


def chances(task: Task, weights: Vector) -> Vector:
    scores = task.signals @ weights
    odds: Vector = np.exp(scores - scores.max())
    return odds / float(odds.sum())


def fit(tasks: list[Task]) -> Vector:
    """Gradient descent with Adam's step sizes."""
    weights = np.zeros(tasks[0].signals.shape[1])
    momentum = np.zeros_like(weights)
    spread = np.zeros_like(weights)
    for _ in range(STEPS):
        gradient = PENALTY * weights
        for task in tasks:
            gradient += (chances(task, weights) - task.touched / task.touched.sum()) @ task.signals / len(tasks)
        momentum = 0.9 * momentum + 0.1 * gradient
        spread = 0.99 * spread + 0.01 * gradient**2
        weights -= STEP_SIZE * momentum / (np.sqrt(spread) + 1e-8)
    return weights


def main() -> None:
    rows = [json.loads(line) for name in sys.argv[1:] for line in Path(name).read_text().splitlines()]
    rows = [row for row in rows if row["pieces"]]
    if not rows:
        sys.exit(__doc__)
    for (name, _), weight in zip(rows[0]["pieces"][0]["signals"], fit([load(row) for row in rows])):
        print(f"{name}: {weight:.2f},")


if __name__ == "__main__":
    main()
