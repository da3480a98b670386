# The front door. CMake and Ninja do the building; tools/setup installs what is missing.
PREFIX ?= /usr/local
DEV_TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/coracle-dev
export PATH := $(DEV_TOOLS)/bin:$(DEV_TOOLS)/venv/bin:$(PATH)
# Tests mostly wait for the cluster, so more of them than cores run at once.
PYTEST = pytest --numprocesses $(shell echo $$(($$(nproc) * 2))) --maxprocesses 16 $(PYTEST_FLAGS)

.PHONY: all demo test test-clients test-ha test-rootless test-operators test-cgroup2 test-upstream lint bench install package clean

all: build/build.ninja
	ninja -C build coracle

build/build.ninja:
	tools/setup build
	cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo

build-san/build.ninja: | build/build.ninja
	cmake -B build-san -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-Og -g1' -DSANITIZE=ON

demo: all
	tools/setup run
	tools/busybox-image build/busybox.tar
	build/coracle run --offline --image build/busybox.tar -- examples/hello/run

test: all build-san/build.ninja
	tools/setup run test
	ninja -C build unit-tests
	ninja -C build-san coracle unit-tests
	ctest --test-dir build --output-on-failure --parallel $$(nproc)
	G_SLICE=always-malloc ctest --test-dir build-san --output-on-failure --parallel $$(nproc)
	$(PYTEST)
	$(PYTEST) --coracle build-san/coracle tests/api

# Published operators, from the archives in OPERATOR_IMAGES and the files in OPERATOR_MANIFESTS (docs/operators.md).
test-operators: all
	tools/setup run test
	pytest --timeout 1800 $(PYTEST_FLAGS) tests/operators

# An operator written in Go. Its libraries take minutes to compile, so CI leaves it out.
test-clients: all
	tools/setup run test
	cd tests/clients/operator && go vet . && go build -o $(CURDIR)/build/test-operator .
	$(PYTEST) tests/clients

# Three servers and three etcd members, killed and cut off in turn. It takes minutes. After `tools/setup upstream`,
# also Kubernetes' own scheduler and controllers in place of ours.
test-ha: all
	tools/setup run test
	pytest $(PYTEST_FLAGS) tests/ha

# The node tests on Debian's kernel with cgroup v2, in an emulator, where everything takes longer.
test-cgroup2: all
	tools/setup run test vm
	tools/in-vm pytest --patience 10 --timeout 1200 -o testpaths=tests/node $(PYTEST_FLAGS)

# The black-box tests as an ordinary user, who is made for this and then removed.
test-rootless: all
	tools/setup run test
	PYTHONPATH=tests python3 -m harness.users $(filter-out pytest,$(PYTEST))

# The same black-box tests against real Kubernetes, which shows that they claim the right things.
test-upstream:
	tools/setup run test upstream
	pytest --upstream $(PYTEST_FLAGS) tests/api tests/node

lint: all
	tools/setup test lint
	tools/lint

bench: all
	tools/setup run test upstream
	python3 -m bench.compare $(BENCH_FLAGS)

install: all
	cmake --install build --prefix '$(PREFIX)' --strip

package: all
	tools/setup package
	cd build && umask 022 && cpack

clean:
	rm -rf build build-san
