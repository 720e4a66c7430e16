"""Learning from preferences, against the literal likelihood and a dense posterior."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

import misspec_bandits as mb
from misspec_bandits.models._likelihoods import LAPSE, PREFERENCES, SLOPE, sites


def literal(quality, scores):
    """The log likelihood of some slates, with a row for each."""
    rivals = (scores[:, None, :] < scores[:, :, None]) | np.eye(scores.shape[1], dtype=bool)
    chances = np.exp(quality) / (rivals * np.exp(quality)[:, None, :]).sum(axis=2)
    return np.log((1 - LAPSE) * chances + LAPSE / rivals.sum(axis=2)).sum()


def world(seed, m=12):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(m, 2))
    return rng, mb.Catalog(features, ids=range(m)), features[:, 0] / 2 + rng.normal(size=m)


def favourite(rng, quality):
    return np.eye(quality.shape[-1])[(quality + rng.gumbel(size=quality.shape)).argmax(axis=-1)]


def as_log(items, scores):
    visit, position = np.indices(items.shape).reshape(2, -1)
    columns = {"visit": visit, "position": position}
    return pd.DataFrame(columns | {"item": items.ravel(), "score": scores.ravel()})


def policy(k=3, seed=0):
    return mb.ResidualTS(k, feedback="preferences", seed=seed)


def test_the_slopes_are_those_of_the_literal_likelihood():
    rng = np.random.default_rng(0)
    quality, scores = 2 * rng.normal(size=(20, 4)), rng.integers(3, size=(20, 4)) * 1.0
    steps = 1e-5 * np.eye(80).reshape(80, 20, 4)
    slopes = [(literal(quality + x, scores) - literal(quality - x, scores)) / 2e-5 for x in steps]
    zeros, visits = np.zeros(80), np.arange(80) // 4
    found = sites(PREFERENCES, visits, quality.ravel(), zeros, scores.ravel(), zeros)
    assert found[SLOPE] == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("answers", ["winner", "ranking", "ties"])
@pytest.mark.parametrize("way", ["log", "live"])
def test_the_posterior_is_near_the_dense_one(answers, way):
    rng, catalog, quality = world(1)
    items = rng.random((1500, 12)).argsort(axis=1)[:, :3]
    felt = quality[items] + rng.gumbel(size=items.shape)
    scores = {"winner": felt == felt.max(1, keepdims=True), "ranking": felt, "ties": felt.round()}
    scores, learner = scores[answers] * 1.0, policy()
    if way == "log":
        learner.warm_start(as_log(items, scores), catalog)
    else:
        for rows, answer in zip(items, scores, strict=True):
            learner.update(mb.Slate(catalog, rows), answer)
    mode = minimize(lambda x: x @ x / 2 / quality.var() - literal(x[items], scores), np.zeros(12)).x
    mean = learner.predict(catalog)[0]
    assert mean - mean.mean() == pytest.approx(mode - mode.mean(), rel=0.07, abs=0.15)


def test_only_the_order_of_the_scores_counts():
    rng, catalog, _ = world(2)
    plain, warped = policy(), policy()
    for _ in range(60):
        scores, slates = rng.integers(3, size=3), [x.select(catalog) for x in (plain, warped)]
        plain.update(slates[0], scores)
        warped.update(slates[1], np.exp(5.0 * scores) * rng.random() - 1e4 * rng.random())
    assert np.array_equal(plain.predict(catalog), warped.predict(catalog))


def test_a_liking_for_the_first_slot_is_not_taken_for_quality():
    """Item 0 is as good as the others, but was first in most of its duels."""
    rng = np.random.default_rng(3)
    items = np.sort(rng.random((4000, 6)).argsort(axis=1)[:, :2])
    items[::5] = items[::5, ::-1]
    log = as_log(items, favourite(rng, np.tile([1.0, 0], (4000, 1))))
    catalog = mb.Catalog(np.ones((6, 1)), ids=range(6))
    aware = policy(2).warm_start(log, catalog, position="position")
    blind = policy(2).warm_start(log, catalog)
    assert np.ptp(aware.predict(catalog)[0]) < 0.3 < 0.7 < np.ptp(blind.predict(catalog)[0])
    assert aware.slot_weights[0] - aware.slot_weights[1] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("careless", "delay"), [(0, 1), (0.4, 1), (0, 100)])
def test_it_finds_good_items_despite_random_raters_and_late_answers(careless, delay):
    shortfalls = []
    for seed in range(12):  # with careless raters, about one run in twenty ends far from the best
        (rng, catalog, quality), learner = world(seed, 30), policy(seed=seed)
        for _ in range(800 // delay):
            slates = learner.select_many(catalog, delay)[::-1]
            felt = 2 * quality[[x.indices for x in slates]] * (rng.random((delay, 1)) >= careless)
            learner.update_many(slates, favourite(rng, felt))
        shortfalls.append(quality.max() - quality[learner.predict(catalog)[0].argmax()])
    assert np.mean(shortfalls) < 0.15


def test_raters_who_all_answer_at_random_crown_nobody():
    leads = []
    for seed in range(5):
        (rng, catalog, _), learner = world(seed), policy(seed=seed)
        for _ in range(400):
            learner.update(learner.select(catalog), favourite(rng, np.zeros(3)))
        leads.append(learner.chances(catalog)["best"].max())
    assert np.mean(leads) < 0.6


def test_each_kind_of_rater_gets_their_own_best():
    rng, learner = np.random.default_rng(4), policy(2)
    catalog = mb.Catalog(np.ones((5, 1)), ids=range(5))
    tastes = {"terse": np.array([3.0, 0, 0, 0, -1]), "chatty": np.array([-1.0, 0, 0, 0, 3])}
    for _ in range(30):
        slates = learner.select_many(catalog, 20, contexts=[{"likes": x} for x in tastes] * 10)
        felt = np.array([tastes[x.context["likes"]][x.indices] for x in slates])
        learner.update_many(slates, favourite(rng, felt))
    best = [learner.chances(catalog, context={"likes": x})["best"] for x in tastes]
    assert best[0][0] > 0.8 and best[1][4] > 0.8


def test_saving_explaining_and_reporting(tmp_path):
    (rng, catalog, quality), learner = world(5), policy()
    for _ in range(600):
        slate = learner.select(catalog)
        learner.update(slate, favourite(rng, quality[slate.indices]))
    waiting = learner.select(catalog)
    mb.save(learner, tmp_path / "policy.mb")
    twin = mb.load(tmp_path / "policy.mb")
    for each in learner, twin:
        each.update(mb.Slate.from_json(waiting.to_json()), {waiting.items[0]})
    assert np.array_equal(twin.predict(catalog), learner.predict(catalog))
    assert twin.select(catalog).items == learner.select(catalog).items
    why = twin.explain(waiting)
    assert why["expected"].sum() == pytest.approx(1)
    assert why["expected"].to_numpy() == pytest.approx(softmax(quality[waiting.indices]), abs=0.2)
    table = learner.report().calibration
    assert (abs(table["expected"] - table["observed"]) < 4 * table["error"]).all()
    assert table.loc["highest", "observed"] > table.loc["lowest", "observed"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory as Linux gives it")
def test_ten_thousand_items_fit_in_a_gigabyte():
    program = """
import re, numpy as np, misspec_bandits as mb
rng = np.random.default_rng(0)
catalog = mb.Catalog(rng.normal(size=(10_000, 64)), ids=range(10_000))
policy = mb.ResidualTS(4, feedback="preferences", seed=0)
slates = [mb.Slate(catalog, rows) for rows in rng.permutation(10_000).reshape(-1, 4)]
policy.update_many(slates + policy.select_many(catalog, 100), rng.random((2600, 4)))
assert len(policy.residuals()) == len(policy.chances(catalog)) == 10_000
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 10**6


def test_groups_that_never_met_are_not_told_apart():
    rng, items = np.random.default_rng(6), np.tile([[0, 1], [2, 3]], (1000, 1))
    log = as_log(items, favourite(rng, np.array([1.5, 0, 1, 0])[items]))
    catalog = mb.Catalog(np.ones((4, 1)), ids=range(4))
    best = policy(2).warm_start(log, catalog).chances(catalog)["best"]
    assert best[0] + best[2] > 0.99 and best[2] > 0.2
