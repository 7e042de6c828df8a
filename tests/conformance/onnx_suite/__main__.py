"""The command line. tools/commands/conformance.sh has its help."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from . import exports, imports
from .worker import RefusedError, Worker, WrongError

LEAST_NODE_TESTS = 1000
LEAST_PUBLIC_OPS = 200
TABLE = Path(__file__).parents[3] / "docs" / "onnx-ops.md"


def run_cases(part: str, cases: exports.Cases, options: argparse.Namespace) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, run in cases:
        if not options.filter.search(name):
            continue
        try:
            counts[run()] += 1
        except RefusedError as refusal:
            counts["refused"] += 1
            if options.verbose or part in ["networks", "models"]:
                print(f"refused {name}: {refusal}")
        except WrongError as error:
            counts["wrong"] += 1
            print(f"WRONG {name}: {error}", flush=True)
    outcomes = "; ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    print(f"{part}: {outcomes or 'no case matches'}")
    return counts


def run_part(part: str, worker: Worker, options: argparse.Namespace) -> bool:
    is_whole = not options.filter.pattern
    if part == "table":
        return not worker.ask("table", TABLE)
    if part in ["nodes", "opsets"]:
        cases_of = imports.node_cases if part == "nodes" else imports.opset_cases
        counts = run_cases(part, cases_of(worker), options)
        passed = sum(count for outcome, count in counts.items() if outcome.startswith("passed"))
        return counts["wrong"] == 0 and passed >= (LEAST_NODE_TESTS if is_whole else 1)
    if part == "samples":
        samples = exports.Samples(worker, options.opset)
        counts = run_cases(part, samples.cases(), options)
        ops = samples.report(options.verbose)
        return counts["wrong"] == 0 and ops >= (LEAST_PUBLIC_OPS if is_whole else 1)
    if part == "networks":
        cases = exports.network_cases(worker, options.opset)
    else:
        cases = imports.model_cases(worker, Path(options.models))
    return set(run_cases(part, cases, options)) == {"passed"}


def main() -> int:
    parser = argparse.ArgumentParser("./run conformance --onnx", add_help=False)
    parser.add_argument("--worker", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", default="", help=argparse.SUPPRESS)
    parser.add_argument("--filter", type=re.compile, default=re.compile(""))
    parser.add_argument("--opset", type=int, default=20)
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("parts", nargs="*", metavar="PART")
    options = parser.parse_args()
    usual = ["nodes", "opsets", "samples", "networks"]
    if unknown := set(options.parts) - {*usual, "models", "table"}:
        parser.error(f"there is no part {sorted(unknown)[0]}")
    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(options.worker, Path(folder))
        passed = [run_part(part, worker, options) for part in options.parts or usual]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
