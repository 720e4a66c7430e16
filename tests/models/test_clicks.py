"""The likelihood of a click, and the fit where clicks are nearly certain."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import misspec_bandits as mb
from misspec_bandits.models._likelihoods import click
from misspec_bandits.models._variances import hastened, stepped

GRID = np.linspace(-8, 8, 20_001)
BELL = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()


@pytest.mark.parametrize("sd", [0.0, 0.3, 1.0, 1.5, 4.0, 10.0, 19.0])
@pytest.mark.parametrize("slot, score", [(1.0, 0.0), (1.0, 1.0), (0.3, 0.0), (0.3, 1.0)])
def test_the_average_is_right_however_wide_the_posterior(sd, slot, score):
    for mean in (np.array([-1.3, -0.7, 0.0, 0.45, 1.0]) * max(sd, 3)).tolist():
        liked, disliked = expit(mean + sd * GRID), expit(-mean - sd * GRID)
        ratio = disliked / (disliked + (1 - slot) * liked)
        terms = slot * liked, (score - slot * liked) * ratio, slot * liked * disliked * ratio
        assert click(mean, sd**2, score, slot)[:3] == pytest.approx(terms @ BELL, 0.03, 3e-4)


def test_hastening_lengthens_the_step_and_keeps_its_end():
    one, each = np.ones(1), np.array([0.1])
    assert stepped(one, hastened(40 * one, 40 * one, each), 1.0, 0.0) == pytest.approx(1)
    assert stepped(one, hastened(44 * one, 40 * one, each), 1.0, 0.0) == pytest.approx(1 + 4 / 22)
    assert stepped(one, hastened(44 * one, 40 * one, one), 1.0, 0.0) == pytest.approx(1.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_sure_rule_on_many_sparse_columns_is_learned_and_kept(seed):
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(0, 1.5, (1200, 50)) * (rng.random((1200, 50)) < 0.15)
    wanted = 1 * ((amounts[:, :5] > 0).sum(axis=1) > (amounts[:, 5:10] > 0).sum(axis=1))
    policy, catalog, right = mb.ResidualTS(1, seed=0), mb.Catalog(np.ones((2, 1)), [0, 1]), []
    for rows in np.split(np.arange(1200), 120):
        slates = policy.select_many(catalog, 10, contexts=amounts[rows])
        right.append(wanted[rows] == [slate.items[0] for slate in slates])
        policy.update_many(slates, right[-1][:, None])
    assert np.mean(right[-40:]) > 0.9  # the commoner answer is right 73% of the time
    assert policy.variances()["prior"].max() < 50


def test_a_low_level_multiplies_the_chance_of_a_click():
    rng, catalog = np.random.default_rng(0), mb.Catalog(np.ones((3, 1)), range(3))
    policy, chances = mb.ResidualTS(1, seed=0), np.array([0.97, 0.5, 0.1])
    items = rng.integers(3, size=600)
    log = pd.DataFrame({"item": items, "score": rng.random(600) < chances[items]})
    policy.warm_start(log, catalog)
    for level in [1.0] * 30 + [0.3] * 20:
        slates = policy.select_many(catalog, 20)
        shown = np.array([slate.indices for slate in slates])
        policy.update_many(slates, rng.random((20, 1)) < level * chances[shown])
    assert policy.level == pytest.approx(0.3, abs=0.08)

    fit = policy._contest.leader
    rows, clicks = fit.rows(fit.window, fit.prepared(fit.window)[0]), fit.window.values[0]
    level, clicks = np.minimum(fit.prepared(fit.window)[0][3], 1), clicks[: fit.window.size]
    seen, values = level * fit.solver.slots[rows.slots], rng.normal(2, 2, len(clicks))

    def likelihood(values):
        return np.log(np.where(clicks, seen * expit(values), 1 - seen * expit(values)))

    slopes = rows.weights * fit.solver._sites(rows, values, 0 * values)[1]
    literal = (likelihood(values + 1e-5) - likelihood(values - 1e-5)) / 2e-5
    np.testing.assert_allclose(slopes, literal, atol=1e-6)
