PREFIX := $(CURDIR)/.conda
CONDA ?= $(firstword $(shell command -v micromamba mamba conda))
BIN := $(PREFIX)/bin
ACTIVE := "$(CONDA)" run --prefix "$(PREFIX)"
CXX_FILES := $(shell find plugins tests benchmarks -name '*.cpp' -o -name '*.h')
NATIVE_INPUTS := $(shell find plugins compact -type f) CMakeLists.txt pyproject.toml setup.py \
                 python/calograin/simulation/steering.py

.PHONY: demo test env lint bench wheel newest-geant4

demo: env
	"$(BIN)/calograin" run siw-quick -o runs/siw-quick

test: env
	"$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: env
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)

newest-geant4: env
	CONDA="$(CONDA)" .ci/geant4

wheel: env
	$(ACTIVE) python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist .

bench: env
	"$(BIN)/python" benchmarks/commands.py
	"$(BIN)/python" benchmarks/workflow.py
	$(ACTIVE) python benchmarks/simulation.py
	"$(BIN)/python" benchmarks/merging.py
	"$(BIN)/python" benchmarks/estimators.py
	"$(BIN)/python" benchmarks/estimators.py --memory
	"$(BIN)/python" benchmarks/task_estimators.py
	$(ACTIVE) cmake -S benchmarks/inference -B build/overhead -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_PREFIX_PATH="$(CURDIR)/python/calograin/native" > /dev/null
	$(ACTIVE) cmake --build build/overhead > /dev/null
	build/overhead/overhead "$$("$(BIN)/calograin" path siw-baseline)"

env: .conda/.built

.conda/.created: environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: they provide DD4hep."; exit 1; }
	rm -rf .conda
	"$(CONDA)" env create --yes --quiet --prefix "$(PREFIX)" --file environment.yml
	touch $@

# The compilers and stock ddsim need the environment to be active. calograin does not.
.conda/.built: .conda/.created $(NATIVE_INPUTS)
	$(ACTIVE) python -m pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@
