//! Audits every shipped code object for what would fail only on hardware that we lack.

mod flow;
mod listing;
mod rules;

use std::fs;
use std::path::{Path, PathBuf};

use wccl_kernel_builder::{Cache, Format, Target, Tree, in_parallel, run, tool};

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const SPECIMEN: &str = include_str!("specimen.hip");

/// These work on one GPU's own memory. Every other module is held to the rules for links.
const LOCAL_MODULES: &[&str] = &["probe", "sharing", "primitives", "perf"];

fn faults(target: &str, image: &Path, communicates: bool) -> Vec<String> {
    let kernels = listing::kernels(target, image);
    assert!(!kernels.is_empty(), "{} has no kernel", image.display());
    let mut all = Vec::new();
    for kernel in kernels {
        let mut faults = rules::general_faults(target, &kernel);
        if communicates {
            faults.extend(rules::communication_faults(target, &kernel));
        }
        all.extend(faults.iter().map(|fault| format!("{} for {target}: {fault}", kernel.name)));
    }
    all
}

#[test]
fn every_shipped_image_passes() {
    // A cubin is made from PTX that is audited.
    let is_audited = |image: &&wccl_kernels::Image| image.format != wccl_kernels::Format::Cubin;
    let images: Vec<_> = wccl_kernels::all().iter().filter(is_audited).collect();
    assert!(images.iter().any(|image| !LOCAL_MODULES.contains(&image.module)));
    let found = in_parallel(&images, |image| {
        let file = Path::new(SCRATCH).join(format!("{}-{}", image.module, image.target));
        fs::write(&file, image.unpack())?;
        Ok(faults(image.target, &file, !LOCAL_MODULES.contains(&image.module)))
    });
    let found = found.unwrap().concat();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn tree() -> Tree {
    Tree::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels"))
}

/// Builds a source as the bundle is built.
fn compile(name: &str, source: &str, target: &str) -> PathBuf {
    let file = Path::new(SCRATCH).join(format!("{name}-{target}.hip"));
    fs::write(&file, source).unwrap();
    let cache = Cache::open(Path::new(SCRATCH)).unwrap();
    Target::named(target).unwrap().compile(&cache, &tree().module(&file).unwrap()).unwrap()
}

/// With one use of each operation, the patterns can come from nowhere but that operation.
#[test]
fn flags_and_fences_have_system_scope_on_every_target() {
    for Target { name, .. } in Target::all().iter().filter(|t| t.format != Format::Cubin) {
        let image = compile("clean", SPECIMEN, name);
        assert_eq!(faults(name, &image, true), [""; 0]);
        assert!(rules::is_ordered_handshake(name, &listing::kernels(name, &image)[0]), "{name}");
    }
}

#[test]
fn planted_faults_are_found() {
    const SCRATCH_USE: &str =
        "volatile u32 table[64]; table[args.index] = 1; value += table[value];";
    const INDIRECT_CALL: &str = "reinterpret_cast<void (*)()>(args.index)();";
    const SPILL: &str = r#"asm volatile("" ::: "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");"#;
    const NONTEMPORAL: &str =
        "__builtin_nontemporal_load((platform::Global<u32>)args.flag + lane_id())";
    let narrow_argument = |kind: &str| {
        let place = "(const char*)&read_on_demand(args) + 18";
        SPECIMEN.replace("// PLANT", &format!("value += *(const {kind}*)({place});"))
    };
    let few_registers = SPECIMEN.replace("void", "__attribute__((amdgpu_num_vgpr(8))) void");
    let plant = |code: &str| SPECIMEN.replace("// PLANT", code);
    let swap = |from, to| SPECIMEN.replace(from, to);
    // The specimen's own release is right. This one waits on one of two paths.
    let half_awaited = |write_back: &str, wait: &str| {
        let code = format!("{write_back}\\n s_cbranch_scc1 1\\n {wait}");
        plant(&format!(r#"asm volatile("{code}" :: "v"(value) : "memory");"#))
    };
    let bare = |barrier: &str| {
        plant(&format!(r#"asm volatile("{barrier}" ::: "memory"); value += load<u32>(args.flag);"#))
    };
    let cases = [
        ("gfx1151", bare("s_barrier"), "no invalidate"),
        ("gfx1201", bare("s_barrier_wait -1"), "no invalidate"),
        ("gfx90a", half_awaited("buffer_wbl2", "s_waitcnt vmcnt(0)"), "the write-back"),
        ("gfx942", half_awaited("buffer_wbl2 sc0 sc1", "s_waitcnt vmcnt(0)"), "the write-back"),
        ("gfx950", half_awaited("buffer_wbl2 sc1", "s_waitcnt vmcnt(0)"), "the write-back"),
        ("gfx1201", half_awaited("global_wb", "s_wait_storecnt 0x0"), "the write-back"),
        ("gfx942", narrow_argument("u8"), "an argument in a vector load"),
        ("gfx1151", narrow_argument("u16"), "an argument in a vector load"),
        ("gfx1151", plant(SCRATCH_USE), "bytes of scratch"),
        ("compute_90", plant(SCRATCH_USE), "local memory"),
        ("gfx1151", plant(INDIRECT_CALL), "a hostcall argument"),
        ("gfx1030", few_registers.replace("// PLANT", SPILL), "spilled vector registers"),
        ("gfx942", plant("fetch_add(args.flag, 1);"), "a read-modify-write"),
        ("compute_90", plant("fetch_add(args.flag, 1);"), "a read-modify-write"),
        ("gfx942", swap("load_shared<u32>", "load_shared<u32, Scope::Device>"), "flag load"),
        ("gfx1201", swap("load_shared<u32>(args.flag + 4 * lane_id())", NONTEMPORAL), "flag load"),
        ("gfx1201", swap("store_shared<u32>", "store<u32>"), "flag store"),
        ("gfx90a", swap("release()", "release<Scope::Device>()"), "release"),
        ("gfx1151", swap("release();", ""), "release"),
        ("gfx1201", swap("acquire()", "acquire<Scope::Device>()"), "acquire"),
        ("gfx1100", swap("acquire();", ""), "acquire"),
    ];
    for (target, source, expected) in cases {
        let found = faults(target, &compile("planted", &source, target), true);
        assert!(found.iter().any(|fault| fault.contains(expected)), "{expected}: {found:?}");
    }
}

fn compile_as_wave64(name: &str, source: &str) -> wccl_kernel_builder::Result<PathBuf> {
    let [file, image] =
        ["hip", "hsaco"].map(|end| Path::new(SCRATCH).join(format!("{name}.{end}")));
    fs::write(&file, source)?;
    let mut clang = tool("clang-22")?;
    clang.args(Target::named("gfx1151")?.flags()).arg("-mwavefrontsize64");
    run(clang.arg("-I").arg(tree().include()).arg(file).arg("-o").arg(&image))?;
    Ok(image)
}

#[test]
fn another_wave_width_fails_to_compile_or_else_fails_the_audit() {
    let refusal = compile_as_wave64("uses-lanes", SPECIMEN).unwrap_err().to_string();
    assert!(refusal.contains("the real wave width differs from wccl::kWave"), "{refusal}");

    let no_lanes = "#include <wccl/platform.h>\nWCCL_KERNEL(64) void idle() {}";
    let found = faults("gfx1151", &compile_as_wave64("no-lanes", no_lanes).unwrap(), false);
    assert_eq!(found, ["idle for gfx1151: wave size 64, where the table says 32"]);
}
