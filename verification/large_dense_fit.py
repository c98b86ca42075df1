"""A dense REML fit past the size at which OpenBLAS's threaded Cholesky factorisation crashes on AVX-512.

    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u OPENBLAS_NUM_THREADS python verification/large_dense_fit.py

It needs about 14 GB free, and some minutes. The argument, if any, is another number of observations.
"""

import resource
import sys
import time

import numpy as np
from genoval.models.dense import DenseSystem
from threadpoolctl import threadpool_info

import genoval as gv

HERITABILITY = 0.3


def main(observations: int) -> None:
    # With fewer markers than observations, an eigendecomposition among the markers would be chosen.
    herd = gv.simulate_population(individuals=observations, markers=observations, sires=200, heritability=HERITABILITY)
    model = gv.Model("y ~ sex + factor(herd)", herd.phenotypes, relationship=gv.genomic_relationship(herd.genotypes))
    start = time.perf_counter()
    fit = model.fit(solver="dense")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    heritability = fit.heritability.iloc[0]
    both = fit.breeding_values.merge(herd.true_values, on="id")
    accuracy = np.corrcoef(both["prediction"], both[herd.true_values.columns[-1]])[0, 1]
    for library in threadpool_info():
        print(*(library.get(key) for key in ("prefix", "version", "architecture", "num_threads")))
    print(f"{observations:,} observations: {seconds:.0f} s, {peak:.1f} GB, {fit.convergence['iterations'][0]} rounds")
    print(f"Heritability {heritability['estimate']:.3f} (SE {heritability['se']:.3f}), simulated as {HERITABILITY}")
    print(f"Accuracy {accuracy:.3f}; the model expects {both['reliability'].mean() ** 0.5:.3f}")
    assert isinstance(fit.predictor.system, DenseSystem), "V was not factorised"
    assert abs(heritability["estimate"] - HERITABILITY) < 4 * heritability["se"]


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 24_000)
