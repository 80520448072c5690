from pyarrow import fs

from sketchlab.storage import Folder, cache_folder
from sketchlab.tracking.store import Store


def test_each_bucket_has_its_own_store_in_the_cache(tmp_path):
    remote = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    first, second = (Store.of(Folder(remote, name, f"s3://{name}")).database for name in "ab")

    assert first != second
    assert first.is_relative_to(cache_folder())


def test_credentials_are_never_shown(tmp_path, monkeypatch):
    uri = "https://me:p@ss/word@127.0.0.1:1/mlflow?token=abc"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    store = Store.of(Folder.at(tmp_path))

    assert str(store) == "https://127.0.0.1:1/mlflow"
    assert store.explain(OSError(f"{uri} refused p@ss/word\nmore")) == f"{store} refused ***"
    assert "word" not in repr(store)
