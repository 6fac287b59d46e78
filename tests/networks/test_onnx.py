"""ONNX graphs, held to ONNX Runtime, and PyTorch's exports, held to PyTorch too (fixtures/make_torch.py)."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import watchybench
from support.graphs import Graph
from watchybench import exactness, importers
from watchybench.errors import InputError

TORCH = np.load(Path(__file__).parent / "fixtures" / "torch.npz")


def kinds(network):
    return " ".join(type(layer).__name__ for layer in network.layers)


def exported(name):
    return importers.load(onnx.load_from_string(TORCH[name].tobytes()))


@pytest.mark.parametrize("name", [key.removesuffix(".rows") for key in TORCH if key.endswith(".rows")])
def test_both_of_pytorchs_exporters_give_its_answers(name, assert_exact):
    rows, scores = TORCH[f"{name}.rows"], TORCH[f"{name}.scores"]
    for exporter in "script", "dynamo":
        network = (trained := exported(f"{name}.{exporter}")).model
        found = network.signature.link(network.margins(rows))
        np.testing.assert_allclose(np.log(found) if name == "late_norm" else found, scores, atol=2e-6)
    assert_exact(trained, rows)


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_normalisation_activations_and_reshapes_leave_no_layer(exporter):
    assert kinds(exported(f"dense.{exporter}").model) == "Dense Dense"
    assert kinds(exported(f"late_norm.{exporter}").model) == "Dense Dense"
    assert kinds(exported(f"rnn_last_step.{exporter}").model) == "Recurrent Dense"
    assert kinds(exported(f"rnn_state.{exporter}").model) == "Recurrent Recurrent Dense"


def image():
    return Graph("rows", 4, 9, 11)


def with_start():
    graph = Graph(5, "rows", 3)
    return graph.rnn(3, 7, "", graph.normal(1, 1, 7), activations=["Sigmoid"])("Gather", 2, axis=0)


WINDOWS = {
    "strided": lambda: image().conv(4, 5, 2, 3, strides=[2, 3], pads=[1, 0, 2, 1]),
    "dilated": lambda: (
        image().conv(4, 3, 3, 2, dilations=[2, 3])("Relu").conv(3, 17, 2, 2, auto_pad="SAME_LOWER")
    ),
    "grouped": lambda: image().conv(2, 6, 3, 3, group=2, auto_pad="SAME_UPPER", strides=[2, 2]),
    "overlapping": lambda: image().conv(4, 2, 1, 1)(
        "MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]
    ),
    "sparse_pool": lambda: image().conv(4, 2, 2, 2, strides=[2, 1])(
        "MaxPool", kernel_shape=[1, 2], strides=[2, 3]
    )("Tanh"),
    "ceiling": lambda: image()("MaxPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    "average": lambda: image()(
        "AveragePool", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 0], ceil_mode=1
    ),
    "average_with_padding": lambda: image()(
        "AveragePool",
        kernel_shape=[3, 3],
        strides=[3, 3],
        pads=[1, 1, 1, 1],
        count_include_pad=1,
        ceil_mode=1,
    ),
    "global": lambda: image()("Pad", [0, 0, 1, 0, 0, 0, 0, 2], 0.5)("GlobalAveragePool"),
    "reduced": lambda: image()("ReduceMax", [3, 1], keepdims=0)("PRelu", [0.1]),
    "regrouped": lambda: image().conv(4, 6, 2, 2)("Reshape", [1, 3, 16, 10])(
        "MaxPool", kernel_shape=[2, 2], strides=[2, 2]
    ),
    "by_channel": lambda: image()("Relu")("BatchNormalization", *np.arange(1.0, 17).reshape(4, 4)).conv(
        4, 2, 3, 3, pads=[1] * 4
    ),
    "sliced": lambda: image()("Slice", [1, 8], [3, 2], [1, 3], [1, -2])("Transpose", perm=[0, 3, 1, 2])(
        "MatMul", np.eye(9, 4) + 1
    ),
    "started": with_start,
}


@pytest.mark.parametrize("name", WINDOWS)
def test_windows_and_shapes(name, assert_exact):
    assert_exact(importers.load(WINDOWS[name]().model()))


def test_an_input_far_from_zero_keeps_its_digits(assert_exact):
    trained = importers.load(Graph(1, 3)("Sub", [1e6, -3e5, 0.0])("Div", [2.0, 0.5, 1.0]).dense(3, 4).model())
    assert kinds(trained.model) == "Scale Dense"
    assert_exact(trained)


def test_the_tolerance_can_fail():
    trained = importers.load(Graph(1, 3).dense(3, 2).model())
    expected = exactness.expect(trained, trained.model.synthetic_rows(50))
    assert expected.mismatches("margins", expected.margins * (1 + 5e-5)) == 0
    assert expected.mismatches("margins", expected.margins * (1 + 2e-4)) > 25


def test_metadata_names_features_and_classes():
    model = Graph(1, 2).dense(2, 3).model(features='["a", "b"]', classes='["walk", "run", "sit"]')
    predictor = watchybench.compile(model)
    assert predictor.feature_names_in_.tolist() == ["a", "b"]
    shares = predictor.predict_proba([[1.0, 2.0]])
    assert shares.sum() == pytest.approx(1)
    assert predictor.predict([[1.0, 2.0]]) == ["walk", "run", "sit"][shares.argmax()]


def test_weights_in_a_second_file_are_read_afresh(tmp_path):
    path, answers = tmp_path / "net.onnx", []
    for factor in 1.0, 2.0:
        (tmp_path / "net.data").unlink(missing_ok=True)
        model = Graph(1, 2)("MatMul", factor * np.eye(2)).model()
        onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
        answers += watchybench.compile(path).predict([[1.0, 3.0]]).tolist()
    assert answers == [[1, 3], [2, 6]]
    (tmp_path / "net.data").unlink()
    with pytest.raises(InputError, match="in another file"):
        importers.load(path)


REFUSED = {
    "operator LSTM": lambda: Graph(4, 1, 3)("LSTM").model(),
    "operator Erf.*opset_version=20": lambda: Graph(1, 3)("Erf").model(),
    "skip connection": lambda: Graph(1, 3).dense(3, 3)("Add", "x").model(),
    "Concat": lambda: Graph(1, 3).dense(3, 3)("Concat", "x", axis=1).model(),
    "Cast": lambda: Graph(1, 3)("Cast", to=onnx.TensorProto.INT32).model(),
    "after its softmax": lambda: Graph(1, 3)("Softmax").dense(3, 3).model(),
    "part of a row": lambda: Graph(1, 2, 3)("Softmax").model(),
    "backwards": lambda: Graph(4, 1, 3).rnn(3, 2, direction="reverse").model(),
    "for one row": lambda: Graph(32, 3).dense(3, 3).model(),
    "only dynamic size": lambda: Graph(1, "steps", 3)("Relu").model(),
    "3 numbers by a matrix of 4 rows": lambda: Graph(1, 3).dense(4, 3).model(),
    "larger than its input": lambda: Graph(1, 1, 2, 2).conv(1, 1, 3, 3).model(),
    "NaN or infinite": lambda: Graph(1, 1)("MatMul", [[np.nan]]).model(),
    "the limit is": lambda: Graph(1, 1, 2, 2)("Pad", [0, 0, 10**6, 10**6, 0, 0, 0, 0]).model(),
    "list of 2 different names": lambda: Graph(1, 2).dense(2, 1).model(classes='["one"]'),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_compiled_is_named(cause):
    with pytest.raises(InputError, match=cause):
        importers.load(REFUSED[cause]())


def test_a_file_cut_short_is_named(tmp_path):
    (tmp_path / "net.onnx").write_bytes(TORCH["dense.dynamo"].tobytes()[:300])
    with pytest.raises(InputError, match="ends early"):
        importers.load(tmp_path / "net.onnx")
