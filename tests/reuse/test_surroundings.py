"""Changes that lie outside a job's functions, and that `reuse=True` must see all the same."""

import importlib
import os
import shutil
import sys
import typing

import pytest

import ringmr


def install(folder, package, version):
    """As pip does: the old version's metadata goes, and the new one's comes."""
    for old in folder.glob(f"{package}-*"):
        shutil.rmtree(old)
    (folder / f"{package}.py").write_text(f"VERSION = {version!r}\n")
    (metadata := folder / f"{package}-{version}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    (metadata / "RECORD").write_text(f"{package}.py,,\n")


@pytest.mark.slow
def test_a_package_that_is_upgraded_under_a_running_node_is_loaded_anew(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    (job := tmp_path / "job.py").write_text(
        "import pricing\n\ndef mapper(key, value):\n    yield key, pricing.VERSION\n"
    )

    def run():
        submitted = ring.submit("range:1", file=job, reuse=True)
        return list(submitted.result()), submitted.status().stages[0].reused

    install(folder, "pricing", "1")
    with ringmr.local(1, workers=1, memory="2GB") as ring:
        assert run() == ([(0, "1")], 0)
        install(folder, "pricing", "2.0")
        assert run() == ([(0, "2.0")], 0)
        install(folder, "unrelated", "1")
        assert run() == ([(0, "2.0")], 1)


@pytest.mark.slow
@pytest.mark.parametrize("reuse", [False, True])
def test_a_module_that_only_the_nodes_have_is_loaded_as_it_is_now(tmp_path, monkeypatch, reuse):
    (folder := tmp_path / "deployed").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    (job := tmp_path / "job.py").write_text(
        "import deployed_rates\n\ndef mapper(key, value):\n    yield key, deployed_rates.RATE\n"
    )
    with ringmr.local(1, workers=1, memory="2GB") as ring:
        for rate in 1, 20, 300:
            (folder / "deployed_rates.py").write_text(f"RATE = {rate}\n")
            assert list(ring.submit("range:1", file=job, reuse=reuse).result()) == [(0, rate)]


def test_the_order_of_the_parameters_counts(ring, name):
    names = ring.range(1).map(lambda _: (name, list(ringmr.params)))
    for params in ({"a": 1, "b": 1}, {"b": 1, "a": 1}):
        assert names.collect(reuse=True, params=params) == [(name, list(params))]


def test_a_pickled_package_that_reads_its_own_files_is_not_reused(ring, tmp_path, monkeypatch):
    (package := tmp_path / "tariffs").mkdir()
    (package / "__init__.py").write_text(
        "from pathlib import Path\n\ndef rate(_):\n    return Path(__file__).with_name('rate').read_text()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    rates = ring.range(1).map(importlib.import_module("tariffs").rate)
    try:
        for rate in "12":
            (package / "rate").write_text(rate)
            assert rates.collect(reuse=True) == [rate]
    finally:
        del sys.modules["tariffs"]
    assert "its package's files" in ring.last_job.status().stages[0].changed[0]


def test_a_generic_class_is_sent_shuffled_and_reused(ring, name):
    def contents():
        item = typing.TypeVar("item")  # A new one each time, as in a new process.

        class Box(typing.Generic[item]):
            def __init__(self, content):
                self.content = content

        boxes = ring.range(4).map(lambda number: (name, Box(number))).group_by_key()
        return boxes.flat_map(lambda pair: [box.content for box in pair[1]])

    for _ in range(2):
        assert contents().collect(reuse=True) == [0, 1, 2, 3]
    assert ring.last_job.status().stages[0].reused
