"""ResidualUCB under bad feedback, after a log, and from an older file."""

import json
import logging
import os
import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import misspec_bandits as mb
from misspec_bandits.experiments.bad_days import _ClicksFirst, _Days, _During

HERE = Path(__file__).parent
FEATURES = np.random.default_rng(0).normal(size=(30, 3))
CATALOG = mb.Catalog(FEATURES, range(30))
MEANS = FEATURES @ [0.5, -0.3, 0.0] + np.random.default_rng(1).normal(0, 0.3, 30)
RATES = 1 / (1 + np.exp(3 - MEANS))


def trained(rounds=300, means=MEANS, noise=0.3, **options):
    policy = mb.ResidualUCB(3, seed=0, **options)
    go_on(policy, rounds, means, noise)
    return policy


def go_on(policy, rounds, means=MEANS, noise=0.3):
    """The mean regret of some more rounds."""
    world = mb.FixedItems(CATALOG, means, 3, noise=noise)
    return mb.play(policy, world.start(rounds, rounds), rounds)[0] / rounds


def tell(policy, item, score, catalog=CATALOG):
    policy.update(mb.Slate(catalog, [item]), [score])


def record(policy):
    """The count, mean and sum of squares of every item, by id."""
    found = policy.item_statistics()
    columns = np.column_stack([found.counts, found.means, found.sums_of_squares])
    return pd.DataFrame(columns, found.ids, ["count", "mean", "squares"]).sort_index()


def last_quarter(days, policy):
    problem = days.start(0, 77)
    visits = problem.length // 4
    mb.play(policy, problem, 3 * visits)
    return mb.play(policy, problem, visits)[1] / visits


def click_log(rows=20_000):
    rng = np.random.default_rng(2)
    items = rng.integers(30, size=rows)
    return pd.DataFrame({"item": items, "score": 1.0 * (rng.random(rows) < RATES[items])})


@pytest.mark.parametrize(("means", "noise"), [(MEANS, 0), (MEANS, 2), (RATES, "clicks")])
def test_calm_days_bring_no_incident(means, noise):
    assert trained(2000, means, noise).incidents == mb.Incidents()


@pytest.mark.parametrize("wild", [1e3, -1e6, 1e90])
def test_a_wild_score_is_discounted_counted_and_logged(wild, caplog):
    policy, best = trained(), int(MEANS.argmax())
    before = policy.predict(CATALOG)[0]
    with caplog.at_level(logging.WARNING, "misspec_bandits"):
        for _ in range(3):
            tell(policy, best, wild)
    assert np.abs(policy.predict(CATALOG)[0] - before).max() < 0.5  # through the variances
    assert policy.incidents == mb.Incidents(wild_scores=3)
    assert [text[-16:] for text in caplog.messages] == ["(wild_scores: 1)", "(wild_scores: 2)"]


def test_without_fences_every_score_counts_as_reported():
    policy = trained(fences=False, restarts=False)
    tell(policy, 0, 1e6)
    assert record(policy).loc[0, ["count", "mean"]].prod() == pytest.approx(1e6, rel=1e-3)


def test_rare_large_scores_end_up_counted_in_full():
    rng, log = np.random.default_rng(0), click_log(6000)
    log.loc[1500:, "score"] *= rng.choice([1, 80], 4500, p=[0.8, 0.2])
    policy = mb.ResidualUCB(1)
    for item, score in log.itertuples(index=False):
        tell(policy, item, score)
    scores = log.groupby("item")["score"]
    expected = np.column_stack([scores.size(), scores.mean(), scores.var(ddof=0) * scores.size()])
    np.testing.assert_allclose(record(policy), expected, atol=1e-7)
    assert policy.incidents.restored_scores == policy.incidents.wild_scores > 0


def test_a_new_kind_of_item_is_learned_as_it_is():
    policy, dear = trained(), np.array([40.0, 0, 0])
    catalog = mb.Catalog(np.vstack([FEATURES, dear]), range(31))
    world = mb.FixedItems(catalog, np.append(MEANS, MEANS.max() + 1), 3, noise=0.3)
    assert mb.play(policy, world.start(300, 0), 300)[0] < 10
    found = policy.item_statistics()
    np.testing.assert_allclose(found.features[found.ids.index(30)], dear, atol=1e-9)


@pytest.mark.parametrize(
    "days",
    [
        _Days("numbers", _During(0, 0.001, 0, 1e12, (0, 0))),
        _Days("numbers", _During(0.25, 1, 10)),
        _Days("numbers", _During(0.25, 1, 300)),
        _Days("stream", None, _During(0, 0.02, 1e7, 0, np.s_[:, 0])),
        _Days("stream", None, _During(0.075, 0.085, 0, 5e3, np.s_[::3, 0])),
        _Days("stream", None, _During(0.2, 0.5, 100, 0, np.s_[:, 0])),
    ],
)
def test_it_recovers_from_faults_that_ruin_the_bare_model(days):
    bare = mb.ResidualUCB(4, seed=0, fences=False, restarts=False)
    assert last_quarter(days, mb.ResidualUCB(4, seed=0)) > 0.9 > last_quarter(days, bare)


def test_one_failing_item_restarts_alone():
    policy, means = trained(), np.where(MEANS.max() == MEANS, -2, MEANS)
    before, failing = record(policy)["count"], int(MEANS.argmax())
    go_on(policy, 100, means)
    after = record(policy)["count"][before.index]
    assert (after >= before).all() and after[failing] < before[failing] + 20
    assert policy.predict(CATALOG)[0][failing] < MEANS.mean()
    assert failing not in policy.select(CATALOG).items
    assert policy.incidents == mb.Incidents(item_restarts=1)


def test_new_tastes_restart_the_model(caplog):
    regrets = np.zeros(2)
    for rounds, restarts in product(range(300, 310), (0, 1)):
        policy = trained(rounds, restarts=restarts)
        go_on(policy, 100, -MEANS)
        regrets[restarts] += go_on(policy, 101, -MEANS) / 10
        assert policy.incidents.restarts == restarts
    assert regrets[1] < min(0.2, regrets[0] / 3)  # a fresh model still explores, so it is not 0
    assert "tastes have changed" in caplog.text


def test_an_outage_changes_the_level_and_no_belief():
    policy = trained(2000, RATES, "clicks")
    before = np.sort(policy.predict(CATALOG)[0])[-3:]
    go_on(policy, 600, 0 * RATES, "clicks")
    assert policy.level < 0.05
    go_on(policy, 200, RATES, "clicks")
    assert np.sort(policy.predict(CATALOG)[0])[-3:] == pytest.approx(before, rel=0.3)
    assert policy.incidents.restarts == policy.incidents.resumptions
    assert record(policy)["count"].sum() == 3 * 2800


def test_a_dead_launch_counts_for_nothing():
    policy = trained(1500, 0 * RATES, "clicks")
    go_on(policy, 500, RATES, "clicks")
    assert policy.predict(CATALOG)[0].max() == pytest.approx(RATES.max(), rel=0.3)
    assert record(policy)["count"].sum() == 3 * 2000


def test_a_cycle_costs_little():
    policy = trained(600)
    regrets = [(go_on(policy, 100, MEANS - 2), go_on(policy, 300)) for _ in range(6)]
    assert np.mean(regrets, axis=0)[1] < 0.25 and record(policy)["count"].sum() == 3 * 3000


def test_clicks_that_outrun_their_misses():
    policy = mb.ResidualUCB(4, seed=0)
    assert last_quarter(_Days("clicks"), _ClicksFirst(policy, 12)) > 0.85


@pytest.mark.parametrize("by_snapshot", [False, True])
def test_feedback_sorted_by_score_loses_no_history(by_snapshot):
    policy, rng = (
        mb.ResidualUCB(3, seed=0).warm_start(click_log(), CATALOG),
        np.random.default_rng(0),
    )
    for _ in range(4):
        slates = (policy.snapshot() if by_snapshot else policy).select_many(CATALOG, 300)
        told = [(s, i, 1.0 * (rng.random() < RATES[i])) for s in slates for i in s.items]
        for slate, item, score in sorted(told, key=lambda each: -each[2]):
            policy.update(slate, {item: score})
    assert record(policy)["count"].sum() == 20_000 + 3600


def test_late_feedback_spreads_the_exploration_of_a_batch():
    policy = trained(3)
    for distinct in range(1, 2), range(3, 51):
        slates = policy.select_many(CATALOG, 50)
        assert len({frozenset(slate.items) for slate in slates}) in distinct
        policy.update_many(slates, [MEANS[slate.indices] for slate in slates])


def test_the_order_of_a_log_plays_no_part_and_its_wild_rows_are_discounted():
    log = click_log()
    clean = mb.ResidualUCB(3).warm_start(log, CATALOG).predict(CATALOG)[0]
    log.loc[[0, 7000], "score"] = 1e6, -1e9
    orders = log, log[::-1], log.sort_values("score"), log.sort_values("item")
    first, *others = (mb.ResidualUCB(3).warm_start(each, CATALOG) for each in orders)
    for other in others:
        np.testing.assert_allclose(other.scores(CATALOG), first.scores(CATALOG), rtol=1e-9)
    assert first.incidents == mb.Incidents(wild_scores=2)
    np.testing.assert_allclose(first.predict(CATALOG)[0], clean, atol=0.01)


def test_a_half_life_weights_a_log_by_age():
    log = click_log(3000)
    policy = mb.ResidualUCB(3, half_life=200).warm_start(log, CATALOG)
    weights = pd.Series(0.5 ** (np.arange(3000)[::-1] / 600))
    counts, clicks = (each.groupby(log["item"]).sum() for each in (weights, weights * log["score"]))
    np.testing.assert_allclose(record(policy)[["count", "mean"]], np.c_[counts, clicks / counts])


@pytest.mark.parametrize("favourites", [5, 30])
def test_a_biased_rankers_log_does_not_leave_it_worse_than_the_ranker(favourites):
    ours = theirs = 0.0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(400, 8))
        appeal = features @ rng.normal(0, 0.3, 8) + rng.normal(0, 0.5, 400)
        rates, catalog = 1 / (1 + np.exp(2.5 - appeal)), mb.Catalog(features, range(400))
        shown = rng.choice(np.argsort(-appeal - rng.normal(0, 0.5, 400))[:favourites], 100_000)
        log = pd.DataFrame({"item": shown, "score": 1.0 * (rng.random(100_000) < rates[shown])})
        policy = mb.ResidualUCB(5, seed=0).warm_start(log, catalog)
        problem = mb.FixedItems(catalog, rates, 5, noise="clicks").start(500, seed)
        ours, theirs = (
            ours + mb.play(policy, problem, 500)[1] / 500,
            theirs + 5 * rates[shown].mean(),
        )
    assert ours > theirs


def test_a_warm_start_needs_memory_for_a_window_only():
    log = click_log(1_000_000)
    catalog = mb.Catalog(np.random.default_rng(0).normal(size=(30, 40)), range(30))

    class Measured(mb.ResidualUCB):
        def learn_log(self, log):
            tracemalloc.start()
            super().learn_log(log)
            self.peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()

    # A row of features for each score would take 320 MB.
    assert Measured(3).warm_start(log, catalog).peak < 64e6


def test_the_guards_are_saved(tmp_path):
    policy = trained()
    tell(policy, int(MEANS.argmax()), 1e6)
    go_on(policy, 60, MEANS - 2)
    policy.save(tmp_path / "policy")
    twin = mb.load(tmp_path / "policy")
    assert go_on(twin, 80) == go_on(policy, 80) and twin.incidents == policy.incidents
    assert twin.incidents.level_changes >= twin.incidents.wild_scores == 1


@pytest.mark.parametrize("name", ["clicks", "nameless, forgetful"])
def test_format_1_keeps_its_counts_and_predictions_and_gains_the_guards(name):
    policy = mb.load(HERE / "residual-format-1.mb")[name]
    then = json.loads((HERE / "residual-format-1.json").read_text())
    catalog = mb.Catalog(then["features"], range(20) if name == "clicks" else None)
    found, old = policy.item_statistics(), then[name]
    assert (found.ids, found.counts.tolist()) == (old["ids"], old["counts"])
    assert found.sums_of_squares.tolist() == old["squares"]
    np.testing.assert_allclose(policy.predict(catalog), old["predictions"], rtol=1e-9)
    tell(policy, 0, 1e6, catalog)
    mb.play(policy, mb.FixedItems(catalog, then["rates"], 2, noise="clicks").start(300, 0), 300)
    assert policy.incidents == mb.Incidents(wild_scores=1)


def test_an_untrained_policy_of_format_1_learns_as_a_new_one():
    old = mb.load(HERE / "residual-format-1.mb")["untrained"]
    assert go_on(old, 30) == go_on(mb.ResidualUCB(2, seed=0), 30)


def test_it_runs_without_the_compiler():
    program = (
        "import numpy as np, misspec_bandits as mb\n"
        "x = np.random.default_rng(0).normal(size=(40, 3))\n"
        "world = mb.FixedItems(x, np.sin(x[:, 0]), 2, noise=0.1)\n"
        "regrets = [mb.play(make(2, seed=0), world.start(50, 0), 50)[0]\n"
        "           for make in (mb.ResidualUCB, mb.C2UCB)]\n"
    )
    command, compiled = [sys.executable, "-W", "error", "-c", program + "print(regrets)"], {}
    printed = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    exec(program, compiled)
    assert json.loads(printed) == pytest.approx(compiled["regrets"])
