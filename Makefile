# Each target does its own set-up: a virtual environment in .venv, and a Redis server if there is none.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# pytest would otherwise rewrite every test file again in each of its processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint integration slow chaos peers bench soak embeddings model redis programs postgres luacheck

# Your own images: make demo IMAGES="a.jpg b.png"
demo: .venv/.runtime
	@$(BIN)/jobseal demo --install-redis $(IMAGES)

# Every test that needs no separate process: the services run in threads, on one Redis for each pytest process.
# Most tests wait more than they work, so there are more pytest processes than cores.
QUICK := not (processes or lengthy or slow or integration)
REST := (processes or lengthy) and not (slow or integration)
PARALLEL := --numprocesses 4 --dist loadfile
quick: .venv/.dev redis
	$(BIN)/pytest $(PARALLEL) -m '$(QUICK)' --ignore tests/faults --ignore tests/integration

# A job's and a generation's ordinary way, which `test` runs a second time on real Celery workers.
ORDINARY := tests/services/test_jobs.py::test_a_job_runs_and_its_result_comes_back_typed
ORDINARY += tests/services/test_jobs.py::test_async_callers_and_async_tools
ORDINARY += tests/services/test_generations.py::test_submit_poll_accept
# The fault tests hold the product to deadlines, so they run apart. Those that keep the cores busy run alone.
BUSY := tests/faults/test_processes.py tests/faults/test_stopping.py
# These start a process for each command, as a user does. To keep `test` short, `integration` runs them and REST.
JOURNEYS := tests/services/test_cli.py tests/services/test_dev.py tests/services/test_docs.py
# The same goes for the fault tests of workflows, packs, slices, streams, ordered jobs and the database.
LATER := $(addprefix tests/faults/test_,fulfilment.py step_timeouts.py packs.py slices.py stream_faults.py turns.py database_faults.py)
test: quick
	$(BIN)/pytest --processes $(ORDINARY)
	$(BIN)/pytest --numprocesses 4 tests/faults $(addprefix --ignore ,$(BUSY) $(LATER))
	$(BIN)/pytest $(BUSY)

lint: .venv/.dev luacheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	luacheck --quiet core

# The first writes gigabytes, which would hold up the Redis of any test beside it. The others time their calls' arrival.
ALONE := $(addprefix tests/integration/test_,stores.py reviews.py released_examples.py::test_the_reviews_app)
# Needs git with the history, a package index, apt for programs that are missing, and micromamba, mamba or conda for the S3 server,
# geckodriver and kustomize. The tests make network namespaces, which takes root or unprivileged user namespaces.
integration: .venv/django6/.installed .venv/cog/.installed .venv/typescript/.installed .venv/geckodriver/bin/geckodriver
integration: programs .venv/.integration .venv/bentoml/bin/bentoml .venv/seaweedfs/bin/weed .venv/kustomize/bin/kustomize redis
	$(BIN)/pytest $(PARALLEL) -m '$(REST)' $(addprefix --ignore ,tests/faults $(JOURNEYS))
	$(BIN)/pytest --numprocesses 4 $(LATER)
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(JOURNEYS)
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m 'integration and not slow' $(addprefix --deselect ,$(ALONE))
	$(BIN)/pytest -m integration $(ALONE)

slow: .venv/.postgres .venv/released/bin/jobseal redis postgres
	$(BIN)/pytest -m slow

# A smaller run, beside plain Celery: make chaos ARGS="--jobs 20000 --faults 120 --systems jobseal celery celery-late-acks"
chaos: .venv/.postgres redis postgres
	$(BIN)/python -m tests.chaos $(ARGS)

# A worker is killed just after a charge, on jobseal, DBOS, Temporal and Celery. Needs micromamba, mamba or conda.
peers: .venv/.peers .venv/temporal/bin/temporal redis postgres
	PATH="$(CURDIR)/.venv/temporal/bin:$$PATH" $(BIN)/python -m tests.chaos.peers $(ARGS)

.venv/.peers: .venv/.runtime
	$(PIP) --editable '.[peers]'
	@touch $@

.venv/.postgres: .venv/.dev
	$(PIP) --editable '.[postgres]'
	@touch $@

# Any rows, by name: make bench ARGS="drain http --rounds 5"
bench: .venv/.bench redis postgres
	$(BIN)/python -m benchmarks --default quick $(ARGS)

soak: .venv/.bench redis postgres
	$(BIN)/python -m benchmarks --default long $(ARGS)

.venv/.bench: .venv/.runtime
	$(PIP) --editable '.[bench,postgres]'
	@touch $@

# Chat tools and an agent on a real local model. Needs micromamba, mamba or conda, Hugging Face's hub, and about 6 GB of disk.
MODEL ?= SmolLM2-1.7B-Instruct
model: .venv/.dev .venv/llama/bin/llama-server .venv/$(MODEL).gguf redis
	$(BIN)/python -m tests.model .venv/llama/bin/llama-server .venv/$(MODEL).gguf $(ARGS)

# A packed tool on a real embedding model. Needs Hugging Face's hub.
embeddings: .venv/.embeddings redis
	$(BIN)/python examples/embeddings_run.py $(ARGS)

.venv/.embeddings: .venv/.runtime
	$(PIP) --editable '.[embeddings]'
	@touch $@

redis: .venv/.runtime
	@$(BIN)/python -m jobseal_cli.local.redis_program >/dev/null

# Each is PROGRAM:PACKAGE. Recommended packages are left out, since Docker's daemon is among them.
PROGRAMS := ffmpeg:ffmpeg docker-compose:docker-compose ip:iproute2 nsenter:util-linux openssl:openssl chromium:chromium
PROGRAMS += setpriv:util-linux node:nodejs npm:npm firefox-esr:firefox-esr
SUDO = $$([ "$$(id -u)" = 0 ] || echo sudo)
programs: .venv/promtool/promtool postgres
	@missing=$$(for each in $(PROGRAMS); do command -v $${each%:*} >/dev/null || echo $${each#*:}; done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -qq && \
		$(SUDO) apt-get install -y -qq --no-install-recommends $$missing >/dev/null; }

luacheck:
	@command -v luacheck >/dev/null || { $(SUDO) apt-get update -qq && \
		$(SUDO) apt-get install -y -qq --no-install-recommends lua-check >/dev/null; }

# The tests start their own server, so the package is told to make none. Debian keeps its programs out of PATH.
postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || { $(SUDO) apt-get update -qq && \
		$(SUDO) apt-get install -y -qq --no-install-recommends postgresql-common >/dev/null && \
		$(SUDO) sed -i 's/^#* *create_main_cluster.*/create_main_cluster = false/' /etc/postgresql-common/createcluster.conf && \
		$(SUDO) apt-get install -y -qq --no-install-recommends postgresql >/dev/null; }

# Unpacked and not installed, since the package that has promtool may also start a Prometheus server.
.venv/promtool/promtool: | $(BIN)/pip
	@mkdir -p $(@D)
	@cd $(@D) && if found=$$(command -v promtool); then ln -sf "$$found" promtool; else \
		$(SUDO) apt-get update -qq && \
		apt-get download -qq $$(apt-cache show promtool 2>/dev/null | grep -q . && echo promtool || echo prometheus) && \
		dpkg-deb --fsys-tarfile *.deb | tar -x --strip-components 3 ./usr/bin/promtool && rm *.deb; fi

# BentoML and Cog have environments of their own, since they pin libraries that jobseal uses too.
.venv/bentoml/bin/bentoml: | $(BIN)/pip
	$(BIN)/python -m venv .venv/bentoml
	.venv/bentoml/bin/pip install --quiet --disable-pip-version-check --no-compile bentoml==1.4.40

# Release 0.1, which a test upgrades.
.venv/released/bin/jobseal: | $(BIN)/pip
	$(BIN)/python -m venv .venv/released
	git archive --output .venv/released/source.tar.gz --prefix jobseal/ 65e17be
	.venv/released/bin/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt \
		.venv/released/source.tar.gz

.venv/cog/.installed: | $(BIN)/pip
	$(BIN)/python -m venv .venv/cog
	.venv/cog/bin/pip install --quiet --disable-pip-version-check --no-compile cog==0.23.1
	@touch $@

.venv/typescript/.installed: $(wildcard tests/integration/typescript/*) | $(BIN)/pip programs
	mkdir -p $(@D) && cp $^ $(@D)
	npm ci --prefix $(@D) --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))) micromamba)
.venv/seaweedfs/bin/weed: | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/seaweedfs" --override-channels --channel conda-forge seaweedfs

.venv/temporal/bin/temporal: | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/temporal" --override-channels --channel conda-forge temporalio-cli=1.7.0

.venv/kustomize/bin/kustomize: | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/kustomize" --override-channels --channel conda-forge kustomize

.venv/geckodriver/bin/geckodriver: | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/geckodriver" --override-channels --channel conda-forge geckodriver

# Django 6 needs Python 3.12. The other versions are those of the main environment.
.venv/django6/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge python=3.12 pip
	grep -iv '^django==' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint $(@D)/constraints.txt \
		--editable '.[postgres]' django==6.1.4
	@touch $@

.venv/llama/bin/llama-server: | $(BIN)/pip
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/llama" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

.venv/%.gguf: | $(BIN)/pip
	$(BIN)/python -m venv .venv/gguf
	.venv/gguf/bin/pip install --quiet --disable-pip-version-check gguf==0.19.0 huggingface-hub
	.venv/gguf/bin/python tests/model/convert.py HuggingFaceTB/$* $@

.venv/.integration: .venv/.dev
	$(PIP) --editable '.[integration]'
	@touch $@

.venv/.dev: .venv/.runtime
	$(PIP) --editable '.[dev]'
	@touch $@

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

# Debian and Ubuntu ship Python without what `venv` needs.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jobseal needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq \
			"$$($(PYTHON) -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"; }
	$(PYTHON) -m venv .venv
