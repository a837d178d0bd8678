.PHONY: test

test:
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	cargo test --workspace

bundle:
	cargo run --quiet -p wccl-kernel-builder -- write
