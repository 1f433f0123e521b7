"""The files for `ray up`, against Ray's launcher and autoscalers, and against moto's AWS on loopback."""

import itertools
import shutil
import subprocess
import time
from collections import Counter
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import yaml
from ray.autoscaler._private import commands
from ray.autoscaler._private.autoscaler import StandardAutoscaler
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.load_metrics import LoadMetrics
from ray.autoscaler._private.providers import _clear_provider_cache
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.schema import AutoscalerInstance
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.autoscaler_pb2 import ClusterResourceConstraint, GangResourceRequest
from ray.core.generated.instance_manager_pb2 import Instance, NodeKind

from tests.processes import ROOT

HEAD = "127.0.0.10"
VENV = "raygan-clone/.venv/bin"
GPU = {"GPU": 1}


def filled_in(name, values):
    text = (ROOT / name).read_text()
    for placeholder, value in values.items():
        assert placeholder in text
        text = text.replace(placeholder, value)
    config = yaml.safe_load(text)
    assert "YOUR-" not in str(config)
    return config


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    # `ray up` reads every file under the current folder, a venv's too.
    (tmp_path / "clone").mkdir()
    monkeypatch.chdir(tmp_path / "clone")
    _clear_provider_cache()


class Machines:
    """Stands in for ssh and rsync. Each address is a home folder, where `ray` only notes its calls."""

    RAY = """#!/bin/sh
        echo "{program: '$0', words: '$*', storage: '$RAYGAN_STORAGE'," \\
            "threads: '$OMP_NUM_THREADS', v2: '$RAY_enable_autoscaler_v2'}" > ~/noting && mv ~/noting ~/call
    """

    def __init__(self, folder):
        self._folder = folder

    def home(self, address):
        home = self._folder / address
        if not home.exists():
            # ~/bin hides any real `ray`, whose `stop` would end every Ray on this machine.
            scripts = {"bin/ray": self.RAY, f"{VENV}/ray": self.RAY, "bin/python3.14": "", f"{VENV}/pip": ""}
            for name, text in scripts.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text)
                (home / name).chmod(0o755)
            (home / ".bashrc").write_text("PATH=~/bin:/usr/bin:/bin")
        return home

    def last_call(self, address):
        file = self.home(address) / "call"
        return yaml.safe_load(file.read_text()) if file.exists() else {"words": ""}

    def check_call(self, command, **_):
        place = next(index for index, word in enumerate(command) if word.startswith("me@"))
        address, _, target = command[place].removeprefix("me@").partition(":~/")
        home = self.home(address)
        if command[0] == "rsync":
            if (source := Path(command[place - 1]).expanduser()).is_file():
                shutil.copy(source, home / target)
            return
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "SSH_CONNECTION": f"::1 1 {address} 22"}
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "start_new_session": True}
        subprocess.run(" ".join(command[place + 1 :]), shell=True, check=True, env=environment, **quiet)


def own_file(workers, storage="/shared"):
    (Path.home() / "key").touch()
    values = {"YOUR-HEAD-IP": HEAD, "YOUR-WORKER-IPS": ", ".join(workers), "YOUR-STORAGE": storage}
    return filled_in("cluster-own.yaml", values | {"YOUR-USER": "me", "YOUR-KEY-FILE": "~/key"})


def ray_up(config, runner):
    config = commands._bootstrap_config(config, no_config_cache=True)
    commands.get_or_create_head_node(config, "cluster.yaml", False, False, True, None, _runner=runner)
    return config


def launches(config, groups=(), constraint=(), tasks=()):
    """The nodes that autoscaler v2 adds to a head, for placement groups, `request_resources` and tasks."""
    config = AutoscalingConfig(config, skip_content_hash=True)
    head = Instance(
        instance_id="head",
        instance_type=config.get_head_node_type(),
        node_kind=NodeKind.HEAD,
        status=Instance.ALLOCATED,
    )

    def requests(bundles):
        return [ResourceRequestUtil.make(bundle) for bundle in bundles]

    def counted(bundles):
        return ResourceRequestUtil.group_by_count(requests(bundles))

    reply = ResourceDemandScheduler().schedule(
        SchedulingRequest(
            disable_launch_config_check=True,
            node_type_configs=config.get_node_type_configs(),
            max_num_nodes=config.get_max_num_nodes(),
            current_instances=[AutoscalerInstance(im_instance=head, cloud_instance_id="head")],
            gang_resource_requests=[GangResourceRequest(requests=requests(group)) for group in groups],
            cluster_resource_constraints=[ClusterResourceConstraint(resource_requests=counted(constraint))],
            resource_requests=counted(tasks),
        )
    )
    return {launch.instance_type: launch.count for launch in reply.to_launch}


@pytest.mark.parametrize("count", [1, 3])
def test_the_file_for_own_machines_starts_every_listed_worker(count, tmp_path, monkeypatch):
    machines, workers = Machines(tmp_path), [f"127.0.0.{11 + index}" for index in range(count)]
    ray_up(own_file(workers), machines)
    assert machines.last_call(HEAD)["v2"] == "0"

    # From here on, this process is the head's autoscaler v1, with only what `ray up` sent there.
    for name in ("HOME", "RAY_TMPDIR"):
        monkeypatch.setenv(name, str(machines.home(HEAD)))
    _clear_provider_cache()
    file = str(Path.home() / "ray_bootstrap_config.yaml")
    autoscaler = StandardAutoscaler(file, LoadMetrics(), None, process_runner=machines, update_interval_s=0)
    deadline = time.monotonic() + 120
    while not all(machines.last_call(worker)["words"].startswith("start") for worker in workers):
        assert time.monotonic() < deadline
        autoscaler.update()
        for updater in autoscaler.updaters.values():
            updater.join()
        time.sleep(0.1)

    for address in (HEAD, *workers):
        call, home = machines.last_call(address), machines.home(address)
        assert f"--node-ip-address={address}" in call["words"].split()
        assert ("--head" if address == HEAD else f"--address={HEAD}:6379") in call["words"].split()
        assert (call["storage"], call["threads"]) == ("/shared", "")
        assert (home / ".ray/auth_token").read_text() == (tmp_path / ".ray/auth_token").read_text()


@pytest.mark.parametrize("count", [1, 3])
def test_autoscaler_v2_still_leaves_out_one_listed_worker(count):
    """When this fails, cluster-own.yaml may no longer need v1."""
    config = own_file([f"127.0.0.{11 + index}" for index in range(count)])
    assert sum(launches(config).values()) == count - 1


def test_commands_on_own_machines_find_ray_and_the_storage_of_the_latest_file(tmp_path):
    machines = Machines(tmp_path)
    ray_up(own_file([], "/old"), machines)
    config = ray_up(own_file([], "s3://new"), machines)
    provider = commands._get_node_provider(config["provider"], "raygan")
    # As `ray exec` and `ray down` do.
    provider.get_command_runner("", HEAD, config["auth"], "raygan", machines, False).run("ray stop")
    call, home = machines.last_call(HEAD), machines.home(HEAD)
    assert (call["words"], call["storage"]) == ("stop", "s3://new")
    assert call["program"] == str(home / VENV / "ray")
    assert sum("raygan-env" in line for line in (home / ".bashrc").read_text().splitlines()) == 1


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-own.yaml"])
def test_the_clone_does_not_hide_the_package_from_commands_in_the_home_folder(name, tmp_path):
    for folder in yaml.safe_load((ROOT / name).read_text())["file_mounts"]:
        Path(folder).expanduser().mkdir()
    assert PathFinder.find_spec("raygan", [str(tmp_path)]) is None


@pytest.fixture(scope="module")
def aws_file(s3):
    """With the memory and the other resources that `ray up` adds, which count in the choice of nodes."""
    config = prepare_config(filled_in("cluster.yaml", {"YOUR-SECURITY-GROUP": "sg", "YOUR-BUCKET": "mine"}))
    return AWSNodeProvider.fillout_available_node_types_resources(config)


def test_the_aws_file_starts_the_fewest_nodes_that_its_gpu_workers_fill(aws_file):
    expected = {
        1: ["gpu1"],
        2: ["gpu2"],
        3: ["gpu2", "gpu1"],
        4: ["gpu4"],
        5: ["gpu4", "gpu1"],
        6: ["gpu4", "gpu2"],
        7: ["gpu4", "gpu2", "gpu1"],
        8: ["gpu4", "gpu2", "gpu1", "gpu1"],
        9: [],
    }
    for count, nodes in expected.items():
        assert launches(aws_file, groups=[[GPU] * count]) == Counter(nodes)
        assert launches(aws_file, constraint=[GPU] * count) == Counter(nodes)
    assert launches(aws_file, groups=[[GPU] * 2, *[[GPU]] * 6]) == Counter(expected[8])
    assert launches(aws_file, groups=[[GPU]] * 8) == Counter(expected[8])
    assert launches(aws_file, tasks=[{"CPU": 1, "GPU": 0.5}] * 2) == {"gpu1": 1}  # Serve's replicas.


def test_cpu_work_on_aws_starts_cpu_nodes_and_keeps_off_the_head(aws_file):
    assert launches(aws_file) == {}
    for cores, nodes in {1: 1, 16: 1, 17: 2, 64: 4}.items():
        work = [{"CPU": 1}] * cores
        for demand in ({"tasks": work}, {"groups": [work]}, {"constraint": work}):
            assert launches(aws_file, **demand) == {"cpu": nodes}


def test_the_aws_machines_are_as_declared_and_fast_enough_and_in_the_zone(s3):
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    ec2 = boto3.client("ec2", region_name=config["provider"]["region"])
    zone = [{"Name": "location", "Values": [config["provider"]["availability_zone"]]}]
    offers = ec2.describe_instance_type_offerings(LocationType="availability-zone", Filters=zone)
    for name, node in config["available_node_types"].items():
        machine = node["node_config"]["InstanceType"]
        assert machine in {offer["InstanceType"] for offer in offers["InstanceTypeOfferings"]}
        (facts,) = ec2.describe_instance_types(InstanceTypes=[machine])["InstanceTypes"]
        gpus = sum(each["Count"] for each in facts.get("GpuInfo", {}).get("Gpus", []))
        assert node["resources"].get("GPU", 0) == gpus
        assert node["resources"]["CPU"] == (0 if name == "head" else facts["VCpuInfo"]["DefaultVCpus"])
        if gpus:
            assert facts["NetworkInfo"]["NetworkCards"][0]["BaselineBandwidthInGbps"] >= 50


def test_the_aws_files_start_a_head_and_a_spot_gpu_node_with_nothing_open_but_ssh(s3):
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

    # The nodes' addresses are made up, so ssh and rsync are recorded and never run.
    calls = []

    def record(command, **_):
        calls.append(" ".join(command))
        return b"{}"

    config = ray_up(config, SimpleNamespace(check_call=record, check_output=record))
    gpu = config["available_node_types"]["gpu4"]["node_config"]
    AWSNodeProvider(config["provider"], "raygan").create_node(gpu, {"ray-node-type": "worker"}, 1)

    reservations = ec2.describe_instances()["Reservations"]
    nodes = {node["InstanceType"]: node for each in reservations for node in each["Instances"]}
    assert nodes.keys() == {"m6i.xlarge", "g7e.24xlarge"}
    assert nodes["g7e.24xlarge"]["InstanceLifecycle"] == "spot"
    assert "InstanceLifecycle" not in nodes["m6i.xlarge"]
    assert {node["Placement"]["AvailabilityZone"] for node in nodes.values()} == {"us-west-2b"}
    assert nodes["m6i.xlarge"]["IamInstanceProfile"]["Arn"].endswith("/raygan-head")
    assert nodes["g7e.24xlarge"]["IamInstanceProfile"]["Arn"].endswith("/raygan-worker")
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
