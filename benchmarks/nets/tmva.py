"""Run by networks.py, in a Python that has ROOT: times TMVA's reader on the dense network, in a C++ loop.

TMVA cannot take weights, so it trains its own for one epoch. It leaves them and its answers in this folder.
"""

import json
from pathlib import Path

import numpy as np
import ROOT

TIMER = """
double fastest_pass(TMVA::Reader &reader, float *cells, const float *rows, int count, int width,
                    double *answers) {
    auto *method = dynamic_cast<TMVA::MethodBase *>(reader.FindMVA("net"));
    double least = 1e9;
    for (int pass = 0; pass < 20; pass++) {
        const clock_t start = clock();
        for (int row = 0; row < count; row++) {
            std::copy_n(rows + row * width, width, cells);
            answers[row] = reader.EvaluateMVA(method);
        }
        least = std::min(least, double(clock() - start) / CLOCKS_PER_SEC / count);
    }
    return least;
}"""
OPTIONS = (
    f"!H:!V:Architecture=CPU:WeightInitialization=XAVIER:Layout={'DENSE|200|RELU,' * 5}DENSE|1|LINEAR:"
    "TrainingStrategy=LearningRate=1e-3,BatchSize=10,MaxEpochs=1"
)

rows = np.load("rows.npy")
names = [f"f{i}" for i in range(rows.shape[1])]
factory = ROOT.TMVA.Factory("job", "Silent:!DrawProgressBar:AnalysisType=Classification")
loader, reader = ROOT.TMVA.DataLoader("data"), ROOT.TMVA.Reader("Silent")
cells, answers = np.zeros(len(names), np.float32), np.zeros(len(rows))
for i, name in enumerate(names):
    loader.AddVariable(name, "F")
    reader.AddVariable(name, cells[i:])
tables = [ROOT.TNtuple(name, name, ":".join(names)) for name in ("Signal", "Background")]
for table, some in zip(tables, np.array_split(rows, 2), strict=True):
    for row in some:
        table.Fill(row)
    loader.AddTree(table, table.GetName())
loader.PrepareTrainingAndTestTree(ROOT.TCut(""), "SplitMode=Alternate")
factory.BookMethod(loader, "DL", "net", OPTIONS)
factory.TrainAllMethods()
reader.BookMVA("net", "data/weights/job_net.weights.xml")
ROOT.gInterpreter.Declare(TIMER)
seconds = ROOT.fastest_pass(reader, cells, rows, *rows.shape, answers)
Path("tmva.json").write_text(json.dumps({"seconds": seconds, "answers": answers.tolist()}))
