"""Searches and refusals under constraints, and how near to uniform the shuffles are.

    python benchmarks/constraints.py [--parts search refusals uniform mixing]

The matrices are Wu-Palmer's, so no data is needed. The exit status is 1 if a target is missed.
"""

import json
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import chi2_contingency, kstest
from searching import run_command, run_parts

from classorder.distances.compute import compute_distances
from classorder.errors import InputError
from classorder.orders.constraints.rules import as_constraints
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.order import Order
from classorder.orders.score import rank_among_random
from classorder.orders.search import search_order

SEARCHES = [("cifar100", 10, 30, 10), ("imagenet-1k", 100, 200, 60), ("imagenet-1k", 10, 200, 60)]


def planted_rules(classes, per_phase, count, seed):
    """`count` rules of two or three classes, a quarter of each kind, that a hidden order obeys."""
    random = np.random.default_rng(seed)
    hidden = random.permutation(sorted(classes)).reshape(-1, per_phase)
    table = {"together": [], "apart": [], "before": [], "pins": {}}
    for index in range(count):
        kind, width = list(table)[index % 4], random.integers(2, 4)
        phases = np.sort(random.choice(len(hidden), width, replace=False))
        places = random.choice(per_phase, width, replace=False)
        if kind == "pins":
            number = int(random.choice(phases))
            span = np.clip([number + 1 - index % 3, number + 1 + index % 3], 1, len(hidden))
            table[kind][str(hidden[number, places[0]])] = span.tolist()
        else:
            phases = random.choice(phases) if kind == "together" else phases
            table[kind].append(hidden[phases, places].tolist())
    return table


def as_toml(table):
    lines = [f"{kind} = {json.dumps(rules)}" for kind, rules in table.items() if kind != "pins"]
    pins = [f"{json.dumps(name)} = {span}" for name, span in table["pins"].items()]
    return "\n".join([*lines, "[pins]", *pins])


def search(options):
    """The whole command, once compiled."""
    rows, targets = [], {}
    for dataset, per_phase, count, allowed in SEARCHES:
        matrix = compute_distances(metric="wu-palmer", dataset=dataset)
        table = planted_rules(matrix.classes, per_phase, count, options.seed)
        free = search_order(matrix, solver="global", per_phase=per_phase, seed=options.seed)
        OrderSpace(matrix.classes, free.sizes, table).shuffles(1, 0)  # compiles
        with tempfile.TemporaryDirectory() as folder:
            matrix.save(Path(folder) / "distances.npz")
            (Path(folder) / "rules.toml").write_text(as_toml(table))
            line = f"search --constraints rules.toml --per-phase {per_phase} --seed {options.seed}"
            found, times = run_command(line, folder)
        order = Order(found["phases"])
        row = {"classes": len(matrix.classes), "a phase": per_phase, "rules": count}
        row["shuffles"] = rank_among_random(order, matrix, constraints=table).mean
        rows.append(row | {"global": found["score"]["value"], "no rules": free.score.value} | times)
        label = f"{row['classes']} classes, {per_phase} a phase"
        targets[f"{label}: obeys"] = not as_constraints(table).broken_by(order)
        targets[f"{label}: within {allowed} s"] = times["seconds"] <= allowed
    return rows, targets


def refusals(options):
    names = [str(number) for number in range(1_000)]
    hidden = planted_rules(names[:990], 10, 196, options.seed)
    hidden["together"].append(["990", "991"])
    hidden["apart"].append(["990", "992"])
    hidden["pins"] |= {"991": 3, "992": 3}
    rows = []
    for label, count, table in (
        ("4 conflicting rules among 200", 1_000, hidden),
        ("31 groups of 3", 100, {"together": np.arange(93).reshape(-1, 3)}),
        ("201 groups of 4", 1_000, {"together": np.arange(804).reshape(-1, 4)}),
        ("11 classes pairwise apart", 100, {"apart": list(combinations(range(11), 2))}),
    ):
        start, used, message = time.perf_counter(), time.process_time(), ""
        try:
            OrderSpace(names[:count], (10,) * (count // 10), table)
        except InputError as error:
            message = str(error)
        row = {
            "rules, for phases of 10": label,
            "classes": count,
            "refused": "obeys all" in message,
        }
        rows.append(
            row | {"seconds": time.perf_counter() - start, "CPU s": time.process_time() - used}
        )
    return rows, {"refused within 10 s": all(r["refused"] and r["seconds"] <= 10 for r in rows)}


def by_rejection(sizes, count, random):
    """Exactly uniform phases of the first 11 classes: draw their places, and keep what is legal."""
    kept, phase_at = [], np.repeat(np.arange(len(sizes), dtype=np.int8), sizes)
    while len(kept) < count:
        places = random.integers(len(phase_at), size=(11, 500_000), dtype=np.uint8)
        p = phase_at[places]
        legal = (p[0] == p[1]) & (p[1] == p[2]) & (p[3] == p[4]) & (p[8] < p[3]) & (p[9] < p[10])
        legal &= (p[0] != p[5]) & (p[0] != p[6]) & (p[5] != p[6]) & (p[6] != p[7]) & (p[5] < 3)
        kept += [phase_at[drawn] for drawn in places.T[legal] if len(set(drawn)) == len(drawn)]
    return np.array(kept[:count])


def uniform(options):
    """Each ruled class's phase in first shuffles, against exactly uniform ones."""
    table = {
        "together": [[0, 1, 2], [3, 4]],
        "apart": [[0, 5, 6], [6, 7]],
        "before": [[8, 3], [9, 10]],
        "pins": {5: [1, 3]},
    }
    space = OrderSpace([str(number) for number in range(100)], (50, 10, 10, 10, 10, 10), table)
    exact = by_rejection(space.sizes, 3_000, np.random.default_rng(options.seed))
    walked = np.concatenate([space.shuffles(1, options.seed + k) for k in range(len(exact))])
    rows = []
    for row in space.ruled:
        counts = np.array([np.bincount(drawn[:, row], minlength=6) for drawn in (exact, walked)])
        rows.append(
            {"class": int(row), "p": chi2_contingency(counts[:, counts.any(axis=0)]).pvalue}
        )
        rows[-1]["largest difference %"] = 100 * abs(counts[0] - counts[1]).max() / len(exact)
    return rows, {"no class differs, at 5% over all": min(r["p"] for r in rows) > 0.05 / len(rows)}


def mixing(options):
    """Where no exact sample can be had: does a shuffle recall the walk's start, or the last one?"""
    rows = []
    for count, per_phase, rules, draws in ((100, 10, 30, 10_000), (1_000, 10, 200, 1_000)):
        names = [str(number) for number in range(count)]
        table = planted_rules(names, per_phase, rules, options.seed)
        space = OrderSpace(names, (per_phase,) * (count // per_phase), table)
        firsts = [space.shuffles(1, options.seed + 1 + k)[0] for k in range(draws // 20)]
        used = time.process_time()
        drawn = space.shuffles(draws, options.seed)[:, space.ruled]
        row = {"classes": count, "rules": rules, "shuffles": draws}
        row["CPU s"] = time.process_time() - used
        moving = drawn[:, drawn.std(axis=0) > 0]
        scaled = (moving - moving.mean(axis=0)) / moving.std(axis=0)
        recall = (scaled[1:] * scaled[:-1]).mean(axis=0)
        row |= {"median correlation": np.median(recall), "largest": recall.max()}
        # The walk starts with the ruled classes as early as they can be.
        earliness = np.array(firsts)[:, space.ruled].mean(axis=1)
        rows.append(row | {"p, first against later": kstest(earliness, drawn.mean(axis=1)).pvalue})
    return rows, {"the start is forgotten": all(r["p, first against later"] > 0.01 for r in rows)}


PARTS = {"search": search, "refusals": refusals, "uniform": uniform, "mixing": mixing}

if __name__ == "__main__":
    run_parts("constraints", __doc__, PARTS)
