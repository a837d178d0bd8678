//! What the device headers compile to. A block that is not whole wavefronts does not compile, in
//! either language, and says why.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

const TOO_FEW: &str = "fewer threads than a wavefront";
const PARTIAL: &str = "ends in a partial wavefront";
const TOO_MANY: &str = "at most 1024 threads";

/// Compiles `source` from standard input, and expects success or an error with these words.
pub fn expect(mut compiler: Command, source: &str, refusal: Option<&str>) {
    let mut child = compiler
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    // Only the error's own line counts: a compiler also quotes the source around it.
    let says = |words| printed.lines().any(|line| line.contains("error") && line.contains(words));
    let as_expected =
        refusal.map_or(output.status.success(), |words| !output.status.success() && says(words));
    assert!(as_expected, "{source}\nexpected {refusal:?} from {compiler:?}:\n{printed}");
}

/// clang as a user would run it: C++17, no -D, and none of the vendor's headers.
pub fn clang(target: &str) -> Command {
    let flags = match target.starts_with("sm_") {
        true => {
            "-x cuda --cuda-device-only -nocudainc -nocudalib -Wno-unknown-cuda-version --cuda-feature=+ptx78"
        }
        false => "-x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib",
    };
    let mut command = Command::new("clang-22");
    command.args(flags.split(' ')).arg(format!("--offload-arch={target}"));
    command.args(["-std=c++17", "-O2", "-Wall", "-Wextra", "-Werror", "-S", "-o", "-", "-", "-I"]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/include"));
    command
}

fn kernel(statement: &str) -> String {
    format!(
        "#include <wccl/device.h>\n__attribute__((global)) void user(float* x) {{ {statement}; }}"
    )
}

#[test]
fn the_device_headers_refuse_partial_wavefronts() {
    let scan = |threads| kernel(&format!("*x = wccl::BlockScan<float, {threads}>::inclusive(*x)"));
    for (target, threads, refusal) in [
        ("gfx1151", 32, None),
        ("gfx1201", 32, None),
        ("sm_90", 96, None),
        ("gfx942", 64, None),
        ("gfx942", 32, Some(TOO_FEW)),
        ("gfx942", 96, Some(PARTIAL)),
        ("gfx1151", 16, Some(TOO_FEW)),
        ("sm_90", 48, Some(PARTIAL)),
        ("gfx1151", 2048, Some(TOO_MANY)),
    ] {
        expect(clang(target), &scan(threads), refusal);
    }
    for statement in [
        "*x = wccl::BlockReduce<float, 32>::reduce(*x)",
        "wccl::tile_cumsum<32, 4, 64, wccl::TileAxis::Rows>(x)",
        "wccl::tile_reduce<32, 4, 8, wccl::TileAxis::Columns>(x, x + 32)",
        "wccl::Fragment<wccl::Operand::C, float, 32>().store(x, 16)",
    ] {
        expect(clang("gfx1151"), &kernel(statement), None);
        expect(clang("gfx90a"), &kernel(statement), Some(TOO_FEW));
    }
}

#[test]
fn a_fragment_refuses_a_partial_wavefront_and_a_type_that_it_cannot_multiply() {
    for (arguments, refusal) in [
        ("A, wccl::Bf16, 96", PARTIAL),
        ("B, float, 64", "factors are F16 or Bf16"),
        ("C, wccl::F16, 64", "sums are float"),
    ] {
        let declaration = format!("wccl::Fragment<wccl::Operand::{arguments}> fragment");
        expect(clang("gfx942"), &kernel(&declaration), Some(refusal));
    }
}

#[test]
fn a_build_at_another_wave_width_is_refused() {
    let mut compiler = clang("gfx1151");
    compiler.arg("-mwavefrontsize64");
    expect(compiler, &kernel("*x = wccl::warp_reduce(*x)"), Some("real wave width differs"));
}

#[test]
fn a_users_kernels_build_for_each_vendor() {
    for target in ["gfx1151", "gfx942", "sm_75"] {
        expect(clang(target), &fs::read_to_string(super::headers::SOURCE).unwrap(), None);
    }
}

#[test]
fn a_users_kernels_build_with_nvcc_and_its_headers() {
    use super::{fragments, headers};
    for (source, target) in
        [(headers::SOURCE, "sm_90"), (fragments::SOURCE, "sm_90"), (fragments::SOURCE, "sm_75")]
    {
        let mut nvcc = Command::new(wccl_rigs::tools().join("cuda/bin/nvcc"));
        nvcc.args(["-x", "cu", "-std=c++17", "-cubin", "-arch", target, "-I"])
            .current_dir(env!("CARGO_TARGET_TMPDIR"));
        nvcc.args([concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/include"), source]);
        expect(nvcc, "", None);
    }
}

#[test]
fn each_generation_uses_its_matrix_instructions() {
    for (target, instructions) in [
        ("gfx908", ["v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x8bf16"]),
        ("gfx90a", ["v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k"]),
        ("gfx942", ["v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16"]),
        ("gfx1151", ["v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"]),
        ("gfx1201", ["v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"]),
        ("sm_75", ["m16n8k8.row.col.f32.f16", "shfl.sync"]),
        ("sm_90", ["m16n8k16.row.col.f32.f16", "m16n8k16.row.col.f32.bf16"]),
    ] {
        let output = clang(target)
            .stdin(fs::File::open(super::fragments::SOURCE).unwrap())
            .output()
            .unwrap();
        let [code, errors] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert!(instructions.iter().all(|it| code.contains(it)), "{target}: {errors}");
    }
}

#[test]
fn the_twins_refuse_partial_wavefronts() {
    // The twins need nothing from other crates, so they are compiled along with each use.
    let core = concat!(env!("CARGO_MANIFEST_DIR"), "/../core/src");
    let modules = format!(
        r#"#[path = "{core}/kinds.rs"] mod kinds; use kinds::*;
           pub enum Error {{ Operator(Operator) }}
           #[path = "{core}/operations/mod.rs"] mod operations;
           #[path = "{core}/number/mod.rs"] mod number; use number::*;
           #[path = "{core}/primitives/mod.rs"] mod primitives; use primitives::*;"#
    );
    for (expression, refusal) in [
        ("BlockScan::<f32, 32, 32>::inclusive::<Sum>(x)", None),
        ("BlockScan::<f32, 64, 32>::inclusive::<Sum>(x)", Some(TOO_FEW)),
        ("BlockReduce::<f32, 64, 96>::reduce::<Sum>(x)", Some(PARTIAL)),
        ("Tile::<32, 2048>::new(1, 1, Axis::Rows)", Some(TOO_MANY)),
        ("Wave::<48>::reduce::<Sum, f32>(x)", Some("32 or 64 lanes")),
    ] {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "--crate-type=lib", "-Awarnings", "--emit=llvm-ir=-", "-"]);
        rustc.current_dir(env!("CARGO_TARGET_TMPDIR"));
        let source = format!("{modules} pub fn user(x: &mut [f32]) {{ _ = {expression}; }}");
        expect(rustc, &source, refusal);
    }
}
