from contextlib import closing

import pytest

from machines import Bucket


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with closing(Bucket(tmp_path_factory.mktemp("bucket"))) as bucket:
        yield bucket
