"""Rows of int16 reach the trainer's leaves, through every form of code that takes them."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier

import watchybench
from watchybench import InputError, exactness, importers, targets
from watchybench.build.builder import Builder
from watchybench.build.integers import taking_int16
from watchybench.emit.request import Request

RANDOM = np.random.default_rng(0)
# The columns hold small counts, categories, fractions, and values beyond int16.
TABLE = np.column_stack(
    [
        RANDOM.integers(-9, 9, 300),
        RANDOM.integers(0, 6, 300),
        RANDOM.normal(0, 2, 300),
        RANDOM.normal(0, 40_000, 300),
        RANDOM.integers(-500, 500, 300),
    ]
)
LABELS = ((TABLE[:, 0] > 0) + TABLE[:, 1] % 2 + (TABLE[:, 3] > 35_000) + (RANDOM.random(300) < 0.2)) % 3
MODELS = {
    "votes": lambda: RandomForestClassifier(5, random_state=0).fit(TABLE, LABELS),
    "missing marker": lambda: xgboost.XGBClassifier(n_estimators=4, max_depth=4, missing=-3).fit(
        TABLE, LABELS
    ),
    "categories": lambda: lightgbm.LGBMClassifier(
        n_estimators=4, num_leaves=8, zero_as_missing=True, min_data_per_group=5, verbose=-1
    ).fit(TABLE, LABELS, categorical_feature=[1]),
}


def rows_around_thresholds(forest):
    rows = np.floor(np.tile(TABLE, (2, 1)))
    for feature, column in enumerate(rows.T):
        cuts = np.floor(np.nan_to_num(forest.threshold[forest.feature == feature]))
        column[300:] = RANDOM.choice([*cuts - 1, *cuts, *cuts + 1, -32_768, -3, -1, 0, 7, 32_767], 300)
    return rows.clip(-32_768, 32_767)


@pytest.mark.parametrize(("board", "kind"), [("emu-m0", "votes"), *(("emu-avr", kind) for kind in MODELS)])
def test_integers_give_the_trainers_answers(board, kind):
    trained, target = importers.load(MODELS[kind]()), targets.choose(board)
    expected = exactness.expect(trained, rows := rows_around_thresholds(trained.model))
    builder = Builder(taking_int16(trained, None))
    programs = [
        builder.program(Request(target.board, name, "label", flash=8000, name=name))
        for name in ("fast", "small")
    ]
    for output in "label", "margins":
        (image,) = target.build(programs, output)
        with target.start(image) as harness:
            assert [expected.mismatches(output, harness.predict(slot, rows)) for slot in image.slots] == [
                0,
                0,
            ]


def test_a_calibrated_forest_takes_integers_too():
    forest = RandomForestClassifier(3, max_depth=3, random_state=0)
    trained = importers.load(CalibratedClassifierCV(forest, cv=2).fit(TABLE, LABELS))
    program = Builder(taking_int16(trained, None)).program(
        Request(targets.choose("emu-m0").board, flash=6000)
    )
    rows = rows_around_thresholds(trained.model)
    margins = targets.run("emu-m0", program, "margins", rows)
    assert exactness.expect(trained, rows).mismatches("margins", margins) == 0


def test_the_table_form_takes_integers_too():
    forest = RandomForestClassifier(40, random_state=0).fit(TABLE, LABELS)
    trained = importers.load(forest)
    program = Builder(taking_int16(trained, None)).program(Request(targets.choose("emu-c3").board, ram=0))
    assert any("fill_slots" in text for text in program.files.values())
    rows = rows_around_thresholds(trained.model)
    assert (
        exactness.expect(trained, rows).mismatches("margins", targets.run("emu-c3", program, "margins", rows))
        == 0
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": TABLE}, "whole numbers from -32,768 to 32,767, but column 3 holds"),
        ({"strategy": "naive"}, "--strategy fast or small"),
        ({"format": "micropython"}, "needs C for a chip"),
        ({"input": "int8"}, "no input 'int8'"),
    ],
)
def test_what_cannot_be_int16_is_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        watchybench.export(MODELS["votes"](), tmp_path, **{"input": "int16"} | options)
    assert not list(tmp_path.iterdir())
