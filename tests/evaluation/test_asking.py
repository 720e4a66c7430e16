"""`evaluate` draws from a ResidualTS without making slates. It must draw what they would hold."""

import numpy as np
import pandas as pd
import pytest

import misspec_bandits as mb


class BySlates(mb.ResidualTS):
    """A subclass is asked through `select_many`."""


@pytest.mark.parametrize("masks", [0, 2, 300])
@pytest.mark.parametrize("ruled", [False, True])
def test_the_estimate_is_the_same_with_and_without_slates(masks, ruled):
    rng = np.random.default_rng(0)
    shop = pd.DataFrame({"price": rng.random(8), "brand": [*"aabbccdd"]})
    allowed = rng.random((max(masks, 1), 8)) < (0.6 if masks else 1)
    allowed[:, :2] = True
    allowed = allowed[rng.integers(len(allowed), size=300)]
    shown = np.argsort(rng.random((300, 8)) - allowed)[:, :2]
    visit, position = np.indices(shown.shape).reshape(2, -1)
    log = pd.DataFrame({"visit": visit, "position": position, "item": shown.ravel()})
    log["age"], log["town"] = rng.normal(size=300)[visit], rng.choice([*"xyz"], 300)[visit]
    log["score"] = 1.0 * (rng.random(600) < 0.2 + 0.3 * (log["age"] * (log["item"] - 3) > 0))
    log["probability"] = 1 / allowed.sum(axis=1)[visit]
    context, rules = ["age", "town"], mb.Rules(at_most={"brand": 1}) if ruled else None
    first, second = (
        mb.evaluate(
            kind(2, seed=0, rules=rules).warm_start(log, shop, context=context),
            log,
            shop,
            context=context,
            available=allowed[visit],
        )
        for kind in (mb.ResidualTS, BySlates)
    )
    assert first.value == pytest.approx(second.value, rel=1e-9)
