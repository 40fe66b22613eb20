"""Write the tutorial's logs again, with PyCIL's own iCaRL and DER on scikit-learn's digits.

    python make_logs.py PYCIL    # a checkout; the logs here are from commit f3509b8

PyCIL gets the digits, a small network, a short schedule and a seed for torch. Its methods and its
logging are unchanged.
"""

import contextlib
import logging
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import ToTensor

import classorder
from classorder.datasets.load import load_dataset

HERE = Path(__file__).resolve().parent
METHODS = ("icarl", "der")
CONFIG = {"prefix": "tutorial", "dataset": "digits", "memory_size": 200, "fixed_memory": False}
CONFIG |= {"init_cls": 2, "increment": 2, "convnet_type": "mlp", "device": [-1]}
SCHEDULE = {"init_epoch": 4, "init_milestones": [3], "init_lr": 0.03, "batch_size": 32}
SCHEDULE |= {"epochs": 4, "milestones": [3], "lrate": 0.03}


class Digits:
    use_path, train_trsf, test_trsf, common_trsf = False, (), (), (ToTensor(),)

    def __init__(self, class_order):
        self.class_order = class_order

    def download_data(self):
        data = load_dataset("digits")
        self.train_data, self.train_targets = data.train.inputs, data.train.labels
        self.test_data, self.test_targets = data.test.inputs, data.test.labels


class Mlp(nn.Sequential):
    out_dim = 64

    def __init__(self, *_):
        super().__init__(nn.Flatten(), nn.LazyLinear(self.out_dim), nn.Tanh())
        self(torch.zeros(1, 3, *load_dataset("digits").train.inputs.shape[1:3]))

    def forward(self, images):
        return {"features": super().forward(images)}


def adapt_pycil():
    import_module("utils.inc_net").get_convnet = Mlp
    for name in ("base", *METHODS):
        module = import_module(f"models.{name}")
        module.DataLoader = lambda *data, **more: DataLoader(*data, **more | {"num_workers": 0})
        vars(module).update(SCHEDULE)
    # The first task has two classes, and so no top five.
    learner = import_module("models.base").BaseLearner
    learner.topk, evaluate = property(lambda _: 1, lambda *_: None), learner._evaluate
    learner._evaluate = lambda *arguments: evaluate(*arguments) | {"top5": float("nan")}


def train(method, seed, class_order, folder):
    """Without `class_order`, PyCIL shuffles by the seed."""
    trainer = import_module("trainer")
    trainer._set_random = lambda: torch.manual_seed(seed)  # as an export's comment asks
    import_module("utils.data_manager")._get_idata = lambda _: Digits(class_order)
    config = {"config": f"exps/{method}.json", **CONFIG, "model_name": method}
    logging.root.handlers.clear()
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        trainer.train(config | {"shuffle": class_order is None, "seed": [seed]})
        [log] = Path("logs").rglob("*.log")
        (HERE / folder).mkdir(exist_ok=True)
        shutil.copy(log, HERE / folder / f"{method}-{seed}.log")


if __name__ == "__main__":
    sys.path.insert(0, str(Path(sys.argv[1]).resolve()))
    adapt_pycil()
    for method in METHODS:
        train(method, 1993, None, "logs")
        for seed, order in enumerate(classorder.standard_orders("digits").values()):
            train(method, seed, list(order.ids()), "new-logs")
