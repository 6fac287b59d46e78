"""Runs a block in real bash, which hands each program that it would start to a Python function.

So quoting, `cd`, `~`, wildcards and redirection are bash's, while watchybench can run in this process and
nothing that a page names is started unchecked.
"""

import os
import shutil
import subprocess
from contextlib import chdir
from unittest import mock

from docs.pages import ROOT

_PRELUDE = r"""
set -eo pipefail
hand_over() {
    local name line
    {
        printf '%s\0' "$PWD" "$#" "$@"
        for name in $(compgen -e); do [ "$name" = PATH ] || printf '%s=%s\0' "$name" "${!name}"; done
        printf '\0'
    } >&"$requests"
    IFS= read -r -d '' line <&"$replies"
    printf '%s' "$line"
}
command_not_found_handle() { hand_over "$@"; }
PATH=/nowhere
"""


def run(block, handle):
    """`handle` takes a command's words and gives its output. It is called in the command's folder."""
    (requests, their_requests), (their_replies, replies) = os.pipe(), os.pipe()
    scripts = "".join(
        f'scripts/{path.name}() {{ hand_over scripts/{path.name} "$@"; }}\n'
        for path in ROOT.glob("scripts/*")
    )
    text = f"requests={their_requests} replies={their_replies}{_PRELUDE}{scripts}{block}"
    with subprocess.Popen(
        [shutil.which("bash"), "-c", text], stdin=subprocess.DEVNULL, pass_fds=[their_requests, their_replies]
    ) as bash:
        os.close(their_requests)
        os.close(their_replies)
        with open(requests, "rb") as incoming, open(replies, "wb") as outgoing:
            fields = _fields(incoming)
            for folder in fields:
                words = [next(fields) for _ in range(int(next(fields)))]
                variables = dict(field.split("=", 1) for field in iter(fields.__next__, ""))
                with chdir(folder), mock.patch.dict(os.environ, variables):
                    outgoing.write(handle(words).encode() + b"\0")
                outgoing.flush()
    assert bash.returncode == 0, block


def _fields(stream):
    while stream.peek():
        yield b"".join(iter(lambda: stream.read(1), b"\0")).decode()
