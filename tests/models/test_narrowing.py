import lightgbm
import numpy as np

from support.kinds import KINDS
from support.rows import edge_rows
from watchybench import importers
from watchybench.model.narrowing import narrow


def test_narrowed_rows_get_the_answers_that_a_cast_loses():
    for kind in ("lightgbm-default", "lightgbm-zero-as-missing", "lightgbm-codes", "sklearn-histogram-codes"):
        trained = importers.load(KINDS[kind]()[0])
        rows = np.asfortranarray(edge_rows(trained.model, 20_000, dtype=np.float64))
        singles, lost = narrow(trained.model, rows)
        assert singles.dtype == np.float32
        assert singles.flags.c_contiguous
        assert not lost.any()
        np.testing.assert_array_equal(trained.oracle(singles), trained.oracle(rows))
        with np.errstate(over="ignore"):
            assert (trained.oracle(rows.astype(np.float32)) != trained.oracle(rows)).any()


def test_a_value_between_thresholds_that_no_float32_separates_is_reported():
    times = np.repeat(1.7e9 + np.arange(3.0), 20)[:, None]
    model = lightgbm.LGBMRegressor(n_estimators=1, min_child_samples=1, verbose=-1).fit(
        times, times[:, 0] % 2
    )
    trained = importers.load(model)
    singles, lost = narrow(trained.model, times[::20])
    assert lost.tolist() == [False, True, False]
    np.testing.assert_array_equal(trained.oracle(singles[~lost]), trained.oracle(times[::20][~lost]))


def test_a_trainer_that_rounds_gets_a_plain_cast():
    forest = importers.load(KINDS["xgboost-default"]()[0]).model
    rows = edge_rows(forest, dtype=np.float64, inf=False)
    singles, lost = narrow(forest, rows)
    np.testing.assert_array_equal(singles, rows.astype(np.float32))
    assert not lost.any()
