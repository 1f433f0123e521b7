# A cluster of machines that you have: `ray up cluster-own.yaml`, from the root of this repository.
# Replace all that starts with YOUR-. docs/clusters.md says what the machines need.
cluster_name: raygan

provider:
  type: local
  # Not names: to the head, its own name may mean 127.0.1.1, and it would send the workers there.
  head_ip: YOUR-HEAD-IP
  worker_ips: [YOUR-WORKER-IPS]  # With commas between them, and without the head.

# The head gets a copy of this key, to reach the workers, so it can have no passphrase.
auth: {ssh_user: YOUR-USER, ssh_private_key: YOUR-KEY-FILE}

# Not ~/raygan: `ray exec` runs in the home folder, where Python would take that for the package.
file_mounts: {~/raygan-clone: .}
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  - cd ~/raygan-clone && python3.14 -m venv .venv && .venv/bin/pip install -q --constraint constraints.txt --editable .
  # The environment of Ray's commands over ssh, and of every job. YOUR-STORAGE is a URL, or a folder that all mount.
  - echo 'export PATH=~/raygan-clone/.venv/bin:$PATH RAYGAN_STORAGE=YOUR-STORAGE RAY_JOB_STOP_WAIT_TIME_S=300' > ~/.raygan-env
  # Only for `bash -c`, which Ray uses, so that your own shells keep their Python.
  - >-
    grep -qs raygan-env ~/.bashrc ||
    printf '\n%s\n' 'if [[ $BASH_EXECUTION_STRING && -f ~/.raygan-env ]]; then . ~/.raygan-env; fi' >> ~/.bashrc

# `ray stop` ends every Ray of that user. `ray up` sets OMP_NUM_THREADS=1, which every worker would inherit.
# A node takes the address that ssh reached it at. Ray's own guess is that of the route to the internet.
# Autoscaler v2 counts the head among the listed workers, so v1 is chosen.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/raygan-clone && unset OMP_NUM_THREADS && export RAY_enable_autoscaler_v2=0 &&
    ray start --head --port=6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # `ray down` stops only the head. With --block, the rest of a worker ends when its raylet gives up on the head.
  - >-
    cd ~/raygan-clone && unset OMP_NUM_THREADS &&
    nohup setsid --fork ray start --block --address=$RAY_HEAD_IP:6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) < /dev/null > ~/.raygan-worker.log 2>&1
