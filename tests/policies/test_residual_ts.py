"""ResidualTS against dense solves, sampling, and worlds whose truth is known."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.special import expit

import misspec_bandits as mb
from misspec_bandits.models import _fit, _newton
from misspec_bandits.models._constants import Constants


class Fixed(mb.ResidualTS):
    """Its variances are not learned."""

    _constants = Constants(
        total_weight=1e12, factor_weight=1e12, scale_weight=1e12, reach_weight=1e12, few=0.0
    )


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", 2000)


class World:
    """The policy's own model, as a source of logs and of live visits."""

    def __init__(self, m=20, c=2, d=3, level=-2.5, departure=0.5, seen=(1.0, 0.5), seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.c, self.level, self.seen = c, level, np.array(seen)
        self.catalog = mb.Catalog(rng.normal(size=(m, d)), ids=range(m))
        self.tastes = self.catalog.features @ rng.normal(0, 0.3, (d, c + 1))
        self.tastes += departure * rng.normal(size=(m, c + 1)) / np.append(1, [2] * c)
        self.names = [f"x{j}" for j in range(c)]

    def logits(self, x):
        return self.level + self.tastes[:, 0] + x @ self.tastes[:, 1:].T

    def log(self, n, clicks=True):
        rng = self.rng
        x, items = rng.normal(size=(n, self.c)), rng.integers(len(self.tastes), size=n)
        logits, slots = self.logits(x)[np.arange(n), items], rng.integers(len(self.seen), size=n)
        hits = rng.random(n) < self.seen[slots] * expit(logits)
        scores = hits * 1.0 if clicks else logits + rng.normal(size=n)
        return pd.DataFrame(x, columns=self.names).assign(item=items, slot=slots, score=scores)

    def warmed(self, log, policy=None, **options):
        policy = policy or mb.ResidualTS(len(self.seen), seed=0, **options)
        return policy.warm_start(log, self.catalog, position="slot", context=self.names)

    def play(self, policy, batches, size=100, factor=1.0, units=lambda x: x):
        """The share of the best slates' clicks that the last quarter earned, and all the slates."""
        shares, slates = [], []
        for _ in range(batches):
            x = self.rng.normal(size=(size, self.c))
            batch = policy.select_many(self.catalog, size, contexts=units(x) if self.c else None)
            appeal, shown = expit(self.logits(x)), np.array([s.indices for s in batch])
            chances = np.take_along_axis(appeal, shown, axis=1) * self.seen
            policy.update_many(batch, self.rng.random(chances.shape) < factor * chances)
            best = np.sort(appeal)[:, -len(self.seen) :] @ np.sort(self.seen)
            shares.append(chances.sum() / best.sum())
            slates += shown.tolist()
        return np.mean(shares[-(batches + 3) // 4 :]), slates

    def error(self, policy):
        x = np.random.default_rng(1).normal(size=(50, self.c))
        predicted = policy.predict(self.catalog, contexts=x)[0]
        return np.abs(predicted - expit(self.logits(x))).mean() / expit(self.logits(x)).mean()


def dense_problem(policy, world, log):
    """The design of (W, every u) for a log, a function that gives others, and the prior."""
    solver, m = policy._contest.leader.solver, len(world.catalog)
    z = solver.form.place(world.catalog.features.copy())

    def design(contexts, items):
        x = solver.visitors.place(np.array(contexts, float, order="C"))
        sides = (z[items][:, None] * x[:, :, None]), np.eye(m)[items][:, :, None] * x[:, None]
        return np.hstack([side.reshape(len(x), -1) for side in sides])

    shared, own = solver.variances.priors(solver.visitors.blocks, solver.form.blocks)
    tried, tie = np.isin(range(m), log["item"]), solver.settings.constants.tie
    common = np.outer(tried, tried) * tie / (1 + tie) / tried.sum()
    tied = np.diag(np.tile(own, m)) - np.kron(common, np.diag(np.append(0, own[1:])))
    prior = block_diag(np.diag(shared.ravel()), tied)
    return design(log[world.names], log["item"].to_numpy()), design, prior


@pytest.mark.parametrize("c", [0, 3])
def test_the_posterior_for_numbers_is_the_dense_solve(c):
    world = World(m=12, c=c, seen=[1.0])
    log = world.log(300, clicks=False).query("item > 0")  # item 0 is never scored
    policy = world.warmed(log, Fixed(1, feedback="numbers"))
    for _ in range(10):
        policy._contest.leader.review(thorough=True)
    rows, design, prior = dense_problem(policy, world, log)
    posterior = policy._contest.leader.solver
    covariance = np.linalg.inv(rows.T @ rows * posterior.strength + np.linalg.inv(prior))
    scores = (log["score"] - posterior.origin) / posterior.unit
    visitor = np.array([0.5, -1.0, 2.0])[:c]
    asked = design(np.tile(visitor, (12, 1)), np.arange(12))
    mean, sd = policy.predict(world.catalog, context=visitor if c else None)
    exact = asked @ covariance @ rows.T @ scores * posterior.strength
    assert mean == pytest.approx(posterior.origin + posterior.unit * exact, abs=1e-3)
    exact_sd = posterior.unit * np.sqrt(np.sum(asked @ covariance * asked, axis=1))
    assert sd == pytest.approx(exact_sd, rel=0.15 if c else 1e-6)  # exact without a context


def test_the_posterior_for_clicks_is_close_to_importance_sampling(monkeypatch):
    monkeypatch.setattr(_newton, "_BASES", ())  # few enough dimensions to sample
    world = World(m=4, c=1, d=1, level=-2.0)
    log = world.log(400)
    policy = world.warmed(log, Fixed(2))
    for _ in range(10):
        policy._contest.leader.review(thorough=True)
    rows, design, prior = dense_problem(policy, world, log)
    seen, y = policy._contest.leader.solver.slots[log["slot"]], log["score"].to_numpy()
    centre = np.eye(len(prior))[0] * np.log(y.sum() / (seen.sum() - y.sum()))
    rng, mean, spread = np.random.default_rng(0), centre, prior / 4
    for _ in range(5):  # adapt the proposal, which starts from the prior and not from the policy
        normals = rng.normal(size=(8000, len(prior)))
        draws = mean + 1.15 * normals @ np.linalg.cholesky(spread).T
        chances = seen * expit(draws @ rows.T)
        fit = np.log(np.where(y, chances, 1 - chances)).sum(axis=1)
        fit += np.sum(normals**2 - (draws - centre) ** 2 / prior.diagonal(), axis=1) / 2
        weights = np.exp(fit - fit.max()) / np.exp(fit - fit.max()).sum()
        mean, spread = weights @ draws, np.cov(draws.T, aweights=weights) + prior / 200
    assert 1 / np.sum(weights**2) > 1000
    sampled = seen.max() * expit(draws @ design(np.ones((4, 1)), np.arange(4)).T)
    exact = weights @ sampled
    exact_sd = np.sqrt(weights @ sampled**2 - exact**2)
    predicted, sd = policy.predict(world.catalog, context=[1.0])
    assert np.all(np.abs(predicted - exact) < 0.2 * exact_sd)
    assert sd == pytest.approx(exact_sd, rel=0.15)


@pytest.mark.parametrize(("departure", "low", "high"), [(0.3, 0.25, 0.6), (1.4, 1.15, 2.0)])
def test_it_learns_how_large_the_departures_are(departure, low, high):
    """The first guess is 0.9, and still pulls on a small estimate."""
    world = World(m=150, c=0, level=-1.5, departure=departure)
    posterior = world.warmed(world.log(40_000))._contest.leader.solver
    assert low < posterior.prior[0] ** 0.5 < high


def test_the_best_item_goes_to_the_most_seen_slot():
    world, policy = World(c=0, seen=[0.4, 1.0, 0.2], departure=1.0), mb.ResidualTS(3, seed=0)
    assert world.play(policy, 60)[0] > 0.95
    assert np.argsort(policy.slot_weights).tolist() == [2, 0, 1]
    # Live, the best items seldom change slots. A log in which they do gives the weights too.
    assert world.warmed(world.log(20_000)).slot_weights == pytest.approx(world.seen, abs=0.07)
    best, second = np.argsort(-policy.predict(world.catalog)[0])[:2]
    assert policy.select(world.catalog, np.isin(range(20), [best, 0, 1])).items[1] == best
    assert policy.select(world.catalog, np.arange(20) == second).items == [second]
    by_slot = [policy.predict(world.catalog, position=j)[0][best] for j in range(3)]
    assert by_slot / by_slot[1] == pytest.approx(policy.slot_weights)


def test_a_slot_adds_to_numbers():
    world = World(c=0)
    log = world.log(4000, clicks=False)
    policy = world.warmed(log.assign(score=log["score"] + 3 * log["slot"]), feedback="numbers")
    assert np.diff(policy.slot_weights) == pytest.approx(3, abs=0.25)


def test_a_slate_is_the_top_of_the_draws_that_scores_shows():
    world, policy = World(m=300, seen=[1, 0.5, 0.2]), mb.ResidualTS(3, seed=0)
    world.play(policy, 20)
    order = np.argsort(-policy.slot_weights)
    for x in world.rng.normal(size=(100, 2)):
        mask = world.rng.random(300) < 0.7
        values = np.where(mask, policy.scores(world.catalog, context=x), -1)
        slate = policy.select(world.catalog, mask, context=x)
        assert slate.indices[order].tolist() == np.argsort(-values)[:3].tolist()


def test_an_oracle_gets_chances_and_keeps_its_order():
    def worst_first(values, catalog, candidates, k):
        assert 0 < values.min() < values.max() < 1
        return candidates[:k][::-1]

    world = World(seen=[0.3, 1.0])
    policy = world.warmed(world.log(3000), oracle=worst_first)
    values = policy.scores(world.catalog, context=[1, 1])
    assert policy.select(world.catalog, context=[1, 1]).items == np.argsort(values)[-2:].tolist()


@pytest.mark.parametrize("feedback", ["clicks", "numbers"])
def test_units_make_no_difference(feedback):
    world = World()
    log = world.log(2000, feedback == "clicks")
    expected = world.warmed(log, feedback=feedback).predict(world.catalog, context=[1, 2])[0]
    scale, shift = (1, 0) if feedback == "clicks" else (1e-30, 5e-27)
    log = log.assign(x0=1e9 + 1e4 * log["x0"], x1=-1e-12 * log["x1"])
    world.catalog = mb.Catalog(world.catalog.features * [1e50, 1, 1e-3] + [0, 7, 2], range(20))
    policy = world.warmed(log.assign(score=scale * log["score"] + shift), feedback=feedback)
    predicted = policy.predict(world.catalog, context={"x1": -2e-12, "x0": 1e9 + 1e4})[0]
    assert (predicted - shift) / scale == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("order", [["item", "score"], ["slot", "x0"]])
def test_a_long_sorted_log_teaches_what_a_short_window_lets_go(order, monkeypatch):
    world = World()
    log = world.log(30_000)
    whole = world.error(world.warmed(log))
    monkeypatch.setattr(_fit, "_WINDOW", 4000)
    policy = world.warmed(log.sort_values(order))
    assert world.error(policy) < 1.25 * whole < 0.28
    assert policy._contest.leader.window.size <= 4000
    assert policy.item_statistics().counts.sum() == 30_000


def test_a_warm_start_agrees_with_live_updates():
    world, live = World(c=0, seen=[1.0]), mb.ResidualTS(1)
    log = world.log(3000)
    live.update_many([mb.Slate(world.catalog, [item]) for item in log["item"]], log[["score"]])
    mean, sd = world.warmed(log).predict(world.catalog)
    assert np.all(np.abs(live.predict(world.catalog)[0] - mean) < 0.3 * sd)


def test_pairs_and_statistics_agree_with_predict_and_the_log():
    world = World()
    log = world.log(5000, clicks=False)
    policy, x = world.warmed(log, feedback="numbers"), world.rng.normal(size=(20, 2))
    pairs = policy._predict_pairs(world.catalog, np.arange(20), np.ones(20, int), x)
    assert pairs == pytest.approx(
        policy.predict(world.catalog, contexts=x, position=1)[0].diagonal()
    )
    record = policy.item_statistics()
    by_item = log.groupby("item")["score"].agg(["size", "mean", "var"]).loc[record.ids]
    assert record.means == pytest.approx(by_item["mean"].to_numpy())
    assert record.sums_of_squares == pytest.approx((by_item["var"] * (by_item["size"] - 1)).values)


@pytest.mark.usefixtures("short_window")
def test_features_that_change_under_an_id_are_learned():
    rng, policy = np.random.default_rng(0), mb.ResidualTS(5, feedback="numbers", seed=0)
    own = np.array([0.0, 1.0, -1.0, 0.5, 2.0])
    for day in range(1200):
        x, prices = rng.normal(), rng.normal(size=5) + (day > 600) * np.arange(5)
        slate = policy.select(mb.Catalog(prices[:, None], range(5)), context=[x])
        policy.update(slate, (own + (0.5 * x - 1) * prices + rng.normal(0, 0.3, 5))[slate.indices])
    predicted = policy.predict(mb.Catalog(np.full((5, 1), 2.0), range(5)), context=[1.0])[0]
    assert predicted == pytest.approx(own - 1, abs=0.15)


@pytest.mark.usefixtures("short_window")
def test_new_columns_and_categories_are_learned_on_top_of_the_old():
    rng, policy = np.random.default_rng(0), mb.ResidualTS(2, seed=0)
    shop = pd.DataFrame({"price": rng.random(8), "kind": ["tea", "jam"] * 4})

    def serve(visitors, chances, batches=25):
        for _ in range(batches):
            slates = policy.select_many(shop, 100, contexts=visitors * 50)
            means = [chances(slate.context)[slate.indices] for slate in slates]
            policy.update_many(slates, rng.random((100, 2)) < means)

    def favourite(**visitor):
        return policy.predict(shop, context=visitor)[0].argmax()

    def by_country(visitor):
        return 0.05 + 0.5 * (shop.index == "FDI".index(visitor["country"][0]))

    serve([{"country": "FR"}, {"country": "DE"}], by_country)
    assert policy._contest.leader.solver.settled
    serve([{"country": "FR"}, {"country": "IT"}], by_country)
    assert [favourite(country=name) for name in ("FR", "DE", "IT")] == [0, 1, 2]
    policy.add_context("member")
    policy.add_feature("sale")
    shop["sale"] = [0, 0, 0, 0, 0, 0, 0, 1]
    serve(
        [{"country": "FR", "member": 0}, {"country": "FR", "member": 1}],
        lambda visitor: 0.05 + 0.5 * (shop.index == 7 * visitor["member"]),
    )
    assert [favourite(country="FR", member=1), favourite(country="DE", member=0)] == [7, 1]


@pytest.mark.usefixtures("short_window")
def test_nameless_items_that_never_recur_teach_the_weights_in_bounded_memory():
    rng, policy, sizes = np.random.default_rng(0), mb.ResidualTS(3, max_items=300, seed=0), []
    for _ in range(120):
        items, x = rng.normal(size=(400, 2)), rng.choice([-1.0, 1.0], (30, 1))
        slates = policy.select_many(items, 30, contexts=x)
        chances = expit(-3 + x * [slate.features[:, 0] for slate in slates])
        policy.update_many(slates, rng.random((30, 3)) < chances)
        sizes.append(len(pickle.dumps(policy._contest)))
        assert len(policy.item_statistics().ids) <= 300
    assert chances.mean() > 0.3 and max(sizes[60:]) < 1.2 * max(sizes[:60])


def test_a_half_life_forgets():
    world = World(c=0, departure=1.0)
    old = world.log(20_000)
    world.tastes = world.tastes[::-1]
    log = pd.concat([old, world.log(10_000)])
    forgetful = world.warmed(log, half_life=1000)
    assert world.error(forgetful) < 0.25 < 0.5 < world.error(world.warmed(log))
    assert forgetful.item_statistics().counts.sum() == pytest.approx(2000 / np.log(2), rel=0.01)
    policy = mb.ResidualTS(2, half_life=500, restarts=False, seed=0)
    world.play(policy, 30)
    world.tastes = world.tastes[::-1]
    assert world.play(policy, 50)[0] > 0.85


@pytest.mark.usefixtures("short_window")
@pytest.mark.parametrize("options", [{}, {"half_life": 300, "max_items": 12}])
def test_a_loaded_policy_goes_on_exactly_through_an_outage(options, tmp_path):
    worlds, runs = [World(level=-1.5), World(level=-1.5)], []
    for world, reloads in zip(worlds, (False, True), strict=True):
        policy, slates = mb.ResidualTS(2, seed=0, **options), []
        for factor in (1, 1, 0, 1):
            slates += world.play(policy, 8, factor=factor)[1]
            if reloads:
                policy.save(tmp_path / "state")
                policy = mb.load(tmp_path / "state")
        runs.append((slates, policy.scores(world.catalog).tolist(), policy.incidents))
    assert runs[0] == runs[1] and runs[0][2].level_changes >= 2


def test_a_snapshot_is_unmoved_by_learning():
    world, policy = World(), mb.ResidualTS(2, seed=0)
    world.play(policy, 3)
    frozen, before = policy.snapshot(), policy.predict(world.catalog)
    world.play(policy, 10)
    assert np.array_equal(frozen.predict(world.catalog), before)
    assert not np.allclose(policy.predict(world.catalog), before)


def test_threads_lose_no_score():
    world, policy = World(), mb.ResidualTS(2, seed=0)

    def visit(x):
        policy.update(policy.select(world.catalog, context=x), [x[0] > 1, 0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(visit, world.rng.normal(size=(400, 2))))
    assert policy.item_statistics().counts.sum() == 800


def test_an_outage_is_discounted_and_logged(caplog):
    world, policy = World(), mb.ResidualTS(2, seed=0)
    world.play(policy, 40)
    before = policy.predict(world.catalog)[0].max()
    with caplog.at_level(logging.WARNING, "misspec_bandits"):
        world.play(policy, 40, factor=0)
        assert world.play(policy, 8)[0] > 0.9
    assert policy.predict(world.catalog)[0].max() == pytest.approx(before, rel=0.2)
    assert "risen or fallen together" in caplog.messages[0]
    assert policy.item_statistics().counts.sum() == 88 * 200 and not policy.incidents.restarts


def test_new_tastes_restart_it_and_a_lower_level_does_not():
    for change in ("tastes", "level"):
        world, policy = World(m=40, departure=1.0), mb.ResidualTS(2, seed=0)
        world.play(policy, 50)
        world.tastes *= -1 if change == "tastes" else 1
        assert world.play(policy, 60, factor=0.3 if change == "level" else 1)[0] > 0.85
        assert policy.incidents.restarts - policy.incidents.resumptions == (change == "tastes")


def incidents_when_clicks_come_first(seed):
    world, policy = World(c=0, departure=1.0), mb.ResidualTS(2, seed=seed)
    chances = expit(world.logits(np.empty((1, 0))))[0]
    for _ in range(12):
        slates = policy.select_many(world.catalog, 200)
        clicks = world.rng.random((200, 2)) < [chances[s.indices] * world.seen for s in slates]
        for wanted in (True, False):
            for slate, row in zip(slates, clicks, strict=True):
                scored = zip(slate.items, row, strict=True)
                policy.update(slate, {item: wanted for item, click in scored if click == wanted})
    return policy.incidents


def test_clicks_reported_ahead_of_their_zeros_seldom_discount_anything():
    """While a batch is half reported the level is off, and a lucky item may seem to change."""
    runs = [incidents_when_clicks_come_first(seed) for seed in range(4)]
    assert not any(run.restarts for run in runs) and sum(run.item_restarts for run in runs) <= 1


def test_wild_values_are_clipped_and_counted():
    world = World()
    log = world.log(4000, clicks=False)
    calm = world.warmed(log, feedback="numbers").predict(world.catalog, context=[1, 1])[0]
    log.loc[5, "score"], log.loc[6, "x0"] = 1e90, -1e90
    policy = world.warmed(log, feedback="numbers")
    policy.update(policy.select(world.catalog, context=[1e12, 0]), [0, 1e12])
    assert np.median(np.abs(policy.predict(world.catalog, context=[1, 1])[0] - calm)) < 0.1
    assert policy.incidents.wild_scores >= 1 and policy.incidents.wild_features >= 2


def test_rare_large_numbers_count_in_full():
    rng, catalog = np.random.default_rng(0), mb.Catalog(np.ones((2, 1)), ["steady", "jackpot"])
    steady, jackpot = rng.random(4000), rng.random(4000) / 2 + 500 * (np.arange(4000) % 200 == 0)
    log = pd.DataFrame({"item": np.repeat(catalog.ids, 4000), "score": [*steady, *jackpot]})
    policy = mb.ResidualTS(1, feedback="numbers").warm_start(log, catalog)
    assert policy.predict(catalog)[0] == pytest.approx([0.5, 2.75], abs=0.2)


@pytest.mark.parametrize("feedback", ["clicks", "numbers"])
@pytest.mark.parametrize("pattern", ["zeros", "ones", "late start", "noiseless"])
def test_degenerate_scores_keep_it_finite(feedback, pattern):
    world, policy = World(c=1), mb.ResidualTS(2, feedback=feedback, seed=0)
    for batch in range(25):
        slates = policy.select_many(world.catalog, 60, contexts=world.rng.normal(size=(60, 1)))
        liked = np.array([slate.indices == 3 for slate in slates])
        scores = {"zeros": 0, "ones": 1, "late start": batch > 10, "noiseless": liked}[pattern]
        policy.update_many(slates, np.broadcast_to(scores, (60, 2)) * 1.0)
    mean, sd = policy.predict(world.catalog)
    assert np.isfinite(sd).all() and mean.max() == pytest.approx(
        float(pattern != "zeros"), abs=0.15
    )
    assert pattern != "noiseless" or mean.argmax() == 3


def test_wide_embeddings_are_projected():
    world, rng = World(m=60, departure=0.1), np.random.default_rng(0)
    narrow, lift = world.catalog, rng.normal(size=(2, 200))
    world.catalog = mb.Catalog(narrow.features @ rng.normal(size=(3, 12 + 128)), range(60))
    policy = mb.ResidualTS(2, seed=0)
    assert world.play(policy, 5, 400, units=lambda x: x @ lift)[0] > 0.7
    solver = policy._contest.leader.solver
    assert solver.visitors.linear.size == solver.form.linear.size == 33


def test_what_is_too_large_is_refused_at_once_and_changes_nothing():
    policy, many = mb.ResidualTS(2, seed=0), mb.Catalog(np.zeros((100_000, 1)))
    log = pd.DataFrame(np.ones((1, 64))).assign(item=0, score=1)
    before = pickle.dumps(policy)
    for call, message in [
        (lambda: policy.select(np.ones((3, 5000))), "5,000 columns.*at most 4,096"),
        (lambda: policy.select(np.ones((3, 1)), context=np.ones(5000)), "context has 5,000"),
        (lambda: policy.select(many, context=np.ones(64)), r"max_items=\d+ or fewer"),
        (lambda: policy.warm_start(log, many, context=[*range(64)]), r"max_items=\d+ or fewer"),
        (lambda: policy.update(mb.Slate(many, [0]), [4]), 'one is 4; .*feedback="numbers"'),
        (lambda: policy.predict(many), "nothing to predict"),
        (lambda: policy.predict(many, position=2), "from 0 to 1"),
        (lambda: mb.ResidualTS(2, feedback="stars"), "clicks"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(policy) == before
    assert len(mb.ResidualTS(2, max_items=1000).select(many, context=np.ones(64))) == 2


@pytest.mark.parametrize("count", [15, 16, 40])
@pytest.mark.parametrize("masked", [False, True])
def test_visitors_who_repeat_in_a_batch_get_their_own_beliefs(count, masked):
    rng = np.random.default_rng(0)
    catalog = mb.Catalog(rng.normal(size=(9, 2)), range(9))
    log = pd.DataFrame({"item": rng.integers(9, size=400), "age": rng.normal(size=400)})
    log["town"], log["score"] = rng.choice([*"xy"], 400), log["age"] * log["item"] / 9
    policy = mb.ResidualTS(2, feedback="numbers", seed=0)
    policy.warm_start(log, catalog, context=["age", "town"])
    visitors = log[["age", "town"]].iloc[np.arange(40).repeat(rng.integers(1, 4, 40))[:count]]
    masks = rng.random((count, 9)) < 0.9 if masked else None
    slates = policy.select_many(catalog, count, masks, contexts=visitors)
    for slate, means in zip(slates, policy.predict(catalog, contexts=visitors)[0], strict=True):
        told = policy.explain(slate)
        assert np.allclose(told["model"] + told["departure"], means[slate.indices], atol=0.01)
