"""A rule or a formula reaches nothing but the listed functions and methods, and cannot keep the evaluator busy."""

import builtins
import time
from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from formulaic.materializers import FormulaMaterializer
from hypothesis import given, settings
from hypothesis import strategies as st
from small_herd import RECORDS, model

import genoval as gv

MODEL = model(records=RECORDS.assign(tag="a" * 60))
# Written out, so that the language cannot grow without a change here.
LISTED = {
    *("isna", "isnull", "notna", "notnull", "isin", "between", "abs", "mean", "median", "min", "max", "quantile"),
    *("startswith", "endswith", "contains", "year", "month", "exp", "log", "log2", "log10", "sqrt"),
}
SOURCES = (pd.Series, pd.Series.str, pd.Timestamp, str, float, builtins, np)
UNLISTED = sorted({name for source in SOURCES for name in dir(source)} - LISTED - {"True", "False"})

atoms = st.sampled_from(["y", "sex", "born", "herd", "`x`", "1", "0.5", "'M'", "'2022-01-01'", "[1, 2]", "TRUE"])


def filled(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


def wrapped(first, second):
    """Every construct of the language, around two expressions."""
    operators = [f"({{0}}) {sign} ({{1}})" for sign in ("+", "*", "^", "%", "==", "<", "in", "&", "|")]
    calls = ["log({0})", "factor({0})", "I({0})", "as.numeric({0})", "poly({0}, {1})", "~({0})", "[{0}, {1}]"]
    methods = ["isna()", "mean()", "isin({1})", "between({1}, 2)", "quantile({1})", "str.contains({1})", "dt.year"]
    return filled([*operators, *calls, *(f"({{0}}).{method}" for method in methods)], first, second)


listed = st.recursive(atoms, lambda inner: wrapped(inner, inner), max_leaves=4)
reaches = ["{0}.{1}", "{0}.{1}()", "({0}).{1}('out')", "({0}).str.{1}()", "({0}).dt.{1}", "{1}({0})", "({0})['{1}']"]
syntax = ["(lambda: {0})()", "[y for y in {0}]", "f'{{{0}}}'", "(y := {0})", "({0} if y else y)", "log(*{0})", "@{1}"]
unlisted = st.recursive(
    filled(reaches + syntax, listed, st.sampled_from(UNLISTED)), lambda inner: wrapped(inner, listed), max_leaves=2
)


def as_rule(text):
    return MODEL.frame.rows(f"({text}).notna()", "`remove`")


def as_formula(text):
    return model(f"y ~ I({text})")


@pytest.fixture(scope="module", autouse=True)
def empty_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("empty"))
        yield folder


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(text=unlisted)
def test_whatever_is_not_listed_is_refused(text, empty_folder):
    for use in (as_rule, as_formula):
        with pytest.raises(gv.InputError, match="."):
            use(text)
    assert not (empty_folder / "out").exists()


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(text=listed)
def test_what_is_listed_answers_or_stops_and_no_other_evaluator_sees_it(text):
    with (
        mock.patch("builtins.eval", wraps=eval) as python,
        mock.patch("pandas.eval") as pandas,
        mock.patch.object(FormulaMaterializer, "get_model_matrix") as formulaic,
    ):
        for use in (as_rule, as_formula):
            with suppress(gv.InputError):
                use(text)
    assert not pandas.called and not formulaic.called
    # A module that is imported on the way may make a named tuple.
    assert all("_tuple_new" in str(call.args[0]) for call in python.call_args_list)


def test_a_rule_writes_no_file(empty_folder):
    (pedigree := empty_folder / "pedigree.csv").write_text("mine")
    with pytest.raises(gv.InputError, match="Cannot evaluate.*str.startswith"):
        gv.validate(MODEL, remove="y.to_csv('pedigree.csv') == 1")
    assert pedigree.read_text() == "mine"


@pytest.mark.parametrize(
    "term", ["{open('out', 'w')}", "open('out', 'w')", "x ^ open('out', 'w')", "`open('out', 'w')`"]
)
def test_the_formula_parser_runs_nothing(term, empty_folder):
    with pytest.raises(gv.InputError, match="Cannot read|Unknown column"):
        model(f"y ~ {term}")
    assert not (empty_folder / "out").exists()


@pytest.mark.parametrize(
    "text",
    [
        "y > 9 ** 9 ** 9 ** 9",
        "sex == 'M' * 10 ** 10",
        "y in [1] * 10 ** 10",
        "poly(x, 1000000000, raw = TRUE)",
        "tag.str.contains('(a+)+b')",
        "tag.str.contains('(a|aa)*b')",
        f"tag.str.contains('{'a*' * 20}b')",
        f"tag.str.contains('{'a?' * 50}{'a' * 50}b')",
        f"tag.str.contains('{'(a|a)' * 50}b')",
    ],
    ids=range(9),
)
def test_huge_powers_and_patterns_end_at_once(text):
    start = time.process_time()
    for use in (as_rule, as_formula):
        with suppress(gv.InputError):
            use(text)
    assert time.process_time() - start < 2
