"""Real sweeps, of the smallest forests."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import pytest
from filelock import FileLock

from watchybench import parallel
from watchybench.errors import DeviceError, ToolError
from watchybench.link.harness import Harness
from watchybench.study import cells as measuring
from watchybench.study import provenance, report

COUNTS = ("status", "rows", "mismatches", "model_bytes", "ram_bytes", "instructions_per_prediction")
SMALL = "study --datasets d0 --depths 2 --jobs 1 --seconds 0"


@pytest.fixture
def jobs(monkeypatch):
    """Each job that runs in this process. These tests leave the slow drawing to the report's own."""
    seen, untimed = [], measuring.untimed

    def spy(job):
        seen.append((job.subject.name, job.board.name, list(job.strategies)))
        return untimed(job)

    monkeypatch.setattr(measuring, "untimed", spy)
    monkeypatch.setattr(report, "write", lambda folder, rows: [])
    return seen


def test_a_cell_has_deploys_figures_and_identical_forests_are_built_once(run, cells, jobs):
    done = run(
        "study --out o --datasets d0 --depths 2,9-10 --strategies naive --jobs 1 --seconds 0.05 --json"
    )
    assert (done.status, done.json["cells"]) == (0, {"ok": 6})
    assert sorted(name for name, _, _ in jobs) == ["d0_depth2"] * 2 + ["d0_depth9"] * 2
    found = cells("o/results.csv")
    for board in ("native", "emu-s3"):
        assert found["d0", 9, "naive", board] == found["d0", 10, "naive", board] | {"depth": "9"}
        assert found["d0", 9, "naive", board]["forest"] != found["d0", 2, "naive", board]["forest"]

    deployed = run("deploy --model d0_depth2_naive --board emu-s3 --against none --seconds 0 --json")
    emulated, row = deployed.json["results"][0], found["d0", 2, "naive", "emu-s3"]
    assert emulated.pop("model") == f"{row['dataset']}_depth{row['depth']}_{row['strategy']}"
    assert {name: row[name] for name in emulated} == {
        name: "" if value is None else str(value).lower().removesuffix(".0")
        for name, value in emulated.items()
    }
    assert (row["format"], row["seed"]) == ("1", "0")
    assert "xgboost" in row["versions"]
    assert "-mlongcalls" in row["flags"]
    assert float(found["d0", 2, "naive", "native"]["predictions_per_second"]) > 1000


def test_dask_gives_the_counts_and_sizes_of_a_plain_run(run, cells, monkeypatch, tmp_path):
    monkeypatch.setattr(report, "write", lambda folder, rows: [])
    line = "study --datasets d0,d1 --depths 2 --strategies naive,small --boards emu-s3"
    assert run(line, "--out", "plain", "--jobs", 2).status == 0
    elsewhere = tmp_path / "the workers' cache"
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
        env={"WATCHYBENCH_CACHE": str(elsewhere)},
    ) as cluster:
        assert run(line, "--out", "dask", "--scheduler", cluster.scheduler_address).status == 0
    assert len(list(elsewhere.glob("linked/*/image.elf"))) == 4
    plain, dask = (
        {key: [row[name] for name in (*COUNTS, "estimated_cycles")] for key, row in cells(path).items()}
        for path in ("plain/results.csv", "dask/results.csv")
    )
    assert plain == dask
    assert [figures[0] for figures in dask.values()] == ["ok"] * 4


def test_a_scheduler_address_that_is_none_gets_one_line():
    with pytest.raises(ValueError, match="No Dask scheduler answers"), parallel.pool(scheduler="nothing://"):
        pass


def test_a_killed_study_resumes_where_it_was(run, cells, jobs, tmp_path):
    line = "study --out o --datasets d1 --depths 2-4 --strategies naive --boards emu-s3 --jobs 1"
    saved = tmp_path / "o" / "results.csv"
    with subprocess.Popen([sys.executable, "-m", "watchybench", *line.split()]) as study:
        while not saved.exists():
            assert study.poll() is None
            time.sleep(0.02)
        study.send_signal(signal.SIGKILL)
    before = cells(saved)
    assert 0 < len(before) < 3

    resumed = run(line)
    after = cells(saved)
    assert (resumed.status, [row["status"] for row in after.values()]) == (0, ["ok"] * 3)
    assert before.items() <= after.items()
    assert sorted(name for name, _, _ in jobs) == [f"d1_depth{key[1]}" for key in after if key not in before]
    assert "Resuming" in resumed.err


def test_timing_comes_last_and_a_new_strategy_is_timed_beside_the_old(run, jobs, monkeypatch):
    timed = measuring.timed

    def spy(subject, target, strategies, settings):
        jobs.append(sorted(strategies))
        return timed(subject, target, strategies, settings)

    monkeypatch.setattr(measuring, "timed", spy)
    run(SMALL, "--out", "o", "--strategies", "naive")
    run(SMALL, "--out", "o", "--strategies", "small", "--boards", "native")
    run(SMALL, "--out", "o", "--strategies", "naive")
    assert jobs == [
        ("d0_depth2", "emu-s3", ["naive"]),
        ("d0_depth2", "native", ["naive"]),
        ["naive"],
        ("d0_depth2", "native", ["small"]),
        ["naive", "small"],
    ]


def test_cells_past_a_limit_are_recorded_and_run_once_it_is_raised(run, cells, jobs):
    line = f"{SMALL} --out o --boards emu-s3 --strategies mdd,naive"
    for _ in range(2):
        assert run(line, "--mdd-nodes", 4, "--timeout", 0.001).status == 0
    skipped, late = cells("o/results.csv").values()
    assert (skipped["status"], late["status"], len(jobs)) == ("skipped", "timeout", 1)
    assert "over 4 nodes a tree" in skipped["reason"]
    assert 4 < int(skipped["mdd_nodes"]) / int(skipped["trees"]) < 7
    assert "0.001 s" in late["reason"]

    assert run(line, "--mdd-nodes", 7, "--json").json["cells"] == {"ok": 2}


def test_a_wrong_or_crashing_cell_is_recorded_and_the_rest_go_on(run, cells, jobs, monkeypatch):
    predict = Harness.predict

    def faulty(self, slot, rows, advance=None):
        if slot.program.strategy == "small":
            raise DeviceError("The harness crashed.")
        return predict(self, slot, rows, advance) + np.float32(slot.program.strategy == "naive")

    monkeypatch.setattr(Harness, "predict", faulty)
    done = run(SMALL, "--out", "o", "--boards", "native", "--strategies", "small,naive,multiway")
    assert done.status == 1
    assert {key[2]: (row["status"], row["reason"]) for key, row in cells("o/results.csv").items()} == {
        "multiway": ("ok", ""),
        "naive": ("mismatch", "38 of 38 rows differ from the trainer's."),
        "small": ("failed", "The harness crashed."),
    }
    assert "d0 at depth 2, small on native: The harness crashed." in done.err


def test_results_of_other_code_are_set_aside_and_never_resumed(run, cells, jobs, monkeypatch):
    line = f"{SMALL} --out o --boards emu-s3 --strategies naive"
    run(line)
    first = Path("o/results.csv").read_bytes()
    software = provenance.software()
    monkeypatch.setattr(provenance, "software", lambda: software | {"code": "changed"})
    assert "results-1.csv" in run(line).err
    assert Path("o/results-1.csv").read_bytes() == first
    assert [row["code"] for row in cells("o/results.csv").values()] == ["changed"]
    assert len(jobs) == 2


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_another_programs_file_is_left_alone(run, name):
    Path(name).write_text("a,b\n1,2\n")
    assert "not a study's" in run(SMALL, "--out", ".").error
    assert Path(name).read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize("options", [SMALL, "study --redraw"])
@pytest.mark.parametrize("beside", ["results.csv", "results_final.csv"])
def test_another_programs_report_is_left_alone_beside_results(run, options, beside):
    Path(beside).write_bytes(Path(__file__).with_name("format_1.csv").read_bytes())
    Path("report.html").write_text("mine")
    assert "report.html is there already" in run(options, "--out", ".").error
    assert Path("report.html").read_text() == "mine"


def test_a_column_that_the_user_added_is_kept(run, jobs):
    line = f"{SMALL} --out o --boards emu-s3 --strategies naive"
    run(line)
    header, row = Path("o/results.csv").read_text().splitlines()
    Path("o/results.csv").write_text(annotated := f"{header},Notes\n{row},look again\n")
    assert "results-1.csv" in run(line).err
    assert Path("o/results-1.csv").read_text() == annotated
    assert len(jobs) == 1


def test_two_studies_cannot_share_a_folder(run):
    with FileLock(".lock"):
        assert "Another study" in run(SMALL, "--out", ".").error


def test_a_missing_compiler_stops_the_study_before_it_starts(run, monkeypatch):
    def missing(board):
        raise ToolError("There is no C compiler.")

    monkeypatch.setattr(provenance, "compiler", missing)
    assert "no C compiler" in run(SMALL, "--out", "o").error
    assert not os.listdir()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--depths 4-2", "'4-2'"),
        ("--depths two", "'two'"),
        ("--depths 1000000", "1 to 64"),
        ("--datasets d12", "'d12'"),
        ("--strategies ,", "--strategies is empty"),
        ("--strategies quick", "'quick'"),
        ("--boards pi", "'pi'"),
        ("--label y", "--data"),
        ("--port COM3", "physical board"),
        ("--seconds nan", "--seconds"),
        ("--data absent.csv", "absent.csv"),
        ("--compare absent.csv", "absent.csv"),
        ("--redraw", "results.csv"),
    ],
)
def test_bad_options_get_one_line_and_write_nothing(run, options, cause):
    done = run(f"study --out o {options}")
    assert done.status == 2
    assert cause in done.error
    assert not os.listdir()
