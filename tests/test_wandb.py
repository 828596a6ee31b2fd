"""W&B, read back from its offline files, and against a stand-in server on loopback."""

import gzip
import json
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import wandb
from conftest import ROOT, TINY, results, stop_after

OFFLINE = [*TINY, "logger=offline"]


def wandb_records(path):
    """An offline run is a LevelDB-style log: a file header, then 32 KiB blocks of fragments."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) < 7 and left:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


def items(updates):
    return {u.key or ".".join(u.nested_key): json.loads(u.value_json) for u in updates}


def test_by_default_wandb_gets_everything_offline_and_the_terminal_no_noise():
    command = [sys.executable, ROOT / "train.py", *TINY[:-1], "logger.name=s${seed}"]
    command += ["logger.tags=[a,b]"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == "" and len([*filter(None, done.stdout.splitlines())]) <= 13
    (record,) = results()
    (path,) = Path("runs").glob("*/*/wandb/offline-run-*/*.wandb")
    logged = list(wandb_records(path))
    config = items(update for entry in logged for update in entry.run.config.update)
    summary = items(update for entry in logged for update in entry.summary.update)
    run = next(entry.run for entry in logged if entry.run.run_id)
    assert (run.display_name, list(run.tags)) == ("s0", ["a", "b"])
    history = [items(entry.history.item) for entry in logged if entry.history.item]
    assert (config["model"], config["task.num_pairs"], config["lr"]) == ("attention", 2, 3e-3)
    assert [row["_step"] for row in history] == [1, 2, 3, 4]
    assert history[-1]["valid_loss"] == record["valid_loss"]
    for key in ("test_recall", "params_total", "params_non_embedding", "state_bytes"):
        assert summary[key] == record[key]


def test_online_logging_without_a_login_is_refused_before_training():
    command = [sys.executable, ROOT / "train.py", *TINY, "logger=wandb"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 2 and "wandb login" in done.stderr and not Path("runs").exists()


@pytest.fixture(autouse=True)
def _own_session():
    yield
    wandb.teardown()


def test_a_resumed_run_is_one_offline_run_with_every_row_once_and_flat_columns(cli):
    with stop_after(2):
        cli("train", *OFFLINE, "sweep=mine")
    (first,) = Path("runs").rglob("*.wandb")
    cli("train", *OFFLINE, "sweep=mine")
    (path,) = Path("runs").rglob("*.wandb")
    logged = list(wandb_records(path))
    assert [items(e.history.item)["_step"] for e in logged if e.history.item] == [1, 2, 3, 4]
    run = next(entry.run for entry in logged if entry.run.run_id)
    assert path.name == first.name and run.run_group == "mine"
    assert run.display_name == "attention-d16-mqar-lr0.003-s0"
    for key in ("family", "model", "d_model", "params_total", "task.seq_len", "lr", "seed"):
        assert items(run.config.update)[key] == results()[0][key]


def test_a_failure_of_wandb_in_mid_run_does_not_cost_the_run(cli, monkeypatch):
    for method in ("log", "finish"):
        monkeypatch.setattr(wandb.Run, method, lambda *_, **__: 1 / 0)
    assert cli("train", *OFFLINE).code == 0 and results()[0]["status"] == "finished"
    assert "W&B failed" in next(Path("runs").rglob("train.log")).read_text()


@pytest.mark.usefixtures("in_process")
def test_a_sweeps_report_becomes_tables_and_charts(cli):
    cli("train", "-m", *OFFLINE)
    (path,) = Path("runs/default/report").rglob("*.wandb")
    keys = {key.split(".")[0] for entry in wandb_records(path) for key in items(entry.history.item)}
    assert {"tables/summary", "figures/recall_vs_params", "charts/params_total_table"} <= keys
    table = json.loads(next(path.parent.rglob("tables/summary*.json")).read_text())
    assert table["data"][0][table["columns"].index("test_recall")] == results()[0]["test_recall"]


@pytest.fixture
def server(monkeypatch):
    """Answers every request with what the client wants to hear, and keeps them."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
            request = json.loads(body) if self.command == "POST" else {}
            requests.append((self.path, request))
            given = request.get("variables") or {}
            project = {
                "id": "p",
                "name": given.get("project"),
                "entity": {"id": "e", "name": "lab"},
            }
            data = {
                "viewer": {
                    "id": "u",
                    "entity": "lab",
                    "username": "me",
                    "flags": "{}",
                    "teams": {"edges": []},
                },
                "upsertBucket": {
                    "bucket": {"id": "b", "name": given.get("name"), "project": project}
                },
                "upsertView": {"view": {"id": "v", "name": "nw-abc-v"}},
                "model": {"bucket": None},
                "project": None,
                "createArtifact": {"artifact": {"id": "a", "state": "COMMITTED"}},
                "serverInfo": {"features": []},
                "createRunFiles": {"runID": "r", "uploadHeaders": [], "files": []},
            }
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "f00d" * 10)
        yield requests
        wandb.teardown()
        httpd.shutdown()


def history(requests, run):
    files = [r.get("files", {}) for path, r in requests if path.endswith(f"{run}/file_stream")]
    return [
        json.loads(row)
        for f in files
        for row in f.get("wandb-history.jsonl", {}).get("content", [])
    ]


@pytest.mark.slow
def test_upload_sends_each_offline_run_once_and_the_report(cli, server):
    cli("train", *OFFLINE)
    assert not server
    for _ in range(2):
        assert cli("upload", "runs/default", "--project", "recall").code == 0
    run, report = (
        next(Path("runs/default").glob(f"{name}*/wandb/id")).read_text() for name in "ar"
    )
    assert [row["_step"] for row in history(server, f"recall/{run}")] == [1, 2, 3, 4]
    assert "tables/summary" in history(server, f"recall/{report}")[0]


@pytest.mark.slow
def test_upload_sends_an_online_run_too_and_admits_what_it_could_not_send(cli, server):
    cli("train", *TINY, "logger=wandb")
    cli("train", *OFFLINE, "seed=1")
    (damaged := next(Path("runs").rglob("offline-*/*.wandb"))).write_bytes(b"not a log")
    assert "of 2 runs were not sent" in cli("upload", "runs/default").err
    damaged.unlink()
    assert "The report and 1 runs are in" in cli("upload", "runs/default").out
    assert any(Path("runs").rglob("run-*/*.wandb.synced"))


@pytest.mark.slow
def test_online_a_resumed_run_keeps_its_id(cli, server):
    with stop_after(2):
        cli("train", *TINY, "logger=wandb")
    cli("train", *TINY, "logger=wandb")
    streams = {path for path, _ in server if path.endswith("file_stream")}
    assert len(streams) == 1 and history(server, "")[-1]["valid_loss"] == results()[0]["valid_loss"]
    assert not any(b"f00d" * 10 in p.read_bytes() for p in Path("runs").rglob("*") if p.is_file())


@pytest.mark.slow
def test_the_workspace_has_the_standard_panels(cli, server):
    done = cli("workspace", "--entity", "lab")
    assert done.code == 0 and "/lab/zoology-bench" in done.out
    (spec,) = (r["variables"]["spec"] for _, r in server if "upsertView" in r.get("query", ""))
    assert all(
        name in spec for name in ("config:params_total", "summary:test_recall", "valid_loss")
    )
