"""The package works outside the checkout. Dependencies come from this environment."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import ROOT, TINY, results

pytestmark = pytest.mark.slow


def sh(*command):
    return subprocess.check_output([str(word) for word in command], text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_trains_our_models_and_a_users(source, tmp_path, user_mixer):
    if source == "wheel":
        sh(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ROOT)
    package = next(Path("dist").iterdir()) if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create("env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/zoology-bench"
    sh(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert [path.name for path in packages.iterdir() if "dist-info" not in path.name] == [
        "zoology_bench"
    ]
    # Plain paths: the .pth file of the checkout's editable install is not followed from there.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    assert str(packages) in sh(python, "-c", "import zoology_bench; print(zoology_bench.__file__)")

    assert "hyena > hyena" in sh(command, "train", "model=hyena", "task=mqar", "train.steps=5")
    user_mixer("self.w(x).cumsum(1)")
    sh(command, "train", "--config-dir", ".", "-m", "model=mine,hybrid", *TINY, "sweep=mine")
    assert [record["status"] for record in results()] == ["finished"] * 3
    assert Path("runs/mine/report/index.html").exists()
