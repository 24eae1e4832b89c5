//! The harness as a program, which `tests.rs` starts in scratch projects.

fn main() -> std::process::ExitCode {
    tripline::harness()
}
