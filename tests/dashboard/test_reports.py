"""What nodes tell of a job: live logs, progress, what it waits for, failures and profiles."""

import time
from collections import Counter
from random import Random

import pytest

import ringmr
from ringmr.model.plan import Stage
from ringmr.model.profiles import Profile, bounded, frame_text, unfolded
from ringmr.model.reports import StageStatus
from ringmr_node.engine.reports.estimate import share_of_work
from support.interfaces import Http, eventually


def held_by(gate):
    def mapper(_, n):
        print(f"at {n}", flush=True)
        while not gate.exists():
            time.sleep(0.01)
        yield n, n

    return mapper


def test_a_running_task_is_heard_on_every_node_and_once_more_after_a_cancel(ring, tmp_path):
    job = ring.submit("range:1", mapper=held_by(tmp_path / "never"))
    eventually(job.logs)
    for url in ring.urls:
        assert eventually(lambda: Http(url, ring.token)("GET", f"/jobs/{job.id}/logs").body) == b"at 0\n"  # noqa: B023
    eventually(lambda: any("mapper" in each.function for each in job.profile().functions()))
    assert job.cancel().state == "cancelled"
    assert job.logs() == "at 0\n"
    assert any("mapper" in each.function for each in job.profile().functions())


def test_a_live_log_hides_secrets_and_no_line_stands_twice_in_the_end(ring, tmp_path):
    def mapper(key, n):
        import os

        print(os.environ["KEY"])
        yield from held(key, n)

    held = held_by(tmp_path / "go")
    job = ring.submit("range:1", mapper=mapper, env={"KEY": "open sesame"})
    assert eventually(lambda: "at" in (log := job.logs()) and log) == "***\nat 0\n"
    (tmp_path / "go").touch()
    job.wait()
    assert job.logs() == "***\nat 0\n"


def test_a_job_says_which_job_it_waits_for(ring, http, tmp_path):
    first = ring.submit("range:1", mapper=held_by(tmp_path / "go"), name="first")
    second = ring.submit(first, mapper=lambda key, value: [(key, value)])
    status = eventually(lambda: (status := second.status()).awaited and status)
    assert (status.awaited, status.waits_for) == ([first.id], f"job {first.id} (first)")
    eventually(lambda: http("GET", "/activity").json()["waiting"].get(second.id) == [first.id])
    assert http("GET", f"/jobs/{second.id}/timeline").json()["seconds"] > 0
    assert {first.id, second.id} <= {job.id for job in ring.jobs(running=True)}
    (tmp_path / "go").touch()
    assert (second.wait().waits_for, second.status().progress) == (None, None)


@pytest.mark.parametrize("mapped", [0.1, 0.5, 0.8, 1.0])
def test_progress_follows_the_time_and_not_the_number_of_stages(mapped):
    def stage(progress, seconds, written):
        return StageStatus("", 0, 0, 0, 0, progress, seconds * progress, 0, 0, 0, written * progress, {})

    planned = [Stage("map"), Stage("reduce", shuffles=[0])]
    slow_map = share_of_work(planned, [stage(mapped, 50, 1e4), stage(0, 1, 0)], [0, 0])
    assert slow_map == pytest.approx(50 * mapped / 51, abs=0.03)
    slow_reduce = share_of_work(planned, [stage(1, 1, 1e4), stage(mapped, 50, 0)], [0, 0])
    assert slow_reduce == pytest.approx((1 + 50 * mapped) / 51)
    # A reduce that has run for long and finished nothing is not nearly done.
    assert share_of_work(planned, [stage(1, 1, 1e4), stage(0, 50, 0)], [0, 20]) < 0.1


def fail_at_length(_, row):
    raise ValueError("start " + "x" * 30_000 + " end")


@pytest.mark.parametrize(
    ("file", "content", "mapper", "record"),
    [
        ("a.jsonl", '{"n": 1}\nnull\n', lambda _, row: [(row["n"], 1)], None),
        ("a.txt", "1\n\n", lambda _, line: [(int(line), 1)], ""),
        ("b.txt", "1\n2\n", lambda key, line: fail_at_length(key, line) if line == "2" else [], "2"),
    ],
)
def test_a_failure_has_its_file_line_record_and_frames(ring, tmp_path, file, content, mapper, record):
    (tmp_path / file).write_text(content)
    job = ring.submit(tmp_path / file, mapper=mapper)
    with pytest.raises(ringmr.JobFailed) as caught:
        job.wait()
    error = caught.value
    assert (error.file, error.line, error.record) == (file, 2, record)
    assert f"record: {record!r}" in str(error)
    assert "Traceback" in error.traceback and "in <lambda>" in error.traceback
    assert file != "b.txt" or (
        error.message.startswith("ValueError: start") and error.message.endswith("end")
    )
    assert job.status().replayable


def test_a_job_that_fails_by_its_input_is_not_offered_for_replay(ring, http, tmp_path):
    held = held_by(tmp_path / "go")
    first = ring.submit("range:1", mapper=lambda key, n: [(list(held(key, n)), 1 / n)])
    second = ring.submit(first, mapper=lambda key, value: [(key, value)])
    (tmp_path / "go").touch()
    for job, works in (first, True), (second, False):
        with pytest.raises(ringmr.JobFailed):
            job.wait()
        assert job.status().replayable == works == (http("GET", f"/jobs/{job.id}/replay").status == 200)


def test_the_profile_agrees_with_the_times_that_the_job_measured(ring, http, cli):
    def timed(name, seconds):
        began = time.monotonic()
        time.sleep(seconds)
        ringmr.count(name, time.monotonic() - began)

    def heavy():
        timed("heavy", 0.6)

    def light():
        timed("light", 0.2)

    job = ring.submit("range:6", mapper=lambda _, n: [(heavy(), light())])
    measured, profile = job.wait().counters, job.profile()
    sampled = {each.function.partition(" ")[0]: each for each in profile.functions()}
    share = sampled["heavy"].seconds / sampled["timed"].own_seconds
    assert share == pytest.approx(measured["heavy"] / sum(measured.values()), abs=0.2)
    assert sampled["timed"].own_seconds == pytest.approx(sum(measured.values()), rel=0.4)
    stage, *calls = profile.stacks[0].frames
    assert stage == job.status().stages[0].name
    assert [call.partition(":")[0] for call in calls] == [
        f"{name} (test_reports.py" for name in ("<lambda>", "heavy", "timed")
    ]
    assert Profile.of(http("GET", f"/jobs/{job.id}/profile?format=folded").body.decode()) == profile
    assert "timed (test_reports.py" in cli("profile", job.id).splitlines()[1]


def test_a_large_profile_keeps_its_time_and_its_heaviest_stack():
    random = Random(1)
    names = [frame_text(f"f{n}; \n\u2028") for n in range(50)]
    weights = Counter({tuple(random.choices(names, k=random.randint(1, 40))): 5 for _ in range(1000)})
    weights[heaviest := tuple(names[:20])] = 10_000
    text = bounded(weights, 2000)
    assert len(text) <= 2000
    assert (unfolded(text).total(), unfolded(text)[heaviest]) == (weights.total(), 10_000)


@pytest.mark.parametrize("file", ["a.csv", "a.txt", "a.jsonl"])
def test_an_upload_can_be_refused_for_its_encoding(http, name, file):
    content = ('"Ann"\n' * 3 + '"José"\n').encode("cp1252")
    address = f"/datasets/{name}?filename={file}&check_text=true"
    assert f"{file}, line 4: the input is not valid UTF-8" in http("PUT", address, content).json()["error"]
    assert http("GET", f"/datasets/{name}").status == 404
    assert http("PUT", f"{address}&encoding=cp1252", content).status == 201
    assert "José" in http("GET", f"/datasets/{name}").body.decode()


def test_the_disks_hold_three_copies_of_what_was_put(ring, http, name):
    http("PUT", f"/datasets/{name}?format=file", Random(1).randbytes(1_000_000))
    ids = {node.id for node in ring.status().nodes}

    def holders():
        disks = http("GET", "/ring/disks").json()
        return {
            node for node, disk in disks.items() if disk["used"]["blocks"] > 1e6 and disk["used"]["database"]
        }

    eventually(lambda: holders() == ids)
