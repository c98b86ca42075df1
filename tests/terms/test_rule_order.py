"""A constant may stand on either side of a comparison."""

import operator

import pandas as pd
import pytest

from genoval.terms.rules import apply_rule

YEARS = [2019, 2020, 2021]
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}


@pytest.mark.parametrize(("sign", "test"), SIGNS.items())
def test_a_comparison_at_its_limit_is_pythons_either_way_round(sign, test):
    table = pd.DataFrame({"year": YEARS})
    assert apply_rule(f"year {sign} 2020", table, "rule").tolist() == [test(year, 2020) for year in YEARS]
    assert apply_rule(f"2020 {sign} year", table, "rule").tolist() == [test(2020, year) for year in YEARS]
