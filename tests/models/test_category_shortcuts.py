"""The quicker ways to a category's key and rank, which only a processor with an FPU takes."""

import numpy as np
import pytest

from support.kinds import KINDS
from support.rows import edge_rows
from support.trainers import coded
from watchybench import exactness, importers, targets
from watchybench.boards import board
from watchybench.build.compiling import generate
from watchybench.emit.request import Request

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("kind", "shortcut"),
    [("pipeline-target-nested", "IS_WHOLE(x[3]"), ("lightgbm-categories", "CASTS(BITS(1)")],
)
def test_casts_and_ranks_give_the_trainers_answers_on_the_emulator(kind, shortcut):
    model, table = KINDS[kind]()
    trained = importers.load(model)
    plain = coded(trained.model.signature, table).astype(np.float32)
    program = generate(trained.model, Request(board("emu-s3")), plain)
    source = "".join(program.files.values())
    assert shortcut in source
    assert "= ranks_3[CASTS(" in source
    rows = np.vstack([plain, edge_rows(trained.model)])
    margins = targets.run("emu-s3", program, "margins", rows)
    assert exactness.expect(trained, rows).mismatches("margins", margins) == 0
