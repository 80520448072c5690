import subprocess
import sys
from pathlib import Path

import pytest

import sketchlab
from machines import can_mount
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from studies import TINY


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill_disk_under(path):
    """The next attempt to write this file meets a full disk."""
    path.unlink()
    Path(f"{path}.partial").symlink_to("/dev/full")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("file", ["cartoons-*.arrow", "fitted/*.photos"])
def test_a_full_cache_is_not_blamed_on_the_study_and_leaves_nothing_behind(cache, tmp_path, file):
    keys = TINY | {"train.epochs": 1}
    sketchlab.train(keys, out=tmp_path / "first")
    for path in list(cache.glob(file)):
        fill_disk_under(path)
    with pytest.raises(UserError, match=f"cache in {cache} is full.*SKETCHLAB_CACHE"):
        sketchlab.train(keys, out=tmp_path / "second")
    assert not list(cache.rglob("*.partial"))
    sketchlab.train(keys, out=tmp_path / "second")


@pytest.mark.slow
@pytest.mark.skipif(not can_mount(), reason="needs the right to mount a small disk")
@pytest.mark.parametrize("room", ["size=64k", "nr_inodes=1"])
def test_a_full_disk_gives_status_2(cache, room):
    cache.mkdir()
    script = f"mount -t tmpfs -o {room} none {cache} && {sys.executable} -m sketchlab plan demo --out {cache}-out"
    ended = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)
    assert (ended.returncode, "Traceback" in ended.stderr) == (2, False)
    assert f"cache in {cache} is full" in ended.stderr


def test_a_cache_that_cannot_be_made_is_named(cache):
    cache.write_text("a file")
    with pytest.raises(UserError, match=f"{cache} cannot be written.*SKETCHLAB_CACHE"):
        prepare(None)
