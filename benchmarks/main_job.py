"""From files to report on the command line, beside the best chain of peers; and what starting up costs."""

import shutil

import numpy as np
import pandas as pd
from timing import SCRATCH, SHARED, Row, run, simulated

FORMULA = "y ~ sex + factor(herd)"


def best_of(repeats, *command):
    return min(run(*command) for _ in range(repeats))


def rows(individuals=5_000, markers=50_000):
    data = simulated(individuals=individuals, markers=markers)
    job = ["genoval", "validate", "--phenotypes", data / "phenotypes.csv", "--genotypes", data / "genotypes.bed"]
    job += ["--formula", FORMULA, "--remove", "generation == 4", "--interval", "calibrated", "--interval", "exact"]
    job += ["--focal-variance", "relationship"]  # as the peers have it
    seconds, memory, _ = best_of(2, *job, "--out", SCRATCH / "main")
    plink = run(
        "plink2", "--bfile", data / "genotypes", "--freq", "--make-rel", "cov", "bin", "--out", SCRATCH / "chain"
    )[0]
    in_r, _, printed = run(
        "Rscript", __file__.replace("main_job.py", "peer_chain.R"), data / "phenotypes.csv", SCRATCH / "chain"
    )
    ours = pd.read_csv(SCRATCH / "main/statistics.csv").query("interval == 'exact'")
    error = np.abs(np.r_[ours["estimate"], ours["se"]] - np.array(printed.split(), dtype=float)).max()
    yield Row(
        f"Files to report, {individuals:,} × {markers:,}",
        seconds,
        "PLINK 2, gaston and base R",
        plink + in_r,
        f"{memory:.1f} GB; statistics and SEs within {error:.0e}; PLINK's share is {plink:.1f} s",
    )

    mouse = SHARED / "data/mouse"
    job = ["genoval", "validate", "--phenotypes", mouse / "phenotypes.csv", "--pedigree", mouse / "pedigree.csv"]
    job += ["--genotypes", mouse / "mouse.bed", "--formula", "BW ~ sex + factor(reps)", "--remove", "reps == 3"]
    yield Row("Files to report, the mice, two models compared", best_of(3, *job, "--out", SCRATCH / "mice")[0])
    yield Row("`genoval --help`", best_of(3, "genoval", "--help")[0])

    shutil.rmtree(SCRATCH / "numba", ignore_errors=True)
    demo = ["env", f"NUMBA_CACHE_DIR={SCRATCH / 'numba'}", "genoval", "demo", "--out", SCRATCH / "demo"]
    cold, warm = run(*demo)[0], run(*demo)[0]
    yield Row("`genoval demo`", warm, remark=f"the first run ever spends {cold - warm:.1f} s more, compiling")
