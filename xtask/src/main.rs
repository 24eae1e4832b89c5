//! `cargo xtask ARGS` is `tripline ARGS`.

fn main() -> std::process::ExitCode {
    tripline::main()
}
