"""These fail when Ray changes the internals that sketchlab uses. No Ray is started here.

The autoscaler's command line is tested with a real one, in test_on_ray.py.
"""

import inspect
import os

from ray._common.constants import HEAD_NODE_RESOURCE_NAME
from ray._private import ray_constants, services, utils
from ray.dashboard.modules.usage_stats import usage_stats_head
from ray.train._internal.storage import StorageContext
from ray.tune.experiment import Trial

from sketchlab.cluster import ray_private


def test_the_names_of_the_heads_resource_and_of_the_cluster_file():
    assert ray_private.HEAD == HEAD_NODE_RESOURCE_NAME
    assert ray_private.CLUSTER_CONFIG in inspect.getsource(usage_stats_head)


def test_the_address_of_the_last_head_counts_only_while_some_ray_is_running(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    utils.write_ray_address("127.0.0.1:1")
    monkeypatch.setattr(services, "find_gcs_addresses", lambda: {"127.0.0.1:1"})
    assert ray_private.last_started_address() == "127.0.0.1:1"
    monkeypatch.setattr(services, "find_gcs_addresses", set)
    assert ray_private.last_started_address() is None


def test_ray_can_be_kept_on_loopback_after_it_was_imported(monkeypatch):
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    # Before the call below, which would look for a route out of this machine if Ray no longer read the constant.
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)
    with ray_private.loopback_only():
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
        assert not ray_constants.ENABLE_RAY_CLUSTER
        assert ray_private.host_and_port("localhost:1") == "127.0.0.1:1"
    assert ray_constants.ENABLE_RAY_CLUSTER


def test_a_tune_trial_gives_its_actor_and_its_error_and_forgets_its_result(tmp_path, monkeypatch):
    monkeypatch.setattr(Trial, "local_path", str(tmp_path))
    trial = Trial("name", stub=True, storage=StorageContext(str(tmp_path), "study"))
    assert ray_private.actor_of(trial) is None

    trial.handle_error(ValueError("the cause"))
    assert "the cause" in ray_private.error_of(trial)

    trial.update_last_result({"message": "large"})
    ray_private.forget_last_result(trial)
    assert "message" not in trial.last_result
