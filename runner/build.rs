//! Stops a build for Windows with one message, before hundreds of errors would bury it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_UNIX").is_none() {
        println!(
            "cargo::error=tripline needs Linux or macOS. On Windows, build and run it inside WSL: `wsl --install`."
        );
    }
}
