"""How often the check for stray values stops sound data, and how often it finds a planted fault.

python verification/stray_values.py [replicates]
"""

import sys

import numpy as np
import pandas as pd

from genoval.common.errors import InputError
from genoval.terms.stray_values import refuse_stray_values

SIZES = (30, 100, 600, 5000)

TRAITS = {
    "normal": lambda r, n: r.normal(10, 1, n),
    "normal, whole, around 0": lambda r, n: r.normal(0, 2, n).round(),
    "Poisson 0.3": lambda r, n: r.poisson(0.3, n),
    "negative binomial, mean 2, k 0.1": lambda r, n: r.negative_binomial(0.1, 0.1 / 2.1, n),
    "negative binomial, mean 20, k 0.5": lambda r, n: r.negative_binomial(0.5, 0.5 / 20.5, n),
    "egg counts, in fifties": lambda r, n: 50 * r.negative_binomial(0.5, 0.05, n),
    "zeros and Poisson 12": lambda r, n: r.poisson(12, n) * (r.random(n) > 0.3),
    "zeros and Poisson 20": lambda r, n: r.poisson(20, n) * (r.random(n) > 0.3),
    "zeros and gamma 2": lambda r, n: r.gamma(2, 5, n) * (r.random(n) > 0.3),
    "zeros and gamma 10": lambda r, n: r.gamma(10, 5, n) * (r.random(n) > 0.3),
    "zeros and lognormal 0.25": lambda r, n: r.lognormal(3, 0.25, n) * (r.random(n) > 0.3),
    "zeros and lognormal 0.5": lambda r, n: r.lognormal(3, 0.5, n) * (r.random(n) > 0.3),
    "80% zeros and lognormal 1": lambda r, n: r.lognormal(3, 1, n) * (r.random(n) > 0.8),
    "lognormal 1": lambda r, n: r.lognormal(0, 1, n),
    "lognormal 2": lambda r, n: r.lognormal(0, 2, n),
    "t, 5 df": lambda r, n: r.standard_t(5, n),
    "t, 3 df": lambda r, n: r.standard_t(3, n),
    "t, 2 df": lambda r, n: r.standard_t(2, n),
    "binary, 2%": lambda r, n: 100 * (r.random(n) < 0.02),
    "score, 0 to 5": lambda r, n: r.choice(6, n, p=[0.02, 0.01, 0.02, 0.1, 0.65, 0.2]),
    "two sexes, 50 SD apart": lambda r, n: r.normal(10, 1, n) + 50 * (r.random(n) < 0.5),
    "two breeds, 4 to 1, 30 SD apart": lambda r, n: (r.normal(10, 1, n) + 30 * (np.arange(n) % 5 == 0)).round(),
}
COVARIATES = {
    "indicator": lambda r, n: 1 * (r.random(n) < 0.05),
    "year": lambda r, n: np.where(r.random(n) < 0.02, 1985, r.integers(2010, 2024, n)),
    "days in milk": lambda r, n: r.integers(5, 306, n),
    "parity": lambda r, n: r.geometric(0.35, n),
    "dose": lambda r, n: r.choice([0, 0.1, 1, 10, 100], n),
    "inbreeding": lambda r, n: r.exponential(0.02, n) * (r.random(n) < 0.3),
}


def coded(code, mean=10, deviation=1, share=0.05):
    return lambda r, n: np.where(np.arange(n) < share * n, code, r.normal(mean, deviation, n))


def slipped(draw):
    return lambda r, n: draw(r, n) * np.where(np.arange(n) == 0, 100, 1)


FAULTS = {
    **{f"{code} in normal(10, 1)": coded(code) for code in (0, 99, -99.99, -8888, 555)},
    "0 in 70% of normal(10, 1)": coded(0, share=0.7),
    "0 in normal(100, 15)": coded(0, 100, 15),
    "0 in normal(100, 20)": coded(0, 100, 20),
    "99 in normal(50, 8)": coded(99, 50, 8),
    "one 100 times, normal(10, 1)": slipped(TRAITS["normal"]),
    "one 100 times, normal(100, 25)": slipped(coded(0, 100, 25, share=0)),
    "one 100 times, lognormal 0.5": slipped(lambda r, n: r.lognormal(3, 0.5, n)),
    "one 100 times, score 1 to 5": slipped(lambda r, n: r.integers(1, 6, n)),
}


def stops(values, is_trait):
    try:
        refuse_stray_values("y", pd.Series(values), is_trait=is_trait)
    except InputError:
        return True
    return False


def percent_stopped(kinds, is_trait, replicates):
    random = np.random.default_rng(1)
    rates = {
        name: [100 * np.mean([stops(draw(random, size), is_trait) for _ in range(replicates)]) for size in SIZES]
        for name, draw in kinds.items()
    }
    return pd.DataFrame(rates, SIZES).T.round(1)


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for title, kinds in {"Sound traits": TRAITS, "Sound covariates": COVARIATES, "Faults": FAULTS}.items():
        print(f"\n{title}: percent stopped, by the number of records")
        print(percent_stopped(kinds, kinds is not COVARIATES, replicates).to_string())
