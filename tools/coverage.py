"""usage: coverage.py GCOV FOLDER

Sums gcov's counts for the objects in FOLDER, and fails if under 90% of the libraries' lines ran, or
of the GPU backend's. Writes those that did not run to FOLDER/missed.txt. A line of a header or of a
template counts once, and has run if any copy of it has.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GPU = r"(device|ops)/(cuda|gpu)/|device/(gpu|card|drivers|caching_allocator|kernel_cache)"
LEAST = 90

# Whether each line of each file has run.
Lines = dict[tuple[str, int], bool]


def lines_in(gcov: str, folder: Path) -> Lines:
    lines: Lines = defaultdict(bool)
    for notes in folder.rglob("*.gcno"):
        command = [gcov, "--json-format", "--stdout", str(notes)]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        for file in report["files"]:
            path = Path(file["file"]).resolve()
            if path.is_relative_to(ROOT) and not path.is_relative_to(folder.parent):
                name = str(path.relative_to(ROOT))
                for line in file["lines"]:
                    lines[name, line["line_number"]] |= line["count"] > 0
    return lines


def show_share(title: str, lines: Lines, pattern: str) -> float:
    chosen = [ran for (name, _), ran in lines.items() if re.match(pattern, name)]
    share = 100 * sum(chosen) / max(len(chosen), 1)
    print(f"{title:16} {share:5.1f}% of {len(chosen):,} lines")
    return share


def main() -> None:
    folder = Path(sys.argv[2]).resolve()
    lines = lines_in(sys.argv[1], folder)
    missed = [f"{name}:{number}\n" for (name, number), ran in sorted(lines.items()) if not ran]
    (folder / "missed.txt").write_text("".join(missed))
    for layer in sorted({name.split("/")[0] for name, _ in lines}):
        show_share(layer, lines, f"{layer}/")
    if min(show_share("the GPU backend", lines, GPU), show_share("all", lines, "")) < LEAST:
        sys.exit(f"that is below {LEAST}%; see {folder}/missed.txt")


if __name__ == "__main__":
    main()
