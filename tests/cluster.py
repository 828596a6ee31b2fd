"""A one-node Slurm on loopback, with its own key, ports and folders."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.sock,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
MaxArraySize=3
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def slurm(*command):
    assert Path(os.environ["SLURM_CONF"]).read_text().startswith("\nClusterName=test")
    return subprocess.run(command, capture_output=True, text=True).stdout


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(monkeypatch):
    with TemporaryDirectory() as home, ExitStack() as daemons:

        def start(*command):
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            daemons.callback(process.wait)
            daemons.callback(process.terminate)

        Path(home).chmod(0o755)
        host, ports = socket.gethostname().split(".")[0], (free_port(), free_port())
        Path(home, "slurm.conf").write_text(CONFIG.format(host=host, home=home, ports=ports))
        monkeypatch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        subprocess.run(["mungekey", "-c", "-k", f"{home}/munge.key"], check=True)
        files = (f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        start("munged", "--foreground", "--force", f"--socket={home}/munge.sock", *files)
        until(Path(home, "munge.sock").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: "idle" in slurm("sinfo"), 60)
        try:
            yield
        finally:
            slurm("scancel", "--me")
            until(lambda: not slurm("squeue", "--noheader"), 60)
