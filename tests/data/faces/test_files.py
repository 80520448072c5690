import errno
from pathlib import Path

import pytest

from sketchlab.data.faces.files import write_file
from sketchlab.errors import UserError


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "mask.png").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(UserError, match="No space left"):
        write_file(tmp_path / "mask.png", b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mask.png": "old"}
