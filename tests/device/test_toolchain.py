import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from device.programs import mirror, program
from watchybench import boards, cache, progress, targets
from watchybench.errors import FitError, ToolError
from watchybench.targets import firmware, toolchain
from watchybench.targets.toolchain import Toolchain

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


def running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    ("board", "ports"), [("native", ["process", "linux"]), ("emu-s3", ["qemu"]), ("emu-c3", ["qemu"])]
)
def test_the_harness_is_strict_c99(board, ports):
    files = {name: text for port in ports for name, text in firmware.files(port).items()}
    objects = toolchain.for_board(boards.board(board)).objects(files, STRICT)
    assert [path.is_file() for path in objects] == [True] * 4


def test_an_object_is_rebuilt_only_when_its_text_headers_or_flags_change():
    compiler, files = toolchain.native(), {"a.c": '#include "a.h"\nint a = A;', "a.h": "#define A 1"}
    with ThreadPoolExecutor(4) as pool:
        (first,) = {objects[0] for objects in pool.map(compiler.objects, [files] * 4)}
    written = first.stat().st_mtime_ns
    assert compiler.objects(files)[0].stat().st_mtime_ns == written
    assert compiler.objects(files | {"a.h": "#define A 2"})[0].read_bytes() != first.read_bytes()
    assert compiler.objects(files, ["-DB"]) != [first]


def test_a_compilers_failure_is_one_line_and_leaves_no_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHYBENCH_CACHE", str(tmp_path))
    with pytest.raises(ToolError, match=r"Compiling a\.c failed: a\.c:1.*error") as failure:
        toolchain.native().objects({"a.c": "int a = ;"})
    assert "\n" not in str(failure.value)
    assert not [path for path in (tmp_path / "objects").iterdir() if path.is_dir()]


def test_a_function_past_the_literal_range_is_a_matter_of_fit():
    far = 'void NAME_margins(const float *x, float *o) { __asm__(".space 270000; movi a4, 0x12345678"); }'
    with pytest.raises(FitError, match="literal range"):
        targets.choose("emu-s3").build([program(far)], "margins")


def test_missing_tools_name_their_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHYBENCH_TOOLS", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ToolError, match="setup emulator"):
        targets.choose("emu-s3").build([mirror()], "margins")
    with pytest.raises(ToolError, match=r"no-such-compiler.*Correct CC"):
        targets.choose("native").build([mirror()], "margins")


def test_ctrl_c_ends_the_compilers_and_their_children(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHYBENCH_CACHE", str(tmp_path / "cache"))
    pid_file = tmp_path / "pid"
    script = f'case "$*" in *slow.c*) sleep 600 & echo $! >{pid_file}; wait;; *) exec cc "$@";; esac'
    monkeypatch.setattr(os, "cpu_count", lambda: 2)

    def interrupt(amount):
        assert eventually(lambda: pid_file.exists() and pid_file.read_text())
        raise KeyboardInterrupt

    with progress.listening(contextmanager(lambda *_: (yield interrupt))), pytest.raises(KeyboardInterrupt):
        Toolchain(("sh", "-c", script, "sh"), ()).objects({"slow.c": "int a;", "quick.c": "int b;"})
    assert eventually(lambda: not running(int(pid_file.read_text())))
    assert [path.name for path in cache.root().glob("objects/*/*")] == ["quick.c.o"]


@pytest.mark.parametrize("board", ["emu-s3", "emu-c3"])
@pytest.mark.parametrize("ending", ["raise KeyboardInterrupt", "os._exit(1)"])
def test_no_emulator_outlives_its_host(board, ending):
    script = f"""
import os
from device.programs import mirror
from watchybench import targets
target = targets.choose("{board}")
with target.start(target.build([mirror()], "margins")[0]) as harness:
    print(harness.device.conversation._stream._process.pid, flush=True)
    {ending}
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True)
    assert eventually(lambda: not running(int(done.stdout)))
