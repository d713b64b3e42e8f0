"""The examples in the docstrings of the installed pyspark, run on a ring with only their imports changed.

They are read from its source when the test runs. pyspark itself is never imported.
"""

import ast
import doctest
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from ringmr.spark import RDD, SparkContext
from ringmr.spark.sql import SparkSession

MODULES = "core.rdd core.context core.broadcast core.files accumulators conf statcounter taskcontext"
# A docstring is left out if its name or the code of its examples matches.
LEFT_OUT = {
    "needs Hadoop": r"[hH]adoop(File|RDD|Dataset)|[sS]equenceFile",
    "needs a JVM": r"\._j[a-z]+\b|java\.home",
    "needs DataFrames": r"from pyspark\.sql",
}
PASSING_MIN = 0.95

pytestmark = pytest.mark.skipif(not find_spec("pyspark"), reason="needs pyspark")


def source_of(module):
    folder = Path(find_spec("pyspark").origin).parent
    return ast.parse((folder / f"{module.replace('.', '/')}.py").read_text())


def docstrings(node, name):
    yield name, ast.get_docstring(node) or ""
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            yield from docstrings(child, f"{name}.{child.name}")


def passes(module, name, text, report):
    text = re.sub(r"\bpyspark\b", "ringmr.spark", text).replace("py4j.protocol", "ringmr.spark.errors")
    names = vars(import_module(f"ringmr.spark.{module}")) | {"__name__": "__main__"}
    if "SparkContext(" not in text:
        sc = SparkContext("local[4]", "doctests")
        sc.setCheckpointDir("checkpoints")
        names |= {"sc": sc, "spark": SparkSession(sc)}
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    try:
        with np.printoptions(legacy="1.25"):  # As pyspark runs them.
            return (
                not doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
                .run(test, out=report)
                .failed
            )
    finally:
        SparkContext.getOrCreate().stop()


@pytest.mark.slow
def test_the_doctests_of_pyspark_pass(ring, monkeypatch, capsys):
    monkeypatch.setenv("RINGMR_URL", ring.urls[0])
    monkeypatch.setenv("RINGMR_TOKEN", ring.token)
    passed, failed, left_out, failures = [], [], {reason: [] for reason in LEFT_OUT}, []
    for module in MODULES.split():
        for name, text in docstrings(source_of(module), module):
            examples = doctest.DocTestParser().get_examples(text)
            if not (code := "".join(each.source for each in examples if doctest.SKIP not in each.options)):
                continue
            if reason := next((why for why, rule in LEFT_OUT.items() if re.search(rule, name + code)), None):
                left_out[reason].append(name)
            else:
                (passed if passes(module, name, text, failures.append) else failed).append(name)
    total = len(passed) + len(failed)
    with capsys.disabled():
        print(f"\npyspark's docstrings with examples: {len(passed)} of {total} pass. Failed: {failed}")
        for reason, names in left_out.items():
            print(f"Left out, as each {reason}: {len(names)}, {names}")
    assert total > 100
    assert len(passed) >= PASSING_MIN * total, "".join(failures)


@pytest.mark.parametrize(("module", "ours"), [("core.rdd", RDD), ("core.context", SparkContext)])
def test_every_public_method_is_there_with_the_names_of_its_arguments(module, ours):
    (theirs,) = (each for each in source_of(module).body if getattr(each, "name", "") == ours.__name__)
    methods = {each.name: each for each in theirs.body if isinstance(each, ast.FunctionDef)}
    with SparkContext("local") as sc:
        instance = sc if ours is SparkContext else sc.emptyRDD()
        assert {name for name in methods if name[0] != "_"} <= set(dir(instance))
    for name, method in methods.items():
        code = getattr(getattr(ours, name, None), "__code__", None)
        if name[0] != "_" and code and code.co_name != "refuse":
            assert list(code.co_varnames[: code.co_argcount]) == [each.arg for each in method.args.args], name
