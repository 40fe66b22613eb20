"""A user's program with a known answer:  planted_script.py KIND IDS SIZES SEED SPLIT RESULT

It logs each call in calls.txt. faults.json may list calls that "fail", a call that is to "kill" the
process whose id is in pid.txt, and seeds that always fail.
"""

import json
import os
import random
import sys
from pathlib import Path

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]
EASE = dict(zip(CLASSES, [92, 86, 80, 74, 68, 62], strict=True))
HARM = {("bee", "eel"): 30, ("dog", "ant"): 20}  # lost by the first once the second comes after it
VAL_BONUS = 4


def result(kind, phases, seed, split, noise=0.3):
    """`planted` has easy classes and harmful pairs, and `curve` is that with no `per_class`.
    `steady` has no harmful pairs, `blind` ignores the order, and `constant` the seed too."""
    luck = random.Random(f"{kind} {seed} {split}")
    arrival = {name: number for number, phase in enumerate(phases) for name in phase}
    whole_run = luck.gauss(0, noise)

    def accuracy(name, now):
        if kind == "constant":
            return 70
        value = whole_run + luck.gauss(0, noise) + VAL_BONUS * (split == "val") - 2 * now
        if kind == "blind":
            return 70 + value
        if kind == "steady":
            return EASE[name] + value - 5
        rivals = [rival for rival in arrival if arrival[name] < arrival[rival] <= now]
        return EASE[name] + value - sum(HARM.get((name, rival), 0) for rival in rivals)

    per_class = [
        {name: accuracy(name, now) for name in sorted(arrival) if arrival[name] <= now}
        for now in range(len(phases))
    ]
    curve = {"accuracy": [sum(row.values()) / len(row) for row in per_class]}
    return curve if kind == "curve" else curve | {"per_class": per_class}


def main(kind, ids, sizes, seed, split, out):
    with Path("calls.txt").open("a") as calls:
        calls.write(f"{kind} {ids} {seed} {split}\n")
    call = len(Path("calls.txt").read_text().splitlines())
    faults = json.loads(Path("faults.json").read_text()) if Path("faults.json").exists() else {}
    if call == faults.get("kill"):
        os.kill(int(Path("pid.txt").read_text()), 9)
    if call in [*faults.get("fail", []), faults.get("kill")] or seed in faults.get("seeds", []):
        sys.exit("out of memory")
    names = iter(CLASSES[int(label)] for label in ids.split(","))
    phases = [[next(names) for _ in range(int(size))] for size in sizes.split(",")]
    Path(out).write_text(json.dumps(result(kind, phases, seed, split)))


if __name__ == "__main__":
    main(*sys.argv[1:])
