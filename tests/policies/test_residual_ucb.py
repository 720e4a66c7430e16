import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import misspec_bandits as mb
from misspec_bandits.models._clipping import unlimited
from misspec_bandits.models._exact import _moments
from misspec_bandits.policies.residual_ucb import ResidualUCB


def items(seed=0, m=40, d=4, offsets=0.3):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(m, d))
    return features, features @ rng.normal(size=d) / d**0.5 + offsets * rng.normal(size=m), rng


def run(policy, catalog, means, rounds, noise=0.1, seed=0, units=(1, 0)):
    """The rows shown in each round."""
    rng, shown = np.random.default_rng(seed), []
    for _ in range(rounds):
        slate = policy.select(catalog)
        scores = means[slate.indices] + noise * rng.normal(size=len(slate))
        policy.update(slate, units[0] * scores + units[1])
        shown.append(slate.indices)
    return np.array(shown)


def tell(policy, catalog, rows, scores):
    policy.update(mb.Slate(catalog, rows), np.array(scores, float))


def converged(policy):
    """Its solver, with the variances at their fixed point."""
    for _ in range(20):
        policy._contest.leader.review(thorough=True)
    return policy._contest.leader.solver


def best(means, k):
    return set(np.argsort(-means)[:k])


def dense_posterior(policy, rows, ids, scores, catalog):
    """Kriging with an unknown constant, on every single score, at the policy's variances."""
    model, new, d = policy._contest.leader.solver, catalog.features, rows.shape[1]
    centre, variance = model.columns[:2, 1:-1]
    variance = np.max([variance, new.var(0), (new.mean(0) - centre) ** 2 / 4], axis=0)
    both, names = np.vstack([rows, new]) - centre, np.r_[ids, catalog.ids]
    prior = both * (model.signal * model.spread / d / variance) @ both.T
    prior += policy.offset_sd**2 * (names[:, None] == names)
    n = len(scores)
    seen = prior[:n, :n] + policy.noise_sd**2 * np.eye(n)
    system = np.block([[seen, np.ones((n, 1))], [np.ones(n), 0]])
    sides = np.vstack([prior[:n, n:], np.ones(len(new))])
    weights = np.linalg.solve(system, sides)
    return scores @ weights[:n], np.sqrt(prior.diagonal()[n:] - (weights * sides).sum(0))


@pytest.mark.parametrize(("m", "drift"), [(7, 0), (7, 0.5), (300, 0), (515, 0.5)])
def test_the_posterior_is_the_dense_gaussian_process(m, drift):
    features, means, rng = items(m=m)
    policy, log = ResidualUCB(3, seed=0), []
    for round_ in range(50):
        catalog = mb.Catalog(features + drift * rng.normal(size=features.shape), range(m))
        slate = policy.select(catalog)
        scores = means[slate.indices] + 0.3 * rng.normal(size=3)
        policy.update(slate, scores)
        log.append((slate.features, slate.items, scores))
        if round_ in (0, 5, 47, 48, 49):  # at refits and between them
            rows, ids, seen = (np.concatenate(part) for part in zip(*log, strict=True))
            expected = dense_posterior(policy, rows, ids, seen, catalog)
            np.testing.assert_allclose(policy.predict(catalog), expected, rtol=1e-7, atol=1e-9)


def test_the_variances_maximise_the_penalised_marginal_likelihood():
    features, means, rng = items(m=30)
    slots = np.r_[np.arange(30), rng.integers(30, size=60)]
    rows = features[slots] + 0.2 * rng.normal(size=(90, 4))
    scores = means[slots] + 0.4 * rng.normal(size=90)
    policy = ResidualUCB(1)
    for item, row, score in zip(slots.tolist(), rows, scores, strict=True):
        tell(policy, mb.Catalog([row], [item]), [0], [score])
    model = converged(policy)
    z, y = rows / np.sqrt(4 * model.columns[1, 1:-1]), scores / np.sqrt(model.spread)
    parts = np.array([slots[:, None] == slots, np.eye(90), z @ z.T])
    contrasts = np.linalg.svd(np.ones((1, 90)))[2][1:]  # what the intercept leaves
    guesses = model._guesses

    def loss(variances):
        covariance, data = (
            contrasts @ np.tensordot(variances, parts, 1) @ contrasts.T,
            contrasts @ y,
        )
        penalty = np.sum(np.log(variances) + guesses / variances)
        return np.linalg.slogdet(covariance)[1] + data @ np.linalg.solve(covariance, data) + penalty

    found = np.array([model.offset, model.noise, model.signal])
    for step in 0.002 * np.vstack([np.eye(3), -np.eye(3)]):
        assert loss(found) < loss(found * (1 + step))


def test_moments_keep_their_digits_far_from_zero():
    table = np.random.default_rng(0).normal(size=(3, 101)) * [[1], [0], [1]] + [[0], [0.1], [1e9]]
    table.setflags(write=False)
    assert not _moments(table, unlimited(3), found := np.empty((2, 3)))
    np.testing.assert_allclose(found, [table.mean(1), table.var(1)], 1e-9, 1e-30)
    assert found[1, 1] == 0


@pytest.mark.parametrize("units", [(100, 50), (1e-80, 0), (1e80, 0), (1, -1e6)])
@pytest.mark.parametrize("half_life", [None, 30])
def test_the_units_of_the_scores_do_not_change_the_slates(units, half_life):
    features, means, _ = items()
    plain, scaled = (
        run(ResidualUCB(3, half_life=half_life, seed=0), features, means, 150, units=each)
        for each in [(1, 0), units]
    )
    assert np.array_equal(plain, scaled)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), ([1e-90, 1, -1e6, 1e90], 0), (1, [1.7e9, 0, -50, 1e6])]
)
def test_the_units_of_each_feature_do_not_change_the_slates(scale, shift):
    features, means, _ = items()
    plain = run(ResidualUCB(3, seed=0), features, means, 150)
    assert np.array_equal(plain, run(ResidualUCB(3, seed=0), features * scale + shift, means, 150))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("offsets", [0, 0.3, 3])
def test_it_settles_on_the_best_items_however_wrong_the_model(offsets, noise):
    gaps = []
    for seed in range(5):
        features, means, _ = items(seed, offsets=offsets)
        shown = run(ResidualUCB(3, seed=0), features, means - 10, 400, noise)  # all scores negative
        gaps.append(np.sort(means)[-3:].mean() - means[shown[-100:]].mean())
    assert np.median(gaps) < 0.01 and np.mean(gaps) < 0.05 * means.std(), gaps


def test_it_escapes_the_trap_for_c2ucb():
    policies = {"ours": ResidualUCB(5)}
    results = mb.compare(policies, mb.C2UCBTrap(epsilon=0.2, k=5), horizon=4000, seeds=1)
    assert results.summary()["mean"]["ours"] < 25  # C2UCB loses 5,000


@pytest.mark.parametrize("value", [0.0, -0.3])
def test_equal_scores_make_it_try_everything_until_one_differs(value):
    features, _, _ = items()
    policy, means = ResidualUCB(2, seed=0), np.full(40, value)
    assert set(run(policy, features, means, 150, noise=0).flat) == set(range(40))
    assert np.isfinite(policy.scores(features)).all() and policy.noise_sd == 0
    means[17] += 1e-9
    assert (run(policy, features, means, 200, noise=0)[-50:, 0] == 17).all()


@pytest.mark.parametrize("features", [np.eye(3), np.ones((3, 2)), np.zeros((3, 1))])
def test_items_with_no_score_or_one_have_a_finite_index(features):
    policy, catalog = ResidualUCB(1), mb.Catalog(features, [*"abc"])
    assert np.isfinite(policy.scores(catalog)).all()
    for row, score in [(0, 2), (1, -1)]:
        tell(policy, catalog, [row], [score])
        assert np.isfinite([policy.scores(catalog), *policy.predict(catalog)]).all()
    mean, sd = policy.predict(catalog)
    assert mean[0] > mean[2] > mean[1] and sd[2] > sd[0]


def test_ties_do_not_favour_the_first_item():
    firsts = {ResidualUCB(1, seed=seed).select(np.ones((5, 2))).items[0] for seed in range(60)}
    assert firsts == set(range(5))


def test_a_new_item_is_tried_though_it_looks_worse_than_the_best():
    features, means, _ = items()
    policy, runner_up = ResidualUCB(1, seed=0), np.argsort(-means)[2]
    run(policy, mb.Catalog(features, range(40)), means, 500)
    larger = mb.Catalog(np.vstack([features, features[runner_up]]), range(41))
    shown = run(policy, larger, np.r_[means, means.max() + 1], 20)
    assert (shown[2:] == 40).all()


def test_an_offset_follows_the_id_or_else_the_row():
    features, means, _ = items(offsets=1)
    for ids in [None, range(40)]:
        policy = ResidualUCB(40, seed=0)
        run(policy, mb.Catalog(features, ids), means, 5)
        mean, sd = policy.predict(mb.Catalog(features, ids))
        turned = policy.predict(mb.Catalog(features[::-1], ids and ids[::-1]))
        np.testing.assert_allclose(turned, [mean[::-1], sd[::-1]])
        nudged = policy.predict(mb.Catalog(features + 1e-9, ids))[1]
        assert np.allclose(nudged, sd) if ids else (nudged > 10 * sd).all()


def test_item_statistics_are_those_of_the_scores():
    policy = ResidualUCB(2)
    assert policy.item_statistics().ids == []
    tell(policy, mb.Catalog([[1.0], [5.0]], ["a", ("b", 1)]), [1, 0], [3, 1])
    tell(policy, mb.Catalog([[3.0]], ["a"]), [0], [4])
    tell(policy, mb.Catalog([[7.0], [7.0]]), [0, 1], [0, 2])
    record = policy.item_statistics()
    assert record.ids == [("b", 1), "a", None]
    assert record.features.tolist() == [[5], [2], [7]]
    assert record.counts.tolist() == [1, 2, 2]
    assert record.means.tolist() == [3, 2.5, 1]
    assert record.sums_of_squares.tolist() == [0, 4.5, 2]
    record.means[:] = 0
    assert policy.item_statistics().means[0] == 3


def test_a_score_counts_half_after_a_half_life():
    policy, catalog = ResidualUCB(2, half_life=80), mb.Catalog(np.eye(3), range(3))
    tell(policy, catalog, [0], [1])
    for _ in range(80):
        tell(policy, catalog, [1, 2], [0, 0.5])
    assert 0.49 < policy.item_statistics().counts[0] < 0.5 ** (7 / 8)
    for _ in range(800):
        tell(policy, catalog, [1, 2], [0, 0.5])
    assert policy.item_statistics().ids == [1, 2]


def test_forgetting_follows_a_change_that_is_hidden_in_noise():
    features, means, _ = items()

    def late(half_life, seed):
        policy = ResidualUCB(3, half_life=half_life, seed=0, restarts=False)
        run(policy, features, means, 1500, noise=2, seed=seed)
        shown = run(policy, features, -means, 400, noise=2, seed=seed)[200:]
        return means[shown].mean() / np.sort(means)[:3].mean()

    keeping, forgetting = (np.mean([late(h, seed) for seed in range(4)]) for h in (None, 100))
    assert keeping < 0 and forgetting > 0.7


@pytest.mark.parametrize("half_life", [1, 10, 200])
def test_forgetting_with_an_intercept_and_one_hot_features_pulled_90_5_5(half_life):
    catalog, rng = mb.Catalog(np.c_[np.ones(3), np.eye(3)]), np.random.default_rng(0)
    policy, means = ResidualUCB(1, half_life=half_life), np.array([0.2, 0.5, 0.9])
    for row in rng.choice(3, size=2500, p=[0.9, 0.05, 0.05]):
        tell(policy, catalog, [row], [means[row] + 0.05 * rng.normal()])
        assert np.isfinite(policy.scores(catalog)).all()
    error = np.abs(policy.predict(catalog)[0] - means)
    assert error[0] < 0.15 and (half_life < 200 or error.max() < 0.05)


@pytest.mark.parametrize("gap", [0, 1e-9])
def test_a_million_scores_on_huge_collinear_features_match_a_direct_solve(gap):
    features, means, rng = items(m=500, d=3)
    features = 1e6 * (np.c_[features, features[:, 0] + gap * rng.normal(size=500)] + 3)
    policy, catalog = ResidualUCB(500), mb.Catalog(features, range(500))
    scores = means + 0.5 * rng.normal(size=(2001, 500))
    for row in scores:
        tell(policy, catalog, np.arange(500), row)
    model, averages = policy._contest.leader.solver, scores.mean(0)
    fit = policy._contest.leader
    assert fit.clock - fit.fitted >= 500  # the running updates are under test too
    variance = policy.offset_sd**2 + policy.noise_sd**2 / 2001
    z = (features - features.mean(0)) / features.std(0)
    ridge = 4 * variance / (model.signal * model.spread)
    line = averages.mean() + z @ np.linalg.solve(z.T @ z + ridge * np.eye(4), z.T @ averages)
    expected = line + policy.offset_sd**2 / variance * (averages - line)
    np.testing.assert_allclose(policy.predict(catalog)[0], expected, atol=1e-10)
    untried = mb.Catalog(features, range(500, 1000))
    np.testing.assert_allclose(policy.predict(untried)[0], line, atol=1e-8)


def test_noise_free_collinear_features_that_change_under_fixed_ids():
    policy, rng = ResidualUCB(5, seed=0), np.random.default_rng(0)
    for _ in range(600):
        x = rng.normal(size=(20, 2))
        catalog, means = mb.Catalog(1e6 * np.c_[x, x, x.sum(1)], range(20)), x @ [1.0, -2.0]
        run(policy, catalog, means, 1, noise=0)
    np.testing.assert_allclose(policy.predict(catalog)[0], means, atol=1e-4)


def test_memory_is_bounded_and_retired_items_still_teach_the_linear_model():
    small, large = ResidualUCB(5, max_items=40), ResidualUCB(5)
    features, means, _ = items(m=3000)
    for start in range(0, 3000, 5):
        for policy in (small, large):
            tell(policy, features[start : start + 5] + 100, range(5), means[start : start + 5])
        assert len(small.item_statistics().ids) <= 40
    assert np.array_equal(small.item_statistics().means[-30:], means[-30:])
    assert len(pickle.dumps(small._contest)) < 30_000
    for policy in (small, large):
        converged(policy)
    new = items(seed=1)[0] + 100
    (mean, sd), expected = small.predict(new), large.predict(new)
    np.testing.assert_allclose(mean, expected[0], atol=1e-6)
    np.testing.assert_allclose(sd, expected[1], rtol=0.01)  # only the guesses split τ from σ


def test_ten_thousand_items_with_a_different_subset_each_time():
    features, means, rng = items(m=10_000, offsets=0.1)
    policy, catalog, gaps = ResidualUCB(5, seed=0), mb.Catalog(features, range(10_000)), []
    for _ in range(150):
        available = rng.random(10_000) < 0.05
        slate = policy.select(catalog, available)
        assert available[slate.indices].all()
        policy.update(slate, means[slate.indices] + 0.1 * rng.normal(size=5))
        gaps.append(np.sort(means[available])[-5:].mean() - means[slate.indices].mean())
    assert np.mean(gaps[-50:]) < 0.1 * means.std()


def test_late_shuffled_and_partial_feedback():
    features, means, rng = items()
    policy, waiting, told = ResidualUCB(3, seed=0), [], []
    frame = pd.DataFrame(features, index=[f"item {i}" for i in range(40)])
    catalog, truth = mb.Catalog(frame), dict(zip(frame.index, means, strict=True))
    for _ in range(600):
        waiting.append(policy.select(catalog))
        if len(waiting) > 10:
            slate = waiting.pop(rng.integers(11))
            answered = [item for item in slate.items if rng.random() < 0.6]
            policy.update(slate, {item: truth[item] + 0.1 * rng.normal() for item in answered})
            told += answered
    record = policy.item_statistics()
    assert dict(zip(record.ids, record.counts, strict=True)) == {i: told.count(i) for i in told}
    assert set(np.argsort(-policy.predict(frame.iloc[:, ::-1])[0])[:3]) == best(means, 3)


@pytest.mark.parametrize("options", [{}, {"half_life": 3}, {"max_items": 1}, {"max_items": 9}])
@pytest.mark.parametrize("ids", [None, range(40)])
def test_copies_and_snapshots_agree_with_the_original(options, ids):
    features, means, _ = items()
    features[20:30] = features[:10]
    policy, catalog = ResidualUCB(3, seed=0, **options), mb.Catalog(features, ids)
    for seed in range(25):
        run(policy, catalog, means, 2, seed=seed)
        index, frozen, twin = policy.scores(catalog), policy.snapshot(), copy.deepcopy(policy)
        assert np.array_equal(index, twin.scores(mb.Catalog(features, ids)))  # nothing cached
        assert np.array_equal(run(policy, catalog, means, 2), run(twin, catalog, means, 2))
        assert np.array_equal(index, frozen.scores(catalog))


@pytest.mark.parametrize("seed", range(12))
def test_wild_scores_and_features_never_give_nan(seed):
    rng = np.random.default_rng(seed)
    policy = ResidualUCB(2, half_life=[None, 1, 9][seed % 3], max_items=[3, 100][seed % 2], seed=0)
    sizes = [0, 1e-320, 1e-150, 1e-20, 1, 1, 1, 1e20, 1e99]
    for round_ in range(200):
        if round_ % 25 == 0:
            feature_size, score_size = rng.choice(sizes, 3), rng.choice(sizes)
        features = rng.integers(-1, 2, size=(6, 3)) * feature_size
        catalog = mb.Catalog(features, range(6) if seed < 6 else None)
        assert not np.isnan(policy.scores(catalog)).any()
        policy.update(policy.select(catalog), rng.integers(-2, 3, 2) * score_size)


@pytest.mark.parametrize(
    "oracle", [mb.CoverageReward(), mb.DiversityReward(0.1), mb.CustomReward(lambda s, _: s.sum())]
)
def test_every_oracle(oracle):
    features, means, _ = items(m=12)
    shown = run(ResidualUCB(2, oracle=oracle, seed=0), features, means, 150)
    assert means[shown[-30:]].mean() > np.sort(means)[-2:].mean() - 0.1


@pytest.mark.parametrize(
    "options", [{"half_life": 0.5}, {"half_life": "9"}, {"half_life": np.inf}, {"max_items": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ResidualUCB(3, **options)


@pytest.mark.parametrize(("d", "drift"), [(3, 0), (3, 0.3), (70, 0)])
def test_known_variances_give_the_index_of_the_theorem(d, drift):
    features, means, rng = items(m=12, d=d)
    known, log = mb.KnownVariances(0.3, 0.5, coefficient_sd=0.7, delta=0.1), []
    policy, catalog = ResidualUCB(2, known=known, seed=0), mb.Catalog(features, range(12))
    for t in range(1, 30):
        if drift:
            catalog = mb.Catalog(features + drift * rng.normal(size=(12, d)), range(12))
        rows = np.array([row for row, _, _ in log] + [*catalog.features])
        ids, scores = np.array([i for _, i, _ in log] + [*range(12)]), [y for _, _, y in log]
        prior, n = 0.49 * (1 + rows @ rows.T) + 0.25 * (ids[:, None] == ids), len(log)
        gain = np.linalg.solve(prior[:n, :n] + 0.09 * np.eye(n), prior[:n, n:]).T
        sd = np.sqrt(np.diag(prior[n:, n:] - gain @ prior[:n, n:]))
        index = gain @ scores + np.sqrt(2 * np.log(12 * t * (t + 1) / 0.1)) * sd
        np.testing.assert_allclose(policy.scores(catalog), index, rtol=1e-8)
        slate = policy.select(catalog)
        seen = means[slate.indices] + 0.3 * rng.normal(size=2)
        policy.update(slate, seen)
        log += zip(slate.features, slate.items, seen, strict=True)


def test_bad_known_variances_are_named():
    with pytest.raises(ValueError, match="noise_sd"):
        mb.KnownVariances(0, 1)
    with pytest.raises(TypeError, match="known must be"):
        ResidualUCB(1, known=(1, 1))
    with pytest.raises(ValueError, match="half_life"):
        ResidualUCB(1, known=mb.KnownVariances(1, 1), half_life=9)


@pytest.mark.parametrize("m", [30, 69, 70, 200])  # fewer items than features, and more
@pytest.mark.parametrize("options", [{}, {"known": mb.KnownVariances(0.1, 0.2)}])
def test_many_features_are_updated_as_if_solved_afresh(m, options):
    features, means, _ = items(m=m, d=70)
    policy, catalog = ResidualUCB(3, seed=0, **options), mb.Catalog(features, range(m))
    for seed in range(40):
        run(policy, catalog, means, 1 + seed % 20, seed=seed)
        fit = policy._contest.leader
        kept = fit.solver.belief(*fit.view(catalog), keep=True)
        mean, sd = policy.predict(catalog)  # whose variances come from a Cholesky factor
        np.testing.assert_allclose(fit.solver.spread * (kept.shared + kept.own), sd**2, rtol=1e-6)
        np.testing.assert_allclose(kept.fixed + kept.residual, mean, atol=1e-8)
        weights = fit.solver.factor(fit.view(catalog)[0])[1][1:]
        np.testing.assert_allclose(np.diff(kept.fixed), np.diff(features @ weights), atol=1e-8)


def test_one_lucky_score_does_not_hide_that_many_items_tie():
    rng, policy = np.random.default_rng(0), ResidualUCB(1, restarts=False)
    catalog, shown = mb.Catalog(np.zeros((21, 1)), range(21)), np.arange(20).repeat(50)
    scores = (shown < 5) + np.tile([-0.5, 0.5], 500)
    log = pd.DataFrame({"item": [*shown, 20], "score": [*scores, 1.4]})
    policy.warm_start(log.iloc[rng.permutation(len(log))], catalog)
    assert policy._contest.leader.solver.crowd == 6


def test_a_residual_is_worth_less_if_its_item_is_seldom_on_offer():
    features, means, _ = items(m=200)
    log = pd.DataFrame({"item": range(200), "score": means})
    policy = ResidualUCB(3, seed=0).warm_start(log, mb.Catalog(features, range(200)))
    run(policy, mb.Catalog(features, range(200)), means, 100)

    def bonus(size):
        offer = mb.Catalog(np.resize(features, (size, features.shape[1])), range(size))
        return (policy.scores(offer) - policy.predict(offer)[0])[:20].mean()

    assert bonus(20) < 0.9 * bonus(200)
    assert bonus(400) == pytest.approx(bonus(200), rel=1e-3)


@pytest.mark.parametrize("ids", [None, range(40)])
def test_a_feature_added_later_changes_no_prediction_and_is_then_learned(ids):
    features, means, rng = items()
    policy = ResidualUCB(3, seed=0)
    run(policy, mb.Catalog(features, ids), means, 60)
    before = policy.predict(mb.Catalog(features, ids))
    policy.add_feature()
    np.testing.assert_allclose(policy.predict(mb.Catalog(np.c_[features, [0] * 40], ids)), before)
    for _ in range(150):
        extra = rng.normal(size=40)
        run(policy, mb.Catalog(np.c_[features, extra], ids), means + extra, 1, seed=rng)
    low, high = (policy.predict(mb.Catalog(np.c_[features, [x] * 40], ids))[0] for x in (1, 2))
    np.testing.assert_allclose(high - low, 1, atol=0.1)


def test_a_new_category_gets_a_coefficient_of_its_own():
    def shelf(kinds, first):
        return pd.DataFrame({"kind": kinds * 10}, index=range(first, first + 10 * len(kinds)))

    policy, worth = ResidualUCB(3, seed=0), {"tea": 0.0, "jam": 0.3, "rum": 1.0}
    for frame in shelf(["tea", "jam"], 0), shelf(["tea", "jam", "rum"], 100):
        run(policy, frame, frame["kind"].map(worth).to_numpy(), 100)
    unseen = policy.predict(shelf(["tea", "jam", "rum"], 200))[0][:3]
    np.testing.assert_allclose(unseen, [0, 0.3, 1], atol=0.15)


def test_predict_needs_a_score():
    with pytest.raises(ValueError, match="before the first update"):
        ResidualUCB(1).predict(np.eye(2))
