"""The host's side of a conversation. An input is the bytes that a device sends."""

from collections import defaultdict
from itertools import cycle

from device.damage import damaged
from device.programs import any_bits, mirror
from fuzz.mutations import in_bytes
from watchybench import boards
from watchybench.link.frames import REPLY, Decoder, encode
from watchybench.link.harness import Harness
from watchybench.link.image import Image, Slot
from watchybench.targets.local import Native

_ROWS = any_bits(5)
_UNIT_AT = 28


def _converse(stream, image):
    harness = Harness(stream, image)
    assert harness.predict(image.slots[0], _ROWS).shape == _ROWS.shape
    timer = harness.timer(image.slots[0], _ROWS)
    sample = timer.sample(0.01)
    harness.show("Title", [f"{sample.predictions_per_second} {sample.cycles_per_prediction} {timer.p99}"])


def seeds(folder):
    """What the native harness said, claiming each unit of time in turn."""
    native, heard = Native(boards.board("native")), []
    (image,) = native.build([mirror()], "margins")
    with native.stream(image) as stream:
        read = stream.read
        stream.read = lambda timeout: heard.append(read(timeout)) or heard[-1]
        _converse(stream, image)
    hello, *rest = Decoder().feed(b"".join(heard))
    payload = hello.payload.replace(image.hash, bytes(16))
    greetings = (payload[:_UNIT_AT] + bytes([unit]) + payload[_UNIT_AT + 1 :] for unit in range(3))
    return [("replies", b"".join(map(encode, [hello._replace(payload=one), *rest]))) for one in greetings]


def mutate(data, random):
    """Mostly under a sound checksum."""
    frames = Decoder().feed(data)
    if not frames or random.random() < 0.2:
        return damaged(data or b"\0", random)
    at = random.choice([0, random.randrange(len(frames))])
    frames[at] = frames[at]._replace(payload=in_bytes(frames[at].payload, random))
    return b"".join(map(encode, frames))


class Replay:
    """Sends the input as it is, then answers each request with the input's next reply of that kind."""

    name, patience, attempts = "The device", 60.0, 2

    def __init__(self, data):
        by_kind = defaultdict(list)
        for frame in Decoder().feed(data):
            by_kind[frame.kind].append(frame)
        self.replies, self.waiting = {kind: cycle(frames) for kind, frames in by_kind.items()}, data

    def write(self, data):
        (request,) = Decoder().feed(data)
        if replies := self.replies.get(request.kind | REPLY):
            self.waiting += encode(next(replies)._replace(session=request.session, sequence=request.sequence))

    def read(self, timeout):
        data, self.waiting = self.waiting, b""
        return data


def check(path):
    _converse(Replay(path.read_bytes()), Image(path, bytes(16), "margins", (Slot(0, mirror(), 0, 0),)))
