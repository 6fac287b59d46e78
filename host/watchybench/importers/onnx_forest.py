"""ONNX models whose answers come from trees, as skl2onnx, onnxmltools and CatBoost export them.

The graph is followed from its inputs to the trees, and on to a link and a label. The margins are the trees'
sums before that link. The specification leaves much of a classifier's last steps open, so the model is taken
only if its scores and labels are those that ONNX Runtime gives for the whole graph.
"""

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers import (
    comparisons,
    onnx_categories,
    onnx_columns,
    onnx_encoders,
    onnx_runtime,
    onnx_trees,
)
from watchybench.importers.assembly import MAX_FEATURES, MAX_OUTPUTS, Tree, assemble, damaged, within
from watchybench.importers.bisection import Width
from watchybench.importers.networks.onnx import MAX_NODES, listed_names, onnx
from watchybench.importers.onnx_columns import WIDTHS, Column, Columns
from watchybench.importers.onnx_runtime import Term
from watchybench.importers.shared import oracle, refuse_absent
from watchybench.model.arrays import Doubles
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value
from watchybench.model.trained import Trained

_TREE_OPERATORS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_TRANSFORMS = {b"NONE": "identity", b"SOFTMAX": "softmax", b"LOGISTIC": "sigmoid"}
_TRANSFORM_NAMES = (b"NONE", b"SOFTMAX", b"LOGISTIC", b"SOFTMAX_ZERO", b"PROBIT")
_AGGREGATE_NAMES = (b"AVERAGE", b"SUM", b"MIN", b"MAX")
_LINK_OPERATORS = {"Exp": "exp", "Sigmoid": "sigmoid", "Softmax": "softmax"}
_KEEP_THE_ANSWER = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ZipMap", "Normalizer")
_SWAPPED = {"softmax": "sigmoid", "sigmoid": "softmax"}
"""For TreeEnsemble, ONNX Runtime 1.32 numbers these two the other way round than the specification does."""
_REMEDY = "Save the model with its own library, or a scikit-learn pipeline with skops, and pass that file."
_INTEGER_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)


@dataclass(frozen=True)
class _Answer:
    """A value that follows from the trees: a label, or the link of `base` plus each term's sum."""

    terms: tuple[Term, ...]
    trees: tuple[tuple[list[Tree], Columns], ...]
    """For each term, its trees and the columns that they test."""
    base: Doubles
    link: str
    classes: tuple[Value, ...] | None = None
    cut: float = 0.0
    is_label: bool = False

    def times(self, factor: float) -> "_Answer":
        terms = tuple(replace(term, factor=term.factor * factor) for term in self.terms)
        return replace(self, terms=terms, base=self.base * factor, cut=self.cut * factor)


def has_trees(model: Any) -> bool:
    return any(node.op_type in _TREE_OPERATORS for node in model.graph.node)


def _texts(values: Any) -> tuple[Value, ...]:
    return tuple(value.decode() if isinstance(value, bytes) else value for value in values)


def _cut_for_votes(weights: Doubles, width: Width) -> float:
    """Returns the share of the votes above which the second class wins.

    An even vote is common where each leaf is one whole vote or none. ONNX Runtime settles it by its own
    rounding, which then depends only on the number of votes. So the cut lies halfway between two counts.
    """
    votes = weights[weights != 0]
    if not len(votes) or votes.min() != votes.max():
        return 0.5
    losing = np.count_nonzero(np.cumsum(votes, dtype=width).astype(np.float64) <= 0.5)
    return float((losing + 0.5) * votes[0])


def _as_regressor(attributes: dict[str, Any]) -> tuple[dict[str, Any], tuple[Value, ...]]:
    """Returns the attributes of a regressor that gives a classifier's margins, and its classes."""
    classes = _texts(attributes.get("classlabels_strings") or attributes["classlabels_int64s"])
    own = {
        name.replace("class_", "target_"): value
        for name, value in attributes.items()
        if not name.startswith("classlabels_")
    }
    if len(set(classes)) < max(2, len(classes)):
        raise damaged("it lists a class twice, or only one class")
    own["n_targets"], ids = len(classes), np.asarray(own["target_ids"])
    if len(classes) == 2 and (ids.min() == ids.max() or own.get("post_transform") == b"LOGISTIC"):
        # The weights are the second class's, though most writers number them 0. CatBoost gives both classes'.
        kept = ids == ids.max()
        for name in [name for name in own if name.startswith("target_")]:
            cells = np.asarray(own[name])[kept]
            own[name] = cells if name.endswith("_as_tensor") else cells.tolist()
        own |= {"n_targets": 1, "target_ids": [0] * int(kept.sum())}
        own |= {name: own[name][-1:] for name in own if name.startswith("base_values")}
    return own, classes


def _forest(operator: str, name: str, columns: Columns, attributes: dict[str, Any]) -> _Answer:
    classes = None
    if operator == "TreeEnsembleClassifier":
        (attributes, classes), operator = _as_regressor(attributes), "TreeEnsembleRegressor"
    outputs = within(attributes["n_targets"], MAX_OUTPUTS, "outputs")
    if operator == "TreeEnsemble":
        nodes = onnx_trees.newer(attributes)
        transform = _TRANSFORM_NAMES[attributes.get("post_transform", 0)]
        aggregate = _AGGREGATE_NAMES[attributes.get("aggregate_function", 1)]
    else:
        nodes = onnx_trees.older(attributes, outputs)
        transform = attributes.get("post_transform", b"NONE")
        aggregate = attributes.get("aggregate_function", b"SUM")
    if transform not in _TRANSFORMS or aggregate not in (b"SUM", b"AVERAGE"):
        option = (transform if transform not in _TRANSFORMS else aggregate).decode()
        raise InputError(
            f"The ONNX model finishes its trees' answers with {option!r}, which is not compiled."
        )
    if aggregate == b"AVERAGE":
        nodes = replace(nodes, value=nodes.value / len(nodes.roots))
    base = onnx_trees.reals(attributes, "base_values")
    if len(base) not in (0, outputs):
        raise damaged("its base values do not match its outputs")
    base = base if len(base) else np.zeros(outputs)
    trees = comparisons.trees(nodes, outputs)
    votes = classes and outputs == 1 and transform == b"NONE" and nodes.value.min() >= 0
    width = np.float64 if columns[0].width is np.float64 else np.float32
    cut = (0.5 if base.any() else _cut_for_votes(nodes.value, width)) if votes else 0.0
    term = Term(operator, name, attributes, base)
    return _Answer((term,), ((trees, columns),), base, _TRANSFORMS[transform], classes, cut)


def _with_constant(operator: str, answer: _Answer, constant: np.ndarray) -> _Answer | None:
    if operator == "Add" and answer.link == "identity":
        return replace(answer, base=answer.base + np.broadcast_to(constant.ravel(), answer.base.shape))
    if operator in ("Mul", "Div") and constant.min() == constant.max() > 0:
        factor = float(constant.max()) ** (1 if operator == "Mul" else -1)
        if answer.link == "exp":
            return replace(answer, base=answer.base + math.log(factor))
        return answer.times(factor) if answer.link == "identity" else None
    return None


def _after(operator: str, inputs: list[Any], attributes: dict[str, Any]) -> _Answer | None:
    """Follows an operator after the trees. Returns None if it cannot."""
    answers: list[_Answer] = [one for one in inputs if isinstance(one, _Answer)]
    constants = [one for one in inputs if isinstance(one, np.ndarray)]
    answer = answers[0]
    if len(answers) + len(constants) < len(inputs):
        return None
    if operator in _KEEP_THE_ANSWER:
        return answer
    comes_last = inputs[-1] is answer
    if answer.is_label:
        if operator in ("ArrayFeatureExtractor", "Gather") and comes_last:
            return replace(answer, classes=_texts(constants[0].ravel().tolist()))
        return None
    if operator == "ArgMax":
        cut = 0.5 if answer.link == "identity" else 0.0
        return replace(answer, is_label=True, cut=cut, classes=tuple(range(max(2, len(answer.base)))))
    if operator in _LINK_OPERATORS and answer.link == "identity":
        return replace(answer, link=_LINK_OPERATORS[operator])
    if operator in ("Sum", "Add") and not constants and all(one.link == "identity" for one in answers):
        within(sum(len(one.terms) for one in answers), MAX_NODES, "operators")
        terms, trees = (sum((getattr(one, part) for one in answers), ()) for part in ("terms", "trees"))
        return _Answer(terms, trees, np.sum([one.base for one in answers], axis=0), "identity")
    # A lone score p is often spread over two columns, as 1 - p and p.
    if len(answer.base) == 1 and (operator == "Concat" or (operator == "Sub" and comes_last)):
        return answers[-1]
    if len(inputs) == 2 and constants and (inputs[0] is answer or operator != "Div"):
        return _with_constant(operator, answer, constants[0])
    return None


def _inputs(graph: Any) -> tuple[dict[str, Columns], Width]:
    """Returns each input's columns, and the widest of their types. Integers are taken at that width too."""
    constants = {one.name for one in graph.initializer}
    kinds = {one.name: one.type.tensor_type for one in graph.input if one.name not in constants}
    width: Width = (
        np.float64 if onnx.TensorProto.DOUBLE in [k.elem_type for k in kinds.values()] else np.float32
    )
    inputs, count = {}, 0
    for name, kind in kinds.items():
        if kind.elem_type not in (*WIDTHS, *_INTEGER_TYPES, onnx.TensorProto.STRING):
            raise InputError(f"The ONNX model's input {name!r} holds neither numbers nor text. {_REMEDY}")
        sizes = [dimension.dim_value for dimension in kind.shape.dim]
        if len(sizes) not in (1, 2) or sizes[-1] < 1:
            raise InputError(f"The ONNX model's input {name!r} is not rows of a fixed number of columns.")
        first, count = count, within(count + sizes[-1], MAX_FEATURES, "features")
        own = WIDTHS.get(kind.elem_type, width)
        is_text = kind.elem_type == onnx.TensorProto.STRING
        inputs[name] = tuple(
            Column(feature, np.object_) if is_text else Column(feature, width).cast(own)
            for feature in range(first, count)
        )
    return inputs, width


def _plain(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _trace(graph: Any, inputs: dict[str, Columns]) -> list[Any]:
    """Returns the graph's outputs."""
    values: dict[str, Any] = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer} | inputs
    for node in graph.node:
        operator, given = node.op_type, [values[name] for name in node.input]
        attributes = {one.name: _plain(one) for one in node.attribute}
        found: Any = None
        if len(attributes) < len(node.attribute) or any(name in values for name in node.output):
            raise damaged("two of its values or attributes have one name")
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            operator = f"{node.domain}.{operator}"
        elif operator == "Constant":
            found = attributes["value"]
        elif operator in _TREE_OPERATORS and type(given[0]) is tuple and not given[0][0].is_stacked:
            found = _forest(operator, node.input[0], given[0], attributes)
        elif any(isinstance(one, _Answer) for one in given):
            found = _after(operator, given, attributes)
        elif given:
            found = onnx_columns.after(operator, given, attributes) or onnx_encoders.after(
                operator, given, attributes
            )
        if found is None:
            raise InputError(
                f"The ONNX forest has the operator {operator}, which is not compiled there. {_REMEDY}"
            )
        if operator == "TreeEnsembleClassifier":
            found = [replace(found, is_label=True), found]
        values.update(zip(node.output, found if isinstance(found, list) else [found], strict=True))
    return [values[one.name] for one in graph.output]


def from_model(model: Any) -> Trained:
    refuse_absent("onnxruntime", "Reading an ONNX forest")
    within(len(model.graph.node), MAX_NODES, "operators")
    inputs, width = _inputs(model.graph)
    outputs = _trace(model.graph, inputs)
    if not outputs or not all(isinstance(one, _Answer) for one in outputs):
        raise ValueError("it has no output, or one that does not come from its trees")
    scores, label = min(outputs, key=lambda one: one.is_label), max(outputs, key=lambda one: one.is_label)
    count, size = sum(map(len, inputs.values())), len(scores.base)
    if label.classes and len(label.classes) != max(2, size):
        raise ValueError(f"its classes do not suit its {size} outputs")
    names = listed_names(model, "features", count) or (list(inputs) if len(inputs) == count > 1 else None)
    categories = onnx_categories.categories_of(
        chain(*inputs.values()), chain(*(columns for _, columns in scores.trees))
    )
    features = [Feature(str(names[i]) if names else None, rounding="exact") for i in range(count)]
    signature = Signature(
        tuple(categories[i].feature(one.name) if i in categories else one for i, one in enumerate(features)),
        size,
        Link(scores.link),
        label.classes,
        label.cut if label.classes and scores.link == "identity" else 0.0,
        f"ONNX from {model.producer_name}" if model.producer_name else "ONNX",
    )
    trees = [
        replace(tree, value=tree.value * term.factor)
        for term, (own, columns) in zip(scores.terms, scores.trees, strict=True)
        for tree in onnx_columns.folded(onnx_categories.with_sets(own, columns, categories), columns, width)
    ]
    if len({tree.value.shape[1] for tree in trees}) > 1:
        raise InputError("The ONNX model adds forests whose leaves have different lengths.")
    forest = assemble(signature, trees, scores.base, compares_doubles=width == np.float64)
    runtime = onnx_runtime.Runtime(model, inputs, categories, scores.terms, forest)
    signatures = [signature]
    if scores.terms[0].operator == "TreeEnsemble" and scores.link in _SWAPPED:
        signatures.append(replace(signature, link=Link(_SWAPPED[scores.link])))
    if not (agreed := runtime.first_that_agrees(signatures, [one.is_label for one in outputs])):
        raise InputError(
            "ONNX Runtime's scores or labels for this model do not follow from its trees by any rule that is "
            f"compiled. {_REMEDY}"
        )
    if classes := label.classes and listed_names(model, "classes", len(label.classes)):
        agreed = replace(agreed, classes=classes)
    judge = oracle("onnxruntime", size, runtime.margins)
    return Trained(replace(forest, signature=agreed), judge, sums_in_float32=True)
