#!/usr/bin/env python3
"""Fit the ranking weights: `fit.py TASKS.jsonl [--write]`. Needs numpy.

Each line holds a task's `repo`, the `files` that changed, and as `candidates` what the `find` example's
`explain --json --limit 200 -` printed for its text. Each repository is scored with weights fitted on the others.
`--write` puts the weights fitted on all of them into src/rank/signals.rs.

The shipped weights come from 228 tasks of nine repositories in SWE-bench, Multi-SWE-bench and BuffBench, which are not
kept here. Held out by repository, every changed file was in the top 1, 5 and 10 for 31%, 59% and 72% of tasks, give
or take 6 points; plain BM25 has 13%, 27% and 36%. The choice of signals saw all nine, so expect less elsewhere.
"""

import json
import re
import sys
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

PENALTY = 0.5
# Evidence may only help and these may only hurt, whatever a few hundred tasks suggest. They hold little vendored code.
AT_MOST = {"declarations": 0, "test": 0, "prose": 0, "example": -0.5, "settings": 0, "generated": -1.5, "data": 0}
EITHER_WAY = {"size", "symbol_count", "no_symbols", "depth"}
SIGNALS = Path(__file__).parent / "src/rank/signals.rs"

Floats = NDArray[np.float64]


class Candidate(TypedDict):
    path: str
    signals: list[tuple[str, float]]


class Task(TypedDict):
    """A line of the input, to which `load` adds `x` and `y`."""

    repo: str
    files: list[str]
    candidates: list[Candidate]
    x: Floats  # a row of signals for each candidate
    y: NDArray[np.bool_]  # whether each candidate changed


def load(path: str) -> tuple[list[Task], list[str]]:
    with open(path) as lines:
        tasks: list[Task] = [json.loads(line) for line in lines]
    for task in tasks:
        task["x"] = np.array([[value for _, value in file["signals"]] for file in task["candidates"]])
        task["y"] = np.array([file["path"] in task["files"] for file in task["candidates"]])
    return tasks, [name for name, _ in tasks[0]["candidates"][0]["signals"]]


def fit(tasks: list[Task], names: list[str]) -> Floats:
    """Newton's method on a softmax loss in which each changed file competes with the unchanged ones."""
    low = np.array([-np.inf if name in AT_MOST or name in EITHER_WAY else 0 for name in names])
    high = np.array([AT_MOST.get(name, np.inf) for name in names])
    weights: Floats = np.clip(0, low, high)
    for _ in range(50):
        gradient, hessian = PENALTY * weights, PENALTY * np.eye(len(names))
        for task in tasks:
            gold, rest = task["x"][task["y"]], task["x"][~task["y"]]
            scores = rest @ weights
            total = np.logaddexp.reduce(scores)
            shares = np.exp(scores - total)
            mean = shares @ rest
            miss = 1 / (1 + np.exp(gold @ weights - total))
            gap, share = mean - gold, len(task["files"]) ** -0.5
            gradient = gradient + share * miss @ gap
            hessian += share * miss.sum() * ((rest.T * shares) @ rest - np.outer(mean, mean))
            hessian += share * (gap.T * miss * (1 - miss)) @ gap
        free = ~((weights <= low) & (gradient > 0) | (weights >= high) & (gradient < 0))
        step = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        length = float(np.linalg.norm(step))
        weights[free] -= step / max(1, length)
        weights = np.clip(weights, low, high)
        if length < 0.01:
            break
    return weights


def measure(task: Task, weights: Floats) -> list[float]:
    found = task["y"][np.argsort(-task["x"] @ weights, kind="stable")]
    recall = [found[:k].sum() / len(task["files"]) for k in (1, 5, 10)]
    return [*(share == 1 for share in recall), recall[-1]]


def held_out(tasks: list[Task], names: list[str]) -> Floats:
    repos = {task["repo"] for task in tasks}
    weights = {repo: fit([task for task in tasks if task["repo"] != repo], names) for repo in repos}
    return np.array([measure(task, weights[task["repo"]]) for task in tasks])


def main() -> None:
    tasks, names = load(sys.argv[1])
    results, repos = held_out(tasks, names), np.array([task["repo"] for task in tasks])
    weights = fit(tasks, names)
    rows = {repo: results[repos == repo] for repo in sorted(set(repos))}
    rows |= {"all, held out": results, "all, fitted on all": np.array([measure(task, weights) for task in tasks])}
    print(f"{'':26}{'Acc@1':>10}{'Acc@5':>10}{'Acc@10':>10}{'recall@10':>10}")
    for name, row in rows.items():
        print(f"{name:26}" + "".join(f"{100 * value:10.1f}" for value in np.mean(row, axis=0)))
    if "--write" in sys.argv:
        text = SIGNALS.read_text()
        for name, weight in zip(names, weights):
            text = re.sub(rf"(?m)^( +{name}): [-0-9.]+,$", rf"\1: {weight:.2f},", text)
        SIGNALS.write_text(text)


if __name__ == "__main__":
    main()
