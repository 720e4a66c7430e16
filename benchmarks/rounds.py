"""The policies for one audience. A round is one `select` and one `update`."""

from collections.abc import Callable, Iterator
from functools import partial

import coba
import numpy as np
import pandas as pd
import rivals
from sklearn.linear_model import Ridge
from timing import Contender, Race

import misspec_bandits as mb
from misspec_bandits.experiments import _peers
from misspec_bandits.policies.glm import UCBGLM
from misspec_bandits.policies.heavy_tails import MENU, TOFU
from misspec_bandits.policies.phased_elimination import PhasedElimination

SIZES = [(100, 10, 3, 2000), (3700, 16, 30, 150)]  # m, d, k and rounds


def stream(m: int, d: int, rounds: int, kind: str = "usual") -> list[tuple[np.ndarray, np.ndarray]]:
    """Each round's features and noisy linear scores, drawn before any clock starts."""
    rng = np.random.default_rng(0)
    theta, noise = rng.normal(size=d) / d**0.5, 0.1 * rng.normal(size=m + rounds)

    def draw() -> tuple[np.ndarray, np.ndarray]:
        items = rng.normal(size=(m, d))
        norms = np.linalg.norm(items, axis=1, keepdims=True)
        return items / (norms if kind == "unit norm" else norms.max()), items @ theta / d**0.5

    shelves = [draw() for _ in range(rounds)] if kind == "new features" else [draw()] * rounds
    return [(items, means + noise[t : t + m]) for t, (items, means) in enumerate(shelves)]


def named(items: np.ndarray) -> mb.Catalog:
    return mb.Catalog(items, np.arange(len(items)))


def as_table(items: np.ndarray) -> pd.DataFrame:
    """The features under text ids, with a column of twenty brands."""
    table = pd.DataFrame(items, [f"sku-{row}" for row in range(len(items))]).add_prefix("x")
    return table.assign(brand=[f"brand {row % 20}" for row in range(len(items))])


class Protocol:
    """Anything with select and update. An unchanged array is put in its `form` once."""

    def __init__(self, policy: mb.Policy, form: Callable = named) -> None:
        self.policy, self.form, self.items = policy, form, None

    def step(self, items: np.ndarray, means: np.ndarray) -> None:
        if items is not self.items:
            self.items, self.catalog = items, self.form(items)
        slate = self.policy.select(self.catalog)
        self.policy.update(slate, means[slate.indices])


def playing(make: Callable, rounds: list, laps: int) -> Contender:
    """A contender that plays these rounds with a new policy, or with a learner that has `step`."""
    size = len(rounds) // laps

    def start() -> Callable:
        learner = make()
        step = learner.step if hasattr(learner, "step") else Protocol(learner).step
        return lambda lap: [step(*each) for each in rounds[lap * size : (lap + 1) * size]]

    return start


def race(case: str, ours: dict, theirs: dict, rounds: list, laps: int = 10) -> Race:
    sides = ({name: playing(f, rounds, laps) for name, f in x.items()} for x in (ours, theirs))
    return Race(case, *sides, laps, len(rounds) // laps, "round")


def _slates(m: int, d: int, k: int, length: int) -> Iterator[Race]:
    rounds, size = stream(m, d, length), f"{m:,} items"
    numpy = {"NumPy LinUCB": partial(rivals.LinUCB, k, d)}
    kinds = mb.C2UCB, mb.LinUCB, mb.OneHotLinUCB, mb.ResidualUCB
    linear = {kind.__name__: partial(kind, k, seed=0) for kind in kinds}
    libraries = {
        "contextualbandits": partial(rivals.ContextualBandits, k, d),
        "bayesianbandits": partial(_peers.BayesianBandits, k, 0.3),
        "MABWiser": partial(_peers.MABWiserLinUCB, k, 3.0, float(k)),
        "Vowpal Wabbit": partial(_peers.SquareCB, k, "--squarecb --gamma_scale 100", False),
    }
    yield race(f"linear, {size}", linear, numpy | libraries, rounds)

    forms = {
        "a bare array": np.asarray,
        "a table with text": as_table,
        "a Catalog with text": lambda items: mb.Catalog(as_table(items)),
    }
    given = {
        f"ResidualUCB on {name}": lambda form=form: Protocol(mb.ResidualUCB(k, seed=0), form)
        for name, form in forms.items()
    }
    yield race(f"other inputs, {size}", given, numpy, rounds[:300])

    robust = {"MC2UCB": partial(mb.MC2UCB, k, 0.5, seed=0)}
    printed = {"NumPy equation 2": partial(rivals.LinUCB, k, d, 0.5)}
    adaptive = {"AdaptiveMC2UCB": partial(mb.AdaptiveMC2UCB, k, length, score_range=(-2, 2))}
    yield race(f"robust, {size}", robust | adaptive, printed, rounds)
    for kind in ("unit norm", "new features"):
        yield race(f"robust, {kind}, {size}", robust, printed, stream(m, d, length, kind))

    diverse = {"C2UCB, DiversityReward": partial(mb.C2UCB, k, oracle=mb.DiversityReward(), seed=0)}
    greedy = {"NumPy greedy": partial(rivals.DiverseLinUCB, k, d)}
    yield race(f"diverse, {size}", diverse, greedy, rounds)

    kinds = mb.UCB, mb.CombUCB, mb.EpsilonGreedy, mb.EXP3, mb.RandomPolicy
    counting = {kind.__name__: partial(kind, k, seed=0) for kind in kinds}
    counting["MostPopular"] = partial(mb.MostPopular, k, dict(enumerate(range(m))))
    counts = {"NumPy UCB": partial(rivals.UCB, k, m)}
    yield race(f"no features, {size}", counting, counts, [(x, y.clip(0, 1)) for x, y in rounds])


def _single_items(m: int, d: int, length: int) -> Race:
    """The papers' other bases have no peer, so LinUCB is only a yardstick for them."""
    ours = {
        "SupLinUCB": partial(mb.SupLinUCB, length),
        "SupCBGLM": partial(mb.SupCBGLM, length),
        "UCBGLM": partial(UCBGLM, 1),
        "TOFU": partial(TOFU, 1, 0.5, length),
        "MENU": partial(MENU, 1, 0.5, length),
        "PhasedElimination": PhasedElimination,
        "InverseGapWeighting": lambda: mb.InverseGapWeighting(1, Ridge()),
    }
    rounds = [(items, means.clip(0, 1)) for items, means in stream(m, d, length)]
    numpy = {"NumPy LinUCB": partial(rivals.LinUCB, 1, d)}
    return race(f"other bases, {m:,} items", ours, numpy, rounds)


class _CobaCorral:
    """coba's Corral, over eight bases that each play one arm."""

    class Base:
        def __init__(self, arm: int) -> None:
            self.arm = arm

        def predict(self, context: None, actions: list[int]) -> dict:
            return {"action_prob": (actions[self.arm], 1.0)}

        def learn(self, context: None, action: int, reward: float, probability: float) -> None:
            pass

    def __init__(self, rounds: int) -> None:
        self.arms = list(range(8))
        self.corral = coba.CorralLearner([*map(self.Base, self.arms)], eta=0.075, T=rounds)

    def step(self, items: np.ndarray, means: np.ndarray) -> None:
        arm, probability, extra = self.corral.predict(None, self.arms)
        self.corral.learn(None, arm, float(means[arm]), probability, **extra)


class _OneArm:
    """A base that does no work."""

    def __init__(self, arm: int) -> None:
        self.arm, self.slate = arm, None

    def select(self, catalog: mb.Catalog, available: None = None) -> mb.Slate:
        if self.slate is None:
            self.slate = mb.Slate(catalog, [self.arm])
        return self.slate

    def update(self, slate: mb.Slate, scores: np.ndarray) -> None:
        pass


def _masters(length: int = 3000) -> Race:
    def bases() -> list[_OneArm]:
        return [_OneArm(arm) for arm in range(8)]

    ours = {
        "Corral": lambda: mb.Corral(bases(), length, rate=0.075, seed=0),
        "SmoothCorral": lambda: mb.SmoothCorral(bases(), length, seed=0),
        "RegretBalancing": lambda: mb.RegretBalancing(bases(), seed=0),
        "EliminationUCB": lambda: mb.EliminationUCB(bases(), length, bounds=[np.sqrt] * 8, seed=0),
        "Exploring": lambda: mb.Exploring(_OneArm(0), seed=0),
        "Launch": lambda: mb.Launch(_OneArm(0), _OneArm(0), seed=0),
    }
    rounds = [(np.eye(8), np.linspace(0.3, 0.7, 8))] * length
    return race("masters over idle bases", ours, {"coba": partial(_CobaCorral, length)}, rounds)


def races() -> Iterator[Race]:
    for m, d, k, length in SIZES:
        yield from _slates(m, d, k, length)
        yield _single_items(m, d, min(length, 500))
    yield _masters()
    for kind, rounds in (mb.ResidualUCB, 200), (mb.ResidualUCB, 1500), (mb.C2UCB, 20):
        ours = {kind.__name__: partial(kind, 5, seed=0)}
        woodbury = {"NumPy LinUCB, by Woodbury": partial(rivals.WoodburyLinUCB, 5, 1536)}
        case = f"1,536-wide embeddings, 2,000 items, {rounds:,} rounds"
        yield race(case, ours, woodbury, stream(2000, 1536, rounds))
