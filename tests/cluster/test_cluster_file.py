"""ray_cluster.yaml, through Ray's own code. No request leaves this process."""

import pytest
import yaml
from botocore.stub import ANY, Stubber
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config

from machines import ROOT
from sketchlab.cluster.nodes import worker_kinds
from sketchlab.config.study import Resources
from sketchlab.engine.capacity import allocate

TEXT = (ROOT / "ray_cluster.yaml").read_text()


@pytest.fixture
def config():
    return prepare_config(yaml.safe_load(TEXT))


def test_it_is_valid_and_inherits_nothing_that_opens_it_to_the_network(config):
    validate_config(config)
    commands = " ".join(command for key, value in config.items() if key.endswith("commands") for command in value)
    assert "0.0.0.0" not in commands
    assert "--dashboard-host=127.0.0.1" in commands
    assert "amazonaws.com" not in commands  # the defaults install a nightly Ray
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]  # Ray's own admits SSH alone


@pytest.mark.parametrize(("kind", "spot"), [("head", False), ("gpu_spot", True), ("gpu_on_demand", False)])
def test_the_provider_turns_each_node_type_into_a_request_that_ec2s_client_accepts(config, monkeypatch, kind, spot):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "none")
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    node = config["available_node_types"][kind]["node_config"]
    with Stubber(provider.ec2_fail_fast.meta.client) as ec2:
        added = dict.fromkeys(("MinCount", "MaxCount", "SubnetId", "TagSpecifications"), ANY)
        ec2.add_response(
            "run_instances", {"Instances": [{"InstanceId": "i-1", "State": {"Name": "pending"}}]}, node | added
        )
        assert list(provider.create_node(node | {"SubnetIds": ["subnet-1"]}, {}, 1)) == ["i-1"]
    assert ("InstanceMarketOptions" in node) == spot


def test_a_study_gets_its_gpus_from_zero(config):
    assert all(kind.get("min_workers", 0) == 0 for kind in config["available_node_types"].values())
    given = allocate(Resources(workers=2), worker_kinds(config), runs=40)
    assert (given.gpus, given.cpus, given.concurrency) == (1, 4, 4)
