"""Each scenario breeds one population, validates it by the public calls, and gives the result with the true values."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from breeding import Programme

import genoval as gv

MARKERS, SMALL = 5000, {"size": 160, "generations": 4}
TINY = {"size": 100, "generations": 3}


def additive(table, **options):
    return gv.pedigree_relationship(table[["id", "sire", "dam"]], **options)


def validated(records, relationship, true, formula="y ~ 1", weights=None, **options):
    model = gv.Model(formula, records, relationship=relationship, weights=weights, missing="none", duplicates="keep")
    return gv.validate(model, remove="young", **options), true


def last_generation(random, kind, selected=False, swapped=0, **design):
    markers = 0 if kind == "pedigree" else design.pop("markers", MARKERS)
    herd = Programme(random, kind if selected else None, markers, **design)
    related, order = additive(herd.table), herd.swapped(swapped)
    if kind != "pedigree":
        G = gv.genomic_relationship(herd.genotypes()[2 * herd.size * (kind == "single-step") :])
        related = G if kind == "genomic" else gv.single_step_relationship(related, G)
    return validated(herd.table.assign(y=herd.y[order]), related, herd.true[order])


def sires(random, count, selected=False, swapped=False):
    """Young males of the last generation, each with 5 to 50 daughters of unrelated dams."""
    herd = Programme(random, "pedigree" if selected else None, size=160, generations=3)
    merit = (herd.blup("pedigree") if selected else random.random(len(herd.y)))[-herd.size :: 2]
    bulls = 2 * np.argsort(-merit)[:count]
    fathers = np.repeat(np.arange(count), random.integers(5, 51, count))
    used = random.permutation(bulls) if swapped else bulls
    calls = herd.gametes(herd.haplotypes[used[fathers]]).astype(np.int8) + herd.unrelated(len(fathers))[:, 0]
    first, true = len(herd.y) - herd.size, herd.true.copy()
    true[first + bulls] = herd.true[first + used]
    daughters = {
        "id": len(herd.y) + 1 + np.arange(len(calls)),
        "sire": first + bulls[fathers] + 1,
        "dam": 0,
        "young": True,
    }
    table = pd.concat(
        [herd.table.assign(young=False), pd.DataFrame(daughters | {"y": herd.values(calls) + herd.noise(len(calls))})]
    )
    return validated(table, additive(table), true, progeny=5)


def first_litter_kept(random):
    """The better 70% on their first record have a second, which the young lose."""
    herd = Programme(random, **SMALL)
    own = herd.true + herd.noise(len(herd.y), 0.15)
    first, second = (herd.table.assign(y=own + herd.noise(len(own), 0.55)) for _ in range(2))
    second = second[first["y"] > first["y"].quantile(0.3)]
    records = pd.concat([first.assign(young=False), second])
    return validated(records, additive(first), herd.true, "y ~ (1|id)", focal=second.query("young")["id"])


def two_kernels(random, swapped=0):
    """Repeated, weighted records, and the markers of half the genome in each kernel, at known variances."""
    herd = Programme(random, markers=1500, **SMALL)
    genotypes, order, rows = (
        herd.genotypes(),
        herd.swapped(swapped),
        np.repeat(np.arange(640), random.integers(1, 4, 640)),
    )
    kernels = {
        "first": gv.genomic_relationship(genotypes.iloc[:, :750]),
        "second": gv.genomic_relationship(genotypes.iloc[:, 750:]),
    }
    weights, own = random.uniform(0.5, 2, len(rows)), herd.true[order] + herd.noise(640, 0.15)
    records = herd.table.iloc[rows].assign(y=own[rows] + herd.noise(len(rows), 0.55) / np.sqrt(weights), w=weights)
    variances = {"first": 0.15, "second": 0.15, "permanent": 0.15, "residual": 0.55}
    return validated(records, kernels, herd.true[order], "y ~ (1|id)", "w", variances=variances)


def new_groups(random, swapped=0):
    """Fixed contemporary groups of 5 to 10, within generations. Half of the animals are grouped by litter."""
    herd, groups = Programme(random, **SMALL), []
    for generation in range(4):
        labels = np.repeat(np.arange(40), random.integers(5, 11, 40))[: herd.size] + 40 * generation
        mixed = np.flatnonzero(random.random(herd.size) < 0.5)
        labels[mixed] = labels[random.permutation(mixed)]
        groups += list(labels)
    order = herd.swapped(swapped)
    records = herd.table.assign(group=groups, y=herd.y[order] + random.normal(size=160)[groups])
    return validated(records, additive(records), herd.true[order], "y ~ factor(group)")


def parent_groups(random, count):
    """The founders come from `count` sources whose means differ. Only the sires and dams among them have records."""
    herd = Programme(random, size=200, generations=3)
    source, means = np.arange(200) // 2 % count, random.normal(0, 0.3, count)
    inherited = means[source]
    for first in (200, 400):
        inherited = np.append(inherited, inherited[herd.parents[first : first + 200]].mean(axis=1))
    table = herd.table.assign(y=herd.y + inherited).astype({"sire": object, "dam": object})
    labels = [f"source {number}" for number in range(count)]
    table.loc[:199, "sire"] = table.loc[:199, "dam"] = np.take(labels, source)
    return validated(table, additive(table, groups=labels), herd.true + inherited)


def binary(random):
    herd = Programme(random, **SMALL)
    return validated(herd.table.assign(y=1 * (herd.y > 0.5)), additive(herd.table), herd.true, "threshold(y) ~ 1")


def correlated_values(herd, correlation):
    """Of a second trait on the same QTL, with the same genetic variance in the base population."""
    frequencies = herd.frequencies[herd.is_qtl]
    weights, first, other = (
        2 * frequencies * (1 - frequencies),
        herd.effects,
        herd.random.normal(size=len(herd.effects)),
    )
    other -= first * (weights * first @ other) / (weights @ first**2)
    other *= np.sqrt(herd.heritability / (weights @ other**2))
    return (herd.calls[:, herd.is_qtl] - 2 * frequencies) @ (correlation * first + np.sqrt(1 - correlation**2) * other)


def known(*rows):
    return pd.DataFrame(rows, columns=["component", "trait", "with_trait", "estimate"])


def of_trait(result, trait):
    tables = {
        name: result.tables[name].query("trait == @trait", local_dict={"trait": trait})
        for name in ("statistics", "breeding_values")
    }
    return replace(result, tables=tables)


def two_traits(random, is_index, selected=False, swapped=0):
    """An index, or the second trait with the first kept. Their genetic correlation is 0.5, and the residual one 0.3."""
    herd = Programme(random, "pedigree" if selected else None, **TINY)
    second, order = correlated_values(herd, 0.5), herd.swapped(swapped)
    y2 = second + 0.3 * (herd.y - herd.true) + herd.noise(len(second), 0.7 * (1 - 0.3**2))
    variances = known(
        *(
            (name, a, b, size * (1 if a == b else r))
            for name, size, r in (("genetic", 0.3, 0.5), ("residual", 0.7, 0.3))
            for a, b in (("y", "y"), ("y", "y2"), ("y2", "y2"))
        )
    )
    records, true = herd.table.assign(y=herd.y[order], y2=y2[order]), herd.true - 2.5 * second if is_index else second
    options = {"index": {"y": 1, "y2": -2.5}} if is_index else {"remove_traits": "y2"}
    result, true = validated(
        records, additive(records), true[order], "cbind(y, y2) ~ 1", variances=variances, **options
    )
    return of_trait(result, "index" if is_index else "y2"), true


# Name -> whether the model is right, the width that the prototype had, and the scenario. A name is its seed.
pedigree, genomic = partial(last_generation, kind="pedigree"), partial(last_generation, kind="genomic")
SCENARIOS = {
    "pedigree, unselected": (True, 0.49, pedigree),
    "pedigree, selected": (True, 0.50, partial(pedigree, selected=True)),
    "pedigree, selected, h² 0.1": (True, 0.96, partial(pedigree, selected=True, heritability=0.1)),
    "genomic, unselected": (True, 0.48, genomic),
    "genomic, selected": (True, 0.55, partial(genomic, selected=True)),
    "few markers": (False, 0.52, partial(genomic, markers=1200)),
    "litter effect omitted": (False, 0.47, partial(pedigree, litter=0.1)),
    "genomic, 30% swapped": (False, 0.53, partial(genomic, swapped=0.3)),
    "genomic, all swapped": (False, 0.63, partial(genomic, swapped=1)),
    "15 sires": (True, None, partial(sires, count=15)),
    "15 sires, selected": (True, None, partial(sires, count=15, selected=True)),
    "40 sires": (True, None, partial(sires, count=40)),
    "40 sires, selected": (True, None, partial(sires, count=40, selected=True)),
    "15 sires, all swapped": (False, None, partial(sires, count=15, swapped=True)),
    "40 sires, all swapped": (False, None, partial(sires, count=40, swapped=True)),
    "first litter kept": (True, None, first_litter_kept),
    "a correlated trait kept": (True, None, partial(two_traits, is_index=False)),
    "a correlated trait kept, all swapped": (False, None, partial(two_traits, is_index=False, swapped=1)),
    "an index": (True, None, partial(two_traits, is_index=True)),
    "an index, all swapped": (False, None, partial(two_traits, is_index=True, swapped=1)),
    "two kernels": (True, None, two_kernels),
    "two kernels, all swapped": (False, None, partial(two_kernels, swapped=1)),
    "new contemporary groups": (True, None, new_groups),
    "new contemporary groups, all swapped": (False, None, partial(new_groups, swapped=1)),
    "single-step, selected": (
        True,
        None,
        partial(last_generation, kind="single-step", selected=True, markers=2000, **SMALL),
    ),
    "two parent groups": (True, None, partial(parent_groups, count=2)),
    "ten parent groups": (False, None, partial(parent_groups, count=10)),
    "binary": (True, None, binary),
}


def _genomic_models(random, heritability=0.3):
    herd = Programme(random, markers=1500, heritability=heritability, size=120, generations=4)
    genotypes = herd.genotypes()
    odd, even, both = (
        gv.genomic_relationship(part) for part in (genotypes.iloc[:, ::2], genotypes.iloc[:, 1::2], genotypes)
    )
    kernels = {"odd": odd, "even": even, "one": both, "two": {"odd": odd, "even": even}}
    return lambda *names: {
        name: gv.Model("y ~ 1", herd.table, relationship=kernels[name], missing="none") for name in names
    }


def equal_models(random, call, names):
    return call(_genomic_models(random)(*names), remove="young")


def without_heritability(random, call, **options):
    return call(_genomic_models(random, 0)("one"), **options)


# Name -> the scenario, and the words of a claim that would be false in it.
WINNER, SKILL = r"The \w+ model predicts better", "^Held-out (phenotypes are predicted|individuals are ranked) better"
FALSE_CLAIMS = {
    "a winner by LR, between one kernel and the same markers in two": (
        partial(equal_models, call=gv.validate, names=("one", "two")),
        WINNER,
    ),
    "a winner by LR, between odd and even markers": (
        partial(equal_models, call=gv.validate, names=("odd", "even")),
        WINNER,
    ),
    "a held-out winner, between one kernel and two": (
        partial(equal_models, call=gv.holdout, names=("one", "two")),
        WINNER,
    ),
    "accuracy without heritability": (
        partial(without_heritability, call=gv.validate, remove="young"),
        "^Accuracy is about",
    ),
    "held-out skill without heritability": (partial(without_heritability, call=gv.holdout, remove="young"), SKILL),
    "cross-validated skill without heritability": (partial(without_heritability, call=gv.cross_validate), SKILL),
}
