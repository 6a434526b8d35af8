//! The `graphc` command line: a thin layer over the `graphc` crate. `docs/command-line.md` is its
//! manual.

mod allocator;
mod arguments;
mod arrays;
mod check;
mod inspect;
mod profile;
mod progress;
mod run;
mod session;
#[cfg(unix)]
mod signals;
mod timing;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::{Generator, Shell};
use graphc::file::{FileError, FileFault};

pub use crate::allocator::Allocator;
use crate::arguments::Command;

/// Carries out the process's arguments. The status is 1 for a bad model or input, and 2 for usage.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    signals::install();
    let command = Command::parse();
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = execute(command, &mut out);
    match outcome.and(out.flush().map_err(Into::into)) {
        Err(error) if !is_closed_pipe(&error) => {
            // With no way to report, the status still tells.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn execute(command: Command, out: &mut dyn Write) -> Result<()> {
    match command {
        Command::Run(arguments) => run::run(&arguments, out),
        Command::Bench(arguments) => timing::bench(&arguments, out),
        Command::Profile(arguments) => profile::profile(&arguments, out),
        Command::Compile(arguments) => run::compile(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments, out),
        Command::Dump(arguments) => inspect::dump(&arguments, out),
        Command::Explain(arguments) => inspect::explain(&arguments, out),
        Command::Check(arguments) => check::check(&arguments, out),
        Command::Ops => inspect::ops(out),
        Command::Completions { shell } => completions(shell, out),
    }
}

fn completions(shell: Shell, out: &mut dyn Write) -> Result<()> {
    let mut command = Command::command().bin_name("graphc");
    command.build();
    // Some generators panic if they can't write.
    let mut script = Vec::new();
    shell.try_generate(&command, &mut script)?;
    Ok(out.write_all(&script)?)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(FileError { fault: FileFault::Io(cause), .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
