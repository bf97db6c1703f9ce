# `make demo` and `make test` set up all that they need in .venv, without root.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# A CoNLL-U file of real text, for `make bench` and, optionally, `make test`.
TREEBANK ?= $(LAYEROPS_TREEBANK)

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export LAYEROPS_TREEBANK := $(if $(TREEBANK),$(abspath $(TREEBANK)))

# What pyproject.toml lists under the given keys, one requirement a line.
requirements = $(BIN)/python -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))$(1), sep='\n')"

SOURCES := $(shell find CMakeLists.txt cmake include runtime ops kernels bindings -name __pycache__ -prune -o -print)
C_FILES := $(shell find include runtime ops kernels bindings tests examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

.PHONY: demo test test-c test-sanitized test-neon test-python lint format generate bench clean
.PHONY: fetch-gpu test-gpu bench-gpu
.NOTPARALLEL:

# The demo is on the CPU, and nvcc would double its time.
demo: .venv/has-build-tools
	$(call install,OFF)
	rm -f .venv/has-layerops
	python -m layerops compare

test: test-c test-sanitized test-neon test-python

# ---- The environment ----

.venv/has-build-tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(call requirements,['build-system']['requires']) > $@.txt
	$(call requirements,['dependency-groups']['build']) >> $@.txt
	$(PIP) -r $@.txt
	touch $@

.venv/has-group-%: .venv/has-build-tools
	$(call requirements,['dependency-groups']['$*']) > $@.txt
	$(PIP) -r $@.txt
	touch $@

# $(call install,WITH_CUDA)
install = @echo "Building layerops and installing spaCy: a few minutes at most." && \
	$(PIP) --no-build-isolation --config-settings=build-dir=build/wheel \
	--config-settings=cmake.define.LAYEROPS_CUDA=$(1) '.[spacy]'

.venv/has-layerops: .venv/has-build-tools $(SOURCES)
	$(call install,ON)
	touch $@

# ---- Tests ----

# $(call configure,FOLDER,OPTIONS) and $(call ctest,FOLDER,OPTIONS)
configure = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python \
	-DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(CI),ON,OFF) $(2)
ctest = $(call configure,$(1),$(2)) && cmake --build build/$(1) -j $(JOBS) -- --quiet && \
	ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure --no-tests=error

test-c: .venv/has-build-tools
	$(call ctest,release,-DCMAKE_CUDA_ARCHITECTURES=75)

SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
test-sanitized: .venv/has-build-tools
	$(call ctest,sanitized,-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(SANITIZE)' \
		-DCMAKE_CXX_FLAGS='$(SANITIZE)' -DLAYEROPS_CUDA=OFF -DLAYEROPS_TRIALS=36)

ifneq ($(and $(shell command -v aarch64-linux-gnu-gcc),$(shell command -v qemu-aarch64)),)
test-neon: build/arm-packages/scipy_openblas32
	$(call ctest,neon,--toolchain cmake/aarch64.cmake -DLAYEROPS_TRIALS=24 \
		-DOPENBLAS_LIBRARY=$(abspath $<)/lib/libscipy_openblas.so)
else
test-neon:
	@echo "Skipping NEON: it needs aarch64-linux-gnu-gcc and qemu-aarch64." && test -z "$(CI)"
endif

build/arm-packages/scipy_openblas32: .venv/has-build-tools
	$(PIP) --upgrade --target $(@D) --platform manylinux_2_28_aarch64 --only-binary :all: \
		$$(grep scipy-openblas32 $<.txt)

test-python: test-c .venv/has-layerops .venv/has-group-test
	LAYEROPS_EMULATOR=$(CURDIR)/build/release/tests/cuda/libemulated_module.so python -m pytest

# After this, the GPU targets need no network.
fetch-gpu: .venv/has-layerops .venv/has-group-test .venv/has-group-bench .venv/has-group-gpu

test-gpu: fetch-gpu
	$(call configure,gpu,-DLAYEROPS_TEST_GPU=ON)
	cmake --build build/gpu -j $(JOBS) -- --quiet
	ctest --test-dir build/gpu -j $(JOBS) -L gpu --output-on-failure --no-tests=error
	python -m pytest -m gpu

# ---- Upkeep ----

lint: .venv/has-layerops .venv/has-group-test .venv/has-group-lint
	clang-format --dry-run --Werror $(C_FILES)
	ruff format --check
	ruff check
	mypy
	python tools/generate.py --check
	$(call configure,lint,-DLAYEROPS_PYTHON=ON -DLAYEROPS_UNITY=OFF -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
	cmake --build build/lint -j $(JOBS) --target _core -- --quiet
	python tools/tidy.py build/lint

format: .venv/has-group-lint
	clang-format -i $(C_FILES)
	ruff check --select I --fix
	ruff format

generate: .venv/has-layerops .venv/has-group-lint
	python tools/generate.py

# These two variables hold older OpenBLAS builds, and so the peers, to slower kernels.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python
bench: .venv/has-layerops .venv/has-group-bench
	$(if $(TREEBANK),,$(error Name a CoNLL-U file: make bench TREEBANK=en_ewt-ud-dev.conllu))
	$(BENCH) bench/overhead.py
	$(BENCH) bench/layers.py
	$(BENCH) bench/products.py
	$(BENCH) bench/annotating.py $(TREEBANK)
	$(BENCH) bench/training.py $(TREEBANK)
	PYTHONPATH=examples $(BENCH) bench/pytorch.py $(TREEBANK)

bench-gpu: fetch-gpu
	$(BENCH) bench/gpu.py

clean:
	rm -rf build .venv
