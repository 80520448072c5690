"""Real Ray nodes, a real S3 server and real jobs, all on this machine's loopback, and all ended by process id."""

import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from pyarrow import fs

from sketchlab.record.journal import Record
from sketchlab.storage import Folder

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
FORKING = ROOT / "tests/forking"
STORE_BYTES = 100_000_000
TRIAL = ("RunTrainable", "ResourceTrainable")  # Ray names a trial's process by either

# With a home that holds ray_bootstrap_config.yaml, these keep all traffic on this machine.
QUIET = {
    "RAY_ADDRESS": "local",  # never a cluster that was started by someone else
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

CLUSTER_SETTINGS = {
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "OMP_NUM_THREADS": "1",
    # A dead node is noticed in seconds, not in half a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_initial_delay_ms": "1000",
}

# `ray start --address` refuses to run on loopback alone. This is what it would do.
WORKER_NODE = f"""
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
ports = dict(min_worker_port=0, max_worker_port=0, dashboard_port=None, dashboard_agent_listen_port=0)
size = dict(num_cpus=int(sys.argv[2]), object_store_memory={STORE_BYTES})
# The head's log monitor sees this node's logs, which are in the same folder.
node = Node(RayParams(gcs_address=sys.argv[1], include_log_monitor=False, **size, **ports))
print("node is up", flush=True)
signal.pause()
"""


# Below the ports that the kernel hands out, which any socket may take before a server has bound its own.
# Each of pytest's workers has a thousand.
_first_port = 20_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 12)
_ports = itertools.cycle(range(_first_port, _first_port + 1000))


def free_port():
    for port in itertools.islice(_ports, 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"no port is free among the thousand from {_first_port}")


def wait_for(condition, seconds=120, what=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s\n{what()}"
        time.sleep(0.05)
    return found


def can_mount():
    return shutil.which("unshare") and subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode == 0


class ForkServer:
    """Starts drivers and Ray workers with their libraries already imported. tests/forking/server.py says how."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="forks"))  # short, since it holds a Unix socket
        command, env = [sys.executable, FORKING / "server.py", self.folder], os.environ | CLUSTER_SETTINGS
        self.popen = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.popen.stdout.readline() == b"listening\n"

    def fork_of(self, process):
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            return psutil.Process(int((self.folder / str(process.pid)).read_text()))

    def close(self):
        self.popen.communicate()
        shutil.rmtree(self.folder)


class Process:
    """A command, with its output kept in a file."""

    def __init__(self, command, log, fork_server=None, **options):
        self.log, self.fork_server = log, fork_server
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [str(word) for word in command], stdout=file, stderr=file, start_new_session=True, **options
            )
        self.process = psutil.Process(self.popen.pid)

    @property
    def output(self):
        return self.log.read_text()

    def says(self, text, seconds=120):
        wait_for(lambda: text in self.output or self.popen.poll() is not None, seconds, lambda: self.output)
        assert text in self.output, self.output

    def ends(self, status=0, seconds=420):
        wait_for(lambda: self.popen.poll() is not None, seconds, lambda: self.output)
        assert self.popen.returncode == status, self.output
        return self.output

    def family(self):
        """The process, its descendants, and the forks that stand for any of those."""
        members, roots = [], [self.process]
        while roots:
            with suppress(psutil.NoSuchProcess):
                tree = [root := roots.pop(), *root.children(recursive=True)]
                members += tree
                roots += filter(None, map(self.fork_server.fork_of, tree)) if self.fork_server else []
        return members

    def running(self, condition):
        """The members of the family that meet the condition. Any of them may end while it is looked at."""
        found = []
        for member in self.family():
            with suppress(psutil.Error):
                found += [member] * (member.status() != psutil.STATUS_ZOMBIE and condition(member))
        return found

    def kill(self):
        """All at once and without warning, as when a machine vanishes."""
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.popen.wait()


class Cluster:
    def __init__(self, folder, fork_server=None):
        self.folder, self.fork_server, self.processes, self.nodes = folder, fork_server, [], []
        self.temp = Path(tempfile.mkdtemp(prefix="ray"))  # short, since it holds Unix sockets
        self.cache = folder / "cache"  # the drivers' and the head's
        self.env = os.environ | CLUSTER_SETTINGS
        self.env |= {
            "SKETCHLAB_CACHE": str(self.cache),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RAY_TMPDIR": str(self.temp),
        }
        if fork_server:
            (self.temp / "forks").symlink_to(fork_server.folder / "socket")
            self.env["TESTS_FORK_SERVER"] = str(self.temp / "forks")
            self.env["PYTHONPATH"] = ":".join(filter(None, [os.environ.get("PYTHONPATH"), str(FORKING)]))

    @contextmanager
    def without_forking(self):
        """Drivers and workers that start meanwhile import everything themselves, as a user's do."""
        hidden = (self.temp / "forks").rename(self.temp / "hidden")
        yield
        hidden.rename(self.temp / "forks")

    def spawn(self, command, env=None, **options):
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(command, log, self.fork_server, env=self.env | (env or {}), **options))
        return self.processes[-1]

    def start_head(self, cpus, *options, jobs=False, port=None, **more):
        port, dashboard = port or free_port(), free_port()
        ports = [f"--{name}-port={free_port()}" for name in ("dashboard-agent-listen", "ray-client-server")]
        ports += [f"--port={port}", f"--dashboard-port={dashboard}", "--min-worker-port=0", "--max-worker-port=0"]
        self.env.pop("RAY_ADDRESS", None)
        self.head = self.spawn(
            [
                *(BIN / "ray", "start", "--head", "--block", "--disable-usage-stats", f"--include-dashboard={jobs}"),
                *(f"--num-cpus={cpus}", f"--object-store-memory={STORE_BYTES}", *ports, *options),
            ],
            **more,
        )
        self.head.says("Ray runtime started")
        self.address = f"127.0.0.1:{port}"
        self.env |= {"RAY_ADDRESS": self.address, "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}

    def add_node(self, cpus=1):
        """A node with a home and caches of its own. Where mounts are allowed, the driver's are hidden from it."""
        home = Path(tempfile.mkdtemp(dir=self.temp))
        hidden = [path for path in (self.folder, os.environ["HOME"], os.environ["HF_HOME"]) if Path(path).exists()]
        mounts = "".join(f"mount -t tmpfs none {path} && " for path in hidden)
        prefix = ["unshare", "-m", "sh", "-c", f'{mounts}exec "$@"', "sh"] if can_mount() else []
        env = {
            "HOME": str(home),
            "SKETCHLAB_CACHE": f"{home}/.cache/sketchlab",
            "HF_HOME": str(home / "hub"),
            "HF_HUB_OFFLINE": "1",
        }
        node = self.spawn([*prefix, sys.executable, "-c", WORKER_NODE, self.address, cpus], env, cwd=home)
        node.says("node is up")
        node.home = home
        self.nodes.append(node)
        return node

    def actors(self, *kinds):
        """The processes of the actors of these classes."""
        titles = tuple(f"ray::{kind}" for kind in kinds)
        nodes = (self.head, *self.nodes)
        found = (node.running(lambda member: " ".join(member.cmdline()).startswith(titles)) for node in nodes)
        return list(itertools.chain(*found))

    def ask(self, expression):
        """Evaluates a Python expression in a driver of its own."""
        script = f"import json, ray; ray.init(); print('ANSWER', json.dumps({expression}))"
        return json.loads(self.spawn([sys.executable, "-c", script]).ends().partition("ANSWER")[2].splitlines()[0])

    def study_file(self, document):
        path = self.folder / f"{document['name']}.yaml"
        path.write_text(json.dumps(document))
        return path

    def run(self, document, out, *arguments):
        # A shell's background jobs ignore Ctrl-C, and so would this one.
        interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        command = [BIN / "sketchlab", "run", self.study_file(document), "--out", out, *arguments]
        return self.spawn(command, cwd=self.folder, **interruptible)

    def close(self):
        for process in reversed(self.processes):
            process.kill()
        shutil.rmtree(self.temp, ignore_errors=True)


class Bucket:
    """SeaweedFS, with a key that must never be seen in any output."""

    def __init__(self, folder):
        self.weed = shutil.which("weed")
        if not self.weed:
            pytest.skip("needs SeaweedFS's `weed` on PATH")
        self.folder, self.secret = folder, secrets.token_hex(12)
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self.ports = {name: free_port() for name in names}
        identity = {"name": "t", "credentials": [{"accessKey": "key", "secretKey": self.secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.electionTimeout=1s"]
        options += [f"-dir={folder}", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=1MiB"]
        options += ["-volume.preStopSeconds=0", "-volume.max=50", "-filer"]
        options += [f"-{name}={port}" for name, port in self.ports.items() if not name.startswith("s3")]
        self.store = Process([self.weed, "server", *options], folder / "store.log", cwd=folder)
        try:
            self.start()
        except AssertionError:
            self.close()
            raise

    def uri(self, path="out"):
        where = f"endpoint_override=127.0.0.1:{self.ports['s3.port']}&scheme=http&region=us-east-1"
        return f"s3://key:{self.secret}@results/{path}?{where}"

    def start(self):
        """Starts the S3 server. It keeps nothing itself, so it can be killed and started again at any time."""
        filer = f"127.0.0.1:{self.ports['filer.port']}.{self.ports['filer.port.grpc']}"
        options = ["-ip.bind=127.0.0.1", f"-filer={filer}", f"-config={self.folder}/s3.json", "-port.iceberg=0"]
        options += [f"-port={self.ports['s3.port']}", f"-port.grpc={self.ports['s3.port.grpc']}"]
        self.server = Process([self.weed, "s3", *options], self.folder / "s3.log", cwd=self.folder)
        filesystem, _ = fs.FileSystem.from_uri(f"{self.uri()}&allow_bucket_creation=true")

        def works():
            with suppress(OSError):
                filesystem.create_dir("results")
                with filesystem.open_output_stream("results/alive") as stream:
                    stream.write(b"yes")
                return True

        wait_for(works, 90, lambda: self.server.output[-3000:])

    def close(self):
        self.server.kill()
        self.store.kill()


class Watch:
    """Follows a study's record from outside."""

    def __init__(self, out, name):
        self.record = Record(Folder.at(out).patient() / name)

    @property
    def epochs(self):
        self.record.refresh()
        return sum(run.epoch for run in self.record.state.runs.values())

    def advances(self, job, epochs=3):
        """Waits until the study has got further than ever before, and is still under way."""
        goal = self.epochs + epochs
        wait_for(lambda: self.epochs >= goal or job.popen.poll() is not None, 180, lambda: job.output)
        assert job.popen.poll() is None, job.output
