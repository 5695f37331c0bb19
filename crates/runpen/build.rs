//! In a container, the in-box roles get the host's C library in the run's folder, and must prefer it
//! to the image's. A library search path would say so, but glibc crashes at the start of a static PIE
//! that has one. So the folder is linked in as the binary's own name, which nothing reads, and the copy for
//! containers gets that entry as its search path: see `portable_binary.rs` in the `sandbox` crate.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-bins=-Wl,-soname,/run/runpen/lib");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
