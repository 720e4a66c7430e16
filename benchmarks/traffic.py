"""ResidualTS by the visit, with its learning included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rivals import LogisticPerItem
from timing import Contender, Race

import misspec_bandits as mb
from misspec_bandits.core.policy import Contexts
from misspec_bandits.experiments._carousel_peers import VowpalWabbitSlots
from misspec_bandits.experiments._classification import read_table
from misspec_bandits.experiments._table_peers import KernelUCB, VowpalWabbitClasses

K = 5
SHAPES = {
    "40 items, 4 by 4": {"m": 40, "batch": 200},
    "100 changing items, 6 by 19": {"m": 100, "c": 6, "d": 19, "turnover": 6, "batch": 200},
    "160 items, 32 by 0": {"m": 160, "c": 32, "d": 0, "departure": 1.5, "batch": 200},
    "1,000 items, 12 by 12": {"m": 1000, "c": 12, "d": 12, "click_rate": 0.015, "batch": 200},
}


class Batch(NamedTuple):
    """Some visits. `clicks` gives the feedback on the items shown to each."""

    catalog: mb.Catalog
    available: Any
    contexts: Any
    clicks: Callable[[np.ndarray], Any]


def carousel(visits: int, **shape: Any) -> list[Batch]:
    """The batches of a Carousel, with their luck drawn before any clock starts."""
    world, rng, batches = mb.Carousel(k=K, **shape), np.random.default_rng(0), []
    problem = world.start(visits, 0)
    appeal = problem.audience.appeal
    for _ in range(visits // world.batch):
        offer, luck = problem.offer_many(world.batch), rng.random((world.batch, K)) / world.seen

        def clicks(shown: np.ndarray, who=problem.visitors[:, None], luck=luck) -> np.ndarray:
            return 1.0 * (luck < appeal[who, shown])

        batches.append(Batch(*offer, clicks))
    return batches


def guesses(contexts: Any, labels: np.ndarray, size: int) -> list[Batch]:
    """Batches in which each row has one right item."""
    catalog = mb.Catalog(np.ones((labels.max() + 1, 1)), range(labels.max() + 1))
    order = np.random.default_rng(0).permutation(len(labels))[: len(labels) // size * size]
    return [
        Batch(catalog, None, contexts.take(x, axis=0), lambda y, x=x: 1.0 * (y == labels[x, None]))
        for x in order.reshape(-1, size)
    ]


def towns(visits: int, count: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Visitors from `count` towns, as a table and as words, and the item that each wants."""
    rng = np.random.default_rng(0)
    town, age = rng.integers(count, size=visits), rng.normal(size=visits)
    table = pd.DataFrame({"town": [f"t{each}" for each in town], "age": age})
    words = np.array([f"t{each} age:{years:.3f}" for each, years in zip(town, age, strict=True)])
    return table, words, (town + (age > 1)) % 20


class OneAtATime:
    """ResidualTS with a call to `select`, and one to `update`, for every visit."""

    def __init__(self, k: int) -> None:
        self.policy = mb.ResidualTS(k, seed=0)

    def select_many(self, catalog, count, available, contexts) -> list[mb.Slate]:
        return [self.policy.select(catalog, available, context=each) for each in contexts]

    def update_many(self, slates: list[mb.Slate], clicks: np.ndarray) -> None:
        for slate, row in zip(slates, clicks, strict=True):
            self.policy.update(slate, row)


def serving(make: Callable, batches: list[Batch], each: int = 1) -> Contender:
    """A contender that serves `each` of the batches in a lap."""

    def start() -> Callable:
        learner = make()

        def lap(number: int) -> None:
            for catalog, available, contexts, clicks in batches[number * each :][:each]:
                slates = learner.select_many(catalog, len(contexts), available, contexts=contexts)
                shown = np.array([getattr(slate, "indices", slate) for slate in slates])
                if isinstance(catalog, mb.Candidates):  # whose rows are not items
                    shown = np.array([slate.items for slate in slates])
                learner.update_many(slates, clicks(shown))

        return lap

    return start


def _carousels() -> Iterator[Race]:
    for name, shape in SHAPES.items():
        batches = carousel(8000, **shape)
        numpy = partial(LogisticPerItem, K, len(batches[0].catalog), shape.get("c", 4))
        theirs = {"NumPy logistic model per item": serving(numpy, batches)}
        ours = {"ResidualTS": serving(partial(mb.ResidualTS, K, seed=0), batches)}
        yield Race(f"in batches, {name}", ours, theirs, len(batches), 200, "visit")
        if shape["m"] == 1000:  # where Vowpal Wabbit takes seconds for 200 visits
            batches = carousel(4000, **shape | {"batch": 20})
        vowpal = serving(partial(VowpalWabbitSlots, K, 0, "-q ux -q ui"), batches)
        ours = {"ResidualTS": serving(partial(OneAtATime, K), batches)}
        sizes = len(batches), len(batches[0].contexts), "visit"
        yield Race(f"one visit at a time, {name}", ours, {"Vowpal Wabbit": vowpal}, *sizes)


def _options() -> Race:
    """Each kind of feedback and of input, on the smallest carousel."""
    batches = carousel(4000, m=40, click_rate=0.2)
    ids = np.array(batches[0].catalog.ids)
    masks = np.random.default_rng(0).random((200, 40)) < 0.7
    lists = [ids[mask].tolist() for mask in masks]
    totals = [b._replace(clicks=lambda x, b=b: b.clicks(x).sum(axis=1)) for b in batches]
    tables = [b._replace(contexts=pd.DataFrame(b.contexts).add_prefix("x")) for b in batches]
    users = [
        b._replace(contexts=b.contexts.assign(user=b.contexts["x0"].map("u{}".format)))
        for b in tables
    ]
    features = pd.DataFrame(batches[0].catalog.features).add_prefix("x")
    shop = mb.Catalog(features.assign(price=1 + ids % 7, brand=[f"b{i % 8}" for i in ids]))
    branded = [b._replace(catalog=shop) for b in batches]
    rows = pd.DataFrame({"visit": np.arange(200).repeat(40), "item": np.tile(ids, 200)})
    offers = mb.Candidates(rows.assign(ranker=np.sin(rows.index)), shop)
    variants = {
        "rules": ({"rules": mb.Rules(at_most={"brand": 1})}, branded),
        "values": ({"value": "price"}, branded),
        "Candidates": ({"baseline": "ranker"}, [b._replace(catalog=offers) for b in batches]),
        "numbers": ({"feedback": "numbers"}, batches),
        "preferences": ({"feedback": "preferences"}, batches),
        "a total": ({"feedback": "total"}, totals),
        "a half-life": ({"half_life": 5000}, batches),
        "a table of visitors": ({}, tables),
        "users": ({"user": "user"}, users),
        "a mask each": ({}, [b._replace(available=masks) for b in batches]),
        "a list of ids each": ({}, [b._replace(available=lists) for b in batches]),
    }
    ours = {
        f"ResidualTS with {name}": serving(partial(mb.ResidualTS, K, seed=0, **options), given)
        for name, (options, given) in variants.items()
    }
    numpy = serving(partial(LogisticPerItem, K, 40, 4), batches)
    return Race(
        "options, 40 items", ours, {"NumPy logistic model per item": numpy}, 20, 200, "visit"
    )


def _tables() -> Iterator[Race]:
    ours, vowpal = partial(mb.ResidualTS, 1, seed=0), partial(VowpalWabbitClasses, 1, 0, "-q ui")
    for name, about in {"chess": "36 text columns", "letter": "16 numbers, 26 classes"}.items():
        table, numbers, words, labels = read_table(name)
        kernel = partial(KernelUCB, 0, numbers[:: len(numbers) // 96][:96])
        batches = guesses(table, labels, 10)[:300]
        read = [batch._replace(contexts=Contexts(batch.contexts)) for batch in batches]
        yield Race(
            f"{name}, {about}, in tens",
            {
                "ResidualTS": serving(ours, batches, 30),
                "ResidualTS, rows read beforehand": serving(ours, read, 30),
            },
            {"NumPy kernel UCB": serving(kernel, guesses(numbers, labels, 10), 30)},
            *(10, 300, "visit"),
        )
    table, words, labels = towns(6000, 1000)
    batches = guesses(table, labels, 200)
    records = [b._replace(contexts=b.contexts.to_dict("records")) for b in batches]
    forms = {
        "ResidualTS": serving(ours, batches),
        "ResidualTS, a dict at a time": serving(partial(OneAtATime, 1), records),
    }
    theirs = {"Vowpal Wabbit": serving(vowpal, guesses(words, labels, 200))}
    yield Race("1,000 categories, 20 items", forms, theirs, 30, 200, "visit")


def races() -> Iterator[Race]:
    yield from _carousels()
    yield _options()
    yield from _tables()
