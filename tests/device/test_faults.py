"""The conversation with a real harness over a line that goes wrong."""

from contextlib import ExitStack
from random import Random

import pytest

from device.damage import BOOT, PANIC, damaged
from device.programs import any_bits, mirror, mirrors
from watchybench import targets
from watchybench.errors import DeviceError
from watchybench.link.frames import Decoder
from watchybench.link.harness import Harness


class Line:
    """Passes each direction through `spoil`. It knows when no reply is coming, so a timeout takes no time."""

    name = "The board"
    patience = 60.0
    attempts = 40

    def __init__(self, stack, board):
        target = targets.choose(board)
        (self.image,) = target.build([mirror()], "margins")
        self._start = lambda: stack.enter_context(target.stream(self.image))
        self.spoil = lambda data: data
        self.arrived = b""
        self.restart()

    def restart(self):
        self._far, self._requests = self._start(), Decoder()

    def write(self, data):
        data = self.spoil(data)
        self._far.write(data)
        replies, owed = b"", len(self._requests.feed(data))
        while replies.count(0) < 2 * owed:
            replies += self._far.read(60)
        self.arrived += replies and self.spoil(replies)

    def read(self, timeout):
        data, self.arrived = self.arrived, b""
        return data


@pytest.fixture
def line():
    with ExitStack() as stack:
        yield Line(stack, "emu-s3")


def test_ten_thousand_corruptions_change_no_answer_and_no_figure(line):
    slot, random, corruptions = line.image.slots[0], Random(3), 0
    clean = Harness(line, line.image).timer(slot, any_bits(40)).sample()

    def spoil(data):
        nonlocal corruptions
        if random.random() < 0.7:
            return data
        corruptions += 1
        return damaged(data, random)

    line.spoil, retries = spoil, 0
    while corruptions < 10_000:
        harness, rows = Harness(line, line.image), any_bits(40, seed=corruptions)
        harness.device.payload_bytes = 100
        assert mirrors(harness.predict(slot, rows), rows)
        assert harness.timer(slot, rows).sample() == clean
        retries += harness.device.conversation.retries
    assert retries > 5000


def test_a_reset_in_mid_run_is_reported_and_never_timed_on_lost_rows(line):
    timer = Harness(line, line.image).timer(line.image.slots[0], any_bits(5))
    line.restart()
    line.arrived = PANIC + BOOT
    with pytest.raises(DeviceError, match=r"restarted in mid-run\. It said: Guru Meditation Error"):
        timer.sample()


def test_a_panic_with_no_restart_is_quoted(line):
    harness = Harness(line, line.image)
    line.spoil, line.arrived = lambda data: b"", PANIC
    with pytest.raises(DeviceError, match=r"stopped answering in mid-run\. It said: Guru"):
        harness.predict(line.image.slots[0], any_bits(5))


def test_a_silent_port(line):
    line.spoil = lambda data: b""
    with pytest.raises(DeviceError, match=r"^The board does not answer\.$"):
        Harness(line, line.image)


def test_a_port_that_echoes_is_not_taken_for_a_harness(line):
    line.write = lambda data: setattr(line, "arrived", data)
    with pytest.raises(DeviceError, match="does not answer"):
        Harness(line, line.image)


def test_a_display_that_hangs_does_not_fail_the_run(line):
    harness = Harness(line, line.image)
    line.spoil = lambda data: b""
    harness.show("model", ["fast 5/s"])
    assert harness.device.conversation.retries == 1
