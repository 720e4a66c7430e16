"""Both defaults on good days and bad: real news is believed, faults do no lasting harm."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import misspec_bandits as mb
from misspec_bandits.models import _fit

K = 3
pytestmark = pytest.mark.parametrize("kind", [mb.ResidualUCB, mb.ResidualTS])


class Shop:
    """Items with known mean scores, and a policy that must account for every score."""

    def __init__(self, kind, feedback="clicks", m=60, seed=1, **options):
        self.rng, self.feedback, self.told = np.random.default_rng(seed), feedback, 0
        self.features = self.rng.normal(size=(m, 4))
        self.catalog, self.means = mb.Catalog(self.features, range(m)), self.tastes()
        told = {"feedback": feedback} if kind is mb.ResidualTS else {}
        self.policy = kind(K, seed=seed, **told, **options)

    def tastes(self):
        weights = self.rng.normal(size=4)
        appeal = self.features @ weights * 0.6 / np.linalg.norm(weights)
        appeal += self.rng.normal(0, 0.5, len(appeal))
        return expit(appeal - 3) if self.feedback == "clicks" else 3 + appeal / 2

    def scores(self, means):
        if self.feedback == "clicks":
            return 1.0 * (self.rng.random(means.shape) < means)
        return means + self.rng.normal(0, 0.5, means.shape)

    def load(self, rows, first=0):
        items, self.told = self.rng.integers(first, len(self.means), size=rows), self.told + rows
        log = pd.DataFrame({"item": items, "score": self.scores(self.means[items])})
        self.policy.warm_start(log, self.catalog, progress=False)
        return self

    def share(self, shown):
        """From 0 for random slates to 1 for the best."""
        means = self.means - self.means.mean()
        return means[shown].mean() / np.sort(means)[-K:].mean()

    def serve(self, visits, factor=1.0, batch=25):
        """The share that these visits earn, when scores are reported as `factor` times theirs."""
        shown = []
        for _ in range(visits // batch):
            slates = self.policy.select_many(self.catalog, batch)
            rows = np.array([slate.indices for slate in slates])
            if self.feedback == "clicks":
                scores = self.scores(factor * self.means[rows])
            else:
                scores = factor * self.scores(self.means[rows])
            self.policy.update_many(slates, scores)
            self.told += rows.size
            shown.append(rows)
        assert self.policy.item_statistics().counts.sum() == pytest.approx(self.told)
        return self.share(np.concatenate(shown))

    def predicted(self):
        """What it predicts for the best items, over the truth."""
        best = np.argsort(self.means)[-K:]
        return self.policy.predict(self.catalog)[0][best].mean() / self.means[best].mean()


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(_fit, "_WINDOW", 4096)


@pytest.mark.parametrize("feedback", ["clicks", "numbers"])
@pytest.mark.parametrize("logged", [0, 20_000])
def test_calm_days_bring_no_incident(kind, feedback, logged):
    shop = Shop(kind, feedback).load(logged)
    shop.serve(2000)
    assert shop.serve(500) > 0.8 and shop.policy.incidents == mb.Incidents()
    assert shop.policy.level == 1


@pytest.mark.parametrize("runner_up", [1, 4])
def test_a_hit_is_served_while_it_lasts(kind, runner_up):
    shop = Shop(kind).load(30_000)
    usual, hit = shop.means.copy(), np.argsort(shop.means)[-runner_up]
    shop.serve(300)
    shop.means[hit] = 0.7
    assert shop.serve(1500) > (0.93 if runner_up == 1 else 0.3)
    shop.means = usual
    assert shop.serve(1500) > 0.85


@pytest.mark.parametrize("feedback, factor", [("clicks", 3), ("numbers", 3), ("numbers", 100)])
def test_a_sale_is_a_level(kind, feedback, factor):
    shop = Shop(kind, feedback).load(30_000)
    shop.serve(300)
    assert shop.serve(1000, factor) > 0.9
    assert shop.predicted() == pytest.approx(factor, rel=0.2)
    assert shop.serve(1000) > 0.9
    assert shop.predicted() == pytest.approx(1, rel=0.2)


def test_nights_cost_little_by_day(kind):
    shop = Shop(kind).load(30_000)
    days = [[shop.serve(500, factor) for factor in (1, 1, 0.3, 0.02)] for _ in range(3)]
    assert np.mean(days, axis=0)[:2].min() > 0.85


def test_a_new_star_is_found_after_a_long_log(kind):
    shop = Shop(kind, m=41)
    shop.features[0], shop.means[0] = 0.0, 0.8
    shop.catalog = mb.Catalog(shop.features, range(41))
    shop.load(40_000, first=1).serve(1500)
    assert shop.serve(500) > 0.95
    shop.serve(4000)  # the ceiling on the chance of a click rises only at a review
    assert shop.policy.predict(shop.catalog)[0][0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("sales, believed", [(5, False), (6, True)])
def test_a_huge_sale_is_believed_once_it_has_enough_company(kind, sales, believed):
    """The bound is 4 × 15, and 50,000 lies between 60 × 64 × 2³ and 60 × 64 × 2⁴."""
    shop, scores = Shop(kind, "numbers", m=10), np.where(np.arange(5000) % 11, 0.0, 15.0)
    scores[10 : 10 * sales + 1 : 10] = 50_000
    log = pd.DataFrame({"item": np.arange(5000) % 10, "score": scores})
    held = shop.policy.warm_start(log, shop.catalog, progress=False).item_statistics()
    expected = np.minimum(scores, np.inf if believed else 60).sum()
    assert held.counts @ held.means == pytest.approx(expected)


@pytest.mark.parametrize(
    "price, chance, logged",
    [(200, 0.02, 25_000), (200, 0.02, 70_000), (2000, 0.002, 25_000), (50_000, 0.002, 70_000)],
)
def test_a_rare_large_sale_counts_in_full(kind, price, chance, logged):
    shop = Shop(kind, "numbers", m=10)
    prices, chances = np.r_[price, np.linspace(5, 15, 9)], np.r_[chance, [0.1] * 9]
    shop.means, sells = prices * chances, dict(zip(prices * chances, chances, strict=True))
    shop.scores = lambda x: (shop.rng.random(x.shape) < (p := np.vectorize(sells.get)(x))) * x / p
    assert shop.load(logged).serve(500) > 0.85
    assert shop.policy.predict(shop.catalog)[0][0] == pytest.approx(price * chance, rel=0.7)


@pytest.mark.parametrize("worth", [1e-3, 1e-9])
def test_clicks_teach_the_same_whatever_they_are_worth(kind, worth):
    plain, tiny = Shop(kind), Shop(kind)
    tiny.scores = lambda means: worth * Shop.scores(tiny, means)
    assert tiny.load(20_000).predicted() == pytest.approx(worth * plain.load(20_000).predicted())
    assert tiny.serve(500) > 0.85


def test_a_log_loaded_during_an_outage_outlasts_it(kind):
    shop = Shop(kind)
    shop.serve(400)
    shop.serve(600, 0)
    shop.load(40_000).serve(200, 0)
    assert shop.serve(400) > 0.85
    assert shop.predicted() == pytest.approx(1, abs=0.25)


@pytest.mark.usefixtures("short_window")
@pytest.mark.parametrize("feedback", ["clicks", "numbers"])
@pytest.mark.parametrize("visits", [800, 5000])
def test_an_outage_shorter_or_longer_than_the_window(kind, feedback, visits):
    shop = Shop(kind, feedback).load(30_000)
    shop.serve(500)
    shop.serve(visits, 0)
    assert shop.predicted() < 0.2
    shop.serve(200)
    assert shop.serve(500) > 0.85
    assert shop.predicted() == pytest.approx(1, abs=0.25)


@pytest.mark.usefixtures("short_window")
@pytest.mark.parametrize("visits", [800, 4000])
def test_a_dead_launch_shorter_or_longer_than_the_window(kind, visits):
    shop = Shop(kind)
    shop.serve(visits, 0)
    shop.serve(2000)
    assert shop.serve(500) > 0.75
    assert shop.predicted() == pytest.approx(1, abs=0.35)


def clicks_first(shop, every, delay):
    waiting, shown = [], []
    shop.serve(25)  # until it has heard of one miss, it refuses a long run of clicks
    for turn in range(1, 161):
        slates = shop.policy.select_many(shop.catalog, 25)
        shown.append([slate.indices for slate in slates])
        told = [dict(zip(s.items, shop.scores(shop.means[s.indices]), strict=True)) for s in slates]
        clicks, misses = ([{i: y for i, y in x.items() if y == v} for x in told] for v in (1, 0))
        shop.policy.update_many(slates, clicks)
        waiting.append((slates, misses))
        while turn % every == 0 and len(waiting) > delay:
            shop.policy.update_many(*waiting.pop(0))
    return shop.share(np.array(shown[-40:]))


@pytest.mark.parametrize("every, delay", [(10, 0), (1, 10), (40, 0)])
def test_clicks_may_come_long_before_their_misses(kind, every, delay):
    assert np.mean([clicks_first(Shop(kind, seed=s), every, delay) for s in (1, 2, 3)]) > 0.8


def wrong_unit(shop, named, factor, turns):
    own, shares = shop.rng.normal(0, 0.2, 60) * named, []
    for turn in range(60 + turns + 60):
        features = shop.rng.normal(size=(60, 4)) + 2
        shop.means = features @ [0.5, -0.2, 0.1, 0] + own
        features[:, 0] *= factor if 60 <= turn < 60 + turns else 1
        shop.catalog = mb.Catalog(features, range(60) if named else None)
        shares.append(shop.serve(5, batch=5))
    return np.mean(shares[-30:])


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("factor, turns", [(1000, 3), (1000, 40), (1000, 120), (1e-3, 40)])
def test_a_feature_in_the_wrong_unit_for_a_while(kind, named, factor, turns):
    shops = [Shop(kind, "numbers", seed=seed) for seed in (1, 2, 3)]
    assert np.mean([wrong_unit(shop, named, factor, turns) for shop in shops]) > 0.85


def test_sales_that_every_item_has_single_none_out(kind):
    shop = Shop(kind)
    rates, shop = shop.means, Shop(kind, "numbers")
    shop.means = 4 * rates
    shop.scores = lambda x: ((u := shop.rng.random(x.shape)) < x / 4) + 60 * (u < x / 80)
    shop.serve(4000)
    assert shop.serve(1000) > 0.6
    assert shop.policy.incidents.restarts == shop.policy.incidents.item_restarts == 0


def test_a_long_tail_of_prices_is_not_clipped(kind):
    shop = Shop(kind, "numbers", m=2000)
    shop.features[:, 0] = shop.rng.lognormal(0, 1.2, 2000)
    shop.catalog, shop.means = mb.Catalog(shop.features, range(2000)), 3 - shop.features[:, 0] / 50
    shop.load(10_000)
    dear = np.argsort(shop.features[:, 0])[-10:-2]
    new = mb.Catalog(shop.features[dear])
    assert shop.policy.predict(new)[0] == pytest.approx(shop.means[dear], abs=0.15)


def test_the_slates_stay_good_while_clicks_go_unreported(kind):
    shop = Shop(kind).load(30_000)
    shop.serve(500)
    assert shop.serve(1500, 0) > 0.7 and shop.serve(500) > 0.9
    assert shop.policy.incidents.restarts == 0


@pytest.mark.parametrize("feedback", ["clicks", "numbers"])
@pytest.mark.parametrize("logged, batch", [(0, 25), (100_000, 25), (0, 500)])
def test_a_change_of_taste_is_followed(kind, feedback, logged, batch):
    shop = Shop(kind, feedback).load(logged)
    shop.serve(1000 if logged else 3000, batch=batch)
    shop.means = shop.tastes()
    shop.serve(4000 if feedback == "clicks" else 2000, batch=batch)
    assert shop.serve(1000, batch=batch) > 0.75
