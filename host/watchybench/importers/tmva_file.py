"""A TMVA weight file: its trees as columns, and everything else as XML elements."""

from array import array
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_DEPTH, MAX_NODES, within
from watchybench.importers.shared import refuse_unknown

NODE_FIELDS = ("IVar", "Cut", "cType", "res", "purity", "nType")
_KNOWN = " ".join(NODE_FIELDS) + " pos depth NCoef rms nS nB nEv nSUnW nBUnW nEvUnW sepIndex sepGain seq CC"


@dataclass
class StoredTree:
    weight: float
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    """NODE_FIELDS, node after node."""
    left: list[int] = field(default_factory=list)
    right: list[int] = field(default_factory=list)


class _Handler:
    def __init__(self) -> None:
        self.builder = TreeBuilder()
        self.trees: list[StoredTree] = []
        self.path: list[int] = []
        self.shapes: set[tuple[str, ...]] = set()
        self.elements = 0

    def start(self, tag: str, fields: dict[str, str]) -> None:
        self.elements += 1
        if self.elements > MAX_NODES:
            within(self.elements, MAX_NODES, "nodes")
        if tag != "Node" or not self.trees:
            self.builder.start(tag, fields)
            if tag == "BinaryTree":
                self.trees.append(StoredTree(float(fields["boostWeight"])))
            return
        if fields.get("NCoef", "0") != "0":
            raise InputError("The TMVA model has oblique (Fisher) cuts. Train it without UseFisherCuts.")
        if (shape := tuple(fields)) not in self.shapes:
            refuse_unknown("TMVA", shape, _KNOWN)
            self.shapes.add(shape)
        if "purity" not in fields:
            fields["purity"] = str(float(fields["nS"]) / (float(fields["nS"]) + float(fields["nB"])))
        tree = self.trees[-1]
        if self.path:
            {"l": tree.left, "r": tree.right}[fields["pos"]][self.path[-1]] = len(tree.left)
        if len(self.path) > MAX_DEPTH:
            raise InputError(f"Tree {len(self.trees) - 1} is deeper than the limit of {MAX_DEPTH:,} levels.")
        self.path.append(len(tree.left))
        tree.left.append(-1)
        tree.right.append(-1)
        tree.numbers.extend([float(fields[name]) for name in NODE_FIELDS])

    def end(self, tag: str) -> None:
        if tag == "Node" and self.trees:
            self.path.pop()
        else:
            self.builder.end(tag)

    def text(self, text: str) -> None:
        if not self.path:
            self.builder.data(text)


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it has a DOCTYPE, which TMVA never writes")


def read(data: bytes) -> tuple[Element, list[StoredTree]]:
    handler = _Handler()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = handler.start, handler.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = handler.text, _refuse_doctype
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise ValueError(f"its XML is broken or ends early ({error})") from error
    return handler.builder.close(), handler.trees
