"""A real Slurm of three nodes with pretended GPUs, all on this machine's loopback. It starts on first use."""

import atexit
import contextlib
import functools
import getpass
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from envfile_readers import tool
from kube_cluster import free_port
from launch_consumers import Stopped, run

_NODES = "n0", "n1", "n2"
_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
GresTypes=gpu
PartitionName=gpu Nodes=ALL Default=YES
"""


def command(name, *arguments, given=None, **options):
    """What one of Slurm's commands prints."""
    return run([tool(name), *arguments], _environment() | (given or {}), **options).stdout.decode()


def job(file, given=None, *arguments, folder):
    """Run a job to its end in a folder. The result is what Slurm says of it, and what it printed."""
    number = command("sbatch", "--parsable", file, *arguments, given=given, cwd=folder).strip()
    deadline = time.monotonic() + 120
    while command("squeue", "--noheader", "--jobs", number) and time.monotonic() < deadline:
        time.sleep(0.2)
    return command("scontrol", "show", "job", number), Path(folder, f"slurm-{number}.out").read_text()


@functools.cache
def _environment():
    munge, controller, node, info = map(tool, ("munged", "slurmctld", "slurmd", "sinfo"))
    # Slurm listens on the address of the machine's name.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this machine's name is not a loopback address")
    scratch = tempfile.TemporaryDirectory()
    atexit.register(scratch.cleanup)
    folder, host = Path(scratch.name), socket.gethostname().partition(".")[0]
    folder.chmod(0o755)
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "key").chmod(0o600)
    text = _CONFIGURATION.format(host=host, port=free_port(), user=getpass.getuser(), folder=folder)
    for name in _NODES:
        text += (
            f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={free_port()} CPUs=4 Gres=gpu:4\n"
        )
    (folder / "slurm.conf").write_text(text)
    for number in range(4):
        (folder / f"gpu{number}").symlink_to("/dev/null")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
    environment = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": os.defpath}
    files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
    commands = [
        [munge, "--foreground", *(f"--{option}={folder / name}" for option, name in files.items())],
        [controller, "-D"],
        *([node, "-D", "-N", name] for name in _NODES),
    ]
    with open(folder / "log", "wb") as log:
        children = [subprocess.Popen(argv, stdout=log, stderr=log, env=environment) for argv in commands]
    for child in children:
        atexit.register(child.wait)
        atexit.register(child.kill)
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and all(child.poll() is None for child in children):
        with contextlib.suppress(Stopped):
            if run([info, "--noheader", "--format=%t %D"], environment).stdout == b"idle 3\n":
                return environment
        time.sleep(0.3)
    raise RuntimeError(f"Slurm did not start:\n{(folder / 'log').read_text()[-3000:]}")
