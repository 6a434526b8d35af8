use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use graphc::file::{Role, read_arrays, write_array, write_arrays};
use graphc::{Model, NDArray};
use tempfile::TempDir;

use super::onnx::{FLOAT, INT64, model};
use super::{elements, floats, ramp};

const GRAPHC: &str = env!("CARGO_BIN_EXE_graphc-under-test");

/// A folder with `scale.graph` and `x.npy`, in which commands run.
pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        shell.write("scale.graph", "fn main(x: f32[n]) -> (y) { twice = 2 * x; y = twice + 1 }");
        shell.save("x.npy", &ramp([3]));
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn save(&self, name: &str, array: &NDArray) {
        write_array(&self.path(name), &array.view()).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(GRAPHC);
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    /// What a command prints to stdout if `status` is 0, and else to stderr.
    pub fn expect(&self, status: i32, line: &str) -> String {
        printed(&mut self.command(line), status)
    }

    /// As [`expect`](Self::expect), in a shell that has first run `setup`.
    #[cfg(target_os = "linux")]
    pub fn expect_after(&self, setup: &str, status: i32, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup} && exec \"$0\" {line}"), GRAPHC]);
        printed(shell.current_dir(self.0.path()), status)
    }
}

fn printed(command: &mut Command, status: i32) -> String {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    assert_eq!(found.code(), Some(status), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(if status == 0 { stdout } else { stderr }).unwrap()
}

#[test]
fn the_shipped_example_finds_the_solar_cycle() {
    let shell = Shell::new();
    shell.write("cycle.graph", include_bytes!("../../../examples/cycle.graph"));
    shell.write("sunspots.npy", include_bytes!("../../../examples/sunspots.npy"));
    let printed = shell.expect(0, "run cycle.graph --inputs sunspots.npy");
    assert_eq!(printed, "years_per_cycle: f32[] = 11.0\n");
}

#[test]
fn run_prints_or_writes_results() {
    let shell = Shell::new();
    for flags in ["--threads 2", "--dynamic", "--isa portable", "--dim n=3 --function main"] {
        let printed = shell.expect(0, &format!("run scale.graph --input x=x.npy {flags}"));
        assert_eq!(printed, "y: f32[3] = [1.0, 3.0, 5.0]\n");
    }
    write_arrays(&shell.path("in/"), Role::Input, &[("x", ramp([2]).view())]).unwrap();
    for outputs in ["out.npz", "out.safetensors", "out/"] {
        shell.expect(0, &format!("run scale.graph --inputs in --outputs {outputs}"));
        let read = read_arrays(&shell.path(outputs), Role::Output, &["y"]).unwrap();
        assert_eq!((&*read[0].0, elements(&read[0].1)), ("y", vec![1.0, 3.0]));
    }
}

#[test]
fn faults_exit_with_one_and_usage_with_two() {
    let shell = Shell::new();
    shell.write("bad.graph", "fn main(");
    for (line, cause) in [
        ("run scale.graph", "the input `x` is missing"),
        ("run scale.graph --input z=x.npy", "there is no input `z`"),
        ("run scale.graph --inputs x.npy --dim n=4", "must be 4, but is 3"),
        ("run scale.graph --inputs x.npy --trust", "does not start as a .gcx"),
        ("inspect absent.onnx", "absent.onnx"),
        ("inspect bad.graph", "bad.graph:1:"),
    ] {
        let message = shell.expect(1, line);
        assert!(message.contains(cause), "{line}: {message}");
    }
    for line in ["run", "fly", "run scale.graph --threads 0", "bench scale.graph --seconds nan"] {
        shell.expect(2, line);
    }
}

#[test]
fn a_saved_program_serves_every_command() {
    let shell = Shell::new();
    shell.expect(0, "compile scale.graph --extra-output twice -o scale.gcx");
    let results = shell.expect(0, "run scale.graph --inputs x.npy --extra-output twice");
    assert_eq!(shell.expect(0, "run scale.gcx --inputs x.npy"), results);
    assert_eq!(shell.expect(0, "run scale.gcx --inputs x.npy --trust"), results);
    assert!(shell.expect(0, "inspect scale.gcx").contains("input    x: f32[n]"));
    assert!(shell.expect(0, "check scale.gcx --trust").contains("twice: right"));
    assert!(shell.expect(0, "profile scale.gcx --seconds 0").contains("in all, over 1 runs"));
}

#[test]
fn saved_options_may_concern_another_function() {
    let shell = Shell::new();
    let text = "fn f(a: f32[k]) -> (b) { t = a + a; b = -t }\nfn g(x: f32[n]) -> (y) { y = x + 1 }";
    shell.write("two.graph", text);
    shell.expect(0, "compile two.graph --dim k=2 --extra-output t -o two.gcx");
    shell.expect(0, "compile two.graph --function g -o one.gcx");
    assert!(shell.expect(1, "run two.gcx --inputs x.npy").contains("--function: f, g"));
    for model in ["two.gcx --function g", "one.gcx"] {
        let printed = shell.expect(0, &format!("run {model} --inputs x.npy"));
        assert_eq!(printed, "y: f32[3] = [1.0, 2.0, 3.0]\n");
    }
}

#[test]
fn bench_prints_one_line_of_json() {
    let line = Shell::new().expect(0, "bench scale.graph --dim n=100 --seconds 0.01 --json");
    let figures: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(line.lines().count(), 1);
    assert!(["first_result_ms", "median_us"].iter().all(|x| figures[x].as_f64().unwrap() > 0.0));
    assert_eq!(figures["peak_mb"].is_number(), cfg!(target_os = "linux"));
}

#[test]
fn check_fails_on_a_wrong_number() {
    let shell = Shell::new();
    shell.save("right.npy", &floats(&[1.0, 3.0, 5.0], [3]));
    shell.expect(0, "check scale.graph --inputs x.npy --expected right.npy");
    for wrong in [3.01, f32::NAN] {
        shell.save("wrong.npy", &floats(&[1.0, wrong, 5.0], [3]));
        let message = shell.expect(1, "check scale.graph --inputs x.npy --expected wrong.npy");
        assert!(message.contains("at element 1, but is 3"), "{message}");
    }
}

#[test]
fn every_stage_dumps_and_the_first_read_back() {
    let shell = Shell::new();
    for stage in ["import", "shapes", "simplify"] {
        let text = shell.expect(0, &format!("dump scale.graph --after {stage}"));
        assert!(Model::parse(&text).unwrap().descriptor("main").unwrap().output_names().eq(["y"]));
    }
    for stage in ["layout", "fuse", "kernels", "clif", "asm", "plan"] {
        assert!(shell.expect(0, &format!("dump scale.graph --after {stage}")).lines().count() > 2);
    }
    let operators = shell.expect(0, "ops");
    assert!(operators.contains("\nSoftmax ") && operators.contains("\ncoreml.softmax "));
}

#[test]
fn onnx_states_and_guards_work_from_flags() {
    let shell = Shell::new();
    shell.write("sum.onnx", model("Add", &[("x", FLOAT, &["n"]), ("total", FLOAT, &["n"])], None));
    let printed = shell.expect(0, "run sum.onnx --input x=x.npy --state y=total --steps 3");
    assert_eq!(printed, "total: f32[3] = [0.0, 3.0, 6.0]\n");
    shell.expect(0, "check sum.onnx --input x=x.npy --input total=x.npy --state y=total");

    shell.write(
        "axes.onnx",
        model("ReduceSum", &[("x", FLOAT, &["n"]), ("axes", INT64, &["1"])], None),
    );
    shell.save("axes.npy", &NDArray::full(0_i64, [1]).unwrap());
    let call = "axes.onnx --input x=x.npy --input axes=axes.npy";
    assert_eq!(shell.expect(0, &format!("run {call}")), "y: f32[1] = [3.0]\n");
    for command in ["check", "bench --seconds 0", "dump --after plan"] {
        shell.expect(0, &format!("{command} {call}"));
    }
    assert!(shell.expect(1, "dump axes.onnx --after import").contains("`axes`"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::new();
    for line in [
        "ops",
        "--help",
        "completions fish",
        "run scale.graph --inputs x.npy",
        "dump scale.graph --after asm",
        "check scale.graph",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[test]
fn every_command_has_an_example_and_completions() {
    let shell = Shell::new();
    let (help, script) = (shell.expect(0, "--help"), shell.expect(0, "completions zsh"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(names.len() > 9 && help.contains("Example:") && script.contains("--timeout"));
    for name in names.into_iter().filter(|&name| name != "help") {
        let help = shell.expect(0, &format!("{name} --help"));
        assert!(help.split_once("Example:").unwrap().1.contains(&format!("graphc {name}")));
        assert!(script.contains(&format!("({name})")), "{name}");
    }
    assert_eq!(shell.expect(0, "--version"), format!("graphc {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
#[cfg(all(unix, target_arch = "x86_64"))]
fn the_dumps_in_the_manual_are_real() {
    let shell = Shell::new();
    shell.write("layer.graph", include_bytes!("../../../examples/layer.graph"));
    let page = include_str!("../../../docs/architecture.md");
    let blocks: Vec<_> = page.split("```console\n$ graphc ").skip(1).collect();
    assert_eq!(blocks.len(), 7);
    for block in blocks {
        let (line, shown) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        let dump = shell.expect(0, line);
        for excerpt in shown.split("…\n") {
            assert!(dump.contains(excerpt), "`graphc {line}` doesn't print\n{excerpt}");
        }
    }
}

#[test]
fn compile_writes_an_object_and_its_header() {
    let shell = Shell::new();
    shell.expect(
        0,
        "compile scale.graph -o 2-scale.o --target aarch64-apple-ios --features dotprod,i8mm",
    );
    let header = shell.read("2-scale.h");
    assert!(header.contains("aarch64-apple-ios with NEON, dotprod, i8mm"), "{header}");
    assert!(header.contains("int model_2_scale_run(int64_t dim_n, const float *in_x,"), "{header}");
    shell.expect(0, "compile scale.graph -o scale.obj --name net --inputs x.npy");
    assert!(shell.read("scale.h").contains("size_t net_workspace_size(void);"));
    assert!(
        shell.expect(1, "compile scale.graph -o scale.gcx --name net").contains("only an object")
    );
    assert!(
        shell
            .expect(0, "dump scale.graph --after asm --target aarch64-linux-android")
            .contains(".inst")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_system_that_forbids_executable_memory_is_pointed_to_objects() {
    use std::os::unix::process::CommandExt;
    let (shell, none) = (Shell::new(), 0 as libc::c_ulong);
    // SAFETY: it only asks, which fails before Linux 6.3.
    if unsafe { libc::prctl(libc::PR_GET_MDWE, none, none, none, none) } < 0 {
        return crate::random::say_skipped("a run without executable memory");
    }
    let (mut command, refuse) = (
        shell.command("run scale.graph --inputs x.npy"),
        libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN),
    );
    let forbid = move || {
        // SAFETY: a system call, which only changes the child's own rights.
        unsafe { libc::prctl(libc::PR_SET_MDWE, refuse, none, none, none) };
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    let message = printed(unsafe { command.pre_exec(forbid) }, 1);
    assert!(message.contains("no executable memory") && message.contains("-o net.o"), "{message}");
}
