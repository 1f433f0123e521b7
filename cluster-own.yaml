# A cluster of machines that you have: `ray up cluster-own.yaml`, from the root of this repository.
# Each needs ssh, rsync and Python 3.11 or 3.12 with venv. Replace all that starts with YOUR-. See docs/clusters.md.
cluster_name: raygan

provider:
  type: local
  head_ip: YOUR-HEAD
  worker_ips: [YOUR-WORKER]

auth: {ssh_user: YOUR-USER, ssh_private_key: YOUR-KEY-FILE}

file_mounts: {~/raygan: .}
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  - cd ~/raygan && python3 -m venv .venv && .venv/bin/pip install -q --constraint constraints.txt --editable .

# YOUR-STORAGE is a URL, or a folder that every machine mounts. `ray stop` ends every Ray of that user.
# `ray up` sets OMP_NUM_THREADS=1, which every worker would inherit.
head_start_ray_commands:
  - ~/raygan/.venv/bin/ray stop
  - >-
    cd ~/raygan && . .venv/bin/activate && unset OMP_NUM_THREADS &&
    RAYGAN_STORAGE=YOUR-STORAGE RAY_JOB_STOP_WAIT_TIME_S=300
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ~/raygan/.venv/bin/ray stop
  - cd ~/raygan && . .venv/bin/activate && unset OMP_NUM_THREADS && ray start --address=$RAY_HEAD_IP:6379
