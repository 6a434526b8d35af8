//! A command that is ended while it writes leaves its folder as it was.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{fs, thread};

use super::command_line::Shell;

/// Its weights and its output take 64 MB, and so some time to write.
const LARGE: &str = "fn main(x: f32[3]) -> (y) { y = x[0] + exp(iota(16_000_000, f32)) }";

fn files(shell: &Shell) -> Vec<String> {
    let entries = fs::read_dir(shell.path("out")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Runs a command that has `action` for a signal, and sends it that once it has made a file.
fn interrupt(
    shell: &Shell,
    mut command: Command,
    (signal, action): (i32, libc::sighandler_t),
) -> ExitStatus {
    let before = files(shell);
    // SAFETY: a new child may call `signal`.
    unsafe {
        command.pre_exec(move || {
            libc::signal(signal, action);
            Ok(())
        })
    };
    let mut child = command.spawn().unwrap();
    while files(shell) == before {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::yield_now();
    }
    // SAFETY: it takes no pointer, and the id is the child's until that has been waited for.
    unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    child.wait().unwrap()
}

fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("large.graph", LARGE);
    fs::create_dir(shell.path("out")).unwrap();
    shell
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    for (line, file, signal) in [
        ("compile large.graph -o", "y.gcx", libc::SIGINT),
        ("compile large.graph -o", "y.gcx", libc::SIGTERM),
        ("run large.graph --inputs x.npy --outputs", "y.npy", libc::SIGHUP),
    ] {
        let (shell, path) = (shell(), format!("out/{file}"));
        // On a busy machine the signal may come once the file is complete.
        let is_interrupted = (0..20).any(|_| {
            shell.write(&path, "old");
            let command = shell.command(&format!("{line} {path}"));
            let status = interrupt(&shell, command, (signal, libc::SIG_DFL));
            assert_eq!(files(&shell), [file]);
            status.signal() == Some(signal) && fs::read(shell.path(&path)).unwrap() == b"old"
        });
        assert!(is_interrupted, "{line}");
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let shell = shell();
    let command = shell.command("compile large.graph -o out/y.gcx");
    assert!(interrupt(&shell, command, (libc::SIGHUP, libc::SIG_IGN)).success());
    assert_eq!(files(&shell), ["y.gcx"]);
}
