"""Cortex-M and AVR: boards, their limits, and exact answers on their emulators."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import watchybench
from device.programs import any_bits, mirror, mirrors, program
from support import movements
from support.boosters import random_booster
from support.rows import edge_rows
from watchybench import InputError, boards, exactness, importers, targets
from watchybench.build.builder import Builder
from watchybench.emit.request import Request
from watchybench.errors import FitError
from watchybench.workflows import deployment, loading

EMULATORS = ["emu-m0", "emu-m4", "emu-avr"]
STORED_SAMPLES_MODEL = Path(__file__).parents[1] / "signals/version2.wb"


def voting_forest(depth=None):
    rows = np.random.default_rng(0).normal(size=(70, 4))
    return RandomForestClassifier(7, max_depth=depth, random_state=0).fit(rows, np.arange(70) % 5)


@pytest.mark.parametrize("board", EMULATORS)
def test_every_bit_pattern_crosses_the_link(board):
    rows = any_bits(300)
    assert mirrors(targets.run(board, mirror(), "margins", rows), rows)


@pytest.mark.parametrize(
    ("board", "instruction", "cost"), [("emu-m0", "nop", 1), ("emu-m4", "nop", 1), ("emu-avr", "rjmp .+0", 2)]
)
def test_arm_counts_instructions_and_the_avr_counts_cycles(board, instruction, cost):
    source = 'void NAME_margins(const float *x, float *out) {{ __asm__(".rept {}\\n{}\\n.endr"); }}'
    target = targets.choose(board)
    (image,) = target.build([program(source.format(n, instruction), f"m{n}") for n in (1, 101)], "margins")
    with target.start(image) as harness:
        few, many = (harness.timer(slot, np.zeros((3, 3))).per_row for slot in image.slots)
    assert many - few == pytest.approx([100 * cost] * 3, abs=0.1)


@pytest.mark.parametrize("board", EMULATORS)
@pytest.mark.parametrize(
    "make",
    [
        voting_forest,
        lambda: voting_forest(depth=2),
        lambda: random_booster(3, rounds=3, depth=3, classes=3, categorical=1),
    ],
)
def test_answers_are_the_trainers_and_an_avr_keeps_its_tables_in_flash(board, make):
    trained, target = importers.load(make()), targets.choose(board)
    expected = exactness.expect(trained, rows := edge_rows(trained.model)[:200])
    requests = [Request(target.board, name, "label", flash=6000, name=name) for name in ("fast", "small")]
    programs = [Builder(trained).program(request) for request in requests]
    for output in "label", "margins":
        (image,) = target.build(programs, output)
        with target.start(image) as harness:
            for slot in image.slots:
                assert expected.mismatches(output, harness.predict(slot, rows)) == 0
                assert slot.ram_bytes == 0
                assert output == "margins" or slot.model_bytes <= 6000


@pytest.mark.parametrize("board", EMULATORS)
def test_a_model_of_samples_is_exact_and_keeps_to_its_budget(board):
    loaded = loading.load(STORED_SAMPLES_MODEL, movements.recordings(1, seed=1), label="label")
    settings = deployment.Settings("label", 0, flash=16_000, estimate_cache=False)
    build = deployment.prepare(loaded, targets.choose(board), ["fast"], [], settings)
    (result,) = deployment.run(build, settings)
    assert result.rows > 20
    assert result.mismatches == 0
    assert result.model_bytes <= 16_000


def test_the_link_map_shows_an_ordinary_constant_in_an_avrs_ram():
    source = "const char t[99] = {1}; int32_t NAME_label(const float *x) { return t[*(const char *)x]; }"
    (image,) = targets.choose("emu-avr").build([program(source)], "label")
    assert image.slots[0].ram_bytes == 99


def test_fit_knows_the_flash_and_ram_of_a_board_without_partitions(tmp_path):
    board = tmp_path / "Tiny.TOML"

    def export(flash, ram):
        board.write_text(f'Processor = "cortex-m0"\nflash = "{flash}"\nram = {ram}\n')
        return watchybench.export(voting_forest(), tmp_path / "out", board=str(board))

    assert export("64 KiB", 8192).model_bytes > 3072 > export("3K", 8192).model_bytes
    with pytest.raises(FitError, match="the 512 B of flash leave 512 B"):
        export("512", 8192)
    with pytest.raises(FitError, match="of RAM, with one row and its stack"):
        export("64K", 400)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('processor = "z80"\nflash = 1\nram = 1', "no processor 'z80'. The processors are avr, "),
        ('processor = "avr"\nflash = 9', "needs the key 'ram'"),
        ('processor = "avr"\nflash = 9\nsram = 1', "has no key 'sram'"),
        ('processor = "avr"\nflash = "lots"\nram = 1', "'lots' is not a size"),
        ('processor = "avr"\nflash = 9\nram = 1\nreserved_flash = 9', "leaves no room"),
        ("processor = avr", "line 1"),
    ],
)
def test_a_bad_board_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(InputError, match=f"b.toml: .*{cause}"):
        boards.board(str(tmp_path / "b.toml"))


def test_a_board_that_is_not_flashed_names_its_emulator():
    with pytest.raises(InputError, match=r"flashes only ESP32.*--board emu-avr"):
        targets.choose("uno")


def test_an_avr_is_refused_code_that_needs_32_bits(tmp_path):
    with pytest.raises(FitError, match=r"8-bit processor.*--strategy fast needs"):
        watchybench.export("d0_depth2", tmp_path, board="uno", strategy="naive")
