"""The files for `ray up`, against Ray's schema and against moto's AWS on loopback."""

import itertools
from types import SimpleNamespace

import boto3
import pytest
import yaml
from ray.autoscaler._private import commands
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.processes import ROOT


def filled_in(name, values):
    text = (ROOT / name).read_text()
    for placeholder, value in values.items():
        assert placeholder in text
        text = text.replace(placeholder, value)
    config = yaml.safe_load(text)
    assert "YOUR-" not in str(config)
    return config


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(ROOT)


def test_the_file_for_own_machines_is_valid():
    values = {"YOUR-HEAD": "127.0.0.1", "YOUR-WORKER": "127.0.0.2", "YOUR-USER": "me", "YOUR-KEY-FILE": "key"}
    config = prepare_config(filled_in("cluster-own.yaml", values | {"YOUR-STORAGE": "/shared"}))
    validate_config(config)
    assert config["max_workers"] == 1


def test_the_aws_files_start_a_head_and_a_spot_gpu_node_with_nothing_open_but_ssh(s3, tmp_path):
    region = {"region_name": "us-west-2"}
    ec2, stacks = boto3.client("ec2", **region), boto3.client("cloudformation", **region)
    parameters = {"Bucket": "mine", "Address": "203.0.113.7/32"}
    stacks.create_stack(
        StackName="raygan",
        TemplateBody=(ROOT / "cluster-access.yaml").read_text(),
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    group = stacks.describe_stacks()["Stacks"][0]["Outputs"][0]["OutputValue"]
    values = {
        "YOUR-SECURITY-GROUP": group,
        "YOUR-BUCKET": "mine",
        "# InstanceMarketOptions": "InstanceMarketOptions",
    }
    config = filled_in("cluster.yaml", values)
    for node in config["available_node_types"].values():
        node["node_config"]["ImageId"] = ec2.describe_images()["Images"][0][
            "ImageId"
        ]  # moto resolves no names.
    validate_config(prepare_config(config))
    config = commands._bootstrap_config(config, no_config_cache=True)

    # The nodes' addresses are made up, so ssh and rsync are recorded and never run.
    calls = []

    def record(command, **_):
        calls.append(" ".join(command))
        return b"{}"

    recorder = SimpleNamespace(check_call=record, check_output=record)
    commands.get_or_create_head_node(
        config, str(ROOT / "cluster.yaml"), False, False, True, None, _runner=recorder
    )
    gpu = config["available_node_types"]["gpu"]["node_config"]
    AWSNodeProvider(config["provider"], "raygan").create_node(gpu, {"ray-node-type": "worker"}, 1)

    reservations = ec2.describe_instances()["Reservations"]
    nodes = {node["InstanceType"]: node for each in reservations for node in each["Instances"]}
    assert nodes.keys() == {"m6i.xlarge", "g6e.2xlarge"}
    assert nodes["g6e.2xlarge"]["InstanceLifecycle"] == "spot"
    assert nodes["m6i.xlarge"]["IamInstanceProfile"]["Arn"].endswith("/raygan-head")
    assert nodes["g6e.2xlarge"]["IamInstanceProfile"]["Arn"].endswith("/raygan-worker")
    assert {each["GroupId"] for node in nodes.values() for each in node["SecurityGroups"]} == {group}
    rules = itertools.chain(
        *(each["IpPermissions"] for each in ec2.describe_security_groups()["SecurityGroups"])
    )
    assert [
        (rule["FromPort"], rule["ToPort"], place["CidrIp"]) for rule in rules for place in rule["IpRanges"]
    ] == [(22, 22, "203.0.113.7/32")]
    said = "\n".join(calls)
    assert "--constraint constraints.txt" in said
    assert "--dashboard-host=127.0.0.1" in said
    assert "RAYGAN_STORAGE=s3://mine" in said
    assert "0.0.0.0" not in said
    assert "ray-wheels" not in said
