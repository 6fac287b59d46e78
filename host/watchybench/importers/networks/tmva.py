"""ROOT TMVA's networks, from a weight file: the methods MLP and DL (dense layers only)."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from watchybench.errors import InputError
from watchybench.importers import tmva_file
from watchybench.importers.networks import tmva_transforms
from watchybench.importers.networks.chain import assemble, batch_normalisation, dense, doubles, scale
from watchybench.importers.networks.tmva_transforms import matrix, numbers
from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.layers import Layer
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature
from watchybench.model.trained import Trained

METHODS = ("MLP", "DL")
_NEURONS = {
    "linear": IDENTITY,
    "sigmoid": Activation("sigmoid"),
    "tanh": Activation("tanh"),
    "relu": Activation("relu"),
    "radial": Activation("gauss", 0.5),
}
_DEEP = {
    "0": IDENTITY,
    "1": Activation("relu"),
    "2": Activation("sigmoid"),
    "3": Activation("tanh"),
    "4": Activation("leaky_relu", -1.0),
    "5": Activation("softsign"),
    "6": Activation("gauss", 1.0),
    "7": Activation("tanh"),
}
_DEEP_ENDINGS = {"I": "identity", "S": "sigmoid", "M": "softmax"}


def _perceptron(weights: Element, options: dict[str, str]) -> Iterator[Layer]:
    """A neuron lists its weights to the next layer. Each layer's last neuron is the constant 1."""
    neuron, joining = options.get("NeuronType", "sigmoid"), options.get("NeuronInputType", "sum")
    if joining != "sum" or neuron.lower() not in _NEURONS:
        raise InputError(
            f"The TMVA model has {neuron} neurons with NeuronInputType={joining}, which is not compiled."
        )
    *sources, _ = weights.iter("Layer")
    for source in sources:
        table = np.array([numbers(one) for one in source.iterfind("Neuron")])
        yield dense(table[:-1], table[-1], IDENTITY if source is sources[-1] else _NEURONS[neuron.lower()])


def _deep(weights: Element) -> Iterator[Layer]:
    for layer in weights:
        if layer.tag == "DenseLayer":
            table, bias = (matrix(layer.findall(part)[0]) for part in ("Weights", "Biases"))
            yield dense(table.T, bias, _DEEP[layer.attrib["ActivationFunction"]])
        elif layer.tag == "BatchNormLayer":
            parts = ("Training-mu", "Training-variance", "Gamma", "Beta")
            mean, variance, gamma, beta = (numbers(layer.findall(part)[0]) for part in parts)
            yield scale(
                len(mean), *batch_normalisation(mean, variance, gamma, beta, float(layer.attrib["Epsilon"]))
            )
        else:
            raise InputError(
                f"The TMVA model has a {layer.tag}. Of its DL layers, only DENSE and BNORM are compiled."
            )


def from_setup(setup: Element, method: str) -> Trained:
    """There is no oracle: ROOT is not a Python package. The tests hold this importer to ROOT's reader."""
    options, analysis = tmva_file.options(setup), tmva_file.analysis(setup)
    (weights,) = setup.findall("Weights")
    if method == "MLP":
        own = list(_perceptron(weights, options))
        ending = "sigmoid" if options.get("EstimatorType", "MSE") == "CE" else "identity"
    else:
        own, ending = list(_deep(weights)), _DEEP_ENDINGS[weights.attrib["OutputFunction"]]
    outputs = own[-1].shape[0]
    variables = setup.findall("Variables/Variable")
    features = tuple(Feature(entry.attrib["Expression"]) for entry in variables)
    signature = Signature(features, outputs, Link(ending), source=f"TMVA {method}")
    before, after = tmva_transforms.layers(setup, outputs if analysis == "Regression" else 0)
    squash = [scale(outputs, activation=Activation("sigmoid"))] * (ending == "sigmoid")
    if analysis == "Classification" and outputs == 1:
        middle = 0.5 * (ending == "identity")
        signature = replace(signature, classes=tmva_file.two_classes(setup), label_threshold=middle)
    elif analysis == "Multiclass" and outputs == len(names := tmva_file.class_names(setup)):
        signature = replace(signature, classes=tuple(names))
        if method == "MLP":
            signature, after = replace(signature, link=Link("softmax")), [*squash]
    elif analysis == "Regression" and ending != "softmax":
        signature, after = replace(signature, link=Link()), [*squash, *after]
    else:
        raise InputError(f"The TMVA model has {outputs} outputs, which do not suit {analysis}.")
    low, high = (doubles([float(entry.attrib[end]) for entry in variables]) for end in ("Min", "Max"))
    return Trained(assemble(signature, [*before, *own, *after], ((low + high) / 2, (high - low) / 6)), None)
