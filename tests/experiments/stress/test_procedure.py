"""The search, the confirmation and the verdict, on planted learners whose runs stay in memory."""

from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from orders.order_helpers import cut
from planted_script import CLASSES, result
from scipy import stats

from classorder import Constraints, InputError
from classorder.experiments.journal import Journal
from classorder.experiments.stress.procedure import Budget, Procedure
from classorder.experiments.stress.rounds import Comparison, LearnerUnderTest, Seeds, tasks_of
from classorder.experiments.stress.stress_record import StressRecord
from classorder.learners.learner import Identity, Learner
from classorder.learners.outcome import Outcome
from classorder.measures import forgetting
from classorder.results.intervals import Sample, difference_interval
from classorder.results.verdict import level_of
from classorder.surrogate.interface import FittedSurrogate
from classorder.surrogate.question import Question

SIZES = (2, 2, 2)


@pytest.fixture
def rough_fits(monkeypatch):
    """For what must hold whichever orders the model chooses."""
    monkeypatch.setattr("classorder.surrogate.fitted.rivalry.STEPS", 6)
    monkeypatch.setattr("classorder.surrogate.fitted.target.JUDGED_CLASSES", 1)


def outcome_of(kind, phases, seed=0, split="test", noise=0.3):
    content = result(kind, phases, seed, split, noise)
    if rows := content.get("per_class"):
        by_phase = [
            [np.mean([row[name] for name in phase]) for phase in phases[: now + 1]]
            for now, row in enumerate(rows)
        ]
        content["forgetting"] = forgetting(by_phase)
    return Outcome(phases=phases, **content)


@dataclass(frozen=True)
class Planted(Learner):
    kind: str
    code: str = "first"

    def identity(self, trial):
        phases = [list(phase) for phase in trial.order.phases]
        names = {"method": self.kind, "data": "none", "code": {"planted.py": self.code}}
        return Identity(seed=trial.seed, split=trial.split, phases=phases, **names)

    def run(self, trial, folder, device, shared):
        raise NotImplementedError


class Bench:
    """It completes a procedure's runs in memory."""

    def __init__(self, fails=lambda trial: False):
        self.journal, self.record, self.fails = Journal(Path("nowhere")), StressRecord(), fails
        self.outcomes, self.trained = {}, []

    def complete(self, tasks):
        for task in tasks[::-1]:  # they need not end in their turn
            if task.name not in self.outcomes:
                self.trained.append(trial := task.trial)
                if not self.fails(trial):
                    given = task.learner.kind, trial.order.phases, trial.seed, trial.split
                    self.outcomes[task.name] = outcome_of(*given)
            task.outcome = self.outcomes.get(task.name)
            task.error = None if task.outcome else "out of memory"

    def stress(self, kind, baseline=None, measure="average_accuracy", rules=None, **budget):
        learner = kind if isinstance(kind, Learner) else Planted(kind)
        subject = LearnerUnderTest("own", learner, baseline, baseline and Planted(baseline))
        question = Question(None, tuple(CLASSES), SIZES, measure, rules, bool(baseline))

        def find(trial, order, shuffle):
            tasks = [self.journal.task(*one, trial, order) for one in subject.learners.items()]
            for task in tasks:
                task.outcome = self.outcomes.get(task.name)
            return Comparison(trial, shuffle, tasks)

        budget = Budget(**budget)
        surrogate = FittedSurrogate(question, Seeds(budget.seed).draw("model"))
        procedure = Procedure(question, subject, find, budget, self.record, surrogate)
        for batch in procedure.batches():
            self.complete(tasks_of(batch))
        return procedure.finding()


def truth(kind, measure="average_accuracy"):
    """The measure on all 90 orders, without noise."""
    orders = {tuple(tuple(sorted(p)) for p in cut(one, SIZES)) for one in permutations(CLASSES)}
    return {phases: getattr(outcome_of(kind, phases, noise=0), measure) for phases in orders}


def figures(finding):
    intervals = [finding.interval(group) for group in finding.groups]
    return [finding.worst.order, finding.best.order, *intervals, finding.spread, finding.verdict]


def test_most_of_a_planted_range_is_found_in_17_runs():
    bench, values = Bench(), truth("planted")
    found = bench.stress("planted")
    assert [trial.split for trial in bench.trained] == ["val"] * 8 + ["test"] * 9
    worst, best = values[found.worst.order.phases], values[found.best.order.phases]
    assert best - worst >= 0.8 * (max(values.values()) - min(values.values()))
    # Validation accuracy is four points higher, and must not reach a claim.
    assert found.interval(found.worst).mean == pytest.approx(worst, abs=0.6)
    assert found.spread.mean == pytest.approx(best - worst, abs=0.9)
    assert found.verdict == "matters"


def test_a_learner_that_ignores_the_order_seldom_matters(rough_fits):
    verdicts = [Bench().stress("blind", runs=2, seed=seed).verdict for seed in range(120)]
    assert set(verdicts) <= {"matters", "reversed", "not-shown"}
    assert verdicts.count("matters") + verdicts.count("reversed") <= 0.05 * len(verdicts)


def test_many_looks_together_claim_falsely_in_at_most_5_percent():
    worst, best = np.random.default_rng(0).normal(size=(2, 1000, 48))

    def rate(level_at):
        looks = list(enumerate([3, 6, 12, 24, 48], 1))
        return np.mean(
            [
                any(
                    difference_interval(Sample(a[:n]), Sample(b[:n]), level_at(k)).low > 0
                    for k, n in looks
                )
                for a, b in zip(best, worst, strict=True)
            ]
        )

    assert rate(level_of) <= 0.05 < rate(lambda look: 0.95)


def test_the_spread_has_welchs_interval():
    found = Bench().stress("planted", runs=2, confirm=4)
    best, worst = found.values(found.best), found.values(found.worst)
    expected = stats.ttest_ind(best, worst, equal_var=False).confidence_interval(0.95)
    assert (found.spread.low, found.spread.high) == pytest.approx(expected)


def test_no_seed_of_any_search_confirms_and_no_two_runs_share_one(rough_fits):
    bench = Bench(fails=lambda trial: trial.split == "val" and trial.seed % 3 == 0)
    for seed in range(3):
        found = bench.stress("planted", runs=5, confirm=20, seed=seed)
        assert len({run.trial.seed for run in found.runs}) == 60
    searched, confirmed = ({t.seed for t in bench.trained if t.split == s} for s in ("val", "test"))
    assert len(searched) > 15 and not searched & confirmed
    seeds = Seeds(0)  # enough for their hashes to collide
    assert (
        len({make(k) for k in range(4000) for make in (seeds.to_search, seeds.to_confirm)}) == 8000
    )


def test_a_larger_budget_repeats_no_run_and_ends_as_if_asked_for_at_once(rough_fits):
    bench = Bench()
    for runs in (3, 5):
        bench.stress("planted", runs=runs)
    extended, direct = (
        bench.stress("planted", runs=7, confirm=4),
        Bench().stress("planted", runs=7, confirm=4),
    )
    assert sum(trial.split == "val" for trial in bench.trained) == 7
    assert len(set(bench.trained)) == len(bench.trained)
    assert [run.trial for run in extended.runs] == [run.trial for run in direct.runs]


def test_each_new_confirmation_is_a_look_with_a_wider_interval(rough_fits):
    bench = Bench()

    def level(kind="planted", **options):
        return bench.stress(kind, runs=2, **options).level

    assert [level(), level(), level(shuffles=5)] == [0.95] * 3
    assert [level(confirm=4), level(seed=1), level(confirm=4), level()] == [
        0.975,
        0.9875,
        0.975,
        0.95,
    ]
    assert level(measure="final_accuracy") == level(Planted("planted", "edited")) == 0.95
    later, first = (
        bench.stress("planted", runs=2, confirm=4),
        Bench().stress("planted", runs=2, confirm=4),
    )
    assert later.spread.mean == first.spread.mean and later.spread.low < first.spread.low


def test_a_failed_search_run_is_replaced_and_not_tried_again():
    bench = Bench()
    bench.fails = lambda trial: len(bench.trained) in (2, 6)
    found = bench.stress("planted", runs=6)
    assert (len(found.searched.runs), len(bench.trained), found.verdict) == (6, 17, "matters")
    assert figures(bench.stress("planted", runs=6)) == figures(found)
    assert len(bench.trained) == 17


def test_a_learner_that_always_fails_is_given_up():
    bench = Bench(fails=lambda trial: True)
    with pytest.raises(InputError, match=r"runs of one round failed.*out of memory"):
        bench.stress("planted")
    assert len(bench.trained) < 12


def test_a_failed_confirmation_withholds_the_verdict_until_it_is_made_up():
    bench = Bench()
    bench.fails = lambda trial: len(bench.trained) == 3  # a shuffle, since the last begins
    withheld = bench.stress("planted", runs=2)
    assert figures(withheld)[2:] == [None] * 5 and len(withheld.errors) == 1
    assert figures(bench.stress("planted", runs=2)) == figures(Bench().stress("planted", runs=2))
    assert len(bench.trained) == 12


def test_the_worst_order_forgets_most_and_the_spread_is_positive():
    found = Bench().stress("planted", measure="forgetting")
    assert found.interval(found.worst).mean > found.interval(found.best).mean + 3
    assert found.spread.low > 3 and found.verdict == "matters"
    with pytest.raises(InputError, match="each class's accuracy"):
        Bench().stress("curve", measure="forgetting")


def test_with_a_baseline_the_worst_order_has_the_least_gain():
    own, base = truth("planted"), truth("steady")
    gains = {phases: own[phases] - base[phases] for phases in own}
    found = Bench().stress("planted", baseline="steady")
    worst, best = gains[found.worst.order.phases], gains[found.best.order.phases]
    assert best - worst >= 0.6 * (max(gains.values()) - min(gains.values()))
    assert found.interval(found.worst).mean == pytest.approx(worst, abs=0.8)
    assert all(len({task.trial for task in run.tasks}) == 1 for run in found.runs)


@pytest.mark.parametrize(
    ("own", "baseline", "measure", "left"),
    [
        ("steady", "blind", "final_accuracy", True),
        ("blind", "steady", "final_accuracy", False),
        ("constant", "steady", "forgetting", True),  # it forgets less, which is a gain
        ("steady", "constant", "forgetting", False),
    ],
)
def test_a_gain_is_left_only_where_the_learner_is_better(own, baseline, measure, left):
    found = Bench().stress(own, baseline=baseline, measure=measure, runs=2)
    assert found.gain_left is left
    assert (found.interval(found.worst).mean > 0) is left


def test_a_constant_learner_is_identical_on_every_order():
    found = Bench().stress("constant", runs=5)
    assert (found.verdict, found.spread.high, found.ease) == ("identical", 0, 0)


def test_every_trained_order_obeys_the_constraints(rough_fits):
    rules = Constraints(together=[["ant", "fox"]], before=[["cat", "dog"]])
    bench = Bench()
    bench.fails = lambda trial: len(bench.trained) == 1
    bench.stress("planted", rules=rules, runs=6, shuffles=10)
    assert not any(rules.broken_by(trial.order) for trial in bench.trained)
