"""Both solvers against one Gaussian process over all scores, on both sides of each limit."""

import numpy as np
import pandas as pd
import pytest

import misspec_bandits as mb
from misspec_bandits.models import _effects, _exact, _fit
from misspec_bandits.models._constants import Constants
from misspec_bandits.models._effects import (
    _COLUMNS,
    WHAT,
    WHAT_SUITS,
    WHO,
    WHO_ITEM,
    WHO_LIKES,
    WHO_WHAT,
)
from misspec_bandits.models._packed import SMALL


def same(values):
    values = np.asarray(values)
    return values[:, None] == values


def conditioned(covariance, scores, noise):
    """The mean and deviation of the rows past the scores, under a prior of mean 0."""
    n = len(scores)
    gain = np.linalg.solve(covariance[:n, :n] + noise * np.eye(n), covariance[:n, n:]).T
    return gain @ scores, np.sqrt(np.diag(covariance[n:, n:] - gain @ covariance[:n, n:]))


def history(rows, m, d, drift, brands=0, seed=0):
    """A log in which each row has its item's features of the moment; and the catalogue."""
    rng = np.random.default_rng(seed)
    shop, items = (
        pd.DataFrame(rng.normal(size=(m, d))).add_prefix("z"),
        rng.integers(m - 2, size=rows),
    )
    log = shop.iloc[items].reset_index(drop=True) + drift * rng.normal(size=(rows, d))
    score = log["z0"] + rng.normal(0, 0.5, m)[items] + rng.normal(0, 0.5, rows)
    if brands:
        shop["brand"] = [f"b{item % brands}" for item in range(m)]
        log["brand"] = shop["brand"].to_numpy()[items]
        score += rng.normal(size=brands)[items % brands]
    return log.assign(item=items, score=score), shop


def teach(policy, log, shop, how, context=()):
    if how == "log":
        return policy.warm_start(log, features=[*shop], context=context, progress=False)
    for start in range(0, len(log), how):
        part = log[start : start + how]
        slates = [
            mb.Slate(mb.Catalog(part[[*shop]][j : j + 1].set_axis([item])), [0])
            for j, item in enumerate(part["item"].tolist())
        ]
        policy.update_many(slates, part[["score"]].to_numpy())
    return policy


def exact_reference(policy, log, shop):
    """At the policy's variances. The intercept has a very wide prior in place of a flat one."""
    solver, both = policy._contest.leader.solver, pd.concat([log[[*shop]], shop])
    numbers, new = (x.filter(like="z").to_numpy() for x in (both, shop))
    centre, variance = solver.columns[:2, 1 : 1 + new.shape[1]]
    variance = np.max([variance, new.var(0), (new.mean(0) - centre) ** 2 / 4], axis=0)
    signal, z = solver.signal * solver.spread / shop.shape[1], (numbers - centre) / variance**0.5
    prior = 1e5 + signal * z @ z.T + policy.offset_sd**2 * same([*log["item"], *shop.index])
    if "brand" in shop:
        prior += signal / 0.25 * same(both["brand"])
    return conditioned(prior, log["score"], policy.noise_sd**2)


@pytest.mark.parametrize("d", [2, 3, _exact.NARROW, _exact.NARROW + 1])
@pytest.mark.parametrize(
    "window, how", [(2**16, 7), (64, 7), (64, "log"), (299, "log"), (300, "log")]
)
def test_the_exact_solver(d, window, how, monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", window)
    log, shop = history(300, 40, d, drift=0.3 * (d % 2 == 0))
    policy = teach(mb.ResidualUCB(1, seed=0, restarts=False), log, shop, how)
    mean, sd = exact_reference(policy, log, shop)
    np.testing.assert_allclose(policy.predict(shop), [mean, sd], atol=1e-5)
    table = policy.explain(slate := policy.select(shop))  # by the kernel that chooses
    assert table["expected"].item() == pytest.approx(mean[slate.indices[0]], abs=1e-5)


@pytest.mark.parametrize("brands", [3, _exact.NARROW - 2, _exact.NARROW - 1, _exact._VOCABULARY])
@pytest.mark.parametrize("window", [2**16, 256])
def test_the_exact_solver_with_categories(brands, window, monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", window)
    log, shop = history(900, 2 * brands + 8, 2, drift=0.3, brands=brands)
    shop = shop[shop["brand"].isin(log["brand"])]
    policy = teach(mb.ResidualUCB(1, restarts=False), log, shop, "log")
    np.testing.assert_allclose(policy.predict(shop), exact_reference(policy, log, shop), atol=1e-5)


@pytest.mark.parametrize("how", [1, 50])
def test_a_category_that_comes_between_reviews_is_not_lost_by_settling(how, monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", 64)
    log, shop = history(400, 90, 2, drift=0.0, brands=30)
    log = log.sort_values("brand")
    policy = teach(mb.ResidualUCB(1, restarts=False), log, shop, how)
    policy._contest.leader.review()
    np.testing.assert_allclose(policy.predict(shop), exact_reference(policy, log, shop), atol=1e-5)


class Fixed(mb.ResidualTS):
    """Its variances are not learned."""

    _constants = Constants(
        total_weight=1e12, factor_weight=1e12, scale_weight=1e12, reach_weight=1e12
    )


def general_reference(policy, log, shop, visitor):
    """The model of the docs, term by term, in the policy's coordinates and at its variances."""
    solver, n = policy._contest.leader.solver, len(log)
    asked = shop.assign(item=shop.index, **visitor)
    both = pd.concat([log, asked], ignore_index=True)
    who = solver.who(policy._aligned_contexts(both[[*visitor]]))
    what = solver.what(np.array(policy._aligned(both[[*shop]]).features))
    x, z = who.values, what.values
    fixed, own = solver.variances.priors(solver.visitors.blocks, solver.form.blocks)
    products = (x[:, :, None] * z[:, None] * fixed**0.5).reshape(len(x), -1)
    tried, tie = both["item"].isin(log["item"]).to_numpy(), solver.settings.constants.tie
    shared = np.outer(tried, tried) * tie / (1 + tie) / log["item"].nunique()
    prior = products @ products.T + same(both["item"]) * ((x * own) @ x.T)
    prior -= shared * ((x * own)[:, 1:] @ x[:, 1:].T)
    if "town" in visitor:
        effects, town, brand = solver.effects, same(both["town"]), same(both["brand"])
        of = dict(zip((effects.names - 1) // _COLUMNS**2, effects.priors, strict=True))
        prior += town * (of[WHO] + of[WHO_LIKES] * what.brief[:, 1:] @ what.brief[:, 1:].T)
        prior += brand * (of[WHAT] + of[WHAT_SUITS] * who.brief[:, 1:] @ who.brief[:, 1:].T)
        prior += town * (of[WHO_ITEM] * same(both["item"]) + of[WHO_WHAT] * brand)
    scores = (log["score"].to_numpy()[:n] - solver.origin) / solver.unit
    mean, sd = conditioned(prior, scores, 1 / solver.strength)
    return solver.origin + solver.unit * mean, solver.unit * sd


def general_error(c, d, drift, categories=False, **options):
    """The policy's errors of the mean, and its deviations, in units of the true deviations."""
    (log, shop), rng = history(900, 30, d, drift, 5 * categories), np.random.default_rng(1)
    contexts = pd.DataFrame(rng.normal(size=(900, c))).add_prefix("x")
    log["score"] += contexts["x0"] * log["z0"] / 2
    if categories:
        town = rng.integers(12, size=900)
        contexts["town"] = [f"t{j}" for j in town]
        log["score"] += rng.normal(0, 0.5, (12, 30))[town, log["item"]]
    log, visitor = pd.concat([log, contexts], axis=1), contexts.iloc[0].to_dict()
    policy = Fixed(1, feedback="numbers", restarts=False, **options)
    teach(policy, log, shop, "log", [*contexts])
    for _ in range(4):
        policy._contest.leader.review(thorough=True)
    mean, sd = general_reference(policy, log, shop, visitor)
    found = policy.predict(shop, context=visitor)
    return np.abs(found[0] - mean) / sd, found[1] / sd


@pytest.mark.parametrize(
    "c, d", [(1, 2), (1, 128), (1, 129), (SMALL - 1, 2), (SMALL, 2), (64, 2), (65, 2), (33, 33)]
)
@pytest.mark.parametrize("window, drift", [(2**16, 0.0), (200, 0.3)])
def test_the_general_solver(c, d, window, drift, monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", window)
    errors, deviations = general_error(c, d, drift)
    assert errors.max() < (0.05 if window > 900 else 1) and errors.mean() < 0.3
    assert 0.7 < np.median(deviations) < 1.3


@pytest.mark.parametrize("m", [1, 2, 3, 8])
def test_a_few_items_are_tied_to_their_average(m):
    rng, shop = np.random.default_rng(m), pd.DataFrame({"z0": np.arange(m + 1.0) % 2})
    items, x0 = np.append(np.arange(m), np.zeros(40, int)), rng.normal(size=m + 40)
    scores = np.where(items, -x0, x0) + rng.normal(0, 0.3, len(x0))
    log = shop.loc[items].assign(item=items, x0=x0, score=scores)
    policy = teach(Fixed(1, feedback="numbers", restarts=False), log, shop, "log", ["x0"])
    for _ in range(20):
        policy._contest.leader.review(thorough=True)
    mean, sd = general_reference(policy, log, shop, {"x0": 1.5})
    assert np.all(np.abs(policy.predict(shop, context={"x0": 1.5})[0] - mean) < 0.01 * sd)


@pytest.mark.parametrize("window", [2**16, 899, 200])
def test_the_general_solver_with_categories(window, monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", window)
    monkeypatch.setattr(_effects, "_DEGREES", 1e12)  # Gaussian priors
    errors, deviations = general_error(1, 2, 0.3, categories=True)
    assert errors.max() < (0.05 if window > 900 else 1.5) and errors.mean() < 0.5
    assert 0.7 < np.median(deviations) < 1.3


@pytest.mark.parametrize("max_items", [298, 297, 40])
def test_evicted_items_go_on_informing_the_general_solver(max_items):
    log, shop = history(900, 300, 3, drift=0.0)
    log, new = log.assign(x0=0.0), shop.set_axis(range(300, 600))[:20]
    policy = teach(Fixed(1, feedback="numbers", max_items=max_items), log, shop, "log", ["x0"])
    policy._contest.leader.review(thorough=True)
    mean, sd = general_reference(policy, log, new, {"x0": 0.0})
    assert len(policy.item_statistics().ids) <= max_items
    assert np.abs(policy.predict(new)[0] - mean).max() < 0.05 * sd.min()


@pytest.mark.parametrize("d", [_exact.NARROW + 1, 300])
def test_a_wide_model_follows_items_whose_features_have_changed(d):
    rng = np.random.default_rng(0)
    features, policy = rng.normal(size=(240, d)), mb.ResidualUCB(3, seed=0)
    for turn in range(60):
        if turn % 20 == 0:
            features[::2] += rng.normal(0, 0.3, (120, d))
            catalog = mb.Catalog(features, range(240))
        slate = policy.select(catalog)
        if turn:  # the round's own beliefs are kept from the last, and predictions are not
            fresh = policy.predict(catalog)[0][slate.indices]
            assert np.allclose(policy.explain(slate)["expected"], fresh)
            assert np.allclose(fresh, direct_means(policy, catalog)[slate.indices])
        policy.update(slate, slate.features[:, 0] + slate.indices % 3 + rng.normal(0, 0.1, 3))


def direct_means(policy, catalog):
    """The line at today's features, plus the trusted share of each item's mean error."""
    fit = policy._contest.leader
    solver, (shelf, items) = fit.solver, fit.view(catalog)
    theta, origin = solver.factor(shelf)[1], solver.columns[0]
    own = solver.means[items] - origin
    line = origin[-1] + theta[0] + (catalog.features - origin[1:-1]) @ theta[1:]
    return line + solver.shares(items)[1] * (own[:, -1] - own[:, :-1] @ theta)
