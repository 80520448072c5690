"""Which cluster a study joins. No Ray is started here."""

import socket

import pytest

from sketchlab.cluster import ray_private, session
from sketchlab.errors import UserError
from sketchlab.storage import Folder


@pytest.fixture
def head(monkeypatch):
    """A port of our own, which refuses callers until it is told to listen."""
    monkeypatch.setattr(ray_private.ray_constants, "ENABLE_RAY_CLUSTER", False)  # keeps 127.0.0.1 as it is
    with socket.socket() as head:
        head.bind(("127.0.0.1", 0))
        yield head


def address_of(head):
    return f"127.0.0.1:{head.getsockname()[1]}"


@pytest.mark.parametrize(
    ("scheme", "cause"), [("", "nothing answers there"), ("http://", "ray job submit"), ("ray://", "ray job submit")]
)
def test_an_address_that_is_no_running_head_is_refused_with_the_way_out(head, monkeypatch, tmp_path, scheme, cause):
    monkeypatch.setenv("RAY_ADDRESS", scheme + address_of(head))
    with pytest.raises(UserError, match=f"(?s){cause}.*RAY_ADDRESS=local"), session.session(Folder.at(tmp_path), []):
        pass


def test_the_address_that_a_killed_head_left_is_passed_over_though_another_ray_is_up(head, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray_private.services, "find_bootstrap_address", lambda _: address_of(head))
    monkeypatch.setattr(ray_private.services, "find_gcs_addresses", lambda: {"127.0.0.1:1"})
    assert session._running_cluster() is None
    head.listen()
    assert session._running_cluster() == address_of(head)
