"""What the tests of checkpoints and executors share."""

import hashlib
import json

import numpy as np
import pytest

import shtarkov
from shtarkov._run.shards import Job

RNG = np.random.default_rng(0)
CALLS = {
    "enumerate": dict(X=RNG.normal(size=(24, 3)), epsilon=0.5, method="enumerate"),
    "sample": dict(X=RNG.normal(size=(200, 8)), epsilon=0.5, method="sample", tol=0.004, rng=1),
}
SMALL = RNG.normal(size=(15, 2))


class Watch:
    """Counts the shards that are computed, and presses Ctrl-C after `limit` of them."""

    def __init__(self, monkeypatch):
        self.shards, self.limit = 0, np.inf
        run = Job.run

        def counted(job, first, count, threads):
            if self.shards >= self.limit:
                self.limit = np.inf
                raise KeyboardInterrupt
            self.shards += count
            return run(job, first, count, threads)

        monkeypatch.setattr(Job, "run", counted)


def header(path):
    return json.loads(path.read_bytes().split(b"\n")[1])


def shards_saved(path):
    return sum(stage["done"] for stage in header(path)["stages"]) if path.exists() else 0


def rewrite(path, old, new):
    content = path.read_bytes()[:-32].replace(old, new, 1)
    path.write_bytes(content + hashlib.sha256(content).digest())


def assert_refused(path, cause, X=SMALL, epsilon=0.5, **options):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        shtarkov.regret(X, epsilon, checkpoint=path, **options)
    assert path.read_bytes() == before and [*path.parent.iterdir()] == [path]
