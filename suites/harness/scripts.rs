//! Each script of this repository's registry, as a trial.

fn main() -> std::process::ExitCode {
    tripline::harness()
}
