//! `wccl-conformance`.

fn main() -> std::process::ExitCode {
    wccl_conformance::run::main()
}
