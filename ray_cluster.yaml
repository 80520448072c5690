# An AWS cluster: a small CPU head, and spot GPU workers that exist only while a study needs them.
# It is checked against Ray's schema and provider code, but has not been launched on a real cloud.
#
# Replace each FILL_IN, then, from this folder (docs/cluster.md has the details):
#   ray up ray_cluster.yaml
#   ray dashboard ray_cluster.yaml      # a tunnel; leave it open
#   ray job submit jobs/ablation.py
cluster_name: sketchlab
auth_mode: token
max_workers: 8 # the cap on machines, and so on the bill
idle_timeout_minutes: 5
upscaling_speed: 8.0 # start all that a study asks for at once

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # a stopped machine's disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # it steers, and never trains
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image FILL_IN_AMI # Ubuntu 24.04 with NVIDIA's driver, such as AWS's Deep Learning Base GPU AMI
      IamInstanceProfile: { Name: FILL_IN_HEAD_PROFILE } # may use EC2 and the bucket, and pass the workers' role
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, VolumeType: gp3, DeleteOnTermination: true } }
  gpu_spot:
    min_workers: 0
    max_workers: 8
    resources: &gpu { CPU: 4, GPU: 1 }
    node_config:
      <<: &worker
        InstanceType: g6.xlarge # one L4, which has bfloat16
        ImageId: *image
        IamInstanceProfile: { Name: FILL_IN_WORKER_PROFILE } # may use the bucket
        BlockDeviceMappings: *disk
      InstanceMarketOptions: { MarketType: spot }
  gpu_on_demand: # where spot machines are scarce, raise this max_workers and lower the one above
    min_workers: 0
    max_workers: 0
    resources: *gpu
    node_config: *worker

file_mounts:
  "~/sketchlab": "."
rsync_exclude: ["**/.git"]
rsync_filter: [".gitignore"]

setup_commands:
  - sudo apt-get update && sudo apt-get install --yes python3-venv
  - python3 -m venv ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
  - cd ~/sketchlab && ~/venv/bin/pip install --constraint constraints.txt pip
  - >-
    cd ~/sketchlab && ~/venv/bin/pip install --constraint constraints.txt --build-constraint constraints.txt
    --editable . boto3
head_setup_commands: []
worker_setup_commands: []

# The head starts in the project's folder, where the bare job is looked for, and tells jobs where results go.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536 && cd ~/sketchlab && SKETCHLAB_OUT=s3://FILL_IN_BUCKET/sketchlab-runs
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536 && ray start --address=$RAY_HEAD_IP:6379
