//! Links objects into one C program, which calls each as its header says, and runs that.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use graphc::builder::Constant;
use graphc::{CompileOptions, Object, ScalarType};

/// Where objects run: here, or as `GRAPHC_OBJECTS` says, on `aarch64` under QEMU or `windows` under Wine.
pub struct Machine {
    triple: Option<&'static str>,
    compiler: &'static [&'static str],
    emulator: Option<&'static str>,
}

/// One run of an object. Arrays and dimensions go by the words that its header has for them.
pub struct Call {
    pub prefix: String,
    pub object: Object,
    pub dimensions: BTreeMap<String, usize>,
    pub inputs: BTreeMap<String, Constant>,
    /// The type and the rank of each output and state.
    pub results: BTreeMap<String, (ScalarType, usize)>,
}

/// The results of a call, or what the header says of its status.
pub type Outcome = Result<BTreeMap<String, Constant>, String>;

impl Machine {
    pub fn chosen() -> Self {
        let (triple, compiler, emulator): (_, &[_], _) =
            match std::env::var("GRAPHC_OBJECTS").as_deref() {
                Ok("aarch64") => (
                    Some("aarch64-unknown-linux-gnu"),
                    &["aarch64-linux-gnu-gcc", "-static"],
                    Some("qemu-aarch64"),
                ),
                Ok("windows") => {
                    (Some("x86_64-pc-windows-gnu"), &["x86_64-w64-mingw32-gcc"], Some("wine"))
                }
                Ok(other) => panic!("GRAPHC_OBJECTS is aarch64 or windows, and not {other}"),
                Err(_) => (None, &["cc"], None),
            };
        Self { triple, compiler, emulator }
    }

    pub fn is_aarch64(&self) -> bool {
        self.triple.map_or(cfg!(target_arch = "aarch64"), |triple| triple.starts_with("aarch64"))
    }

    pub fn options(&self, options: CompileOptions) -> CompileOptions {
        self.triple.into_iter().fold(options.threads(1), CompileOptions::target)
    }

    pub fn run(&self, calls: &[Call]) -> Vec<Outcome> {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut source) = (folder.path(), include_str!("driver.h").to_owned());
        calls.iter().for_each(|call| source += &call.prepare(folder));
        let all = calls.iter().map(|call| format!("printf(\"%d\\n\", call_{}());\n", call.prefix));
        writeln!(source, "int main(void) {{\n{}return 0;\n}}", String::from_iter(all)).unwrap();
        fs::write(folder.join("main.c"), source).unwrap();

        let (objects, program) =
            (calls.iter().map(|call| format!("{}.o", call.prefix)), folder.join("main.exe"));
        let flags =
            ["-std=c99", "-Wall", "-Wpedantic", "-Werror", "-Wno-unused-function", "main.c", "-o"];
        output(
            Command::new(self.compiler[0])
                .args(&self.compiler[1..])
                .args(flags)
                .arg(&program)
                .args(objects),
            folder,
        );
        let statuses = match self.emulator {
            Some(emulator) => output(Command::new(emulator).arg(&program), folder),
            None => output(&mut Command::new(&program), folder),
        };
        assert_eq!(statuses.lines().count(), calls.len());
        calls
            .iter()
            .zip(statuses.lines())
            .map(|(call, status)| call.outcome(folder, status.trim()))
            .collect()
    }
}

pub fn output(command: &mut Command, folder: &Path) -> String {
    let output =
        command.current_dir(folder).output().unwrap_or_else(|why| panic!("{command:?}: {why}"));
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out.into()
}

impl Call {
    /// The role and the word of each parameter of the run, but the workspace.
    fn parameters(&self) -> Vec<(&str, &str)> {
        let (_, rest) =
            self.object.header().split_once(&format!("\nint {}_run(", self.prefix)).unwrap();
        let names = rest[..rest.find(')').unwrap()]
            .split(", ")
            .map(|x| x.rsplit([' ', '*']).next().unwrap());
        names.filter_map(|name| name.split_once('_')).collect()
    }

    /// Writes the object and the inputs, and returns a C function that runs it and returns its status.
    fn prepare(&self, folder: &Path) -> String {
        let (prefix, parameters) = (&self.prefix, self.parameters());
        self.object.save(folder.join(format!("{prefix}.o"))).unwrap();
        let sizes = parameters
            .iter()
            .filter(|(role, _)| *role == "dim")
            .map(|(_, word)| self.dimensions[*word]);
        let dimensions = String::from_iter(sizes.map(|size| format!("{size}, ")));
        let (mut before, mut arguments, mut after) =
            (String::new(), dimensions.clone(), String::new());
        for &(role, word) in parameters.iter().filter(|(role, _)| *role != "dim") {
            let (name, path) = (format!("{role}_{word}"), format!("{prefix}.{word}"));
            arguments += &format!("{name}, ");
            let input = self
                .inputs
                .get(word)
                .filter(|_| ["in", "state"].contains(&role))
                .map(Constant::data);
            let (bytes, file) = (input.map_or(0, |data| data.len()), folder.join(&path));
            match (role, self.results.get(word)) {
                ("shape", _) => continue,
                ("in", _) | (_, None) => writeln!(before, "size_t room_{word} = {bytes};"),
                (_, Some((ty, rank))) => {
                    let array = format!("shape_{word}, {rank}, {}", ty.bits());
                    after += &format!("write_array(\"{path}\", {name}, {array});\n");
                    writeln!(
                        before,
                        "int64_t shape_{word}[{rank} + 1];\n\
                         if ((status = {prefix}_{word}_shape({dimensions}shape_{word}))) return status;\n\
                         size_t room_{word} = bytes_of({array});\nif (room_{word} < {bytes}) room_{word} = {bytes};"
                    )
                }
            }
            .unwrap();
            fs::write(file, input.map_or(&[][..], |data| data)).unwrap();
            before += &format!("void *{name} = read_array(\"{path}\", {bytes}, room_{word});\n");
            after += &format!("check_fence({name}, room_{word});\n");
        }
        format!(
            "#include \"{prefix}.h\"\nstatic int call_{prefix}(void) {{\nint status;\n\
             require({prefix}_is_supported(), \"this CPU can't run {prefix}\");\n{before}\
             size_t bytes = {prefix}_parallel_workspace_size({dimensions}3);\nvoid *workspace = fenced(bytes);\n\
             status = {prefix}_run_parallel({arguments}workspace, 3, backwards, NULL);\n\
             check_fence(workspace, bytes);\nif (status) return status;\n{after}return 0;\n}}\n"
        )
    }

    fn outcome(&self, folder: &Path, status: &str) -> Outcome {
        if status != "0" {
            let start = format!(" * {status:>3}  ");
            return Err(self
                .object
                .header()
                .lines()
                .find_map(|line| line.strip_prefix(&start))
                .unwrap()
                .into());
        }
        let read = |(word, &(ty, rank)): (&String, &(ScalarType, usize))| {
            let mut shape = fs::read(folder.join(format!("{}.{word}", self.prefix))).unwrap();
            let elements = shape.split_off(8 * rank);
            let shape: Vec<_> =
                shape.as_chunks().0.iter().map(|&size| u64::from_le_bytes(size) as usize).collect();
            (word.clone(), Constant::new(ty, &shape[..], elements.into()).unwrap())
        };
        Ok(self.results.iter().map(read).collect())
    }
}
