from pathlib import Path

from classorder import Order
from classorder.learners.learner import Trial
from classorder.learners.trained import Trained
from classorder.runs.journal import Journal
from classorder.runs.queue import open_queue


def test_the_queue_takes_jobs_while_it_yields_and_gives_each_once(workspace):
    learner = Trained(method="finetune", dataset="toy.npz", settings={"epochs": 1})
    journal, order = Journal(Path("home")), Order([["ant"], ["bee"]])
    jobs = [journal.job(learner, Trial(order, seed), str(seed)) for seed in range(3)]
    ended = []
    with open_queue(device="cpu") as queue:
        for job in (jobs[0], jobs[1], jobs[0]):
            queue.put(job)
        for job, error in queue:
            ended.append((job.title, error, job.finished))
            if job is jobs[0]:
                queue.put(jobs[2])
    assert ended == [(title, None, True) for title in "012"]
