"""Small populations with families, and a textbook mixed model to hold the solvers to."""

import re
from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import genoval as gv
from genoval.models.components import entries
from genoval.models.design import Variances
from genoval.models.fit import fit_design
from genoval.models.reml.driver import derivatives_at
from genoval.models.reml.parameters import Parameters


def families(size=60, generations=4, sires=5, seed=0):
    """A pedigree with sex, generation, herd and a covariate, in which dams have litters."""
    random = np.random.default_rng(seed)
    ids = np.arange(1, size * generations + 1)
    generation = (ids - 1) // size
    first = (generation - 1) * size + 1
    dam = random.integers(sires, sires + size // 3, len(ids))
    table = {
        "id": ids,
        "sire": np.where(generation > 0, first + dam % sires, 0),
        "dam": np.where(generation > 0, first + dam, 0),
        "generation": generation,
        "sex": random.choice(["F", "M"], len(ids)),
        "herd": random.integers(1, 5, len(ids)),
        "x": random.uniform(-1, 1, len(ids)),
    }
    return pd.DataFrame(table)


def additive(table, **options):
    return gv.pedigree_relationship(table[["id", "sire", "dam"]], **options)


def markers(ids, count=150, seed=0):
    random = np.random.default_rng(seed)
    calls = random.binomial(2, random.uniform(0.1, 0.9, count), (len(ids), count))
    return pd.DataFrame(calls, index=list(ids), columns=[f"m{number}" for number in range(count)])


def usual_variances(design):
    """Unit variances, with a correlation of 0.3 within each term."""
    terms = design.specification.covariances
    return Variances({name: 0.7 * np.eye(len(term.effects)) + 0.3 for name, term in terms.items()})


def drawn_model(formula, records, traits=("y",), missing_share=0.0, seed=0, **options):
    """A model whose traits are drawn from that same model at `usual_variances`, around a mean of 10."""
    random = np.random.default_rng(seed)
    blank = {trait: np.where(random.random(len(records)) < missing_share, np.nan, 1.0) for trait in traits}
    design = gv.Model(formula, records.assign(**blank), **options | {"duplicates": "keep"}).design
    values = np.full((len(records), len(traits)), np.nan)
    values[design.record, design.trait] = 10 + design.draw(design.coded(usual_variances(design)), 1, random)[0][:, 0]
    return gv.Model(formula, records.assign(**dict(zip(traits, values.T, strict=True))), **options)


class Textbook:
    """V, P and the BLUP, each by its definition. It reads the formula and the data frame itself.

    `variances` has a matrix for each term, over its effects and, within each, the traits. `keep` picks observations.
    """

    def __init__(self, model, variances, keep=slice(None)):
        sides = [text.split("~") for text in model.formula]
        rights = {trait: right for left, right in sides for trait in re.findall(r"\w+", left.replace("cbind", ""))}
        table, traits = model.records.reset_index(drop=True), list(rights)
        record, trait = (own[keep] for own in np.nonzero(table[traits].notna().to_numpy()))
        self.y, rows = table[traits].to_numpy()[record, trait], table.iloc[record]
        weights = rows[model.weights].to_numpy() if model.weights else 1
        self.R = np.equal.outer(record, record) * variances["residual"][np.ix_(trait, trait)] / weights

        fixed, effects = [], {}  # effects: term -> (column, multiplier) -> traits
        for number, right in enumerate(rights.values()):
            words = re.findall(r"\w*\([^)]*\)|\w+", right)
            columns = [] if "0" in words else [np.ones(len(rows))]
            for name in model.relationship:
                effects.setdefault(name, {}).setdefault(("id", "1"), []).append(number)
            for word in words:
                if found := re.fullmatch(r"\((.*)\|(\w+)\)", word):
                    term, new = found[2].replace("id", "permanent"), [(found[2], x) for x in found[1].split(" + ")]
                elif word.startswith(("genetic", "maternal")):
                    term, new = "genetic", [("id", "x") if word == "genetic(1 + x)" else ("dam", "1")]
                else:
                    term, new, name = None, [], word.removeprefix("factor(").removesuffix(")")
                    if name != word or name == "sex":
                        columns += list(pd.get_dummies(rows[name], drop_first=True, dtype=float).to_numpy().T)
                    elif not name.isdigit():
                        columns.append(rows[name].to_numpy())
                for effect in new:
                    effects.setdefault(term, {}).setdefault(effect, []).append(number)
            fixed += [own * (trait == number) for own in columns]

        self.Z, self.G, self.ids = {}, {}, {}
        for term, own in effects.items():
            if term in model.relationship:
                K = model.relationship[term].to_frame()
            else:
                levels = rows[next(iter(own))[0]].astype(str).loc[lambda labels: labels != "0"].unique()
                K = pd.DataFrame(np.eye(len(levels)), levels)
            Z = [
                np.equal.outer(rows[column].astype(str).to_numpy(), K.index.to_numpy()).astype(float)
                * ((trait == number) * (1 if x == "1" else rows[x].to_numpy()))[:, None]
                for (column, x), numbers in own.items()
                for number in numbers
            ]
            self.Z[term], self.G[term] = np.stack(Z, axis=2).reshape(len(rows), -1), np.kron(K, variances[term])
            self.ids[term] = K.index
            if term in model.relationship and (groups := model.relationship[term].group_fractions()):
                self.fractions = groups[1].toarray()[:, :-1]  # the last group is the zero
                fixed += list((Z[0] @ self.fractions).T)

        self.V = self.R + sum(Z @ self.G[term] @ Z.T for term, Z in self.Z.items())
        X, inverse = np.reshape(fixed, (-1, len(rows))).T, np.linalg.inv(self.V)
        self.fixed_covariance = np.linalg.inv(X.T @ inverse @ X)
        self.fixed_map = self.fixed_covariance @ X.T @ inverse
        self.P = inverse - inverse @ X @ self.fixed_map
        self.maps = {term: self.G[term] @ Z.T @ self.P for term, Z in self.Z.items()}
        self.errors = {term: G - self.maps[term] @ self.Z[term] @ G for term, G in self.G.items()}
        determinants = np.linalg.slogdet(self.V)[1] - np.linalg.slogdet(self.fixed_covariance)[1]
        self.log_likelihood = -((len(X) - X.shape[1]) * np.log(2 * np.pi) + determinants + self.y @ self.P @ self.y) / 2


def assert_fits_as_the_textbook(model, solver="auto"):
    """At `usual_variances`, in the tables that users read and in P."""
    design, variances = model.design, usual_variances(model.design)
    given = [(*term.label(a, b), variances[term.name][a, b]) for term, a, b in entries(design)]
    fit = model.fit(
        variances=pd.DataFrame(given, columns=["component", "trait", "with_trait", "estimate"]), solver=solver
    )
    book, is_direct = Textbook(model, variances), solver != "iterative"
    close = partial(assert_allclose, atol=1e-9 if is_direct else 1e-5)
    everything = fit.predictor.system.solve(np.eye(len(design))[:, :: 1 if is_direct else 20])
    close(everything.projected, book.P[:, :: 1 if is_direct else 20])
    if len(book.fixed_map):
        close(fit.fixed_effects["estimate"], book.fixed_map @ book.y)
        close(fit.predictor.system.fixed_weights(design.columns.transform.T.toarray()), book.fixed_map.T)
    values = (
        pd.concat([fit.breeding_values, fit.tables.get("random_effects")])
        .set_index(["effect", "trait", "id"])
        .sort_index()
    )
    for name, term in design.terms.items():
        ours = values.loc[[(effect.name, effect.trait, id) for id in book.ids[name] for effect in term.effects]]
        close(ours["prediction"], book.maps[name] @ book.y)
        if is_direct:
            close(ours["se"] ** 2, book.errors[name].diagonal())
            close(ours["reliability"], 1 - book.errors[name].diagonal() / book.G[name].diagonal())
    if is_direct:
        assert abs(fit.convergence["log_likelihood"][0] - book.log_likelihood) < 1e-8
        close(fit.fixed_effects["se"] ** 2 if len(book.fixed_map) else [], book.fixed_covariance.diagonal())
    return fit.predictor.system, book


def assert_gradient_is_the_textbooks(model, solver="auto"):
    design, parameters = model.design, Parameters(model.design)
    theta = parameters.start()
    step = 1e-5 * np.random.default_rng(0).normal(size=len(theta))
    up, down = (
        Textbook(model, design.stated(parameters.variances(at))).log_likelihood for at in (theta + step, theta - step)
    )
    system = fit_design(design, parameters.variances(theta), solver).system
    assert_allclose(derivatives_at(system, parameters, theta).gradient @ step, (up - down) / 2, rtol=1e-5)
