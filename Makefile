.PHONY: test test-full test-rdma deps lint fresh generate bundle counts dist install wheel
.NOTPARALLEL:

export WCCL_TOOLS ?= $(HOME)/.cache/wccl
export PATH := $(PATH):$(WCCL_TOOLS)/cuda/bin:$(WCCL_TOOLS)/python/bin

# Any other choice of packages gets other features, and builds the runtime again.
EVERYTHING = --workspace --features wccl/hip-sys

# Everything that needs no GPU.
test: deps fresh lint
	cargo run --quiet --release --manifest-path examples/bare/Cargo.toml
	cargo test $(EVERYTHING) --no-fail-fast
	python3 -B -m doctest scripts/divergence.py
	target/debug/wccl kernels --extract target/images >/dev/null
	find target/images -name '*.cubin' | xargs -P2 -n1 scripts/divergence.py
	scripts/dist dev target/dist
	ffi-c/tests/run target/dist target/debug/wccl-rigs
	cli/tests/run target/dist
	ffi-cpp/tests/run target/dist
	ffi-cpp/tests/neighbours target/dist
	ffi-go/tests/run target/dist
	ffi-python/tests/run
	tests/bindings/run target/dist

# That, and the slow tests.
test-full: test test-rdma
	.ci/install-deps full
	cargo test $(EVERYTHING) --test suite --test operations -- --ignored --skip real_gpu
	WCCL_TEST_CYCLES=1000 WCCL_SOAK_OPERATIONS=1000000 cargo test $(EVERYTHING) --test failures \
		-- --include-ignored slow_ nothing_leaks::cpu threads::cpu
	ulimit -n 10000 && cargo test $(EVERYTHING) --lib -- --ignored slow_the_most_ranks
	cargo test $(EVERYTHING) --test hardware --test primitives -- --ignored --skip real_gpu \
		--nocapture
	scripts/test-install
	ffi-python/tests/run torch
	examples/cpp-inference/tests/run target/dist smollm2

# The rdma link, against soft-RoCE in QEMU.
test-rdma:
	.ci/install-deps full
	tests/rdma/run

deps:
	.ci/install-deps

lint:
	scripts/lint

# Fails if the bundle or generated code is older than its source.
fresh:
	cargo run --quiet -p wccl-kernel-builder -- check
	cargo build $(EVERYTHING)
	target/debug/wccl-descriptor-header | diff -u kernels/src/descriptor.h -
	target/debug/wccl-bindings check target/debug

generate:
	mkdir -p target && cargo run --quiet -p wccl-descriptor-header >target/descriptor.h
	cmp -s target/descriptor.h kernels/src/descriptor.h || cp target/descriptor.h kernels/src/
	cargo run --quiet -p wccl-bindings -- write
	cargo build --quiet $(EVERYTHING)
	target/debug/wccl-bindings write target/debug

bundle: deps
	cargo run --quiet -p wccl-kernel-builder -- write

# Rewrites the table in docs/hardware.md.
counts:
	WCCL_WRITE_COUNTS=1 cargo test $(EVERYTHING) --test hardware counts::waits -- \
		--nocapture --test-threads=1

dist:
	scripts/dist

install:
	$(if $(PREFIX),,$(error say where, as in make install PREFIX=/opt/wccl))
	scripts/dist
	scripts/install dist "$$PREFIX"

wheel:
	scripts/wheel
