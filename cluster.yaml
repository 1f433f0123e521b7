# A cluster on AWS: `ray up cluster.yaml`, from the root of this repository. See docs/clusters.md.
# First create cluster-access.yaml's stack, and replace YOUR-SECURITY-GROUP and YOUR-BUCKET.
cluster_name: raygan
max_workers: 8  # Nodes: every one below.
idle_timeout_minutes: 5
upscaling_speed: 8

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2b  # Only one: gradients that cross zones are slower, and billed.
  cache_stopped_nodes: false  # A stopped node's disk is still billed.

auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No work runs here: its cores are for Ray itself and for each job's own process.
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: raygan-head}
      <<: &machine
        # AWS's own Ubuntu with NVIDIA's driver.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
        SecurityGroupIds: [YOUR-SECURITY-GROUP]  # A group of Ray's own making opens ssh to the world.
        IamInstanceProfile: {Name: raygan-worker}
        MetadataOptions: {HttpTokens: required}
  # Eight GPUs in all, and any number up to eight fills the nodes that start for it.
  # The slowest of these links sustains 50 Gbit/s. Check that figure before choosing cheaper machines.
  gpu1:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g7e.2xlarge
      <<: &gpu_machine
        <<: *machine
        # For spot prices, uncomment this. A run goes on by itself when AWS takes a node back.
        # InstanceMarketOptions: {MarketType: spot}
  gpu2:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 48, GPU: 2}
    node_config:
      InstanceType: g7e.12xlarge
      <<: *gpu_machine
  gpu4:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 96, GPU: 4}
    node_config:
      InstanceType: g7e.24xlarge
      <<: *gpu_machine
  cpu:  # For all work that asks for no GPU.
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      InstanceType: c6i.4xlarge
      <<: *machine

# Not ~/raygan: `ray exec` runs in the home folder, where Python would take that for the package.
file_mounts: {~/raygan-clone: .}
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  # torch.compile needs the compilers.
  - >-
    dpkg -s python3-venv g++ >/dev/null 2>&1 ||
    (sudo apt-get -o DPkg::Lock::Timeout=600 update &&
    sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv g++)
  # The image's Python is too old. uv fetches the one that .python-version names, with its headers.
  - python3 -m venv ~/.uv && ~/.uv/bin/pip install -q uv
  - cd ~/raygan-clone && ~/.uv/bin/uv venv --seed --allow-existing && .venv/bin/pip install -q --constraint constraints.txt --editable '.[aws]'
  # Ray's own commands over ssh, and every job, get their environment from here.
  - echo 'export PATH=~/raygan-clone/.venv/bin:$PATH RAYGAN_STORAGE=s3://YOUR-BUCKET RAY_JOB_STOP_WAIT_TIME_S=300' > ~/.raygan-env
  - grep -qs raygan-env ~/.bashrc || echo '. ~/.raygan-env' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# `ray up` sets OMP_NUM_THREADS=1, which every worker would inherit.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/raygan-clone && ulimit -n 65536 && unset OMP_NUM_THREADS &&
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd ~/raygan-clone && ulimit -n 65536 && unset OMP_NUM_THREADS && ray start --address=$RAY_HEAD_IP:6379
