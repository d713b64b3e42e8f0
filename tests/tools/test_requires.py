"""`requires`, offline: pip finds only the wheels that these tests build."""

import os
import shutil
import time
import zipfile

import pytest

import ringmr
from support.interfaces import Cli

JOB = """
import psutil
requires = ["psutil=={version}"]
def mapper(key, value):
    yield key, psutil.__version__
reducer = "max"
"""


def build_wheel(folder, name, version, code=""):
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(folder))
        yield folder


@pytest.fixture(scope="module")
def offline(wheels):
    with ringmr.local(1, workers=1) as ring:
        ring.put_records("one", [("k", "v")])
        yield ring


def installed_version(key, value):
    import psutil

    yield key, psutil.__version__


def test_a_job_gets_its_version_while_the_worker_has_another(offline, wheels, tmp_path):
    import psutil

    build_wheel(wheels, "psutil", "0.1")
    (tmp_path / "job.py").write_text(JOB.format(version="0.1"))
    for _ in range(2):
        assert dict(offline.submit("one", installed_version).result()) == {"k": psutil.__version__}
        assert dict(offline.submit("one", file=tmp_path / "job.py", sort=True).result()) == {"k": "0.1"}
        (wheels / "psutil-0.1-py3-none-any.whl").unlink(missing_ok=True)  # The second time, it is cached.


def test_other_jobs_run_while_packages_are_installed(offline, tmp_path):
    held = tmp_path / "held"  # A project whose build waits to be let go, and then fails.
    held.mkdir()
    (held / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    os.mkfifo(tmp_path / "gate")
    (held / "backend.py").write_text(f"raise SystemExit(open({str(tmp_path / 'gate')!r}).read())")
    waiting = offline.submit("one", installed_version, requires=[str(held)])
    with open(tmp_path / "gate", "w") as gate:  # Opens once the build is under way.
        assert dict(offline.submit("one", lambda key, value: [(key, 1)], "sum").result()) == {"k": 1}
        assert waiting.state == "running"
        gate.write("the build broke")
    with pytest.raises(ringmr.JobFailed, match=r"(?s)cannot install .*the build broke"):
        waiting.wait()


@pytest.mark.slow
def test_every_node_and_the_local_commands_install_them(wheels, tmp_path):
    build_wheel(wheels, "psutil", "0.2")
    (tmp_path / "job.py").write_text(JOB.format(version="0.2"))
    (tmp_path / "bad.py").write_text(JOB.format(version="0.2") + "finalize = lambda key, value: int(value)")
    (tmp_path / "in.txt").write_text("a\n")
    with ringmr.local(3, workers=1) as ring:
        ring.put_records("many", [(n, os.urandom(1000)) for n in range(2000)])
        found = dict(ring.submit("many", file=tmp_path / "job.py").result())
        assert found == dict.fromkeys(range(2000), "0.2")
        cli = Cli(
            tmp_path, RINGMR_URL=ring.urls[0], RINGMR_TOKEN=ring.token, RINGMR_HOME=str(tmp_path / "home")
        )
        failed = ring.submit("many", file=tmp_path / "bad.py")
        with pytest.raises(ringmr.JobFailed):
            failed.wait()
        assert "invalid literal for int() with base 10: '0.2'" in cli.error("replay", failed.id)
    assert cli("run", "--inline", "job.py", "in.txt") == "in.txt\t0.2\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('requires = ["a" + "b"]', "line 1: `requires` must be a list of plain strings"),
        ('requires = "numpy"', "must be a list"),
        ('requires = ["--index-url=x"]', "does not name a package"),
        pytest.param(
            'requires = ["absent==1"]', "(?s)cannot install absent==1.*No matching", marks=pytest.mark.slow
        ),
    ],
)
def test_bad_requirements_are_refused(offline, tmp_path, line, message):
    (tmp_path / "job.py").write_text(f"{line}\nreducer = 'count'")
    with pytest.raises(ringmr.BadInput, match=message):
        offline.submit("one", file=tmp_path / "job.py")


@pytest.mark.slow
def test_unpinned_packages_are_resolved_once_for_a_job(wheels, tmp_path):
    def versions_on_both_nodes(ring, visits):
        def version(_):
            import drifting

            (visits / str(os.getsid(0))).touch()
            if len(os.listdir(visits)) < 2:
                time.sleep(0.2)  # Leave work for the node that is still installing.
            return drifting.__version__

        visits.mkdir()
        found = set(ring.range(600).map(version).collect(requires=["drifting"]))
        assert len(os.listdir(visits)) == 2
        return found

    build_wheel(wheels, "drifting", "1.0")
    with ringmr.local(2, workers=1) as ring:
        assert versions_on_both_nodes(ring, tmp_path / "first") == {"1.0"}
        shutil.rmtree(ring.nodes[1].data / "environments")
        build_wheel(wheels, "drifting", "2.0")  # One node has the old version, and the other would get this.
        assert len(versions_on_both_nodes(ring, tmp_path / "second")) == 1


@pytest.mark.slow
def test_a_required_package_counts_for_reuse_by_its_version(offline, wheels, tmp_path):
    def run(version):
        (tmp_path / "job.py").write_text(
            f"import counter\nrequires = ['counter=={version}']\n"
            "def mapper(key, value):\n    yield key, counter.version()\n"
        )
        job = offline.submit("one", file=tmp_path / "job.py", reuse=True)
        return dict(job.result())["k"], job.status().stages[0].reused

    for version in "12":  # A generator cannot be compared, as much inside real packages cannot.
        code = "ids = (n for n in range(9))\ndef version():\n    return ids and __version__"
        build_wheel(wheels, "counter", version, code)
    assert [run(version) for version in "112"] == [("1", 0), ("1", 1), ("2", 0)]
