//! In a container, the in-box roles get the host's C library in the run's folder, and must prefer it
//! to the image's. On the host there is no such folder.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-bins=-Wl,--disable-new-dtags,-rpath,/run/runpen/lib");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
