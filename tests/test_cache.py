"""Pruning happens as a process ends, so each step here is a process."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from watchybench import cache
from watchybench.errors import InputError, WatchybenchError

PRELUDE = """
import os, shutil, sys, time
from watchybench import cache

def use(key, *needs):
    time.sleep(0.02)  # A file's time moves in ticks.
    fill = lambda folder: [(folder / "data").write_bytes(bytes(100_000)), *map(use, needs)]
    return cache.entry("things", key, fill)
"""


@pytest.fixture(autouse=True)
def room_for_four(tmp_path, monkeypatch):
    """Pruning leaves three."""
    monkeypatch.setenv("WATCHYBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("WATCHYBENCH_CACHE_SIZE", "450000")


def present():
    return "".join(sorted(path.name for path in cache.root().glob("things/*") if path.is_dir()))


def run(code):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return present()


def use(keys):
    return run(f"for key in {keys!r}: use(key)")


@contextmanager
def running(code):
    command = [sys.executable, "-c", f"{PRELUDE}{code}\nprint(flush=True); sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.communicate()


def test_an_entry_that_a_power_cut_emptied_is_named_and_removed():
    folder = cache.entry("things", "a", lambda draft: (draft / "data").touch())
    with pytest.raises(WatchybenchError, match="was damaged"):
        cache.unpickled(folder / "data")
    assert present() == ""


def test_what_was_used_longest_ago_goes_first():
    assert use("abcd") == "abcd"
    assert use("ae") == "ade"
    assert use("b") == "abde"
    assert use("c") == "bce"
    assert {path.name[0] for path in cache.root().glob("things/*")} == set("bce")


def test_nothing_goes_until_the_last_process_ends():
    with running("use('a')"):
        assert use("bcdef") == "abcdef"
    assert present() == "def"


def test_a_forked_process_counts_as_running():
    with running("use('a')\nif os.fork(): [use(key) for key in 'bcdef']; sys.exit()") as parent:
        parent.wait()
        assert present() == "abcdef"


def test_a_process_whose_cache_was_deleted_protects_the_new_one():
    with running("use('a'); shutil.rmtree(cache.root()); use('a')"):
        assert use("bcdef") == "abcdef"


def test_an_entry_keeps_what_it_was_made_from():
    assert run("use('p', 't'); use('a'); use('b')") == "abpt"
    assert use("pc") == "cpt"
    assert use("de") == "cde"
    assert run("use('p', 't'); use('d'); use('e')") == "det"


def test_only_its_own_entries_are_removed(tmp_path):
    theirs = [tmp_path / "things/x/data", tmp_path / "notes.txt", tmp_path / "models" / cache.digest() / "m"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(500_000))
        os.utime(path.parent, (0, 0))
    assert use("abcde") == "cdex"
    assert all(path.exists() for path in theirs)


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("WATCHYBENCH_CACHE_SIZE", "lots")
    with pytest.raises(InputError, match=r"WATCHYBENCH_CACHE_SIZE: 'lots'"):
        cache.entry("things", "a", print)
