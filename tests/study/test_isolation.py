import psutil

from watchybench.study.isolation import Lost, each

SLEEPER = """
from watchybench.targets import processes
with processes.child(["sleep", "600"]) as tool:
    open({path!r}, "w").write(str(tool.pid))
    tool.wait()
"""


def test_a_crash_costs_one_item_and_gives_its_last_words():
    items = ["1 + 1", "__import__('os').kill(__import__('os').getpid(), 9)", "print('noise')", "1 / 0", "[3]"]
    assert each(eval, items, 60) == [
        2,
        Lost("Killed"),
        None,
        Lost("ZeroDivisionError: division by zero"),
        [3],
    ]


def test_a_timeout_ends_the_tools_that_the_item_started(tmp_path):
    path, seconds = tmp_path / "pid", 1
    while not (path.exists() and path.read_text()):  # A busy computer may need longer to get that far.
        assert each(exec, [SLEEPER.format(path=str(path))], seconds) == [Lost(None)]
        seconds *= 2
    assert not psutil.pid_exists(int(path.read_text()))
