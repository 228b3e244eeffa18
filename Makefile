# Every target sets up .venv from uv.lock first. uv replaces one of an older Python, as .python-version says.
PYTHON ?= python3
BIN := .venv/bin
SYNC := $(BIN)/uv sync --quiet --frozen --inexact

.PHONY: setup report hand-in lab test refresh replicate lint test-browser test-install bench animation

$(BIN)/uv:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet uv

setup: $(BIN)/uv
	$(SYNC)

# AUTHOR is passed in the environment, so that neither make nor the shell interprets it.
unexport AUTHOR
report hand-in: export HW_AUTHOR = $(value AUTHOR)
REPORT = $(BIN)/hw-report $(if $(value AUTHOR),--author="$$HW_AUTHOR")
NOTEBOOK = $(or $(wildcard notebooks/hw$(SHEET)_*.ipynb notebooks/hw0$(SHEET)_*.ipynb),$(error \
	SHEET must name a sheet in notebooks/, as in SHEET=09))
# These are set on the command line only, not by the environment. In INCLUDE, write a space as "\ ".
OUTPUT =
INCLUDE =
INCLUDE_OPTIONS = $(subst <space>,\ ,$(addprefix --include ,$(subst \ ,<space>,$(INCLUDE))))

report: setup
	$(REPORT) $(if $(SHEET),$(NOTEBOOK)) -o "$(or $(OUTPUT),report.pdf)"

# The PDF of one sheet, and a zip that rebuilds it. FULL=1 keeps the appendix.
hand-in: setup
	$(REPORT) $(NOTEBOOK) $(if $(filter-out 0,$(FULL)),,--short) --zip $(INCLUDE_OPTIONS) \
		-o "$(or $(OUTPUT),hw$(SHEET).pdf)"

lab: setup
	PATH="$$PWD/$(BIN):$$PATH" $(BIN)/jupyter lab

# The cells of a notebook share a kernel, so each file stays in one worker.
test: setup
	$(BIN)/pytest --nbval --numprocesses logical --maxprocesses 8 --dist loadfile

refresh: setup
	$(BIN)/hw-report --refresh

replicate: setup
	$(BIN)/python tools/replicate.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-browser: $(BIN)/uv
	$(SYNC) --group browser
	$(BIN)/pytest -m browser

test-install: setup
	$(BIN)/pytest -m install

# OTHER=/path/to/checkout adds a comparison with that checkout.
bench: $(BIN)/uv
	$(SYNC) --group bench --group browser
	$(BIN)/python benchmarks/startup.py $(OTHER)
	$(BIN)/python benchmarks/throughput.py $(OTHER)
	$(BIN)/python benchmarks/notebooks.py $(OTHER)
	$(BIN)/python benchmarks/learning.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/explorers.py $(OTHER)

animation: setup
	$(BIN)/python tools/animation.py
