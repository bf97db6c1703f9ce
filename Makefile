# CONTRIBUTING.md describes the targets. They set up all that they need in .venv, without root.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# A CoNLL-U file of real text, for `make bench` and, optionally, the tests.
TREEBANK ?= $(LAYEROPS_TREEBANK)

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export LAYEROPS_TREEBANK := $(if $(TREEBANK),$(abspath $(TREEBANK)))

FOLDERS := include base ops kernels runtime bindings tools
SOURCES := $(shell find CMakeLists.txt cmake $(FOLDERS) -name __pycache__ -prune -o -print)
C_FILES := $(shell find $(FOLDERS) tests examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

.PHONY: demo check test test-all test-c test-python test-sanitized test-fuzz test-races test-neon
.PHONY: test-oldest test-newest test-system test-coverage test-wheel test-large gpu-kit test-gpu bench-gpu rehearse-gpu
.PHONY: lint format generate bench clean
.NOTPARALLEL:

demo: .venv/has-layerops
	python -m layerops compare

test: test-c test-python
	@test -f $(EMULATOR) || echo "The CUDA kernels were not tested: their emulator needs CUDA's headers and x86-64."

test-all: test lint test-coverage test-sanitized test-fuzz test-races test-neon test-system test-wheel \
	test-oldest test-newest test-large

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
ctest = ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure --no-tests=error $(2)

NATIVE := LAYEROPS_ISA=native LAYEROPS_UNITY=OFF LAYEROPS_CUDA=OFF LAYEROPS_PYTHON=ON LAYEROPS_TESTS=ON \
	LAYEROPS_MPI=ON LAYEROPS_TRIALS=72 CMAKE_EXPORT_COMPILE_COMMANDS=ON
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

test-c: build/native/build.ninja
	$(call build,native)
	$(call ctest,native)

PYTEST := pytest -n $(JOBS) --maxprocesses 4 --dist worksteal
test-python: .venv/has-layerops .venv/has-group-test
	$(call build,native)
	LAYEROPS_EMULATOR=$(EMULATOR) OMP_WAIT_POLICY=passive python -m $(PYTEST)

# ---- Other builds. With SLICE=1, as in CI, each takes fewer instruction sets and trials ----

# $(call slice,IN_A_SLICE,IN_FULL)
slice = $(if $(SLICE),$(1),$(2))
ONLY_CPU := -DLAYEROPS_CUDA=OFF -DLAYEROPS_MPI=OFF -DLAYEROPS_EMULATOR=OFF
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# Older sanitizers cannot cope with the address randomisation of newer kernels.
UNRANDOMISED := setarch -R

test-sanitized: .venv/has-build-tools
	$(call configure,sanitized,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(SANITIZE)' \
		-DCMAKE_CXX_FLAGS='$(SANITIZE)' -DLAYEROPS_ISA=$(call slice,native,all) \
		-DLAYEROPS_EMULATOR=$(call slice,OFF,ON) -DLAYEROPS_TRIALS=24)
	$(call build,sanitized)
	$(call ctest,sanitized)

# Clang's UBSan knows faults that GCC's does not, so conformance runs here too.
test-fuzz: .venv/has-build-tools
	$(call configure,fuzz,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DLAYEROPS_ISA=baseline -DCMAKE_C_COMPILER=clang \
		-DCMAKE_C_FLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' -DLAYEROPS_TRIALS=4)
	$(call build,fuzz,fuzz_calls fuzz_declarations conformance)
	$(UNRANDOMISED) $(call ctest,fuzz,-R 'fuzz|$(call slice,oracle,conformance)')

test-races: .venv/has-build-tools
	$(call configure,races,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DLAYEROPS_ISA=native \
		-DCMAKE_C_FLAGS='-O1 -g1 -fsanitize=thread' -DLAYEROPS_TRIALS=12)
	$(call build,races,threads_test conformance)
	$(UNRANDOMISED) $(call ctest,races,-R 'threads|conformance')

# It needs aarch64-linux-gnu-gcc and qemu-aarch64.
test-neon: build/arm-packages/scipy_openblas32
	$(call configure,neon,--toolchain cmake/aarch64.cmake -DLAYEROPS_TRIALS=12 \
		-DOPENBLAS_LIBRARY=$(abspath $<)/lib/libscipy_openblas.so)
	$(call build,neon)
	$(call ctest,neon)

build/arm-packages/scipy_openblas32: .venv/has-build-tools
	$(PIP) --upgrade --target $(@D) --platform manylinux_2_28_aarch64 --only-binary :all: \
		$$(grep scipy-openblas32 $<.txt)

# Clang, and the system's CMake, OpenBLAS and DLPack: no Python. Then a project outside uses what it installs.
test-system: PATH := $(subst $(BIN):,,$(PATH))
# On a CPU newer than itself, OpenBLAS takes its oldest kernels, whose bits depend on alignment.
test-system: export OPENBLAS_CORETYPE := Haswell
test-system:
	cmake -S . -B build/system --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
		-DLAYEROPS_TRIALS=24 -DLAYEROPS_EMULATOR=OFF -DLAYEROPS_ISA='$(call slice,baseline;avx2,all)' \
		-DLAYEROPS_CUDA=$(call slice,OFF,ON) -DCMAKE_CUDA_ARCHITECTURES=80-real
	$(call build,system)
	$(call ctest,system)
	cmake --install build/system --prefix build/installed
	cmake -S tests/outside -B build/outside -DCMAKE_PREFIX_PATH=$(CURDIR)/build/installed
	$(call build,outside)
	$(call ctest,outside)

# Fails unless every line of the CPU kernels runs. GCC's own fork would forget the handlers' lines.
test-coverage: .venv/has-build-tools
	$(call configure,coverage,$(ONLY_CPU) -DCMAKE_BUILD_TYPE=None -DLAYEROPS_TRIALS=72 \
		-DCMAKE_C_FLAGS='-O1 --coverage -fno-builtin-fork')
	$(call build,coverage)
	find build/coverage -name '*.gcda' -delete
	$(call ctest,coverage)
	python tools/check_coverage.py build/coverage

# ---- Packages ----

# $(call conda,PACKAGES) makes an environment in the target's folder.
conda = rm -rf $(@D) && micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) -c conda-forge $(1)
conda_platform = linux-$(subst x86_64,64,$(1))

# conda-forge's compilers link against glibc 2.28, whatever this machine has. Left as they come, they
# would also make every library search their own folder.
build/compilers/%/is-ready:
	$(call conda,gxx_impl_$(call conda_platform,$*)=14 sysroot_$(call conda_platform,$*)=2.28)
	sed -i 's/%{!static:-rpath [^}]*}//' $(@D)/lib/gcc/*/*/specs
	touch $@

# The wheels are built from the source distribution, so this tries both.
MACHINES := x86_64 $(call slice,,aarch64)
dist: .venv/has-group-dist $(SOURCES) $(MACHINES:%=build/compilers/%/is-ready) build/arm-packages/scipy_openblas32
	rm -rf dist
	python -m build --sdist
	for machine in $(MACHINES); do tools/build_wheel.sh $$machine \
		$(call slice,-Ccmake.define.LAYEROPS_ISA=native -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=90-real) || exit; done

# Only this build has the real CUDA module, so its list of ops and its machine code are checked here.
test-wheel: dist .venv/has-group-machine-code $(MACHINES:%=build/old-glibc/%/is-ready)
	elsewhere=$$(mktemp -d) && trap 'rm -rf $$elsewhere' EXIT && cd $$elsewhere && $(PYTHON) -m venv . && \
		bin/pip install --quiet "$$(ls $(CURDIR)/dist/*x86_64.whl)[spacy]" && bin/python -m layerops compare && \
		bin/python -m layerops info | tee info && if command -v nvcc; then \
		! grep float32 info | grep -v 'cpu cuda' && \
		python $(CURDIR)/tests/cuda/check_machine_code.py lib/*/site-packages/layerops/lib/liblayerops_cuda.so; fi
	for machine in $(MACHINES); do tests/wheel/on_old_glibc.sh $$machine || exit; done

build/old-glibc/%/is-ready:
	$(call conda,--platform $(call conda_platform,$*) python=3.11)
	touch $@

# ---- The wheel at both ends of the versions that we claim ----

# The models that .venv has, and the wheel, go into the environment of the first prerequisite.
# $(call test_in,TESTS)
define test_in
	$(<D)/bin/python -m pip install --quiet --force-reinstall --no-deps dist/*x86_64.whl
	find $(call site_packages,$(BIN)) -maxdepth 1 -name 'spacy-models.pth' -exec cp {} $(call site_packages,$(<D)/bin) \;
	OMP_WAIT_POLICY=passive $(<D)/bin/python -m $(PYTEST) -m 'not gpu and not large and not emulated' $(1:%=tests/python/test_%.py)
endef
site_packages = "$$($(1)/python -c 'import site; print(site.getsitepackages()[0])')"

# PyPI's PyTorch brings 3 GB of CUDA, and conda-forge's none.
build/oldest/is-ready: .venv/has-build-tools
	$(call conda,python=3.11 pip numpy=1.25 'pytorch=2.8.0=cpu_generic*')
	$(@D)/bin/python -m pip install --quiet --group oldest --group test --group mpi
	touch $@

build/newest/is-ready: .venv/has-build-tools
	$(call conda,python=3.15 pip)
	$(@D)/bin/python -m pip install --quiet spacy --group test-without-torch --group mpi
	touch $@

test-oldest: build/oldest/is-ready dist
	$(call test_in,$(call slice,torch* binding sklearn spacy_results spacy_training,))

test-newest: build/newest/is-ready dist
	$(if $(SLICE),,$(<D)/bin/python -m pip install --quiet --group test)
	$(call test_in,$(call slice,cases package sklearn spacy_results,))

test-large: .venv/has-layerops .venv/has-group-test
	python -m pytest -m large

# ---- On a GPU: after `make gpu-kit`, these need no network and no .venv ----

test-gpu bench-gpu: PATH := $(subst $(BIN):,,$(PATH))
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
	$(call configure,lint,$(NATIVE:%=-D%) -DLAYEROPS_ISA=all)
	$(call build,lint,frames)
	python tools/tidy.py build/lint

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
	$(BENCH) bench/training.py $(TREEBANK)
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
