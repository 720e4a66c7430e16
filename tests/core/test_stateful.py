"""Every learner meets a seeded mix of calls, beside a twin that meets only the good ones.

The subject is saved and loaded, sent bad input, asked for its scores, given its columns in any
order and its slates through JSON. The twin has none of that. They must always choose alike.
"""

import pickle
import random

import numpy as np
import pytest
from recipes import (
    AGENTS,
    AXES,
    CLASSES,
    FIXED_CATALOG,
    ITEMS,
    MDP,
    ON_THE_BALL,
    POLICIES,
    RECIPES,
    TRUSTED,
    build,
)

import misspec_bandits as mb
from misspec_bandits.core.saving import save


def test_every_learner_has_a_recipe():
    assert {name.partition(",")[0] for name in RECIPES} == set(CLASSES)


class Machine:
    def __init__(self, name, seed, path):
        self.name, self.path, self.dice = name, path, random.Random(seed)
        self.subject, self.twin, self.waiting = build(name, seed), build(name, seed), []

    def restart(self):
        save(self.subject, self.path, trusted=TRUSTED)
        self.subject = mb.load(self.path, trusted=TRUSTED)

    def refuses(self, call, *arguments, **options):
        before = pickle.dumps(self.subject)
        with pytest.raises((TypeError, ValueError)):
            call(*arguments, **options)
        assert pickle.dumps(self.subject) == before

    def run(self, steps):
        self.select()
        for _ in range(steps):
            rules = [self.select, self.update, self.mistake, self.look, self.restart]
            self.dice.choices(rules, [9, 12, 2, 1, 1])[0]()
        self.look()


SHELVES = [ITEMS, ITEMS.iloc[:6], ITEMS.iloc[::-2], ITEMS.iloc[[7]], ITEMS * 0.9]
CATALOGS = [(mb.Catalog(each), mb.Catalog(each[["c", "a", "b"]])) for each in SHELVES]
BAD_CATALOGS = [ITEMS.where(ITEMS < 0.4), ITEMS[["a", "b"]], np.ones((3, 4)), ITEMS.iloc[:0], "x"]


class PolicyMachine(Machine):
    answered = None

    def select(self):
        usual, shuffled = CATALOGS[0] if self.name in FIXED_CATALOG else self.dice.choice(CATALOGS)
        mask = np.array([self.dice.random() < 0.6 for _ in usual.ids])
        mask = mask if mask.any() and self.dice.random() < 0.5 else None
        slate = self.subject.select(shuffled if self.waiting else usual, mask)
        expected = self.twin.select(usual, mask)
        assert (slate.items, slate.base) == (expected.items, expected.base)
        offered = len(usual) if mask is None else mask.sum()
        assert len(set(slate.items)) == min(self.twin.k, offered)
        assert mask is None or mask[slate.indices].all()
        self.waiting.append((slate.to_json(), expected, slate.items))

    def update(self):
        if not self.waiting:
            return
        text, expected, owed = entry = self.dice.choice(self.waiting)
        part = self.dice.sample(owed, self.dice.randint(1, len(owed)))
        scores = {item: self.dice.choice([0, 1, self.dice.uniform(-1, 2)]) for item in part}
        reward = self.dice.choice([None, None, 0.3])
        self.twin.update(expected, scores, reward=reward)
        if len(part) == len(expected):
            array = np.array([scores[item] for item in expected.items], dtype=float)
            self.subject.update(mb.Slate.from_json(text), array, reward=reward)
            array[:] = np.nan  # the caller's array is the caller's to reuse
        else:
            self.subject.update(mb.Slate.from_json(text), scores, reward=reward)
        owed[:] = [item for item in owed if item not in part]
        self.answered = text, part[0]
        if not owed:
            self.waiting.remove(entry)

    def mistake(self):
        select, update = self.subject.select, self.subject.update
        calls = [
            (select, self.dice.choice(BAD_CATALOGS)),
            (select, CATALOGS[0][0], self.dice.choice([np.zeros(9, bool), [True], [1] * 9])),
            (update, ["item 1"], [1.0]),
            (update, mb.Slate(np.ones((1, 4)), [0]), [1.0]),
        ]
        if self.answered:
            calls += 2 * [(update, mb.Slate.from_json(self.answered[0]), {self.answered[1]: 1})]
        if self.waiting:
            text, _, owed = self.dice.choice(self.waiting)
            wrong = [{owed[0]: np.nan}, {owed[0]: 1, "stranger": 1}, {owed[0]: "1"}, [1] * 5, None]
            calls += [(update, mb.Slate.from_json(text), scores) for scores in wrong]
        self.refuses(*self.dice.choice(calls))

    def look(self):
        scores = self.subject.scores(CATALOGS[0][1])
        assert not np.isnan(scores).any()
        assert np.array_equal(scores, pickle.loads(pickle.dumps(self.twin)).scores(CATALOGS[0][0]))


class BallMachine(PolicyMachine):
    def select(self):
        slate, expected = self.subject.select(AXES), self.twin.select(AXES)
        assert np.array_equal(slate.features, expected.features)
        self.waiting.append((slate.to_json(), expected, slate.items))


class AgentMachine(Machine):
    def __init__(self, name, seed, path):
        super().__init__(name, seed, path)
        self.problem = MDP.start(1000, seed)

    def select(self):
        plan, expected = self.subject.select(MDP.layout), self.twin.select(MDP.layout)
        assert np.array_equal(plan.probabilities, expected.probabilities)
        assert plan.probabilities.min() >= 0 and np.allclose(plan.probabilities.sum(axis=2), 1)
        self.waiting.append((plan, expected, self.problem.play(expected)[0]))

    def update(self):
        if self.waiting:
            plan, expected, episode = self.waiting.pop(self.dice.randrange(len(self.waiting)))
            self.subject.update(plan, episode)
            self.twin.update(expected, episode)

    def mistake(self):
        self.refuses(self.subject.select, ITEMS)
        if self.waiting:
            plan, _, episode = self.dice.choice(self.waiting)
            wrong = [{"rewards": [np.nan] * 3}, {"states": [9] * 4}, {"actions": [0]}]
            self.refuses(self.subject.update, plan, episode._replace(**self.dice.choice(wrong)))

    look = select


@pytest.mark.parametrize("name", POLICIES | ON_THE_BALL)
def test_policy(name, tmp_path):
    machine = BallMachine if name in ON_THE_BALL else PolicyMachine
    machine(name, len(name), tmp_path / "state").run(200)


@pytest.mark.parametrize("name", AGENTS)
def test_agent(name, tmp_path):
    AgentMachine(name, len(name), tmp_path / "state").run(150)
