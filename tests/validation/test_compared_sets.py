"""Sets of outside predictions are compared trait by trait."""

import numpy as np
import pandas as pd
import pytest

import genoval as gv

IDS, RANDOM = [f"a{number}" for number in range(30)], np.random.default_rng(0)
PARTIAL = pd.DataFrame({"id": IDS * 2, "trait": np.repeat(["milk", "fat"], 30), "prediction": RANDOM.normal(size=60)})
WHOLE = PARTIAL.assign(prediction=PARTIAL["prediction"] + RANDOM.normal(size=60))


def compared(change):
    return gv.validate_predictions(*({"a": run, "b": change(run)} for run in (WHOLE, PARTIAL)), focal=IDS)


def test_the_order_of_a_sets_traits_changes_nothing():
    agreement = compared(lambda run: run[::-1]).agreement
    assert agreement.set_index("trait")["rank_correlation"].to_dict() == pytest.approx({"milk": 1, "fat": 1})


@pytest.mark.parametrize("change", [lambda run: run[:30], lambda run: run.replace("fat", "protein")])
def test_sets_with_other_traits_are_refused(change):
    with pytest.raises(gv.InputError, match=r"'a' are of 'milk', 'fat', and 'b' of 'milk'.*--trait"):
        compared(change)
