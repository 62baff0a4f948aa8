# Each target sets up what it needs. To use another PyTorch: make test TORCH=torch==2.9.1
PYTHON ?= python3
TORCH ?= torch==2.13.0
TORCH_ALL ?= torch==2.14.1 torchvision==0.29.1
# These depend on PyTorch's own arithmetic, so they run on each version of it.
EVERY_TORCH = tests/recipes/test_trajectories.py tests/dnnlib/ops
# Between them, these use every other dependency.
SMOKE = tests/docs tests/data/test_decode.py tests/data/test_label_files.py tests/dnnlib/test_options.py \
	tests/runs/test_request.py tests/test_api.py

# pip runs with --no-compile, so without a bytecode cache every process would compile PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-rest test-oldest lint docs gpu-check

demo: .venv/core
	.venv/bin/steadygan demo

test: .venv/dev
	.venv/bin/pytest -n 2 -m "not slow" --record=.venv/passed.txt

test-all: .venv-all/all
	.venv-all/bin/pytest -n 2

# What the last `make test` left out, because it is slow or needs an extra.
test-rest: .venv-all/all
	.venv-all/bin/pytest -n 2 --except=.venv/passed.txt --durations=25
	.venv-all/bin/pytest -n 2 -m "not slow" $(EVERY_TORCH)

test-oldest: .venv-oldest/dev
	.venv-oldest/bin/pytest -m "not slow" $(EVERY_TORCH) $(SMOKE)

lint: .venv/dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/dev
	.venv/bin/mkdocs build --strict

# It sets up nothing: it is to prove the PyTorch that is installed.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile $(TORCH) --editable .
	touch $@

.venv/dev: .venv/core
	.venv/bin/pip install --quiet --no-compile --editable ".[dev]"
	touch $@

.venv-all/all: pyproject.toml
	$(PYTHON) -m venv .venv-all
	.venv-all/bin/pip install --quiet --no-compile $(TORCH_ALL) --editable ".[dev-all]"
	touch $@

# Each dependency at its lower bound.
.venv-oldest/dev: pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	$(PYTHON) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
		| sed 's/>=/==/' > .venv-oldest/bounds.txt
	.venv-oldest/bin/pip install --quiet --no-compile --requirement .venv-oldest/bounds.txt --editable ".[dev]"
	touch $@
