import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sketchlab.errors import UserError
from sketchlab.record import lease
from sketchlab.record.events import Matched
from sketchlab.record.journal import Record, writing
from sketchlab.storage import Folder
from studies import TINY, outcomes, run_without_ray

EVENT = Matched(base="base", variants=[])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, seconds in (("BEAT_SECONDS", 0.05), ("LOOK_SECONDS", 0.01), ("EXPIRY_SECONDS", 1)):
        monkeypatch.setattr(lease, name, seconds)
    return Folder.at(tmp_path) / "s"


def test_a_record_reads_back_as_it_was_written_nan_included(tmp_path):
    study = {"name": "s", "base": TINY, "ablation": {"seeds": 1, "variants": {"wild": {"train.lr": 1e30}}}}
    written = run_without_ray(study, tmp_path)
    assert repr(outcomes(Record(written.folder))) == repr(outcomes(written))
    for entry in tmp_path.glob("s/record/*.json"):  # plain JSON, with a version
        assert json.loads(entry.read_text(), parse_constant=pytest.fail)["format"] == 4


@pytest.mark.parametrize(
    ("content", "message"), [(None, "is missing"), ('{"form', "is damaged"), ('{"format": 5}', "newer sketchlab")]
)
def test_a_record_that_cannot_be_trusted_is_refused(folder, content, message):
    with writing(folder) as record:
        for _ in range(3):
            record.append(EVENT)
    entry = folder.local / "record/0000002.json"
    entry.unlink() if content is None else entry.write_text(content)
    with pytest.raises(UserError, match=message), writing(folder):
        pass


def test_a_write_that_breaks_off_leaves_the_old_file(folder):
    folder.write("a", b"old")

    def break_off():
        with folder.staged("a") as path:
            path.write_bytes(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        break_off()
    assert [(path.name, path.read_bytes()) for path in folder.local.iterdir()] == [("a", b"old")]


def test_of_jobs_that_start_at_the_same_moment_exactly_one_runs(folder):
    for _ in range(5):
        start, refused = threading.Barrier(4), threading.Semaphore(0)

        def job(_, start=start, refused=refused):
            start.wait()
            try:
                with writing(folder):
                    return all(refused.acquire(timeout=5) for _ in range(3))
            except UserError as error:
                refused.release()
                return str(error)[:22]

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(job, range(4)), key=str) == ["Another job is running"] * 3 + [True]


def test_the_lease_of_a_job_that_died_elsewhere_expires(folder):
    (folder / "lease").write("dead.json", json.dumps({"host": "far", "pid": 1, "held": True, "beats": 9}).encode())
    began = time.monotonic()
    with writing(folder):
        assert time.monotonic() - began > 1
    assert (folder / "lease").names() == []


def test_a_job_that_was_frozen_and_replaced_writes_nothing_more(folder):
    with writing(folder) as stalled:
        with stalled._lease._lock, writing(folder) as successor:  # with its lock held, its heart stands still
            successor.append(EVENT)
        with pytest.raises(UserError, match="took over"):
            stalled.append(Matched(base="late", variants=[]))
    assert list(Record(folder).state.same_as) == ["base"]
