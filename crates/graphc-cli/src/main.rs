//! The `graphc` binary.

#[global_allocator]
static ALLOCATOR: graphc_cli::Allocator = graphc_cli::Allocator;

fn main() -> std::process::ExitCode {
    graphc_cli::main()
}
