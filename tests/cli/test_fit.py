"""`fit`, and the partition tables that it reads."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.boosters import random_booster
from watchybench import boards, importers, partitions
from watchybench.build import fit
from watchybench.build.builder import Builder
from watchybench.emit.program import Footprint, Program
from watchybench.emit.request import Request
from watchybench.errors import InputError
from watchybench.model.trained import Budget
from watchybench.sizes import KIB, MIB, parse_size

WATCHY = boards.board("watchy-v3")


def sized(*footprint):
    return lambda request: Program("m", request.strategy, None, {}, Footprint(*footprint))


def app_size(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    app = partitions.app_partition(WATCHY, tmp_path / "p.csv")
    return app.offset, app.size


def test_fit_needs_no_compiler(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = run("fit --model d0_depth2 --json")
    assert (outcome.status, outcome.json["fits"], outcome.json["reasons"]) == (0, True, [])
    assert (outcome.json["board"], outcome.json["strategy"], outcome.json["output"]) == (
        "watchy-v3",
        "fast",
        "label",
    )
    assert outcome.json["limits"]["ram"]["allowed"] == 16 * KIB
    assert "120 to 140" in run("fit --model d0_depth2").out


def test_the_papers_limit_is_not_held_against_a_users_own_model(run):
    random_booster(1).save_model("m.json")
    assert "paper" not in run("fit --model m.json").out
    assert "120 to 140" in run("fit --model m.json --strategy bdt").out


@pytest.mark.parametrize(("size", "said"), [(704 * KIB, False), (704 * KIB + 1, True)])
def test_a_model_that_passes_esp_idfs_default_partition_says_so(run, monkeypatch, size, said):
    monkeypatch.setattr(Builder, "program", lambda self, request: sized(size)(request))
    assert ("default table leaves it 704 KiB" in run("fit --model d0_depth2").err) == said
    assert "default table" not in run("fit --model d0_depth2 --flash 1MiB").err


def test_a_trained_budget_is_the_default_where_it_can_be_met(run, monkeypatch):
    booster = random_booster(1, classes=3)
    booster.save_model("m.json")
    trained = importers.load(booster)
    free, least = (run(f"fit --model m.json --json {more}").json["model_bytes"] for more in ("", "--flash 1"))
    budget = (free + least) // 2
    monkeypatch.setattr(importers, "load", lambda *_, **__: replace(trained, budget=Budget(flash=budget)))
    for line in "fit", "export --format c --out m":
        outcome = run(f"{line} --model m.json --json")
        assert outcome.json["model_bytes"] <= budget < free
        assert "The plan keeps to" in outcome.err
    assert "The plan keeps to" in run("deploy --model m.json --board emu-s3 --seconds 0").err
    assert run("fit --model m.json --json --flash 1MiB").json["model_bytes"] == free
    budget = 1
    outcome = run("fit --model m.json --json")
    assert (outcome.status, outcome.json["model_bytes"]) == (0, free)
    assert "cannot keep to" in outcome.err


def test_a_misfit_names_the_limit_and_what_would_fit(run):
    Path("p.csv").write_text("factory, app, factory, , 324K\n")
    outcome = run("fit --model d0_depth2_bdt --partitions p.csv --json")
    assert (outcome.status, outcome.json["fits"]) == (1, False)
    assert outcome.json["model_bytes"] > 4 * KIB
    assert "app partition of 324 KiB leaves 4 KiB" in outcome.json["reasons"][0]
    table, strategy, shrink = outcome.json["remedies"]
    assert "`watchybench shrink --model " in shrink
    assert "without --partitions" in table
    assert run(f"fit --model d0_depth2 --partitions p.csv {strategy.partition(' needs')[0]}").status == 0


def test_a_budget_that_no_plan_meets_says_so(run):
    outcome = run("fit --model d0_depth2 --flash 50 --json")
    assert (outcome.status, outcome.json["fits"]) == (1, False)
    assert outcome.json["model_bytes"] > 50
    assert "No strategy fits" in outcome.json["remedies"][0]


@pytest.mark.parametrize(
    ("board", "ram", "largest", "key"),
    [
        ("watchy-v3", 0, (0x7F0000 - 320 * KIB, 0, 0), "partition"),
        ("watchy-v2", 0, (3_342_304 - 320 * KIB, 0, 0), "mapped"),
        ("watchy-v3", 100, (0, 100, 0), "ram"),
        ("watchy-v2", MIB, (0, 64 * KIB, 0), "chip_ram"),
        ("watchy-v3", 0, (0, 0, 256 * KIB), "literal_range"),
    ],
)
def test_each_limit_breaks_one_byte_over(board, ram, largest, key):
    request = Request(boards.board(board), "bdt", ram=ram)
    assert fit.check(sized(*largest), request).fits
    over = fit.check(sized(*(size and size + 1 for size in largest)), request)
    assert [limit.key for limit in over.limits if not limit.holds] == [key]
    assert len(over.reasons) == 1


def test_a_plan_too_large_for_the_partition_is_planned_again_within_it():
    found = fit.check(lambda request: sized(request.flash or 9 * MIB)(request), Request(WATCHY))
    assert found.fits
    assert found.program.footprint.model_bytes == 0x7F0000 - 320 * KIB


@pytest.mark.parametrize(
    "board", [board for board in boards.boards().values() if board.partitions], ids=lambda board: board.name
)
def test_each_boards_own_table_uses_the_whole_flash(board):
    assert partitions.app_partition(board).end == board.flash_bytes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# Name\nnvs, data, nvs, , 0x6000,\nphy, data, phy, , 4K\nfactory, app, factory, , 1M,\n",
            (0x10000, MIB),
        ),
        ("\ufeffnvs,data,nvs,,68K\r\n,,,,\r\nmain,APP,Factory,,1500K\r\n", (0x20000, 1500 * KIB)),
        ("a, 0, 0x10, 0x10000, 2M\nb, app, ota_1, , 0x100000\n", (0x210000, MIB)),
        ("bootloader, bootloader, primary, N/A, N/A\nf, app, factory, , 65536\n", (0x10000, 64 * KIB)),
    ],
)
def test_users_tables_are_laid_out_as_esp_idf_does(tmp_path, text, expected):
    assert app_size(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nvs, data, nvs, , 24K\n", "no app partition"),
        ("f, app, factory, , 8M\n", "has 8 MiB of flash"),
        ("f, app, factory, 0x18000, 1M\n", "line 1: 'f' must start at a multiple of 0x10000"),
        ("f, app, factory, , 1M\n\nn, data, nvs, 0x20000, 4K\n", "line 3: 'n' starts at 0x20000"),
        ("f, app, factory, , big\n", "'big' is not a size"),
        ("f; app; factory; ; 1M\n", "with commas between"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        app_size(tmp_path, text)


def test_sizes_are_read_as_people_write_them():
    assert {parse_size(size) for size in (98304, "98304", "96KiB", "96 kb", "96K", "0x18000")} == {98304}
    assert parse_size("1.5MiB") == 3 * MIB // 2


@pytest.mark.parametrize("command", ["fit", "export --format c --out out", "deploy"])
def test_a_wrong_board_is_refused_before_the_model_is_read(run, command):
    assert "no board 'cortex-m4'" in run(f"{command} --model absent.json --board cortex-m4").error


def test_a_wrong_board_is_refused_before_train_looks_at_anything_else(run):
    assert (
        "no board 'cortex-m4'"
        in run("train --data absent.csv --label y --out m.wb --hop 3 --board cortex-m4").error
    )


def test_the_margin_on_the_size_is_explained(run):
    assert "adds a margin" in run("fit --model d0_depth2 --board nrf52840 --flash 64KiB").out
    assert "adds a margin" not in run("fit --model d0_depth2 --board nrf52840").out


def test_the_suggested_budget_is_in_kibibytes_when_it_is_a_whole_number_of_them():
    request = Request(board=WATCHY, strategy="fast", output="label", flash=64 * KIB)
    assert "--flash 64KiB --out" in fit.check(sized(MIB, 0, 0), request).remedies[-1]
