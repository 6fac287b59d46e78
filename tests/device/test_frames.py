"""Fuzzes both decoders, and the harness behind the C one, under the sanitizers."""

import struct
import subprocess
from pathlib import Path
from random import Random

from device.damage import BOOT, PANIC, damaged
from device.programs import mirror
from watchybench.link.frames import REPLY, Decoder, Frame, Kind, encode
from watchybench.targets import firmware, toolchain

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run_sanitized(files, data):
    compiler = toolchain.native()
    executable = compiler.link(compiler.objects(files, SANITIZE), [*SANITIZE, "-lm"], "fuzzed")
    done = subprocess.run(
        [executable], input=data, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return Decoder().feed(done.stdout)


def random_frame(random, number):
    size = random.choice([random.randrange(8), random.randrange(230, 270), random.randrange(480, 700)])
    payload = random.choice([random.randbytes(size), bytes(size), b"\xff" * size])
    return Frame(random.getrandbits(32), random.getrandbits(32), number | 0x01010000, payload)


def test_the_documented_example():
    wire = encode(Frame(Kind.HELLO, 0x11223344, 1))
    assert wire.hex(" ") in (Path(__file__).parents[2] / "docs" / "frames.md").read_text()


def test_both_decoders_keep_every_sound_frame_and_invent_none():
    random = Random(1)
    sent = [random_frame(random, number) for number in range(10_000)]
    sound = {frame for frame in sent if random.random() < 0.4}
    stream = b"".join(
        encode(frame) if frame in sound else damaged(encode(frame), random) + random.randbytes(9)
        for frame in sent
    )
    decoder, found, at = Decoder(), [], 0
    while at < len(stream):
        found += decoder.feed(stream[at : (at := at + random.choice([1, 3, 64, 5000]))])
    assert sound <= set(found) <= set(sent)

    files = {name: text for name, text in firmware.files("linux").items() if name.startswith("frame.")}
    files["echo.c"] = Path(__file__).with_name("echo_frames.c").read_text()
    assert run_sanitized(files, stream) == [frame for frame in found if len(frame.payload) <= 600 - 12]


def test_the_harness_answers_or_refuses_any_sound_frame():
    random, model = Random(2), mirror()
    files = firmware.files("process") | firmware.files("linux") | dict(model.files)
    files["image.c"] = firmware.image_source([model], "margins", bytes(16))
    files["port.c"] = files["port.c"].replace("(256u << 20)", "1200")
    words = [0, 0, 0, 1, 2, 99, 100, 101, 0x100, 0x101, 1196, 1200, 1201, 2**31, 2**32 - 4, 2**32 - 1]
    requests = [Frame(Kind.HELLO, 7, 0)]
    for number in range(1, 20_000):
        kind, numbers = random.randrange(2, 9), random.choices(words, k=3)
        if kind == Kind.TIME:
            numbers[2] = 0  # Any length of time is a fair request.
        payload = struct.pack("<3I", *numbers) + random.randbytes(20)
        requests.append(Frame(kind, 7, number, payload[: random.choice([12, 12, 12, 0, 3, 4, 11, 32])]))
    too_long = encode(Frame(Kind.LOAD, 7, 0, bytes(70_000)))
    replies = run_sanitized(files, too_long + b"".join(map(encode, requests)))
    assert [reply.sequence for reply in replies] == list(range(20_000))
    assert {reply.kind - REPLY for reply in replies} == {*range(Kind.HELLO, Kind.SHOW + 1), Kind.REFUSED}


def test_endless_noise_takes_bounded_memory_and_its_last_words_are_kept():
    decoder = Decoder()
    for _ in range(300):
        assert not decoder.feed(BOOT * 100)
    assert decoder.feed(PANIC + encode(Frame(1, 2, 3))) == [Frame(1, 2, 3)]
    lines = decoder.take_text()
    assert lines[-1] == PANIC.decode().strip()
    assert len(lines) < 400
