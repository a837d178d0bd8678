//! `wccl-conformance`.

#[global_allocator]
static ALLOCATOR: wccl::limits::Allocator = wccl::limits::Allocator;

fn main() -> std::process::ExitCode {
    wccl_conformance::run::main()
}
