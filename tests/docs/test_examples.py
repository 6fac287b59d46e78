"""Every block of code in the README and docs/ is run or compiled as it is written.

A page's blocks share a scratch folder and go in order. To save time, inputs are small, `deploy` times one
pass and `train` starts no other process. not_run.py lists the exceptions.
"""

import pytest

from docs import inputs, pages
from docs.reader import Reader
from watchybench.targets import toolchain
from watchybench.targets.esp32 import ports

FEATURES = {"docs/micropython.md": 3}
"""How many a page's rows have, where that is not four."""


@pytest.fixture(scope="module")
def study_tables(tmp_path_factory):
    inputs.write_study_tables(folder := tmp_path_factory.mktemp("tables"))
    return folder


@pytest.fixture
def reader_of(tmp_path, monkeypatch, capfd, study_tables):
    monkeypatch.setenv("WATCHYBENCH_TOOLS", str(toolchain.xtensa_folder().parent))
    monkeypatch.setenv("WATCHYBENCH_DATA", str(study_tables))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(ports, "usb_ports", list)
    monkeypatch.chdir(tmp_path)
    return lambda page: Reader(inputs.of_width(FEATURES.get(page, 4)), capfd)


@pytest.mark.parametrize("page", [page for page in pages.PAGES if pages.blocks(page)])
def test_a_pages_examples_work(page, reader_of):
    reader = reader_of(page)
    for language, text in pages.blocks(page):
        try:
            reader.follow(language, text)
        except BaseException as error:
            error.add_note(f"In {page}:\n{text}")
            raise


@pytest.mark.parametrize(
    ("language", "text", "cause"),
    [
        ("sh", "watchybench deploy --model d0_depth2 --board watchy-v3 --secnods 1", "No such option"),
        ("sh", "watchybench deploy --model d0_depth2 --board watchy-v3 --against tiny", "no strategy"),
        ("sh", "watchybench fit --model absent.json", "absent.json"),
        ("sh", "python benchmarks/absent.py", "absent.py"),
        ("sh", "pip install '.[absent]'", "absent"),
        ("sh", "frobnicate", "frobnicate"),
        ("c", "int main(void) { return 1; }", "status 1"),
        ("python", "watchybench.compile(booster, rows=x)", "rows"),
        ("", "watchybench models", "language"),
        ("text", "watchybench models", "language"),
    ],
)
def test_a_broken_example_is_caught(reader_of, language, text, cause):
    with pytest.raises(Exception, match=cause):
        reader_of("").follow(language, text)
