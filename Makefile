PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
KERNELS := .venv/kernels

.PHONY: quickstart test test-slow test-slurm test-kernels lint gpu-check constraints

quickstart: $(READY)
	$(BIN)/python train.py experiment=quickstart

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

# Installs the package from a wheel and from git, opens the report in Chromium, and kills sweeps.
test-slow: $(READY)
	$(BIN)/python -m pytest -m slow

# Starts a one-node cluster of its own on loopback. Needs root, and Debian's Slurm and munge.
test-slurm: $(READY)
	$(BIN)/python -m pytest -m slurm

# The calls to the GPU kernels, on a CPU, under Triton's interpreter. Linux only.
test-kernels: $(KERNELS)
	PYTHONPATH=$(abspath $(KERNELS)) TRITON_INTERPRET=1 $(BIN)/python -m pytest -m kernels

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m gpu -n auto --maxprocesses 8 --dist worksteal
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.throughput

# Pins what is installed, without the local tag of a torch build.
constraints: $(READY)
	$(BIN)/pip freeze --exclude-editable --all --exclude pip | sed 's/+.*//' > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Apart from the environment: nothing is compiled, so these are no use for training.
$(KERNELS): $(READY)
	rm -rf $@
	MAMBA_FORCE_BUILD=TRUE MAMBA_SKIP_CUDA_BUILD=TRUE $(BIN)/pip install --quiet --no-deps \
		--no-build-isolation --target $@ \
		fla-core==0.6.2 mamba-ssm==2.3.2.post1 triton==3.9.0 einops==0.8.2
