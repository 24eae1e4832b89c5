//! `cargo xtask ARGS` is `tripline ARGS`, plus `cargo xtask bench`.

mod bench;

use std::process::ExitCode;

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(word) if word == "bench" => bench::main(),
        _ => tripline::main(),
    }
}
