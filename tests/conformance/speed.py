"""Times each sample on both sides at a million elements."""

import math
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import oracle
from .cases import Case
from .differences import is_deliberate
from .judging import Trial
from .spelling import function_of, translate
from .table import Sample
from .worker import Refusal, Worker

ELEMENTS = 1_000_000
LEAST_RATIO = 0.5
TURN = 0.015
# After which the other side's threads have stopped spinning.
PAUSE = 0.012


def least_time(call: Callable[[], object]) -> float:
    least, calls = math.inf, 0
    end = time.perf_counter() + TURN
    while calls < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        least = min(least, time.perf_counter() - start)
        calls += 1
    return least


def peer_call(sample: Sample, given: Sequence[Tensor], backward: bool) -> Callable[[], object]:
    inputs = [x.clone() for x in given]
    function = function_of(sample.source, len(inputs))
    if not backward:
        return lambda: function(inputs)
    variables = oracle.variables_of(sample, inputs)
    upstream = oracle.wave_like(function(inputs))
    return lambda: oracle.gradients_of([function(inputs)], [upstream], variables, False)


def measure(worker: Worker, trial: Trial, backward: bool) -> tuple[float, float]:
    """Keen's least time and the peer's, over turns. A sample near the mark gets more of them."""
    worker.load(trial.sample, trial.inputs, int(backward))
    call = peer_call(trial.sample, trial.inputs, backward)
    ours = theirs = math.inf
    for turn in range(12):
        if turn >= 2 and theirs / ours > 1.6 * LEAST_RATIO:
            break
        time.sleep(PAUSE)
        ours = min(ours, worker.time(TURN))
        time.sleep(PAUSE)
        with torch.inference_mode(not backward):
            theirs = min(theirs, least_time(call))
    return ours, theirs


def run(worker: Worker, samples: Sequence[Sample], dtype: torch.dtype, backward: bool) -> bool:
    rows = []
    for sample in samples:
        size = sample.size_for(ELEMENTS)
        case = Case("timed", dtype, size, size, highest_order=int(backward))
        trial = Trial(worker, sample, case, 0)
        if isinstance(trial.expected, Refusal) or (backward and trial.orders_compared == 0):
            continue
        findings = trial.findings(worker)
        if any(each.what == "refuses" for each in findings):
            continue
        ours, theirs = measure(worker, trial, backward)
        shapes = " ".join(str(list(x.shape)).replace(" ", "") for x in trial.inputs)
        notes = "".join(f"  DIFFERS: {f.detail}" for f in findings if not is_deliberate(f))
        rows.append((theirs / ours, ours, theirs, f"{translate(sample.source)}  {shapes}{notes}"))

    print(f"{'ratio':>7} {'Keen, us':>10} {'peer, us':>10}  call and inputs")
    for ratio, ours, theirs, text in sorted(rows, reverse=True):
        print(f"{ratio:7.2f} {ours * 1e6:10.1f} {theirs * 1e6:10.1f}  {text}")
    slow = sum(row[0] < LEAST_RATIO for row in rows)
    differing = sum("DIFFERS" in row[3] for row in rows)
    median = sorted(rows)[len(rows) // 2][0] if rows else math.nan
    print(
        f"{len(rows)} samples on {worker.isa} and {torch.get_num_threads()} threads: "
        f"the median ratio is {median:.2f}, {slow} are below {LEAST_RATIO}, {differing} differ"
    )
    return bool(rows) and slow == 0 and differing == 0
