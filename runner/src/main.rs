//! The `tripline` binary.

fn main() -> std::process::ExitCode {
    tripline::main()
}
