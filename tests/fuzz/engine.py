"""Runs a target's inputs in a capped child process, and starts another whenever one dies."""

import multiprocessing
import os
import resource
import secrets
import signal
import traceback
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from watchybench.errors import WatchybenchError

MEMORY_BYTES = 2 << 30
CPU_SECONDS, WALL_SECONDS = 10, 200
_ALIKE = 8


@dataclass(frozen=True)
class Target:
    seeds: Callable[[Path], list[tuple[str, bytes]]]
    """Sound inputs, each with its file's name. It is given a scratch folder."""
    mutate: Callable[[bytes, Random], bytes]
    check: Callable[[Path], object]


def attempt(target, seeds, number, folder):
    """Whether the input of this number is accepted. A finding is raised, and its file left in `folder`."""
    random = Random(number)
    name, data = random.choice(seeds)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        data = target.mutate(data, random)
    for old in folder.iterdir():
        old.unlink()
    (folder / name).write_bytes(data)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            target.check(folder / name)
    except WatchybenchError as error:
        if not str(error).isprintable() or len(str(error)) > 1000:
            raise AssertionError("The message is not one printable line.") from error
        return False
    return True


def _keep(folder, kind, story, seeds, number):
    """Saves the first input of each kind, with its seed. Crashes and failed checks all look alike, so several
    of those are kept."""
    kept = folder / "findings" / f"{zlib.crc32(kind.encode()):08x}"
    if not kept.exists():
        (folder / "input").rename(kept)
        (folder / "input").mkdir()
        (kept / "seed").write_bytes(Random(number).choice(seeds)[1])
        (kept / "finding.txt").write_text(story, errors="backslashreplace")
        print(f"{kept}: {story.strip().splitlines()[-1][:200]!a}", flush=True)


def _work(target, seeds, first, counts, seconds, folder):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The training libraries complain there.
    while not counts[0] or sum(os.times()[:4]) < seconds:
        # Neither signal has a handler, so they also stop a library that never returns to Python.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        counts[0] += 1
        try:
            counts[1] += attempt(target, seeds, first + counts[0], folder / "input")
        except BaseException as error:  # A library in Rust panics with one.
            frames = traceback.extract_tb((error.__context__ or error).__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename][-2:]
            kind = f"{type(error)} {ours} {isinstance(error, AssertionError) and counts[0] % _ALIKE}"
            _keep(folder, kind, traceback.format_exc(), seeds, first + counts[0])


def _children_seconds():
    return os.times().children_user + os.times().children_system


def run(target, seconds, folder):
    """Fuzzes for `seconds` of CPU time, so that a busy machine tries as many inputs as an idle one."""
    for name in ("input", "findings", "seeds"):
        (folder / name).mkdir()
    seeds, first = target.seeds(folder / "seeds"), secrets.randbits(48)
    forks = multiprocessing.get_context("fork")
    counts, start, deaths = forks.RawArray("q", 2), _children_seconds(), 0
    while (left := seconds + start - _children_seconds()) > 0 or not counts[0]:
        child = forks.Process(target=_work, args=(target, seeds, first, counts, left, folder))
        child.start()
        child.join()
        if child.exitcode:
            deaths += 1
            cause = signal.strsignal(-child.exitcode) if child.exitcode < 0 else f"Exit {child.exitcode}"
            _keep(folder, f"{cause} {deaths % _ALIKE}", cause, seeds, first + counts[0])
    findings = len(list((folder / "findings").iterdir()))
    print(
        f"{_children_seconds() - start:.0f} s of CPU, "
        f"{counts[0]:,} inputs, {counts[1]:,} accepted, {deaths} crashes or hangs, {findings} findings"
    )
    return int(findings > 0)
