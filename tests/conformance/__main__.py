"""The command line. tools/commands/conformance.sh has its help."""

import argparse
import faulthandler
import random
import re
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch

from tools import reference

from . import speed
from .cases import cases_of
from .differences import is_deliberate, undocumented
from .judging import Trial
from .spelling import translate
from .table import Sample
from .worker import Refusal, Worker, WorkerDiedError

COLUMNS = ["cases", "refused", "gradients", "second", "deliberate", "mismatches"]
# The functions of ops/ that compute nothing. Other tests cover them.
NOT_OPS = {"call", "default_generator", "from_span", "manual_seed", "register_kernel", "tensor"}
# PyTorch has none of these formats. tests/interop compares them with GGUF's own code.
NOT_OPS |= {"quantize", "dequantize", "packed_bytes", "from_packed_bytes"}
NOT_OPS |= {"quantization_named", "quantization_of", "to_string"}


# PyTorch lacks a derivative of these. Finite differences check Keen's.
NO_DERIVATIVE = "floor_divide|hardsigmoid"


def ops_without_samples(samples: Sequence[Sample]) -> set[str]:
    named = {word for sample in samples for word in re.findall(r"\w+", sample.source)}
    named |= {sample.op + end for sample in samples if sample.source for end in ["", "_"]}
    return reference.op_names() - NOT_OPS - named


def start_workers(command: Sequence[str]) -> list[Worker]:
    """One for each instruction set that the processor has."""
    workers = [Worker(command)]
    for isa in ["avx2", "baseline"]:
        worker = Worker(command, isa)
        if any(worker.isa == other.isa for other in workers):
            worker.close()
        else:
            workers.append(worker)
    return workers


def why_void(trial: Trial) -> str | None:
    """The first case is the sample as written. What PyTorch cannot do of it shows nothing."""
    if isinstance(trial.expected, Refusal):
        return f"is itself refused: {trial.expected.message}"
    has_gradients = trial.variables > 0 and trial.expected[0].is_floating_point()
    is_known = re.search(NO_DERIVATIVE, trial.sample.source)
    if has_gradients and trial.orders_compared < trial.order and not is_known:
        return f"has no derivative of the order {trial.orders_compared + 1} in PyTorch"
    return None


def check(workers: Sequence[Worker], sample: Sample, share: float, seed: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    chance = random.Random(f"{seed} {sample.source}")
    for number, case in enumerate(cases_of(sample)):
        if number > 0 and chance.random() >= share:
            continue
        try:
            trial = Trial(workers[0], sample, case, seed)
            findings = [(w.isa, finding) for w in workers for finding in trial.findings(w)]
        except Exception as error:
            error.add_note(f"in {translate(sample.source)} with {case}")
            raise
        wrong = [(isa, finding) for isa, finding in findings if not is_deliberate(finding)]
        for isa, finding in wrong[:1]:
            shapes = [list(x.shape) for x in trial.inputs]
            print(f"MISMATCH {translate(sample.source)} | {case} {shapes} on {isa}", end=" | ")
            print(f"{finding.what}: {finding.detail}", flush=True)
        is_void = number == 0 and (reason := why_void(trial)) is not None
        if is_void:
            print(f"MISMATCH {translate(sample.source)} | {reason}")
        counts.update(
            cases=1,
            refused=isinstance(trial.expected, Refusal) and not findings,
            gradients=trial.orders_compared >= 1,
            second=trial.orders_compared == 2,
            deliberate=bool(findings) and not wrong,
            mismatches=bool(wrong) or is_void,
        )
    return counts


def compare(workers: Sequence[Worker], samples: Sequence[Sample], share: float, seed: int) -> bool:
    by_op: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        by_op[sample.op].update(check(workers, sample, share, seed))
    total = sum(by_op.values(), Counter[str]())
    print(f"{'op':34}" + "".join(f"{column:>11}" for column in COLUMNS))
    for op, counts in [*sorted(by_op.items()), (f"all {len(by_op)}", total)]:
        print(f"{op:34}" + "".join(f"{counts[column]:11d}" for column in COLUMNS))
    sets = ", ".join(worker.isa for worker in workers)
    print(f"{total['mismatches']} mismatches with PyTorch {torch.__version__} on {sets}")
    return total["mismatches"] == 0


def main() -> int:
    parser = argparse.ArgumentParser("./run conformance", add_help=False)
    parser.add_argument("--worker", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--filter", type=re.compile, default=re.compile(""))
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plant", metavar="OP")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--backward", action="store_true")
    parser.add_argument(
        "--dtype", default="float32", choices=["float32", "float64", "bfloat16", "float16"]
    )
    options = parser.parse_args()
    if missing := undocumented():
        parser.error(f"docs/differences.md has no row for {sorted(missing)}")
    warnings.simplefilter("ignore")
    # PyTorch does not survive every bad input.
    faulthandler.enable()

    command = [options.worker] + ([options.plant] if options.plant else [])
    workers = [Worker(command)] if options.speed else start_workers(command)
    if missing := ops_without_samples(workers[0].samples):
        parser.error(f"no sample compares {sorted(missing)} with PyTorch")
    samples = [s for s in workers[0].samples if s.source and options.filter.search(s.op)]
    if not samples:
        parser.error(f"no op matches {options.filter.pattern}")
    if options.speed:
        passed = speed.run(workers[0], samples, getattr(torch, options.dtype), options.backward)
    else:
        passed = compare(workers, samples, options.share, options.seed)
    for worker in workers:
        worker.close()
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except WorkerDiedError as died:
        sys.exit(" ".join(["conformance:", str(died), *getattr(died, "__notes__", [])]))
