"""Logs in the frameworks' formats, with numbers that a test chooses."""

from pathlib import Path

import numpy as np

REAL = Path(__file__).parent / "fixtures" / "logs"


def write(path, lines):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def shuffled(seed, count=10):
    return np.random.RandomState(seed).permutation(count).tolist()


def pycil(method, seed, level, *, done=5, nme=False, ids=None, day=1, loss=0.5, **settings):
    """One start on CIFAR-10 in phases of 2. It loses 10 points and takes an hour with each."""
    settings = {"dataset": "cifar10", "shuffle": True, "init_cls": 2, "increment": 2} | settings
    epochs, step = settings.pop("trained", 200), settings["increment"]
    settings = {"config": f"exps/{method}.json", "model_name": method, **settings, "seed": seed}
    ids = ids or (shuffled(seed) if settings["shuffle"] else list(range(10)))
    said = [(0, "trainer", f"{key}: {value}") for key, value in settings.items()]
    said.append((0, "data_manager", ids))
    for phase in range(done):
        said.append((phase, "trainer", "All params: 464154"))
        said.append((phase, method, f"Learning on {step * phase}-{step * phase + step}"))
        said.append((phase, method, f"Task {phase}, Epoch {epochs}/{epochs} => Loss {loss}, x 1"))
        for name, first in [("CNN", level), ("NME", level + 4)][: 1 + nme]:
            curve = [f"np.float64({first - 10.0 * k})" for k in range(phase + 1)]
            groups = f"{{'total': {curve[-1]}, '00-09': {curve[-1]}, 'old': 0}}"
            said.append((phase + 1, "trainer", f"{name}: {groups}"))
            said.append((phase + 1, "trainer", f"{name} top1 curve: [{', '.join(curve)}]"))
    return [f"2030-01-{day:02} {t:02}:00:00,000 [{file}.py] => {text}" for t, file, text in said]


def mammoth(matrix, **settings):
    settings = {"dataset": "seq-cifar10", "model": "er", "seed": 0, "lr": 0.1} | settings
    cells = [f"{key!r}: {value!r}" for key, value in settings.items()]
    for t, row in enumerate(matrix, 1):
        cells.append(f"'accmean_task{t}': np.float64({np.mean(row)})")
        cells += [f"'accuracy_{j}_task{t}': {float(value)}" for j, value in enumerate(row, 1)]
    return "{'device': device(type='cpu'), " + ", ".join(cells) + "}"
