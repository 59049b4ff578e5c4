import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets4d import report
from tests.samples import stream


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.none() | st.floats(-9, 9)), min_size=1))
def test_means_are_pandas(cases):
    frame = (
        pd.DataFrame(cases, columns=["set", "scene", "score"])
        .astype({"score": float})
        .rename_axis("case")
        .reset_index()
    )
    sets = {name: own.to_dict("records") for name, own in frame.groupby("set")}
    result = report(dict(zip(frame["case"], frame["score"])), sets, by="scene")
    for got, own in [
        (result.overall, frame),
        *((result.layers["scene"][scene], own) for scene, own in frame.groupby("scene")),
    ]:
        scores = own["score"].dropna()
        means = (own.groupby("set")["score"].mean().mean(), scores.mean()) if len(scores) else (None, None)
        assert tuple(got) == pytest.approx((*means, len(scores), len(own) - len(scores)))


def test_a_large_set_does_not_rule_the_macro_mean(sample):
    sets = [stream(sample, config) for config in ("dynpose", "spatialvid", "camxtime")]
    scores = {"dynpose": {row["case"]: 1.0 for row in sets[0]}, "spatialvid": {"generated_1_pan_left": 3}}
    for given_as in (sets, datasets.concatenate_datasets(sets)):
        result = report(scores, given_as)
        assert result.layers["category"]["monocular"] == (2.0, 27 / 25, 25, 11)
        assert result.layers["trajectory"]["pan_left"] == (2.0, 5 / 3, 3, 0)
        assert "No score in camxtime (7): generated_1_backward" in str(result)
    assert list(report({}, sets[1], by=["motion_tags"]).layers["motion_tags"]) == ["forward", "left"]
    with pytest.raises(ValueError, match="Several cases are called"):
        report({"generated_1_pan_left": 1}, sets)
    with pytest.raises(ValueError, match="no case 'typo'"):
        report({"typo": 1}, sets)
