"""`python -m gmat_worker`, but with faults on demand. Files in the folder `$RIG` say what befalls a job.

hold: it waits, reporting progress, and writes its process id to `held`. die: its process is killed.
exhaust: it asks torch for more memory than any machine has.
hold-shards: each shard of a scoring, which has 30 rows, writes its process id to `shard-FIRST_ROW` and waits.
"""

import os
import signal
import time
from pathlib import Path

import torch

from gmat import GMAT
from gmat.records import Step
from gmat_worker import pieces, scoring, shards
from gmat_worker.__main__ import main

RIG = Path(os.environ["RIG"])


def rigged(learn):
    def run(self, data, *, progress):
        if (RIG / "die").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (RIG / "exhaust").exists():
            torch.empty(2**55)
        if (RIG / "hold").exists():
            (RIG / "holding").write_text(str(os.getpid()))
            (RIG / "holding").rename(RIG / "held")
        while (RIG / "hold").exists():
            progress(Step(fraction=0.25, stage="held by the rig"))
            time.sleep(0.02)
        return learn(self, data, progress=progress)

    return run


@shards.kind
def score(lease, learner, plan):
    if (RIG / "hold-shards").exists():
        (draft := RIG / str(os.getpid())).write_text(str(os.getpid()))
        draft.rename(RIG / f"shard-{plan.pieces[0].start}")
    while (RIG / "hold-shards").exists():
        time.sleep(0.02)
    return scoring.score(lease, learner, plan)


pieces.ROWS = 30
GMAT.fit, GMAT.partial_fit = rigged(GMAT.fit), rigged(GMAT.partial_fit)
main()
