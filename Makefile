PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test test-gpu test-minimum test-peers test-frameworks test-slurm test-sklearn-extra lint bench bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# The README's commands. The lines for logs are the tutorial's, whose logs stand in for a cluster.
demo: install
	rm -rf demo && cp -R examples/tutorial demo
	cd demo && $(BIN)/classorder study --dataset digits --recipe demo --method icarl --baseline joint
	cd demo && $(BIN)/classorder report logs/ --baseline icarl
	cd demo && $(BIN)/classorder study --dataset digits --method der --baseline icarl --from logs/ --plan --out mine
	cd demo && $(BIN)/classorder report mine new-logs/ --baseline icarl --paper paper
	cd demo && $(BIN)/classorder features
	cd demo && $(BIN)/classorder distances --metric md-led
	cd demo && $(BIN)/classorder search --beam 4
	cd demo && $(BIN)/cil-run --order greedy.json

test: install
	$(BIN)/pytest --numprocesses 2

# The GPU targets install nothing, since a compute node seldom reaches a package index.
GPU_PYTHON ?= $(or $(wildcard $(BIN)/python),$(PYTHON))
test-gpu:
	$(GPU_PYTHON) -c "import torch; assert torch.cuda.is_available(), 'no CUDA device'"
	$(GPU_PYTHON) -P -m pytest -m gpu $$(grep -rl --include='*.py' mark.gpu tests)

# mypy and import-linter need cli/ inside the package, where the wheel puts it.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -R classorder build/typed/ && cp -R cli build/typed/classorder/
	cd build/typed && PYTHONPATH=. $(BIN)/lint-imports --config ../../pyproject.toml --no-cache
	$(BIN)/mypy build/typed/classorder

# Every dependency at the lowest version that pyproject.toml allows.
.venv-minimum/.installed: pyproject.toml
	test -d $(@D) || $(PYTHON) -m venv $(@D)
	grep -oE '"[][a-z-]+>=[0-9.]+"' $< | grep -v setuptools | sed 's/"//g; s/>=/==/' > $(@D)/lowest.txt
	$(@D)/bin/pip install --quiet --no-compile --requirement $(@D)/lowest.txt --editable . \
		hypothesis import-linter pytest pytest-xdist statsmodels
	touch $@

test-minimum: .venv-minimum/.installed
	$(<D)/bin/pytest --numprocesses 2

# scikit-learn-extra needs numpy 1, so it gets a small environment of its own, without torch.
.venv-sklearn-extra/.installed: tests/orders/requirements-sklearn-extra.txt pyproject.toml
	test -d $(@D) || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	$(@D)/bin/pip install --quiet --no-deps --editable .
	touch $@

test-sklearn-extra: .venv-sklearn-extra/.installed
	$(<D)/bin/python -c "import sklearn_extra.cluster"
	$(<D)/bin/pytest tests/orders/test_sklearn_extra.py

# These environments see the main one's packages, so torch is not installed twice.
SITE_PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
.venv-peers/.installed: tests/orders/requirements-peers.txt
.venv-frameworks/.installed: tests/learners/frameworks/requirements.txt
.venv-peers/.installed .venv-frameworks/.installed: | $(INSTALLED)
	test -d $(@D) || $(BIN)/python -m venv $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$($(@D)/bin/python $(SITE_PACKAGES))/main.pth"
	$(@D)/bin/pip install --quiet --constraint constraints.txt --requirement $^
	touch $@

# FRAMEWORKS holds pycil, pilot, facil and mammoth, as folders or .tar.gz. Without it they are cloned.
test-frameworks: .venv-frameworks/.installed
	CLASSORDER_FRAMEWORKS="$(abspath $(FRAMEWORKS))" \
		CLASSORDER_FRAMEWORKS_PYTHON="$(abspath $(<D))/bin/python" \
		$(BIN)/pytest --numprocesses 2 -m frameworks tests/learners/frameworks

# Where sbatch works. FRAMEWORKS holds pycil.tar.gz, and pytest's temporary folder must be shared.
test-slurm: .venv-frameworks/.installed
	CLASSORDER_FRAMEWORKS="$(abspath $(FRAMEWORKS))" \
		CLASSORDER_FRAMEWORKS_PYTHON="$(abspath $(<D))/bin/python" $(BIN)/pytest -m slurm

test-peers: .venv-peers/.installed
	$(<D)/bin/python -m pytest -m peers tests/orders/test_peers.py

# DATA is the folder of CIFAR-100. REFERENCE holds the published orders, matrices and WordNet.
bench: .venv-peers/.installed
	test -n "$(DATA)" -a -n "$(REFERENCE)" || { echo "Set DATA and REFERENCE: see CONTRIBUTING.md"; exit 2; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/distances.py --nltk-data "$(REFERENCE)/nltk_data"
	$(BIN)/python benchmarks/search.py --data "$(REFERENCE)"
	$(BIN)/python benchmarks/constraints.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/logs.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/recording.py
	$(BIN)/python benchmarks/stress.py speed --root "$(DATA)"
	for part in orders large extraction; do \
		OMP_NUM_THREADS=1 $(BIN)/python benchmarks/frozen.py $$part --root "$(DATA)" || exit; done
	$(<D)/bin/python benchmarks/training.py --root "$(DATA)"

bench-gpu:
	test -n "$(DATA)" || { echo "Set DATA: see docs/measurements.md"; exit 2; }
	$(GPU_PYTHON) benchmarks/gpu.py --root "$(DATA)"
