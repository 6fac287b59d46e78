"""A TMVA weight file: its trees as columns, and everything else as XML elements."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_DEPTH
from watchybench.importers.shared import refuse_unknown

NODE_FIELDS = ("IVar", "Cut", "cType", "res", "purity", "nType")
_IGNORED = "pos depth NCoef rms nS nB nEv nSUnW nBUnW nEvUnW sepIndex sepGain seq CC"
_KNOWN = {*NODE_FIELDS, *_IGNORED.split()}
_numbers = itemgetter(*NODE_FIELDS)


@dataclass
class StoredTree:
    weight: float
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    """NODE_FIELDS, node after node."""
    left: list[int] = field(default_factory=list)
    right: list[int] = field(default_factory=list)


class _Handler:
    def __init__(self, parser: Any) -> None:
        self.parser = parser
        self.builder = TreeBuilder()
        self.trees: list[StoredTree] = []
        self.path: list[int] = []
        self.listen(self.start, self.builder.end, self.builder.data)

    def listen(self, start: object, end: object, text: object) -> None:
        self.parser.StartElementHandler, self.parser.EndElementHandler = start, end
        self.parser.CharacterDataHandler = text

    def start(self, tag: str, fields: dict[str, str]) -> None:
        if tag != "BinaryTree":
            self.builder.start(tag, fields)
            return
        self.trees.append(StoredTree(float(fields["boostWeight"])))
        self.listen(self.start_node, self.end_node, None)

    def start_node(self, tag: str, fields: dict[str, str]) -> None:
        if fields.get("NCoef", "0") != "0":
            raise InputError("The TMVA model has oblique (Fisher) cuts. Train it without UseFisherCuts.")
        if not _KNOWN.issuperset(fields):
            refuse_unknown("TMVA", fields, " ".join(_KNOWN))
        if "purity" not in fields:
            fields["purity"] = str(float(fields["nS"]) / (float(fields["nS"]) + float(fields["nB"])))
        tree, path = self.trees[-1], self.path
        node = len(tree.left)
        if path:
            (tree.left if fields["pos"] == "l" else tree.right)[path[-1]] = node
            if len(path) > MAX_DEPTH:
                raise InputError(
                    f"Tree {len(self.trees) - 1} is deeper than the limit of {MAX_DEPTH:,} levels."
                )
        path.append(node)
        tree.left.append(-1)
        tree.right.append(-1)
        tree.numbers.extend(map(float, _numbers(fields)))

    def end_node(self, tag: str) -> None:
        if self.path:
            self.path.pop()
        else:
            self.listen(self.start, self.builder.end, self.builder.data)


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it has a DOCTYPE, which TMVA never writes")


def read(data: bytes) -> tuple[Element, list[StoredTree]]:
    if data.count(b"<MethodSetup", 0, 4096) > data.count(b"</MethodSetup>", -4096):
        raise ValueError("it ends early")
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    handler = _Handler(parser)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise ValueError(f"its XML is broken or ends early ({error})") from error
    return handler.builder.close(), handler.trees


def options(setup: Element) -> dict[str, str]:
    return {entry.attrib["name"]: (entry.text or "").strip() for entry in setup.iterfind("Options/Option")}


def analysis(setup: Element) -> str:
    return setup.findall("GeneralInfo/Info[@name='AnalysisType']")[0].attrib["value"]


def class_names(setup: Element) -> list[str]:
    entries = sorted(setup.iterfind("Classes/Class"), key=lambda entry: int(entry.attrib["Index"]))
    return [entry.attrib["Name"] for entry in entries] or ["Signal", "Background"]


def two_classes(setup: Element) -> tuple[str, str]:
    """The background, then the signal."""
    names = class_names(setup)
    signal = "Signal" if "Signal" in names else names[0]
    return next((name for name in names if name != signal), "Background"), signal


def transforms(setup: Element) -> Iterator[tuple[Element, list[tuple[str, int]]]]:
    """Each input transform, with the kind and column of whatever it changes."""
    labels = {
        kind: [entry.attrib["Label"] for entry in setup.iterfind(f"{kind}s/{kind}")]
        for kind in ("Variable", "Target", "Spectator")
    }
    for transform in setup.iterfind("Transformations/Transform"):
        if (name := transform.attrib["Name"]) == "Id":
            continue
        inputs, outputs = (
            [
                (entry.attrib["Type"], entry.attrib["Label"])
                for entry in transform.iterfind(f"Selection/{side}/{side}")
            ]
            for side in ("Input", "Output")
        )
        if not inputs or inputs != outputs:
            raise InputError(
                f"The TMVA model's {name} has no selection, or writes to other variables than it reads."
            )
        yield transform, [(kind, labels[kind].index(label)) for kind, label in inputs]


@dataclass(frozen=True)
class Range:
    """Normalize maps a column from [low, high] to [-1, 1]."""

    kind: str
    column: int
    low: np.float32
    high: np.float32

    @property
    def scale(self) -> np.float32:
        return np.float32(1.0 / float(self.high - self.low))


def ranges(normalize: Element, chosen: list[tuple[str, int]]) -> Iterator[Range]:
    # The last class is all of them together, which is the one that TMVA's reader uses.
    spans = normalize.findall("Class")[-1].findall("Ranges/Range")
    for (kind, column), span, entry in zip(
        chosen, spans, normalize.iterfind("Selection/Input/Input"), strict=True
    ):
        low, high = np.float32(span.attrib["Min"]), np.float32(span.attrib["Max"])
        if not 1e-37 < high - low < np.inf:
            raise InputError(
                f"The TMVA model normalizes {entry.attrib['Label']!r}, whose range is empty or infinite."
            )
        yield Range(kind, column, low, high)
