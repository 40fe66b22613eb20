"""Scores and times of the solvers, beside random orders and reverse greedy on FasterPAM.

    python benchmarks/search.py --data FOLDER [--parts solvers authors brute-force large ...]

FOLDER holds matrices/cifar100-{wd,md-led}.npz and, for `authors`, He et al.'s orders as
orders/group-imagenet/{even,group,random}-N.txt. Without it, only the Wu-Palmer rows run.
FasterPAM comes from the `bench` extra. The exit status is 1 if a target is missed.
"""

import argparse
import resource
import sys
import tempfile
import time
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from searching import run_command, run_parts

from classorder.distances.compute import compute_distances
from classorder.distances.matrix import DistanceMatrix
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.order import Order
from classorder.orders.score import rank_among_random, score_order
from classorder.orders.search import search_order
from classorder.orders.solvers.annealing import anneal
from classorder.orders.solvers.problem import Clock, Problem

# Matrix, classes a phase, and the score to match: a plain annealer's after two million swaps.
ROWS = [
    ("group-imagenet", 10, 13.8665),
    ("group-imagenet", 20, 11.4464),
    ("group-imagenet", 50, 5.95876),
    ("imagenet-1k", 100, 118.735),
    ("imagenet-1k", 10, 142.309),
    ("cifar100-wd", 10, 5990.87),
    ("cifar100-wd", 20, 5027.83),
    ("cifar100-wd", 50, 2745.14),
    ("cifar100-md-led", 10, 68182.2),
    ("cifar100-md-led", 20, 58285.1),
]
# Eq. 1, 4 and 5 with nltk's similarity: the mean over the five even, group and random orders.
AUTHORS = {
    10: (14.3747, 38.1551, 15.4457),
    20: (12.6050, 32.8424, 13.3045),
    50: (7.8597, 17.0150, 7.9255),
}


def fasterpam_greedy(distances, per_phase, seed):
    import kmedoids

    rows, score = np.arange(len(distances)), 0.0
    while len(rows) > per_phase:
        step = kmedoids.fasterpam(
            distances[np.ix_(rows, rows)], len(rows) - per_phase, random_state=seed, n_cpu=1
        )
        rows, score = rows[np.sort(step.medoids)], score + step.loss
    return score


def load_matrix(name, data):
    if not name.startswith("cifar"):
        return compute_distances(metric="wu-palmer", dataset=name)
    return data and DistanceMatrix.load(data / "matrices" / f"{name}.npz")


def solvers(options):
    rows = []
    for name, per_phase, to_match in ROWS:
        if not (matrix := load_matrix(name, options.data)):
            continue
        if not rows:  # Import and compile outside the timings.
            search_order(matrix, solver="global", phases="3,3,94")
            fasterpam_greedy(matrix.distances, per_phase, 0)
        row = {"matrix": name, "a phase": per_phase}
        start = time.perf_counter()
        peer = [fasterpam_greedy(matrix.distances, per_phase, options.seed + k) for k in range(3)]
        seconds = {"FasterPAM s": (time.perf_counter() - start) / 3}
        found = {}
        for label, how in (
            ("greedy", {}),
            ("beam 4", {"beam": 4}),
            ("global", {"solver": "global"}),
        ):
            start = time.perf_counter()
            found[label] = search_order(matrix, per_phase=per_phase, seed=options.seed, **how)
            seconds[f"{label} s"] = time.perf_counter() - start
        best = found["global"]
        row |= {"random": rank_among_random(best, matrix).mean, "FasterPAM": float(np.mean(peer))}
        row |= {label: order.score.value for label, order in found.items()}
        row |= {"to match": to_match, "bound": best.score.bound, "gap %": 100 * best.score.gap}
        rows.append(row | {"proof": best.origin["proof"]} | seconds)

    def rounded(value):
        return float(f"{value:.6g}")

    large = [row for row in rows if row["matrix"] == "imagenet-1k"]
    targets = {
        "global matches every row": all(rounded(r["global"]) <= r["to match"] for r in rows),
        "global within 10 s at 100 classes": all(
            r["global s"] <= 10 for r in rows if r not in large
        ),
        "global within 30 s at 1,000 classes": all(r["global s"] <= 30 for r in large),
        "global within 0.3% of the bound at 1,000 classes": all(r["gap %"] <= 0.3 for r in large),
        "greedy within 1% of FasterPAM": all(r["greedy"] <= 1.01 * r["FasterPAM"] for r in rows),
    }
    for rival in ("greedy", "FasterPAM"):
        margins = np.sign([rounded(r[rival]) - rounded(r["beam 4"]) for r in rows])
        wins, losses = int(sum(margins > 0)), int(sum(margins < 0))
        label = f"beam 4 beats {rival} on {wins} of {len(rows)} rows and loses on {losses}"
        targets[label] = 2 * wins >= len(rows) and not losses
    return rows, targets


def authors(options):
    if options.data is None:
        return [], {}
    matrix, rows = load_matrix("group-imagenet", None), []
    for per_phase in AUTHORS:
        rows.append({"a phase": per_phase})
        for family in ("even", "group", "random"):
            paths = (options.data / "orders" / "group-imagenet").glob(f"{family}-*.txt")
            orders = [Order.load(path, per_phase=per_phase) for path in paths]
            rows[-1][family] = round(np.mean([score_order(o, matrix).value for o in orders]), 4)
    expected = [[per_phase, *means] for per_phase, means in AUTHORS.items()]
    return rows, {"equal to four decimals": [list(row.values()) for row in rows] == expected}


def least_score(distances, old, new, sizes):
    """Eq. 4 and 5, over every way to put `new` into phases of `sizes`."""
    if not sizes:
        return 0.0
    return min(
        sum(min((distances[i][j] for i in old), default=0.0) for j in phase)
        + least_score(distances, old | set(phase), new - set(phase), sizes[1:])
        for phase in combinations(new, sizes[0])
    )


def brute_force(options):
    random, rows = np.random.default_rng(options.seed), []
    for kind in ("random", "ties", "duplicate classes"):
        row = {"matrices": kind, "cases": 20, "global equal": 0, "annealing alone equal": 0}
        for _ in range(row["cases"]):
            count = int(random.integers(6, 10))
            cuts = sorted(random.choice(range(1, count), random.integers(1, 4), replace=False))
            sizes = tuple(int(end - start) for start, end in pairwise([0, *cuts, count]))
            upper = np.triu(random.random((count, count)), 1)
            distances = np.ceil(3 * (upper + upper.T)) if kind == "ties" else upper + upper.T
            if kind == "duplicate classes":
                copies = random.integers(count, size=count)
                distances = distances[np.ix_(copies, copies)]
            matrix = DistanceMatrix(range(count), distances)
            optimum = least_score(distances.tolist(), set(), set(range(count)), sizes)
            found = search_order(matrix, solver="global", phases=sizes).score.value
            problem = Problem(matrix.distances, OrderSpace(matrix.classes, sizes, None))
            annealed = problem.cost(anneal(problem, problem.random_arrival(random), 0, Clock(None)))
            row["global equal"] += bool(np.isclose(found, optimum))
            row["annealing alone equal"] += bool(np.isclose(annealed, optimum))
        rows.append(row)
    return rows, {"global equals brute force": all(r["global equal"] == r["cases"] for r in rows)}


def save_clustered(path, seed):
    """The matrix of 10,000 points of 32 dimensions in 200 clusters."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(200, 32)).repeat(50, axis=0) + random.normal(size=(10_000, 32)) / 2
    np.savez(path, classes=np.arange(len(points)), distances=cdist(points, points))


def large(options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "distances.npz"
        save_clustered(path, options.seed)
        line = f"search --solver global --per-phase 100 --time-limit {options.time_limit}"
        found, times = run_command(line, folder)
        shuffled = rank_among_random(Order(found["phases"]), DistanceMatrix.load(path)).mean
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    score = found["score"]
    row = {"random": shuffled, "global": score["value"], "bound": score["bound"]}
    row |= {"gap %": 100 * score["gap"], **times}
    row["peak GB"] = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return [row], {
        f"within {options.time_limit:g} s": times["seconds"] <= options.time_limit,
        "within 4 GB": row["peak GB"] <= 4,
        "better than random": score["value"] < shuffled,
    }


def families(options):
    """The whole commands, once compiled."""
    rows, matrix = [], load_matrix("imagenet-1k", None)
    search_order(matrix.subset(matrix.classes[:20]), objective="adjacent")
    with tempfile.TemporaryDirectory() as folder:
        matrix.save(Path(folder) / "1000.npz")
        save_clustered(Path(folder) / "10000.npz", options.seed)
        for family, classes in (("max-confusion", 1_000), ("even", 10_000)):
            line = f"order {family} --distances {classes}.npz --per-phase 100"
            rows.append({"family": family, "classes": classes} | run_command(line, folder)[1])
    return rows, {"within 10 s": all(row["seconds"] <= 10 for row in rows)}


def time_limit(options):
    """Ten seconds against the default, on WD matrices of random 64-dimensional Gaussians."""
    rows = []
    for seed in range(options.seed, options.seed + 6):
        random = np.random.default_rng(seed)
        means = random.normal(size=(20, 64)).repeat(5, axis=0) + random.normal(size=(100, 64))
        points = np.c_[means, random.lognormal(sigma=0.3, size=(100, 64))]  # diagonal covariances
        matrix = DistanceMatrix(range(100), cdist(points, points, "sqeuclidean"))
        rows.append({"seed": seed})
        for label, limit in (("default", None), ("limit 10", 10)):
            found = search_order(matrix, solver="global", per_phase=20, time_limit=limit)
            rows[-1][label] = found.score.value
    return rows, {"never worse": all(row["limit 10"] <= row["default"] for row in rows)}


PARTS = {
    "solvers": solvers,
    "authors": authors,
    "brute-force": brute_force,
    "large": large,
    "families": families,
    "time-limit": time_limit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path)
    parser.add_argument("--time-limit", type=float, default=120, help="for the part `large`")
    run_parts("search", __doc__, PARTS, parser)
