PYTHON ?= python3

.PHONY: demo test lint docs bench device

demo: .venv/installed
	.venv/bin/python -m jaxreg

test: .venv-dev/installed
	.venv-dev/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv-dev/installed
	.venv-dev/bin/ruff check
	.venv-dev/bin/ruff format --check
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

docs: .venv-dev/installed
	.venv-dev/bin/mkdocs build --strict

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(ARGS)

device: .venv-dev/installed
	.venv-dev/bin/pip install -q -e '.[bench$(EXTRA:%=,%)]'
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(MAKE) test
	.venv-dev/bin/python benchmarks/run.py $(ARGS)
	.venv-dev/bin/python benchmarks/scale.py

# .venv holds the package alone, and .venv-NAME adds the extra NAME.
.venv/installed .venv-dev/installed .venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e '.$(patsubst .venv-%,[%],$(filter .venv-%,$(@D)))'
	touch $@
