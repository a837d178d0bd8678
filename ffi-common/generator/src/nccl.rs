//! `nccl.h` and `rccl/rccl.h`. Their prototypes are those that the built drop-in records of itself.

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection};

const TEMPLATE: &str = "ffi-c/nccl/nccl.h.in";
/// These are of releases after the one that the header names, and it has no declarations of them.
const LATER_TYPES: [&str; 4] = ["CallConfig", "EncryptionConfig", "Properties", "Team"];
const LATER_PREFIXES: [&str; 3] = ["ncclTeam", "ncclLLA2A", "ncclResetDebugInit"];

pub struct Vendor {
    pub path: &'static str,
    stream: &'static str,
    /// What the stream points to, for a program that is built without the runtime's headers.
    opaque: &'static str,
    includes: &'static [&'static str],
}

pub const VENDORS: [Vendor; 2] = [
    Vendor {
        path: "ffi-c/include/nccl.h",
        stream: "cudaStream_t",
        opaque: "CUstream_st",
        includes: &["cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h"],
    },
    Vendor {
        path: "ffi-c/include/rccl/rccl.h",
        stream: "hipStream_t",
        opaque: "ihipStream_t",
        includes: &["hip/hip_runtime.h", "hip/hip_fp16.h"],
    },
];

pub fn header(vendor: &Vendor, library: &[u8]) -> Result<String> {
    let file = object::File::parse(library)?;
    let section = file.section_by_name("wccl_prototypes").context("it is no debug build")?;
    let records = str::from_utf8(section.data()?)?.split('\0').filter(|text| !text.is_empty());
    let mut records = Vec::from_iter(records.map(|text| text.replace('\n', " ")));
    records.sort();
    let mut prototypes = String::new();
    for record in records {
        prototypes += &prototype(&record, vendor).with_context(|| format!("in {record}"))?;
    }
    let include = |name| format!("#include <{name}>\n");
    Ok(std::fs::read_to_string(TEMPLATE)?
        .replace("@INCLUDES@\n", &vendor.includes.iter().map(include).collect::<String>())
        .replace("@RUNTIME@", vendor.includes[0])
        .replace("@STREAM@", &format!("typedef struct {}* {};", vendor.opaque, vendor.stream))
        .replace("@PROTOTYPES@\n", &prototypes))
}

/// Both names of a function, or nothing for one that the header leaves out.
fn prototype(record: &str, vendor: &Vendor) -> Result<String> {
    let (name, rest) = record.split_once('(').context("no arguments")?;
    let (arguments, output) = rest.rsplit_once("->").context("no result")?;
    let (name, arguments) = (name.trim(), arguments.trim().trim_end_matches(')'));
    // Those that only fail declare no arguments.
    let is_lacking = arguments.is_empty() && !name.starts_with("ncclGroup");
    if is_lacking
        || LATER_TYPES.iter().any(|later| arguments.contains(later))
        || LATER_PREFIXES.iter().any(|later| name.starts_with(later))
    {
        return Ok(String::new());
    }
    let parameter = |argument: &str| {
        let (name, rust) = argument.split_once(':').context("no type")?;
        Ok(format!("{} {}", c_type(rust, vendor)?, name.trim().trim_start_matches('_')))
    };
    let parameters = match arguments {
        "" => "void".into(),
        _ => arguments.split(',').map(parameter).collect::<Result<Vec<_>>>()?.join(", "),
    };
    let output = c_type(output, vendor)?;
    Ok(format!("{output} {name}({parameters});\n{output} p{name}({parameters});\n"))
}

fn c_type(rust: &str, vendor: &Vendor) -> Result<String> {
    let rust = rust.trim();
    if let Some(pointer) = rust.strip_prefix('*').map(str::trim) {
        return Ok(match pointer.split_once(' ').context("no pointee")? {
            ("const", pointee) => format!("const {}*", c_type(pointee, vendor)?),
            (_, pointee) => format!("{}*", c_type(pointee, vendor)?),
        });
    }
    let name = match rust.rsplit(':').next().unwrap_or(rust).trim() {
        "c_char" => "char",
        "c_int" => "int",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "In" => "const void*",
        "Out" => "void*",
        "Code" => "ncclResult_t",
        "Handle" => "ncclComm_t",
        "RawConfig" => "ncclConfig_t",
        "RawId" => "ncclUniqueId",
        "RawOp" => "ncclRedOp_t",
        "RawStream" => vendor.stream,
        "RawType" => "ncclDataType_t",
        "Residence" => "ncclScalarResidence_t",
        "SimInfo" => "ncclSimInfo_t",
        "Statistic" => "ncclCommMemStat_t",
        "Window" => "ncclWindow_t",
        other => bail!("{other} has no name in C"),
    };
    Ok(name.into())
}
