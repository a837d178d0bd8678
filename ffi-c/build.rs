fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,-soname,libwccl.so.0");
    // Our threads may outlive a dlclose.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
