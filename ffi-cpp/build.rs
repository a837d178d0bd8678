//! Generates and compiles the C++ half of the bridge. Its header is made anew with each build, so it
//! cannot be stale: `scripts/dist` takes it from `cxxbridge/` in the target folder.

fn main() {
    println!("cargo::rerun-if-changed=src/bridge.rs");
    cxx_build::bridge("src/bridge.rs").std("c++17").compile("wccl_bridge");
}
