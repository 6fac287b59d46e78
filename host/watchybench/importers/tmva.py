"""ROOT TMVA's boosted decision trees, from a weight file.

TMVA tests float32 `x >= cut`, and a node with cType 0 sends that side left. Normalize is a rising function
of one input, rounded at each step in float32. Each cut is carried back through it by searching for the
first float32 that reaches the cut, so the inputs need no transforming and no row changes sides.
"""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from watchybench.errors import InputError
from watchybench.importers import bisection, tmva_file
from watchybench.importers.assembly import Tree, assemble, refuse_overflow
from watchybench.importers.networks import tmva as networks
from watchybench.importers.shared import singles
from watchybench.importers.tmva_file import Range
from watchybench.model.arrays import Doubles
from watchybench.model.forest import LEAF, Forest
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature
from watchybench.model.trained import Trained

_REGRESSION_TREES = "1"
_BOOSTS = ("AdaBoost", "RealAdaBoost", "AdaCost", "Bagging", "Grad")


def _ranges(setup: Element) -> Iterator[Range]:
    for transform, chosen in tmva_file.transforms(setup):
        if (name := transform.attrib["Name"]) != "Normalize":
            raise InputError(f"The TMVA model transforms its inputs by {name}. Only Normalize can be exact.")
        yield from tmva_file.ranges(transform, chosen)


def _before(span: Range, cuts: Doubles) -> Doubles:
    distinct, which = np.unique(cuts, return_inverse=True)
    found = bisection.least(
        lambda x: (x - span.low) * span.scale * 2 - 1 >= distinct, len(distinct), np.float32
    )
    return np.asarray(found[which], dtype=np.float64)


def _without(span: Range, forest: Forest) -> Forest:
    if span.kind == "Variable":
        threshold, mine = forest.threshold.copy(), forest.feature == span.column
        threshold[mine] = _before(span, threshold[mine])
        return replace(forest, threshold=threshold)
    if span.kind == "Target" and span.column == 0:
        half = 0.5 / float(span.scale)
        return replace(forest, value=forest.value * half, base=float(span.low) + (forest.base + 1) * half)
    return forest


def _tree(stored: tmva_file.StoredTree, leaf_field: str, weight: float, output: int) -> Tree:
    numbers = singles(stored.numbers).reshape(-1, len(tmva_file.NODE_FIELDS))
    fields = dict(zip(tmva_file.NODE_FIELDS, numbers.T, strict=True))
    is_test, upright = fields["nType"] == 0, fields["cType"] != 0
    left, right = np.where(upright, stored.left, stored.right), np.where(upright, stored.right, stored.left)
    if (is_test & ((left < 0) | (right < 0) | np.isnan(fields["Cut"]))).any():
        raise ValueError("a test lacks a child or a cut")
    nothing = np.zeros(len(numbers))
    feature = np.nan_to_num(fields["IVar"], nan=-1).clip(-1, 2**31)
    return Tree(
        np.where(is_test, left, LEAF),
        right,
        feature,
        fields["Cut"],
        nothing,
        fields[leaf_field] * weight,
        nothing,
        output,
    )


def from_xml(data: bytes) -> Trained:
    """There is no oracle: ROOT is not a Python package. The tests hold this importer to ROOT's reader."""
    setup, stored = tmva_file.read(data)
    if setup.tag != "MethodSetup":
        raise ValueError("it is XML, but not a TMVA weight file")
    method = setup.attrib["Method"].partition("::")[0]
    if method in networks.METHODS:
        return networks.from_setup(setup, method)
    if method != "BDT":
        raise InputError(f"The TMVA method is {method!r}. Only BDT, MLP and DL are compiled.")
    options, analysis = tmva_file.options(setup), tmva_file.analysis(setup)
    (weights,) = setup.findall("Weights")
    boost = options.get("BoostType", "AdaBoost")
    if boost == "AdaBoostR2" and analysis == "Regression":
        raise InputError(
            "The TMVA model uses AdaBoostR2, a weighted median and not a sum. Train with BoostType=Grad."
        )
    if boost not in _BOOSTS or analysis not in ("Classification", "Multiclass", "Regression"):
        raise InputError(f"The TMVA model has the unknown BoostType {boost!r} for {analysis}.")
    if options.get("DoPreselection") == "True":
        raise InputError(
            "The TMVA model has preselection cuts, which override its trees. Train without DoPreselection."
        )
    if not stored or int(weights.attrib["NTrees"]) != len(stored):
        raise ValueError("it holds no trees, or another number than it declares")

    summed = boost == "Grad" or analysis == "Multiclass"
    votes = options.get("UseYesNoLeaf", "True") == "True" and boost != "RealAdaBoost" and not summed
    responds = weights.get("TreeType", weights.get("AnalysisType")) == _REGRESSION_TREES
    leaf_field = "res" if responds else "nType" if votes else "purity"
    shares = np.ones(len(stored))
    if not summed:
        total = sum(tree.weight for tree in stored)
        shares = np.array([tree.weight / total if total > np.finfo(float).eps else 0.0 for tree in stored])

    features = tuple(Feature(entry.attrib["Expression"]) for entry in setup.iterfind("Variables/Variable"))
    signature = Signature(features, 1, Link(), source=f"TMVA BDT, {boost}")
    names = tmva_file.class_names(setup)
    if analysis == "Multiclass":
        signature = replace(signature, outputs=len(names), link=Link("softmax"), classes=tuple(names))
    elif analysis == "Classification":
        classes = tmva_file.two_classes(setup)
        link, threshold = (
            Link("tanh" if summed else "identity"),
            0.5 * (leaf_field == "purity" and not summed),
        )
        signature = replace(signature, link=link, classes=classes, label_threshold=threshold)
    trees = [_tree(tree, leaf_field, shares[i], i % signature.outputs) for i, tree in enumerate(stored)]
    base = stored[0].weight if summed and analysis == "Regression" else 0.0
    forest = assemble(signature, trees, np.full(signature.outputs, base))
    for span in reversed(list(_ranges(setup))):
        if span.kind == "Variable" or analysis == "Regression":
            forest = _without(span, forest)
    refuse_overflow(forest)
    return Trained(forest, None)
