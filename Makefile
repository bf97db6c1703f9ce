# `make demo` and `make test` set up all that they need in .venv, without root.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# A CoNLL-U file of real text, for `make bench` and, optionally, `make test`.
TREEBANK ?= $(LAYEROPS_TREEBANK)
# The oldest, whose PTX runs on any card. To measure a GPU, name its own.
CUDA_ARCHITECTURES ?= 75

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
.PHONY: test-fuzz test-races test-system test-wheel test-large fetch-gpu test-gpu bench-gpu
.NOTPARALLEL:

# The demo is on the CPU, and nvcc would double its time.
demo: .venv/has-build-tools
	$(call install,LAYEROPS_CUDA=OFF)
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

# $(call install,CMAKE_SETTING...)
install = @echo "Building layerops and installing spaCy: a few minutes at most." && \
	$(PIP) --no-build-isolation --config-settings=build-dir=build/wheel \
	$(1:%=--config-settings=cmake.define.%) '.[spacy]'

.venv/has-layerops: .venv/has-build-tools $(SOURCES)
	$(call install,LAYEROPS_CUDA=ON CMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES))
	touch $@

# ---- Tests ----

# $(call configure,FOLDER,OPTIONS) and $(call ctest,FOLDER,OPTIONS)
configure = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python \
	-DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(CI),ON,OFF) $(2)
ctest = $(call configure,$(1),$(2)) && cmake --build build/$(1) -j $(JOBS) -- --quiet && \
	ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure --no-tests=error

# The emulator is built here, and the real CUDA module with the Python package.
test-c: .venv/has-group-mpi
	$(call ctest,release,-DLAYEROPS_CUDA=OFF -DCMAKE_REQUIRE_FIND_PACKAGE_MPI=ON -DLAYEROPS_TRIALS=72)

SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
test-sanitized: .venv/has-build-tools
	$(call ctest,sanitized,-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(SANITIZE)' \
		-DCMAKE_CXX_FLAGS='$(SANITIZE)' -DLAYEROPS_CUDA=OFF -DLAYEROPS_MPI=OFF -DLAYEROPS_TRIALS=24)

ifneq ($(and $(shell command -v aarch64-linux-gnu-gcc),$(shell command -v qemu-aarch64)),)
test-neon: build/arm-packages/scipy_openblas32
	$(call ctest,neon,--toolchain cmake/aarch64.cmake -DLAYEROPS_TRIALS=12 \
		-DOPENBLAS_LIBRARY=$(abspath $<)/lib/libscipy_openblas.so)
else
test-neon:
	@echo "Skipping NEON: it needs aarch64-linux-gnu-gcc and qemu-aarch64." && test -z "$(CI)"
endif

build/arm-packages/scipy_openblas32: .venv/has-build-tools
	$(PIP) --upgrade --target $(@D) --platform manylinux_2_28_aarch64 --only-binary :all: \
		$$(grep scipy-openblas32 $<.txt)

test-python: test-c .venv/has-layerops .venv/has-group-test
	LAYEROPS_EMULATOR=$(CURDIR)/build/release/tests/cuda/libemulated_module.so \
		OMP_WAIT_POLICY=passive python -m pytest -n $(JOBS) --maxprocesses 4 --dist worksteal

# ---- Tests that `make test` leaves out, as they need more than a newcomer has ----

# Clang, with its libFuzzer.
QUICKLY := -DCMAKE_BUILD_TYPE=None -DLAYEROPS_BASELINE_ONLY=ON -DLAYEROPS_CUDA=OFF -DLAYEROPS_MPI=OFF \
	-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
test-fuzz: .venv/has-build-tools
	$(call configure,fuzz,$(QUICKLY) -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link')
	cmake --build build/fuzz -j $(JOBS) --target fuzz_calls fuzz_declarations -- --quiet
	setarch -R ctest --test-dir build/fuzz -j $(JOBS) -R fuzz --output-on-failure --no-tests=error

# Older sanitizers cannot cope with the address randomisation of newer kernels.
test-races: .venv/has-build-tools
	$(call configure,races,$(QUICKLY) -DCMAKE_C_FLAGS='-O1 -g1 -fsanitize=thread' -DLAYEROPS_TRIALS=12)
	cmake --build build/races -j $(JOBS) -- --quiet
	setarch -R ctest --test-dir build/races -j $(JOBS) -R 'threads|conformance' --output-on-failure --no-tests=error

# Clang, and the system's CMake, OpenBLAS and DLPack: no Python. Then a project outside uses what it installs.
test-system: PATH := $(subst $(BIN):,,$(PATH))
test-system:
	cmake -S . -B build/system --log-level=WARNING -DCMAKE_C_COMPILER=clang -DLAYEROPS_TRIALS=24 \
		-DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES) -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
	cmake --build build/system -j $(JOBS) -- --quiet
	ctest --test-dir build/system -j $(JOBS) --output-on-failure --no-tests=error
	cmake --install build/system --prefix build/installed
	cmake -S tests/outside -B build/outside -DCMAKE_PREFIX_PATH=$(CURDIR)/build/installed
	cmake --build build/outside -j $(JOBS) -- --quiet
	ctest --test-dir build/outside --output-on-failure --no-tests=error

# The wheel is built from the source distribution, so this tries both.
dist: .venv/has-group-dist $(SOURCES)
	rm -rf dist build/dist
	python -m build --outdir build/dist
	auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

test-wheel: dist
	elsewhere=$$(mktemp -d) && trap 'rm -rf $$elsewhere' EXIT && cd $$elsewhere && $(PYTHON) -m venv . && \
		bin/pip install --quiet "$$(ls $(CURDIR)/dist/*.whl)[spacy]" && \
		bin/python -m layerops info && bin/python -m layerops compare

test-large: .venv/has-layerops .venv/has-group-test
	python -m pytest -m large

# ---- On a GPU ----

# After this, the GPU targets need no network.
fetch-gpu: .venv/has-layerops .venv/has-group-mpi .venv/has-group-test .venv/has-group-bench .venv/has-group-gpu

test-gpu: fetch-gpu
	$(call configure,gpu,-DLAYEROPS_TEST_GPU=ON -DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES))
	cmake --build build/gpu -j $(JOBS) -- --quiet
	ctest --test-dir build/gpu -j $(JOBS) -L gpu --output-on-failure --no-tests=error
	python -m pytest -m gpu

# ---- Upkeep ----

lint: .venv/has-layerops .venv/has-group-mpi .venv/has-group-test .venv/has-group-lint
	clang-format --dry-run --Werror $(C_FILES)
	ruff format --check
	ruff check
	mypy
	python tools/generate.py --check
	$(call configure,lint,-DLAYEROPS_PYTHON=ON -DLAYEROPS_UNITY=OFF -DLAYEROPS_CUDA=OFF -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
	python tools/tidy.py build/lint

format: .venv/has-group-lint
	clang-format -i $(C_FILES)
	ruff check --select I --fix
	ruff format

generate: .venv/has-layerops .venv/has-group-lint
	python tools/generate.py

# These two variables hold older OpenBLAS builds, and so the peers, to slower kernels.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python
bench: .venv/has-layerops .venv/has-group-mpi .venv/has-group-bench
	$(if $(TREEBANK),,$(error Name a CoNLL-U file: make bench TREEBANK=en_ewt-ud-dev.conllu))
	$(BENCH) bench/overhead.py
	$(BENCH) bench/layers.py
	$(BENCH) bench/products.py
	$(BENCH) bench/annotating.py $(TREEBANK)
	$(BENCH) bench/training.py $(TREEBANK)
	PYTHONPATH=examples $(BENCH) bench/pytorch.py $(TREEBANK)
	$(BENCH) bench/cholesky.py
	$(BENCH) bench/distances.py
	$(BENCH) bench/low_rank.py
	$(BENCH) bench/scratch.py
	python bench/chart.py docs/speedups.svg

bench-gpu: fetch-gpu
	$(BENCH) bench/gpu.py

clean:
	rm -rf build dist .venv
