"""Keen beside llama.cpp, on the same GGUF files: speed and memory, or perplexity."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

MEGABYTE = 1e6
# Float32 keys and values of SmolLM2-135M, for a prompt of 512 tokens.
CACHE_BYTES = 512 * 30 * 2 * 192 * 4
SPARE_BYTES = 100 * MEGABYTE
KINDS = {"smollm2": ("q8_0", "q4_0", "q4_k_m"), "gpt2": ("q8_0", "q6_k", "q4_k", "q4_0")}


def run(*command: object, text: str | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done


@dataclass(frozen=True)
class Sides:
    programs: Path
    peer: Path
    threads: int

    def keen(self, model: object, *more: object) -> list[float]:
        output = run(self.programs / "bench_llama", model, self.threads, *more).stdout
        return [float(word) for word in output.split()]

    def peer_speeds(self, file: Path) -> dict[tuple[str, int], float]:
        """Tokens a second, by the test and by whether attention is fused."""
        flags = ["-p", 512, "-n", 128, "-r", 1, "-fa", "0,1", "-t", self.threads, "-o", "json"]
        rows = json.loads(run(self.peer / "b/bin/llama-bench", "-m", file, *flags).stdout)
        return {
            ("prompt" if r["n_prompt"] else "decoding", r["flash_attn"]): r["avg_ts"] for r in rows
        }

    def peer_perplexity(self, file: Path, text: Path) -> float:
        flags = ["-f", text, "-c", 512, "-b", 512, "-t", self.threads, "--no-escape"]
        done = run(self.peer / "b/bin/llama-perplexity", "-m", file, *flags)
        return float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)[0])

    def bandwidth(self) -> float:
        """Bytes a second of reading 128 MiB, on the same threads."""
        os.environ["OMP_NUM_THREADS"] = str(self.threads)
        lines = run(self.programs / "bench_limits", text="prepare 1\ntime 5\ntime 40\nwork 0\n")
        seconds, _, read = map(float, lines.stdout.split()[-3:])
        del os.environ["OMP_NUM_THREADS"]
        return 40 * read / seconds


def compare_speed(sides: Sides, rounds: int) -> bool:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"SmolLM2-135M on {found[1] if found else 'this processor'}, {sides.threads} thread(s).")
    print(
        f"Tokens a second: medians of {rounds} turns. The faster of the peer's attentions counts.\n"
    )
    print(f"{'file':8}{'test':10}{'Keen':>8}{'llama.cpp':>11}{'ratio':>8}")
    is_within_memory = True
    for kind in KINDS["smollm2"]:
        file = sides.peer / f"smollm2-{kind}.gguf"
        size = file.stat().st_size
        turns = [
            (sides.keen(file), sides.peer_speeds(file), sides.bandwidth()) for _ in range(rounds)
        ]
        bandwidth = median(turn[2] for turn in turns)
        spare = max(turn[0][2] for turn in turns) - size - CACHE_BYTES
        is_within_memory &= spare <= SPARE_BYTES
        for index, test in enumerate(("prompt", "decoding")):
            ours = median(turn[0][index] for turn in turns)
            theirs = max(
                median(turn[1][key] for turn in turns) for key in turns[0][1] if key[0] == test
            )
            note = f"memory: {size / MEGABYTE:.0f} MB of file, the cache, {spare / MEGABYTE:.0f} MB"
            if test == "decoding":
                note = f"{ours * size / bandwidth:.0%} of memory's {bandwidth / 1e9:.0f} GB/s"
            print(
                f"{kind:8}{test:10}{ours:8.0f}{theirs:11.0f}{ours / theirs:7.2f}x  {note}",
                flush=True,
            )
    return is_within_memory


def compare_perplexity(sides: Sides) -> bool:
    print("Perplexity on the start of Python's own help texts, in runs of 512 tokens.\n")
    print(f"{'file':16}{'Keen':>9}{'llama.cpp':>11}{'apart':>8}{'rise':>8}")
    holds = True
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "text.txt"
        text.write_text(" ".join(" ".join(topics[key] for key in sorted(topics)).split())[:24000])
        for model, kinds in KINDS.items():
            exact = sides.keen(sides.peer / f"{model}-f32.gguf", text)[0]
            for kind in ("f32", *kinds):
                file = sides.peer / f"{model}-{kind}.gguf"
                ours = exact if kind == "f32" else sides.keen(file, text)[0]
                theirs = sides.peer_perplexity(file, text)
                apart, rise = ours / theirs - 1, ours / exact - 1
                print(
                    f"{file.stem:16}{ours:9.3f}{theirs:11.3f}{apart:+8.2%}{rise:+8.2%}", flush=True
                )
                holds &= abs(apart) < 0.01 and (kind != "q8_0" or rise < 0.01)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder with bench_llama")
    parser.add_argument(
        "--peer", type=Path, required=True, help="that with llama.cpp and the files"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--perplexity", action="store_true")
    options = parser.parse_args()
    sides = Sides(options.programs, options.peer, options.threads)
    holds = (
        compare_perplexity(sides) if options.perplexity else compare_speed(sides, options.rounds)
    )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
