import pytest
from PIL import Image
from pyarrow import fs

from sketchlab.data.dataset import prepare
from sketchlab.data.source import label
from sketchlab.errors import UserError
from sketchlab.storage import Folder

URI = "s3://key:secret@faces"


@pytest.fixture
def downloads(faces, monkeypatch):
    """Serves `faces` as a bucket, and lists the files that are fetched from it."""
    bucket, fetched, download = fs.SubTreeFileSystem(str(faces.parent), fs.LocalFileSystem()), [], Folder.download
    monkeypatch.setattr(Folder, "at", lambda uri: Folder(bucket, uri.partition("@")[2], "unused"))
    monkeypatch.setattr(Folder, "download", lambda *both: (fetched.append(both[1]), download(*both)))
    return fetched


def test_a_bucket_is_mirrored_once_and_then_only_its_changes(faces, downloads):
    assert prepare(URI).path == prepare(faces).path
    downloads.clear()
    Image.linear_gradient("L").resize((10, 12)).save(faces / "train/sketches/anna.png")
    for path in faces.glob("test/*/eve.png"):
        path.unlink()
    assert prepare(URI).path == prepare(faces).path
    assert downloads == ["train/sketches/anna.png"]


def test_a_list_in_a_bucket_brings_its_images(faces, downloads):
    rows = [f"train/photos/{name}.png,train/sketches/{name}.png" for name in ("anna", "cleo")]
    (faces / "two.csv").write_text("\n".join(["photo,sketch", *rows]))
    assert sorted(prepare(f"{URI}/two.csv").names) == ["anna", "cleo"]


def test_no_message_holds_the_credentials(faces, downloads, cli, monkeypatch):
    def deny(*_):
        raise OSError("access denied for key:secret")

    (faces / "train/sketches/anna.png").unlink()
    with pytest.raises(UserError, match=r"^s3://faces cannot be used"):
        prepare(URI)
    outcomes = [cli("data", URI), cli("data", f"{URI}/missing")]
    (faces / "new.png").touch()
    monkeypatch.setattr(Folder, "download", deny)
    for outcome in [*outcomes, cli("data", URI)]:
        assert (outcome.status, "s3://faces" in outcome.err, "secret" in outcome.out + outcome.err) == (2, True, False)


def test_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert label("faces") == label(f"file://{tmp_path}/faces") == str(tmp_path / "faces")
    assert label("s3://key:se/cret@faces/cuhk/?region=x") == "s3://faces/cuhk"
