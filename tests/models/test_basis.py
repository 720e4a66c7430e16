"""The functions that let an item's appeal bend with the context."""

import numpy as np
import pandas as pd
import pytest

import misspec_bandits as mb
from misspec_bandits.models._coordinates import UNFITTED, basis_for, standardising
from misspec_bandits.models._newton import basis_size

PAIR = mb.Catalog(np.ones((2, 1)), [0, 1])


def basis(sample, coded=(), size=48):
    coded = np.array(coded, np.int64)
    return basis_for(sample, standardising(sample, coded, 64, UNFITTED.linear), coded, size)


def placed(found, rows):
    out = np.empty((len(rows), len(found.common) + found.smooth.shape[1] + found.sharp.shape[1]))
    found.place(rows, out)
    return out


def fitted(visitors, means, noise, seed=0):
    """A model of two items, whose mean scores are `means` and minus that."""
    rng = np.random.default_rng(seed)
    items = rng.integers(2, size=len(visitors))
    log = visitors.assign(
        item=items, score=(1 - 2 * items) * means + rng.normal(0, noise, len(items))
    )
    return mb.MixedModel(feedback="numbers").fit(log, PAIR, context=[*visitors])


@pytest.mark.parametrize("zeros, wanted", [(399, 0), (401, 1), (900, 1)])
def test_a_number_gets_an_indicator_once_it_fills_two_fifths_of_its_column(zeros, wanted):
    sample = np.column_stack([np.arange(1000.0) * (np.arange(1000) >= zeros), np.arange(1000) % 2])
    found = basis(sample)
    assert found.common.tolist() == [[0, 0, zeros / 1000]] * wanted  # and none for the two values
    if wanted:
        assert placed(found, sample[[0, -1]])[:, 0] == pytest.approx(
            [2 - zeros / 500, -zeros / 500]
        )


@pytest.mark.parametrize("rare, values", [(25, {12, 22}), (26, {12, 13, 22})])
def test_categories_get_indicators_but_for_the_commonest_and_the_rare(rare, values):
    sample = np.column_stack(
        [np.repeat([11.0, 12, 13], [700, 300 - rare, rare]), np.tile([21.0, 21, 21, 22], 250)]
    )
    assert set(basis(sample, [0, 1]).common[:, 1]) == values
    assert set(basis(sample[:, :1].copy(), [0]).common[:, 1]) == {12}


def test_visitors_who_are_all_alike_have_no_basis():
    assert basis(np.ones((50, 3))) is None


@pytest.mark.parametrize("rows", [40, 41, 42, 300])
def test_the_next_visitor_is_no_surprise_when_the_sample_is_as_small_as_the_line(rows):
    table = np.random.default_rng(0).lognormal(size=(rows + 500, 40))
    assert np.mean(np.sum(placed(basis(table[:rows]), table[rows:]) ** 2, axis=1)) < 10


def test_the_basis_grows_with_the_evidence_and_shrinks_with_the_catalogue():
    assert [basis_size(evidence, 36, 5, 1) for evidence in (2, 3, 5, 6, 23, 24)] == [
        *(0, 12, 12, 24, 48, 96)
    ]
    assert [basis_size(1e6, items, 4, 1) for items in (52, 53, 2048, 2049)] == [96, 48, 12, 0]


def test_a_curve_is_learned_beside_a_long_tail():
    rng = np.random.default_rng(0)
    visitors = pd.DataFrame({"age": rng.normal(size=3000), "spent": rng.lognormal(0, 2, 3000)})
    means = np.cos(2 * visitors["age"].to_numpy())
    model = fitted(visitors[:2500], means[:2500], 0.5)
    errors = model.predict(PAIR, contexts=visitors[2500:])[0][:, 0] - means[2500:]
    assert errors.std() < 0.3 * means.std()  # a line would leave all of it


def test_never_having_bought_is_not_the_same_as_having_bought_little():
    rng = np.random.default_rng(0)
    spent = rng.lognormal(0, 2, 2000) * (rng.random(2000) < 0.4)
    model = fitted(pd.DataFrame({"spent": spent}), 1.0 * (spent > 0), 0.5)
    found = model.predict(PAIR, contexts={"spent": [0, 0.01, 5]})[0][:, 0]
    assert found == pytest.approx([0, 1, 1], abs=0.15)


def test_categories_that_go_together_are_told_apart_as_least_squares_does():
    rng = np.random.default_rng(0)
    answers = (rng.random((2000, 1)) < 0.4) ^ (rng.random((2000, 12)) < 0.15)
    visitors = pd.DataFrame(np.where(answers, "yes", "no")).add_prefix("q")
    items, effects = rng.integers(2, size=2000), rng.normal(size=12)
    log = visitors.assign(item=items, score=answers @ effects + rng.normal(0, 0.5, 2000))
    model = mb.MixedModel(feedback="numbers").fit(log, PAIR, context=[*visitors])
    plain = np.linalg.lstsq(np.column_stack([answers, np.ones(2000)]), log["score"])[0]
    found = model.predict(PAIR, contexts=visitors[:300])[0][:, 0]
    assert np.std(found - answers[:300] @ plain[:-1]) < 0.25 * 0.5  # of the noise
    weights = model.fixed_effects()["weight"]
    told = [weights[f"visitor q{j}=yes"] - weights[f"visitor q{j}=no"] for j in range(12)]
    assert told == pytest.approx(plain[:-1], abs=0.15)


@pytest.mark.parametrize("m", [2, 5, 40])
def test_what_all_items_share_is_reported_as_a_fixed_effect_however_few_they_are(m):
    rng = np.random.default_rng(0)
    age, north = rng.normal(size=2000), rng.random(2000) < 0.5
    log = pd.DataFrame({"item": rng.integers(m, size=2000), "age": age})
    log["side"], log["score"] = (
        np.where(north, "N", "S"),
        0.7 * age + north + rng.normal(0, 0.5, 2000),
    )
    catalog = mb.Catalog(np.ones((m, 1)), range(m))
    table = (
        mb.MixedModel(feedback="numbers").fit(log, catalog, context=["age", "side"]).fixed_effects()
    )
    weight, error = table["weight"], table["error"]
    assert abs(weight["visitor age"] - 0.7) < min(0.04, 4 * error["visitor age"])
    assert error["visitor age"] < 0.4 / m**0.5
    assert weight["visitor side=N"] - weight["visitor side=S"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("other", [1, -1])
def test_two_items_are_learned_to_be_alike_or_opposite(other):
    """The second item meets only visitors for whom the last column is 0."""
    found = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, items = rng.normal(size=(600, 12)), rng.integers(2, size=600)
        x[items == 1, -1] = 0.0
        scores = np.where(items, other, 1) * x.sum(axis=1) + rng.normal(size=600)
        log = pd.DataFrame(x).add_prefix("x").assign(item=items, score=scores)
        catalog, names = mb.Catalog(np.ones((2, 1)), range(2)), [*log.columns[:12]]
        model = mb.MixedModel(feedback="numbers").fit(log, catalog, context=names)
        ends = pd.DataFrame(np.outer([-0.5, 0.5], np.arange(12) == 11), columns=names)
        found.append(np.diff(model.predict(catalog, contexts=ends)[0][:, 1]).item())
    assert 0.4 < other * np.mean(found) < 1.2
