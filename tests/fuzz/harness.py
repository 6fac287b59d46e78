"""The C harness and its frame decoder, under libFuzzer and the sanitizers. port.c is its machine."""

import struct
import subprocess
from pathlib import Path

from fuzz.engine import CPU_SECONDS, MEMORY_BYTES
from watchybench.link.frames import Kind
from watchybench.resources import FIRMWARE


def run(seconds, folder):
    sources = [Path(__file__).with_name("port.c"), *(FIRMWARE / "harness").glob("*.c")]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    includes = [f"-I{FIRMWARE / 'harness'}", f"-I{folder}"]
    (folder / "port_config.h").write_text("#define WB_PAYLOAD_BYTES 256\n#define WB_HOT\n")
    subprocess.run(["clang", *flags, *includes, *sources, "-o", folder / "fuzzer"], check=True)
    (corpus := folder / "corpus").mkdir()
    for kind in Kind:
        requests = struct.pack("<3I", Kind.HELLO, 7, 1), struct.pack("<6I", kind, 7, 2, 0, 1, 4)
        (corpus / kind.name).write_bytes(b"".join(bytes([1, len(body)]) + body for body in requests))
    caps = [f"-max_total_time={seconds}", f"-timeout={CPU_SECONDS}", f"-rss_limit_mb={MEMORY_BYTES >> 20}"]
    return subprocess.run([folder / "fuzzer", *caps, "-max_len=1024", corpus], cwd=folder).returncode
