"""Default settings open no network connection.

Every Python process reports its sockets through an audit hook, which also stops any that would
leave the machine. W&B's service, which is not Python, is given a proxy that only listens.
"""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SMALL, write

pytestmark = pytest.mark.slow

HOOK = """
    import os, sys

    def hook(event, args):
        if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
            host = args[1][0]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = args[0]
        else:
            return
        with open(os.environ["SOCKETS"], "a") as log:
            print(host, file=log)
        raise OSError("no network here")

    sys.addaudithook(hook)
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python, and returns what it tried to reach."""
    log, proxy = write(tmp_path / "sockets", ""), socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
    hooks = str(write(tmp_path / "hooks/sitecustomize.py", HOOK).parent)
    env = {k: v for k, v in os.environ.items() if not k.upper().endswith(("_PROXY", "_OFFLINE"))}
    env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "WANDB_BASE_URL"], address)
    env |= {"SOCKETS": str(log), "PYTHONPATH": hooks + os.pathsep + env.get("PYTHONPATH", "")}

    def run(*words, check=True):
        subprocess.run([sys.executable, *map(str, words)], env=env, check=check)
        return log.read_text().split() + ["the proxy"] * len(select.select([proxy], [], [], 0)[0])

    with proxy:
        yield run


def test_an_attempt_is_noticed(python):
    code = "import socket; socket.create_connection(('127.0.0.1', 1))"
    assert python("-c", code, check=False) == ["127.0.0.1"]


def test_no_command_opens_a_connection(python):
    def command(*words):
        assert python("-m", "zoology_bench", *words) == []

    command("train", "-m", "seed=0,1", *SMALL, "train.steps=4")  # with W&B, and the report
    run = next(Path("runs/default").glob("attention-*"))
    assert any(run.glob("wandb/offline-run-*"))
    command("evaluate", run, "task.seq_len=32")
    command("inspect", run)
    command("export", *SMALL[:3], "train.examples=100", "out=rows")
    command("train", "task=dataset", "task.path=rows", "train.steps=2")
    write("book.txt", "\n\n".join(f"Part {n}. " + "one two three " * 40 for n in range(200)))
    command("show", "task=text", "task.path=book.txt", "task.vocab_size=280")
