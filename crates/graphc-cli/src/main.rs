//! The `graphc` binary.

fn main() -> std::process::ExitCode {
    graphc_cli::main()
}
