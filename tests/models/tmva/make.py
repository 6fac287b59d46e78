"""Trains the TMVA fixtures on made-up events, and records what ROOT's own reader answers for edge rows.

Run it from the top of the checkout, with a Python that has ROOT (conda-forge's `root_base`), NumPy and
platformdirs:

    PYTHONPATH=host:tests python tests/models/tmva/make.py
"""

import json
import lzma
import os
import tempfile
from pathlib import Path

import numpy as np
import ROOT

from support import root
from support.rows import edge_rows
from watchybench import importers

HERE = Path(__file__).resolve().parent
VARIABLES = ["pt", "eta", "hits", "pt*eta"]
SMALL = "!H:!V:NTrees=6:MaxDepth=3:MinNodeSize=4%:"
EXACT = {
    "adaboost": ("Classification", "BoostType=AdaBoost"),
    "adaboost_purity": ("Classification", "BoostType=AdaBoost:UseYesNoLeaf=False"),
    "adaboost_pruned": ("Classification", "BoostType=AdaBoost:PruneMethod=CostComplexity:PruneStrength=3"),
    "adaboost_normalize": ("Classification", "BoostType=AdaBoost:VarTransform=Norm"),
    "real_adaboost": ("Classification", "BoostType=RealAdaBoost"),
    "adacost": ("Classification", "BoostType=AdaCost:Css=0.5"),
    "bagging": ("Classification", "BoostType=Bagging:UseRandomisedTrees:UseNvars=2:NodePurityLimit=0.6"),
    "gradient": ("Classification", "BoostType=Grad:Shrinkage=0.5:nCuts=-1"),
    "gradient_normalize": ("Classification", "BoostType=Grad:Shrinkage=0.5:VarTransform=N"),
    "normalize_some": ("Classification", "BoostType=Grad:Shrinkage=0.5:VarTransform=N(eta,pt)+N(eta)"),
    "normalize_by_signal": ("Classification", "BoostType=Grad:Shrinkage=0.5:VarTransform=N_Signal"),
    "multiclass": ("Multiclass", "BoostType=Grad:Shrinkage=0.5:VarTransform=N"),
    "regression": ("Regression", "BoostType=Grad:Shrinkage=0.5"),
    "regression_normalize": ("Regression", "BoostType=Grad:Shrinkage=0.5:VarTransform=N"),
    "regression_bagging": ("Regression", "BoostType=Bagging:VarTransform=N"),
}
REFUSED = {
    "fisher": ("Classification", "UseFisherCuts:MinLinCorrForFisher=0"),
    "decorrelated": ("Classification", "VarTransform=D"),
    "preselection": ("Classification", "DoPreselection"),
    "median": ("Regression", "BoostType=AdaBoostR2"),
}


def events(name, shift):
    rng = np.random.default_rng(shift)
    table = ROOT.TNtuple(name, name, "pt:eta:hits:mass")
    for _ in range(600):
        pt, eta, hits = rng.normal(40 + 9 * shift, 12), rng.normal(0.3 * shift, 1), rng.poisson(5 - shift)
        table.Fill(pt, eta, hits, 90 + pt / 3 + 5 * eta - hits)
    return table


def train(name, analysis, options):
    loader = ROOT.TMVA.DataLoader(name)
    for variable in VARIABLES:
        loader.AddVariable(variable, "I" if variable == "hits" else "F")
    if analysis == "Regression":
        loader.AddTarget("mass")
    tables = [events(label, shift) for shift, label in enumerate(root.CLASSES[analysis])]
    tables = tables[::-1] if name == "gradient" else tables
    return root.trained(loader, tables, analysis, "BDT", "BDT", SMALL + options)


def main():
    fixtures = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, (analysis, options) in (EXACT | REFUSED).items():
            fixtures[name] = {"xml": train(name, analysis, options)}
            if name in EXACT:
                path = Path(f"{name}.xml")
                path.write_text(fixtures[name]["xml"])
                rows = edge_rows(importers.load(path).model, 200, nan=False).tolist()
                fixtures[name] |= {"rows": rows, "scores": root.answers(path, VARIABLES, analysis, rows)}
    (HERE / "fixtures.json.xz").write_bytes(lzma.compress(json.dumps(fixtures).encode()))


if __name__ == "__main__":
    main()
