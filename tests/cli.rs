//! The `graphc` binary, for the tests to run.

fn main() -> std::process::ExitCode {
    graphc_cli::main()
}
