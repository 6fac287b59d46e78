"""Each kind of format_kinds.py, held to its library from Python, `predict`, C and MicroPython."""

import io

import numpy as np
import pandas as pd
import pytest

import watchybench
from support import micropython
from support.format_kinds import FORMAT_KINDS
from support.native import built, outputs_of
from support.rows import edge_rows
from support.trainers import coded
from watchybench import exactness, importers
from watchybench.cli import main
from watchybench.model import evaluate

pytestmark = pytest.mark.filterwarnings("ignore")
every_kind = pytest.mark.parametrize("kind", FORMAT_KINDS)
# The interfaces see only a Forest, so a few kinds of each format do here.
some_kinds = pytest.mark.parametrize(
    "kind",
    [
        "catboost-statistics-classes",
        "onnx-histogram-binary",
        "onnx-lightgbm-codes",
        "onnx-imputed-text",
        "treelite-lightgbm-codes",
        "old-xgboost-1.0.2-early-stop",
    ],
)


def assert_public_answers(sample, scores, labels):
    expected, expected_labels = sample.answers(sample.table)
    expected = expected.reshape(len(sample.table), -1)
    scores = np.reshape(scores, (len(expected), -1))
    np.testing.assert_allclose(scores, expected[:, -scores.shape[1] :], rtol=1e-5, atol=2e-5)
    assert (labels is None) == (expected_labels is None)
    if labels is not None:
        assert list(map(str, labels)) == list(map(str, expected_labels))


@every_kind
def test_objects_and_files_give_the_librarys_answers(kind, tmp_path):
    sample = FORMAT_KINDS[kind]()
    for source in [sample.model] * (sample.model is not None) + sample.saved(tmp_path):
        trained = importers.load(source)
        forest, signature = trained.model, trained.model.signature
        margins = evaluate.margins(forest, coded(signature, sample.table))
        labels = signature.classes and np.array(signature.classes)[signature.labels(margins)]
        assert_public_answers(sample, signature.link(margins), labels)
        rows = edge_rows(forest, dtype=np.float64)
        expected = exactness.expect(trained, rows)
        assert expected.by_trainer
        assert expected.mismatches("margins", evaluate.margins(forest, rows)) == 0


@some_kinds
def test_python_and_predict_take_the_raw_table(kind, tmp_path, capfd):
    sample = FORMAT_KINDS[kind]()
    path, table = sample.saved(tmp_path)[-1], sample.table
    predictor, classifies = watchybench.compile(path), sample.answers(table)[1] is not None
    if classifies:
        assert_public_answers(sample, predictor.predict_proba(table)[:, -1], predictor.predict(table))
    else:
        assert_public_answers(sample, predictor.predict(table), None)

    def printed(output):
        capfd.readouterr()
        assert main(["predict", f"--model={path}", f"--data={tmp_path}/rows.csv", f"--output={output}"]) == 0
        return pd.read_csv(io.StringIO(capfd.readouterr().out)).to_numpy()

    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table).add_prefix("x")
    frame.to_csv(tmp_path / "rows.csv", index=False, na_rep="nan")
    assert_public_answers(sample, printed("scores"), printed("label").ravel() if classifies else None)


@pytest.mark.parametrize("kind", [kind for kind in FORMAT_KINDS if kind.endswith("-dart")])
def test_a_model_of_xgboosts_exact_method_does_not_ask_what_zero_means(kind, tmp_path):
    sample = FORMAT_KINDS[kind]()
    predictor = watchybench.compile(sample.saved(tmp_path)[0])
    assert_public_answers(sample, predictor.predict(sample.table), None)


@every_kind
def test_c_has_no_wrong_row(kind, tmp_path):
    sample = FORMAT_KINDS[kind]()
    trained = importers.load(sample.saved(tmp_path)[-1])
    forest, outputs = trained.model, outputs_of(trained.model.signature)
    plain = coded(forest.signature, sample.table).astype(np.float32)
    rows = np.vstack([plain, edge_rows(forest, seed=1)])
    expected = exactness.expect(trained, rows)
    for code in built(forest, "fast", "small", profile=plain[::2], output=outputs[-1]):
        wrong = {output: expected.mismatches(output, code(output, rows)) for output in outputs}
        assert not any(wrong.values()), (code.program.strategy, wrong)
        assert code.self_test() == 0


@some_kinds
def test_micropython_has_no_wrong_row(kind, tmp_path):
    sample = FORMAT_KINDS[kind]()
    trained = importers.load(path := sample.saved(tmp_path)[-1])
    watchybench.export(path, tmp_path / "module", "micropython", name="m")
    micropython.assert_exact(tmp_path / "module", trained, coded(trained.model.signature, sample.table))
