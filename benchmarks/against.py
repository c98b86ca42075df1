"""This checkout beside another, on the jobs of the table that fit, validate or build G.

    python benchmarks/against.py OTHER_CHECKOUT [JOB ...]

Each job runs in a process of its own on both sides, turn about, and the best time counts.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import SCRATCH, SHARED, simulated, timed

FORMULA = "y ~ sex + factor(herd)"


def command(*arguments):
    line = [sys.executable, "-m", "genoval", *map(str, arguments), "--out", SCRATCH / f"against-{os.getpid()}"]
    return partial(subprocess.run, line, check=True, capture_output=True)


def from_files(name, *options, formula=FORMULA, **population):
    data = simulated(**population)
    files = ["--genotypes", data / "genotypes.bed"] if population["markers"] else []
    files += ["--pedigree", data / "pedigree.csv"] if "genotyped" in population or not files else []
    return command(name, "--phenotypes", data / "phenotypes.csv", "--formula", formula, *files, *options)


def large(individuals, *options, markers=0, **more):
    (given := SCRATCH / "variances.csv").write_text("component,estimate\ngenetic,0.3\nresidual,0.7\n")
    options = "--variances", given, "--remove", "generation == 9", *options
    shape = {"generations": 10, "sires": 100, "herds": 200}
    return from_files("validate", *options, individuals=individuals, markers=markers, **shape, **more)


def in_python(individuals, markers, formula="y1 ~ sex", call="fit", repeats=1, gaps=0, kernels=1, **options):
    import genoval as gv

    herd, random = gv.simulate_population(individuals=individuals, markers=markers, traits=4), np.random.default_rng(0)
    records = pd.concat([herd.phenotypes] * repeats, ignore_index=True)
    for trait in ("y1", "y2", "y3", "y4"):
        records[trait] = (records[trait] + random.normal(0, 0.5, len(records))).mask(random.random(len(records)) < gaps)

    def work():
        parts = [herd.genotypes.subset(markers=np.arange(markers) % kernels == k) for k in range(kernels)]
        related = {f"G{k}": gv.genomic_relationship(part) for k, part in enumerate(parts)}
        getattr(gv, call)(gv.Model(formula, records, relationship=related), **options)

    return work


MOUSE, FOUR = SHARED / "data/mouse", "cbind(y1, y2, y3, y4) ~ sex"
MICE = [
    "--phenotypes",
    MOUSE / "phenotypes.csv",
    "--pedigree",
    MOUSE / "pedigree.csv",
    "--genotypes",
    MOUSE / "mouse.bed",
]
# Name -> repeats, and what sets the job up.
JOBS = {
    "main": (3, partial(from_files, "validate", "--remove", "generation == 4", individuals=5000, markers=50_000)),
    "mice": (3, partial(command, "validate", *MICE, "--formula", "BW ~ sex + factor(reps)", "--remove", "reps == 3")),
    "help": (5, lambda: partial(subprocess.run, [sys.executable, "-m", "genoval", "--help"], capture_output=True)),
    "wheat-size": (15, partial(in_python, 600, 1279)),
    "few-markers": (3, partial(in_python, 10_000, 1000)),
    "permanent": (10, partial(in_python, 300, 1000, "y1 ~ sex + (1|id)", repeats=8)),
    "three-traits": (10, partial(in_python, 300, 1000, "cbind(y1, y2, y3) ~ sex")),
    "four-traits": (2, partial(in_python, 2000, 5000, FOUR)),
    "traits-with-gaps": (2, partial(in_python, 1000, 2000, FOUR, gaps=0.1)),
    "five-kernels": (2, partial(in_python, 2000, 10_000, kernels=5)),
    "cross-validation": (3, partial(in_python, 1200, 1800, call="cross_validate")),
    "pedigree-reml": (
        2,
        partial(from_files, "fit", individuals=100_000, markers=0, generations=10, sires=100, herds=200),
    ),
    "dairy": (2, partial(command, "fit", "--par", SHARED / "reference/blupf90/validation/reml.par", "--reml")),
    "100,000": (2, partial(large, 100_000)),
    "million": (1, partial(large, 1_000_000)),
    "single-step": (1, partial(large, 20_000, "--model", "single-step", markers=50_000, genotyped=2000)),
}

if __name__ == "__main__" and sys.argv[1] == "--time":
    repeats, job = JOBS[sys.argv[2]]
    print(timed(job(), repeats))
elif __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or JOBS:
        sides = [
            os.environ | {"PYTHONPATH": str(root / "src")} for root in (Path(sys.argv[1]), Path(__file__).parents[1])
        ]
        line = [sys.executable, __file__, "--time", name]
        times = [float(subprocess.check_output(line, env=side)) for side in sides * (1 if name == "million" else 2)]
        other, ours = min(times[::2]), min(times[1::2])
        print(f"{name}: {ours:.3g} s against {other:.3g} s, {ours / other - 1:+.0%}", flush=True)
