.PHONY: test

test:
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	cargo test --workspace

bundle:
	cargo run --quiet -p wccl-kernel-builder -- write

generate:
	cargo run --quiet -p wccl-descriptor-header >target/descriptor.h
	cmp -s target/descriptor.h kernels/src/descriptor.h || cp target/descriptor.h kernels/src/
