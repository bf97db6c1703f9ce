# CONTRIBUTING.md describes the targets. They set up all that they need in .venv, without root.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# A CoNLL-U file of real text, for `make bench` and, optionally, the tests.
TREEBANK ?= $(LAYEROPS_TREEBANK)
# Two for `make bench` to train and to evaluate on. By default, they are that treebank's.
SPLITS ?= $(subst -dev.conllu,-train.conllu,$(TREEBANK)) $(subst -train.conllu,-dev.conllu,$(TREEBANK))

# The folder of en_core_web_sm, if that Python has it. `make demo` would not see it from .venv.
MODEL = $(shell PATH='$(OUTER_PATH)' $(PYTHON) -c "import glob, shlex, importlib.util as u; s = u.find_spec('en_core_web_sm'); \
	print(shlex.join(glob.glob(s.submodule_search_locations[0] + '/en_core_web_sm-*')[:1] if s else []))")

BIN := $(CURDIR)/.venv/bin
OUTER_PATH := $(subst $(BIN):,,$(PATH))
# Python compiles the few modules that are imported, and keeps them. pip would compile them all.
PIP := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(BIN):$(PATH)
export SLICE
export LAYEROPS_TREEBANK := $(if $(TREEBANK),$(abspath $(TREEBANK)))

FOLDERS := include base ops kernels runtime bindings tools
SOURCES := $(shell find CMakeLists.txt cmake $(FOLDERS) -name __pycache__ -prune -o -print)
C_FILES := $(shell find $(FOLDERS) tests examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

.PHONY: demo check test test-all test-c test-python test-thorough test-sanitized test-fuzz test-races test-neon
.PHONY: test-oldest test-newest test-system test-coverage test-wheel test-windows test-large gpu-kit test-gpu bench-gpu rehearse-gpu
.PHONY: lint lint-workflow format generate bench clean
.NOTPARALLEL:

demo: .venv/has-layerops
	python -m layerops compare $(MODEL)

test: test-c test-python
	@test -f $(EMULATOR) || echo "The CUDA kernels were not tested: their emulator needs CUDA's headers and x86-64."

test-all: test test-thorough lint lint-workflow test-coverage test-sanitized test-fuzz test-races test-neon test-system test-wheel \
	test-windows test-oldest test-newest test-large

# ---- The environment ----

# pip reads dependency groups from 25.1 on.
.venv/has-build-tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'], sep='\n')" > $@.txt
	$(PIP) 'pip>=25.1' -r $@.txt
	$(PIP) --group build
	touch $@

.venv/has-group-%: .venv/has-build-tools
	$(PIP) --group $*
	touch $@

# ---- The everyday build: this CPU's instruction set, file by file, for C and Python alike ----

# $(call configure,FOLDER,OPTIONS), $(call build,FOLDER,TARGETS) and $(call ctest,FOLDER,OPTIONS)
configure = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python \
	-DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(CI),ON,OFF) $(2)
build = cmake --build build/$(1) -j $(JOBS) $(2:%=--target %) -- --quiet
ctest = ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure --no-tests=error --timeout 1200 $(2)

NATIVE := LAYEROPS_ISA=native LAYEROPS_UNITY=OFF LAYEROPS_CUDA=OFF LAYEROPS_PYTHON=ON LAYEROPS_TESTS=ON \
	LAYEROPS_MPI=ON CMAKE_EXPORT_COMPILE_COMMANDS=ON
EMULATOR := $(CURDIR)/build/native/tests/cuda/libemulated_module.so

build/native/build.ninja: .venv/has-group-mpi Makefile
	$(call configure,native,$(NATIVE:%=-D%) -DCMAKE_REQUIRE_FIND_PACKAGE_MPI=ON)
	touch $@

# $(call install,FOLDER,CMAKE_SETTINGS)
install = @echo "Building layerops and installing spaCy: a few minutes at most." && \
	$(PIP) --no-build-isolation -Cbuild-dir=build/$(1) -Cbuild.targets=_core -Cbuild.targets=_native $(2:%=-Ccmake.define.%) '.[spacy]'

.venv/has-layerops: $(SOURCES) | build/native/build.ninja
	$(call install,native,$(NATIVE))
	touch $@

# make check OP=mish. OP may be a family too, and DEVICE=cuda takes the emulator.
CHECKER := $(if $(filter cuda,$(DEVICE)),cuda/conformance_emulated,c/conformance)
check: build/native/build.ninja
	$(if $(OP),,$(error Name an op or a family: make check OP=mish))
	$(call build,native,$(notdir $(CHECKER)))
	LAYEROPS_CUDA_MODULE=$(EMULATOR) build/native/tests/$(CHECKER) 24 $(OP)

TRIALS := 6
test-c: build/native/build.ninja
	$(call configure,native,-DLAYEROPS_TRIALS=$(TRIALS))
	$(call build,native)
	$(call ctest,native)

PYTEST_OPTIONS := -n $(JOBS) --maxprocesses 4 --dist worksteal
test-python test-thorough test-oldest test-newest: export OMP_WAIT_POLICY := passive
test-python: .venv/has-layerops .venv/has-group-test .venv/has-group-gpy
	$(call build,native)
	LAYEROPS_EMULATOR=$(EMULATOR) python -m pytest $(PYTEST_OPTIONS)

# What `make test` leaves out because it repeats a check, with more types, sizes or seeds.
test-thorough: .venv/has-layerops .venv/has-group-test .venv/has-group-gpy
	$(MAKE) test-c TRIALS=72
	LAYEROPS_EMULATOR=$(EMULATOR) python -m pytest $(PYTEST_OPTIONS) -m 'thorough and not gpu and not large'

# ---- Other builds. With SLICE=1, as in CI, each takes fewer instruction sets and trials ----

# $(call slice,IN_A_SLICE,IN_FULL)
slice = $(if $(SLICE),$(1),$(2))
ONLY_CPU := -DLAYEROPS_CUDA=OFF -DLAYEROPS_MPI=OFF -DLAYEROPS_EMULATOR=OFF
UNITS_IN_FULL := -DLAYEROPS_EMULATED_UNITS=$(call slice,OFF,ON)
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# Older sanitizers cannot cope with the address randomisation of newer kernels.
UNRANDOMISED := setarch -R

test-sanitized: .venv/has-build-tools
	$(call configure,sanitized,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(SANITIZE)' \
		-DCMAKE_CXX_FLAGS='$(SANITIZE)' -DLAYEROPS_ISA=$(call slice,native,all) \
		-DLAYEROPS_EMULATOR=$(call slice,OFF,ON) $(UNITS_IN_FULL) -DLAYEROPS_TRIALS=$(call slice,8,24))
	$(call build,sanitized)
	$(call ctest,sanitized)

# Clang's UBSan knows faults that GCC's does not, so conformance runs here too.
test-fuzz: .venv/has-build-tools
	$(call configure,fuzz,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DLAYEROPS_ISA=baseline -DCMAKE_C_COMPILER=clang \
		-DCMAKE_C_FLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' -DLAYEROPS_TRIALS=$(call slice,4,24))
	$(call build,fuzz,fuzz_calls fuzz_declarations conformance)
	$(UNRANDOMISED) $(call ctest,fuzz,-R 'fuzz|$(call slice,oracle,conformance)')

test-races: .venv/has-build-tools
	$(call configure,races,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None $(UNITS_IN_FULL) -DLAYEROPS_ISA=native \
		-DCMAKE_C_FLAGS='-O1 -g1 -fsanitize=thread' -DLAYEROPS_TRIALS=$(call slice,3,24))
	$(call build,races,threads_test conformance)
	$(UNRANDOMISED) $(call ctest,races,-R 'threads|conformance')

# It needs aarch64-linux-gnu-gcc and qemu-aarch64.
test-neon: build/arm-packages/scipy_openblas32
	$(call configure,neon,--toolchain cmake/aarch64.cmake -DLAYEROPS_EMULATED_UNITS=OFF -DLAYEROPS_TRIALS=$(call slice,3,24) \
		-DOPENBLAS_LIBRARY=$(abspath $<)/lib/libscipy_openblas.so)
	$(call build,neon)
	$(call ctest,neon)

build/arm-packages/scipy_openblas32: .venv/has-build-tools
	$(PIP) --upgrade --target $(@D) --platform manylinux_2_28_aarch64 --only-binary :all: \
		$$(grep scipy-openblas32 $<.txt)

# Clang, and the system's CMake, OpenBLAS and DLPack: no Python. Then a project outside uses what it installs.
test-system: PATH := $(OUTER_PATH)
# On a CPU newer than itself, OpenBLAS takes its oldest kernels, whose bits depend on alignment.
test-system: export OPENBLAS_CORETYPE := Haswell
test-system:
	cmake -S . -B build/system --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
		-DLAYEROPS_TRIALS=24 -DLAYEROPS_EMULATOR=OFF -DLAYEROPS_ISA='$(call slice,baseline;avx2,all)' \
		-DLAYEROPS_CUDA=$(call slice,OFF,ON) $(UNITS_IN_FULL) -DCMAKE_CUDA_ARCHITECTURES=80-real
	$(call build,system)
	$(call ctest,system)
	cmake --install build/system --prefix build/installed
	cmake -S tests/outside -B build/outside -DCMAKE_PREFIX_PATH=$(CURDIR)/build/installed
	$(call build,outside)
	$(call ctest,outside)

# Fails unless every line of the CPU kernels runs. GCC's own fork would forget the handlers' lines,
# and with ivopts a loop may end on a coverage counter, which other threads change.
test-coverage: .venv/has-build-tools
	$(call configure,coverage,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DLAYEROPS_TRIALS=72 \
		-DCMAKE_C_FLAGS='-O1 --coverage -fno-builtin-fork -fno-ivopts')
	$(call build,coverage)
	find build/coverage -name '*.gcda' -delete
	$(call ctest,coverage)
	python tools/check_coverage.py build/coverage

# ---- Packages ----

dist: .venv/has-group-dist $(SOURCES) $(wildcard packaging/*) build/arm-packages/scipy_openblas32 \
	build/dist-is-$(call slice,sliced,whole)
	packaging/build.sh

# A slice's wheels have the names of a release's, but run only on this CPU. So a change of SLICE outdates them.
build/dist-is-%:
	mkdir -p build
	rm -f build/dist-is-*
	touch $@

test-wheel: dist .venv/has-group-machine-code
	tests/wheel/test_wheels.sh

# It needs Wine.
test-windows: export WINEPREFIX := $(CURDIR)/build/wine/prefix
test-windows: export WINEDEBUG := -all
test-windows: dist
	mkdir -p $(WINEPREFIX)
	$(call configure,windows,--toolchain cmake/windows.cmake -DLAYEROPS_TRIALS=24 \
		-DOPENBLAS_LIBRARY=$(CURDIR)/build/systems/windows/packages/scipy_openblas32/lib/scipy_openblas.dll)
	$(call build,windows)
	$(call ctest,windows)
	tests/wheel/test_windows.sh $(PYTEST_OPTIONS) -m 'not (gpu or large or emulated or thorough or torch)'

test-oldest test-newest: dist
	tests/wheel/test_versions.sh $(@:test-%=%) $(PYTEST_OPTIONS) -m 'not gpu and not large and not emulated and not gpy $(call slice,and not thorough,)'

test-large: .venv/has-layerops .venv/has-group-test
	python -m pytest -m large

# ---- On a GPU: after `make gpu-kit`, these need no network and no .venv ----

test-gpu bench-gpu: PATH := $(OUTER_PATH)
ON_GPU = $(PYTHON) tools/on_gpu.py $(CUDA_ARCHITECTURES:%=--architectures=%) $(REPORTS:%=--reports=%) $(if $(EMULATED),--emulated)

gpu-kit: .venv/has-build-tools
	python tools/gpu_kit.py

test-gpu:
	$(ON_GPU) $(or $(STAGES),build conformance hosts sanitizer)

bench-gpu:
	$(ON_GPU) benchmark

rehearse-gpu: gpu-kit
	tools/rehearse_gpu.sh

# ---- Upkeep ----

lint: .venv/has-layerops .venv/has-group-test .venv/has-group-lint
	clang-format --dry-run --Werror $(C_FILES)
	ruff format --check
	ruff check
	mypy
	python tools/generate.py --check
	python tools/check_layers.py build/native
	$(call configure,lint,$(NATIVE:%=-D%) -DLAYEROPS_ISA=all -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON)
	$(call build,lint,frames)
	python tools/tidy.py build/lint

lint-workflow: build/actionlint/bin/actionlint
	$< .github/workflows/*.yml

build/actionlint/bin/actionlint:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/actionlint -c conda-forge actionlint

format: .venv/has-group-lint
	clang-format -i $(C_FILES)
	ruff check --select I --fix
	ruff format

generate: .venv/has-layerops .venv/has-group-lint
	python tools/generate.py

# These two variables hold older OpenBLAS builds, and so the peers, to slower kernels.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python
# Benchmarks run on the build that users get, in which a call's small functions are inlined.
bench: .venv/has-group-mpi .venv/has-group-bench
	$(if $(TREEBANK),,$(error Name a CoNLL-U file: make bench TREEBANK=en_ewt-ud-dev.conllu))
	rm -f .venv/has-layerops build/speedups.json
	$(call install,bench,LAYEROPS_CUDA=OFF)
	$(BENCH) bench/overhead.py
	$(BENCH) bench/layers.py
	$(BENCH) bench/products.py
	$(BENCH) bench/annotating.py $(TREEBANK) $(LANGUAGES)
	$(BENCH) bench/tokenizing.py $(TREEBANK)
	$(BENCH) bench/rules.py $(TREEBANK)
	$(BENCH) bench/tables.py $(TREEBANK)
	$(BENCH) bench/training.py $(SPLITS)
	PYTHONPATH=examples $(BENCH) bench/pytorch.py $(TREEBANK)
	PYTHONPATH=examples $(BENCH) bench/enabled.py
	$(BENCH) bench/cholesky.py
	$(BENCH) bench/distances.py
	$(BENCH) bench/low_rank.py
	$(BENCH) bench/pivots.py docs/pivots.svg
	$(BENCH) examples/kernel_classifier.py --compare
	$(BENCH) bench/corners.py
	$(BENCH) bench/scratch.py
	python bench/chart.py docs/speedups.svg

clean:
	rm -rf build dist gpu-kit .venv
