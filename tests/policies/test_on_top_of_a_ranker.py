"""`baseline`, `user` and `value`, as a site would use them."""

import copy
import pickle
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import rankdata

import misspec_bandits as mb
from misspec_bandits.core.policy import category_code

M, EACH, BATCH = 200, 10, 100
FEATURES = np.random.default_rng(0).normal(size=(M, 2))
CATALOG = mb.Catalog(pd.DataFrame(FEATURES, columns=["a", "b"]), range(M))


def offers_of(items, scores):
    table = {"visit": np.arange(len(items)).repeat(EACH), "item": items.ravel()}
    return mb.Candidates(pd.DataFrame(table | {"ranker": scores.ravel()}), CATALOG)


def run(policy, scoring, batches, seed=0):
    """Each batch's expected clicks: the policy's, the ranker's, and the most."""
    rng, earned = np.random.default_rng(seed), []
    for _ in range(batches):
        items, fit = rng.random((BATCH, M)).argsort()[:, :EACH], rng.normal(size=(BATCH, EACH))
        chances, scores = expit(fit + 0.7 * FEATURES[items, 0] - 2), scoring(fit, rng)
        slates = policy.select_many(offers_of(items, scores), BATCH)
        places = (np.array([x.items for x in slates])[:, :, None] == items[:, None]).argmax(2)
        picks = places, np.argsort(-scores)[:, :2], np.argsort(-chances)[:, :2]
        shown = [np.take_along_axis(chances, each, 1) for each in picks]
        policy.update_many(slates, rng.random((BATCH, 2)) < shown[0])
        earned.append([each.mean() for each in shown])
    return np.array(earned)


UNITS = {
    "log odds": lambda fit, rng: fit,
    "chance": lambda fit, rng: expit(2 * fit - 4),
    "tiny": lambda fit, rng: 1e-12 * fit,
    "far from zero": lambda fit, rng: 1e9 + fit,
    "skewed": lambda fit, rng: np.exp(3 * fit),
    "rank": lambda fit, rng: -rankdata(-fit, axis=1),
}


@pytest.mark.parametrize("unit", UNITS)
def test_it_starts_by_following_the_ranker_and_then_passes_it(unit):
    ours, ranker, _ = run(mb.ResidualTS(2, baseline="ranker", seed=0), UNITS[unit], 25).T
    assert ours[0] == ranker[0] and ours[:5].sum() > 0.95 * ranker[:5].sum()
    assert ours[-8:].sum() > 1.06 * ranker[-8:].sum()


@pytest.mark.parametrize("sign", [0, -1], ids=["noise", "upside down"])
def test_it_lets_go_of_a_ranker_that_does_not_help(sign):
    def scoring(fit, rng):
        return sign * fit if sign else rng.normal(size=fit.shape)

    ours = run(mb.ResidualTS(2, baseline="ranker", seed=0), scoring, 25)[-8:, 0].sum()
    blind = run(mb.ResidualTS(2, seed=0), lambda fit, rng: 0 * fit, 25)[-8:, 0].sum()
    assert ours > 0.95 * blind


def visit_as(policy, users, rng):
    """Users whose id ends in an even digit like the feature "a", and the others dislike it."""
    items = rng.random((len(users), M)).argsort()[:, :EACH]
    offers, who = offers_of(items, rng.normal(size=items.shape)), pd.DataFrame({"user": users})
    slates = policy.select_many(offers, len(users), contexts=who)
    tastes = np.array([1 - 2 * (int(str(user)[-1]) % 2) for user in users])
    chances = expit(1.5 * tastes[:, None] * FEATURES[[x.indices for x in slates], 0] - 1.5)
    policy.update_many(slates, rng.random(chances.shape) < chances)
    return slates, chances.mean()


NAMES = [f"person-{j:04}" for j in range(40)]


@pytest.mark.parametrize(
    "users", [NAMES, range(40), range(2**60, 2**60 + 40)], ids=["text", "small", "huge"]
)
def test_each_user_gets_their_own(users):
    earned = []
    for seed in range(4):
        rng, policy = np.random.default_rng(seed), mb.ResidualTS(2, user="user", seed=seed)
        earned += [visit_as(policy, list(users), rng)[1] for _ in range(30)][-5:]
    assert np.mean(earned) > 0.45  # showing both tastes one slate earns about 0.3


def saved_bytes(policy, path):
    mb.save(policy, path)
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def traces(user, data):
    code = category_code("user", user)
    forms = user.encode(), str(code).encode(), struct.pack("<d", code), struct.pack("<q", code)
    return [form for form in forms if form in data]


def new():
    return mb.ResidualTS(2, baseline="ranker", user="user", seed=0)


WRAPPED = {
    "alone": new,
    "exploring": lambda: mb.Exploring(new(), 0.2, seed=0),
    "launch": lambda: mb.Launch(mb.RandomPolicy(2), mb.Exploring(new()), seed=0),
    "smooth": lambda: mb.SmoothCorral([new(), mb.ResidualTS(2, user="user")], 5000, seed=0),
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_a_user_is_erased_from_later_saves(kind, tmp_path):
    rng, policy = np.random.default_rng(0), WRAPPED[kind]()
    for _ in range(12):
        visit_as(policy, NAMES, rng)
    assert traces(NAMES[6], saved_bytes(policy, tmp_path / "before"))
    policy.forget_user(NAMES[6])
    for _ in range(2):
        for data in saved_bytes(policy, tmp_path / "after"), pickle.dumps(policy):
            assert not traces(NAMES[6], data) and traces(NAMES[8], data)
        visit_as(policy, NAMES[8:], rng)


def test_a_wrapper_says_if_a_user_cannot_be_erased():
    with pytest.raises(TypeError, match="keeps users"):
        mb.Exploring(mb.ResidualTS(2)).forget_user("anyone")
    launch = mb.Launch(mb.ResidualTS(2), new(), seed=0)
    visit_as(launch, NAMES, np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"ResidualTS\(k=2\) has learned from the users' column"):
        launch.forget_user(NAMES[0])


def test_an_erased_user_is_a_stranger_and_the_others_are_not():
    rng, policy = np.random.default_rng(0), new()
    log = pd.DataFrame({"user": NAMES * 60, "item": rng.integers(M, size=2400), "ranker": 0.0})
    log = log.join(pd.DataFrame(FEATURES, columns=["a", "b"]), on="item")
    log["score"] = 1.0 * ((log["a"] > 0) == (log.index % 2 == 0))
    policy.warm_start(log[["user", "item", "a", "b", "ranker", "score"]], context=["user"])
    offers = offers_of(np.arange(EACH)[None], np.zeros((1, EACH)))
    policy.forget_user(NAMES[0])
    means = [policy.predict(offers, context={"user": x})[0] for x in (NAMES[0], "new", NAMES[2])]
    np.testing.assert_allclose(means[0], means[1])
    assert np.corrcoef(means[2], FEATURES[:EACH, 0])[0, 1] > 0.8


def test_slates_and_reports_name_no_other_user(tmp_path):
    rng, policy = np.random.default_rng(0), mb.Exploring(new(), 0.3, seed=0)
    for _ in range(8):
        slates = visit_as(policy, NAMES, rng)[0]
    report = policy.report()
    written = [path.read_bytes() for path in report.save(tmp_path) if path.suffix == ".csv"]
    public = b"".join([str(report).encode(), pickle.dumps(report), *written])
    for slate, user in zip(slates[:10], NAMES, strict=False):
        data = slate.to_json().encode() + pickle.dumps(slate) + str(policy.explain(slate)).encode()
        assert [name for name in NAMES if traces(name, data + public)] == [user]
    assert not any(traces(name, public) for name in NAMES)
    assert any("user" in str(term) for term in report.terms.index)


def test_the_longest_absent_leave_first(tmp_path):
    rng, policy = (
        np.random.default_rng(0),
        mb.ResidualTS(2, user="user", max_items=10, half_life=50),
    )
    regular, early = "person-regular0", "person-early0"
    visit_as(policy, [regular, early], rng)
    for batch in range(40):
        visit_as(policy, [regular, *(f"person-{batch}-{j}" for j in range(99))], rng)
    data = saved_bytes(policy, tmp_path / "policy")
    assert traces(regular, data) and traces("person-39-5", data) and not traces(early, data)


def test_value_ranks_by_chance_times_price():
    shop = pd.DataFrame({"price": [1.0, 4.0, 10.0]}, [*"abc"])
    rates, rng = np.array([0.5, 0.2, 0.02]), np.random.default_rng(0)
    policy = mb.ResidualTS(1, value="price", seed=0)
    for _ in range(20):
        slates = policy.select_many(shop, 200)
        policy.update_many(slates, rng.random((200, 1)) < [rates[x.indices] for x in slates])
    best = [slate for slate in slates if slate.items == ["b"]]
    assert len(best) > 160 and policy.explain(best[0])["reason"].item() == "best"


def test_all_of_it_resumes(tmp_path):
    rng, policy = np.random.default_rng(0), new()
    for _ in range(6):
        visit_as(policy, NAMES, rng)
    mb.save(policy, tmp_path / "policy")
    back, twin = mb.load(tmp_path / "policy"), copy.deepcopy(rng)
    for _ in range(4):
        assert repr(visit_as(back, NAMES, twin)) == repr(visit_as(policy, NAMES, rng))


@pytest.mark.parametrize("option", ["baseline", "value", "user"])
def test_a_misnamed_column_is_refused_and_changes_nothing(option):
    offers = offers_of(np.arange(EACH)[None], np.ones((1, EACH)))
    policy = mb.ResidualTS(2, seed=0, **{option: "typo"})
    with pytest.raises(ValueError, match=f"{option} names the .* 'typo'"):
        policy.select(offers, context={"user": 7})
    items, who = pd.DataFrame({"typo": [1.0, 2, 3]}), {"typo": 7}
    fresh = mb.ResidualTS(2, seed=0, **{option: "typo"})
    assert policy.select(items, context=who).items == fresh.select(items, context=who).items


def test_a_first_batch_tries_cheap_items_too():
    shop = pd.DataFrame({"price": 2.0 ** np.arange(10)})
    slates = mb.ResidualTS(1, value="price", seed=0).select_many(shop, 300)
    assert len({slate.items[0] for slate in slates}) == 10
