"""ROOT's TMVA, for the scripts that record its answers. They need conda-forge's `root_base` and NumPy."""

import re
from array import array
from pathlib import Path

import ROOT

CLASSES = {
    "Classification": ["Signal", "Background"],
    "Multiclass": ["e", "mu", "pi"],
    "Regression": ["Regression"],
}


def trained(loader, tables, analysis, method, title, options):
    """The weight file, without the lines that say where and when. TMVA writes in the current folder."""
    factory = ROOT.TMVA.Factory("job", f"Silent:!DrawProgressBar:AnalysisType={analysis}")
    for table in tables:
        loader.AddTree(table, table.GetName())
    loader.PrepareTrainingAndTestTree(ROOT.TCut(""), "SplitMode=Alternate:NormMode=NumEvents")
    factory.BookMethod(loader, method, title, options)
    factory.TrainAllMethods()
    text = Path(loader.GetName(), "weights", f"job_{title}.weights.xml").read_text()
    return re.sub(r' *<Info name="(Creator|Date|Host|Dir|TrainingTime)".*\n', "", text)


def answers(path, names, analysis, rows):
    """What TMVA::Reader gives for each row."""
    reader = ROOT.TMVA.Reader("Silent")
    cells = [array("f", [0]) for _ in names]
    for name, cell in zip(names, cells, strict=True):
        reader.AddVariable(name, cell)
    reader.BookMVA("model", str(path))
    ask = {"Multiclass": reader.EvaluateMulticlass, "Regression": reader.EvaluateRegression}.get(analysis)
    found = []
    for row in rows:
        for cell, value in zip(cells, row, strict=True):
            cell[0] = value
        found.append(list(ask("model")) if ask else [reader.EvaluateMVA("model")])
    return found
