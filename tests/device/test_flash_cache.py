"""Programs whose misses can be worked out by hand from the caches' shapes."""

import numpy as np
import pytest

from device.programs import program
from watchybench import targets

KIB = 1024
LOOKUP = (
    "%s const int t[65536] = {1}; void NAME_margins(const float *x, float *o) { *(int *)o = t[*(int *)x]; }"
)


def estimate(board, source, offsets=(0, 0)):
    target = targets.choose(board)
    (image,) = target.build([program(source, features=1, outputs=1)], "margins")
    rows = (np.array(offsets, "<i4") // 4).view("<f4")[:, None]
    with target.start(image) as harness:
        instructions = harness.timer(image.slots[0], rows).sample().instructions_per_prediction
    found = target.flash_cache(image, image.slots[0], rows)
    assert found.cycles == pytest.approx(instructions + found.misses * target.board.miss_cycles)
    return found


@pytest.mark.parametrize(
    ("offsets", "misses"),
    [
        pytest.param(range(0, 32 * KIB, 32), 0, id="just fits"),
        pytest.param(range(0, 64 * KIB, 32), 1, id="twice the cache"),
        pytest.param(range(0, 64 * KIB, 16), 0.5, id="two rows a line"),
        pytest.param(range(0, 8 * 4 * KIB, 4 * KIB), 0, id="eight ways of one set"),
        pytest.param(range(0, 9 * 4 * KIB, 4 * KIB), 1, id="nine ways of one set"),
        pytest.param([n for way in range(1, 9) for n in (0, way * 4 * KIB)], 0.5, id="a line in use stays"),
    ],
)
def test_tables_in_flash(offsets, misses):
    found = estimate("emu-s3", LOOKUP % "", offsets)
    assert (found.instruction_misses, found.data_misses) == (0, misses)


def test_the_c3_has_one_smaller_cache():
    assert estimate("emu-c3", LOOKUP % "", range(0, 24 * KIB, 32)).data_misses == 1


def test_tables_in_sram_never_miss():
    assert (
        estimate("emu-s3", LOOKUP % '__attribute__((section(".dram1.t")))', range(0, 64 * KIB, 32)).misses
        == 0
    )


@pytest.mark.parametrize("board", ["emu-s3", "emu-c3"])
def test_straight_code_misses_on_every_line_once_it_passes_the_cache(board):
    code = '%s void NAME_margins(const float *x, float *o) { __asm__(".rept %d\\n nop\\n .endr"); }'
    assert estimate(board, code % ("", 15 * KIB // 2)).misses == 0
    assert estimate(board, code % ("", 32 * KIB // 2)).instruction_misses == pytest.approx(1024, abs=2)
    assert estimate(board, code % ('__attribute__((section(".iram1.m")))', 32 * KIB // 2)).misses == 0


def test_native_has_no_estimate():
    target = targets.choose("native")
    (image,) = target.build([program(LOOKUP % "", features=1, outputs=1)], "margins")
    assert target.flash_cache(image, image.slots[0], np.zeros((1, 1))) is None
