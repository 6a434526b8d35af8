//! Models whose files are many or oddly named, or change while they are read.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use graphc::file::read_array;
use graphc::file::{Role, write_arrays};
use graphc::{Error, Model, NDArray, Stage};

#[cfg(target_os = "linux")]
use super::command_line::Shell;
use super::onnx::{FLOAT, field, number};
use super::{elements, floats, options};

/// The side of each matrix. It is large enough to stay in its file until it is packed.
const SIDE: usize = 256;
const LAYERS: usize = 12;

fn node(operator: &str, inputs: &[&[u8]], output: &[u8]) -> Vec<u8> {
    let operands = inputs.iter().flat_map(|name| field(1, name));
    field(1, [operands.collect(), field(2, output), field(3, output), field(4, operator)].concat())
}

/// An `f32` initializer. `data` is the field that holds or locates its elements.
fn initializer(name: &[u8], dims: &[usize], data: Vec<u8>) -> Vec<u8> {
    let dims = dims.iter().flat_map(|&size| number(1, size as i64));
    field(5, [dims.collect(), number(2, FLOAT), field(8, name), data].concat())
}

fn external(location: &[u8]) -> Vec<u8> {
    [field(13, [field(1, "location"), field(2, location)].concat()), number(14, 1)].concat()
}

/// A model from `input`, a vector of [`SIDE`] floats, to `y`.
fn onnx(input: &[u8], contents: Vec<u8>) -> Vec<u8> {
    let shape = field(2, field(1, number(1, SIDE as i64)));
    let input = [field(1, input), field(2, field(1, [number(1, FLOAT), shape].concat()))];
    let graph = [contents, field(11, input.concat()), field(12, field(1, "y"))].concat();
    [number(1, 8), field(7, graph), field(8, number(2, 18))].concat()
}

fn bytes_of(value: f32, count: usize) -> Vec<u8> {
    value.to_le_bytes().repeat(count)
}

fn ones() -> NDArray {
    floats(&[1.0; SIDE], [SIDE])
}

fn result(model: &Model, input: &str) -> Result<Vec<f32>, Error> {
    let main = model.compile(&options())?.function("main")?;
    Ok(elements(&main.run([(input, ones().view())])?["y"]))
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_may_have_more_files_than_the_process_may_open() {
    let (shell, count) = (Shell::new(), 1100);
    let names: Vec<_> = (0..count).map(|at| format!("w{at}")).collect();
    let mut graph = Vec::new();
    for (at, name) in names.iter().enumerate() {
        // Some are too large to be read when the model is imported.
        let rows = if at % 100 == 99 { 16 } else { 1 };
        shell.write(name, bytes_of(at as f32, rows * SIDE));
        graph.extend(initializer(name.as_bytes(), &[rows, SIDE], external(name.as_bytes())));
    }
    let operands = names.iter().map(String::as_bytes).chain([&b"x"[..]]);
    graph.extend(node("Sum", &operands.collect::<Vec<_>>(), b"y"));
    shell.write("many.onnx", onnx(b"x", graph));
    shell.save("x.npy", &ones());

    let total = (count * (count - 1) / 2 + 1) as f32;
    shell.expect_after("ulimit -n 1024", 0, "compile many.onnx -o many.gcx");
    for (limit, model) in [(64, "many.onnx"), (16, "many.gcx")] {
        let line = format!("run {model} --inputs x.npy --outputs y.npy");
        shell.expect_after(&format!("ulimit -n {limit}"), 0, &line);
        assert_eq!(elements(&read_array(&shell.path("y.npy")).unwrap()), [total; 16 * SIDE]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_text_form_may_load_more_files_than_the_process_may_open() {
    let (shell, mut text) = (Shell::new(), String::from("v0 = x\n"));
    for (at, format) in ["npy", "npz", "safetensors"].iter().cycle().take(120).enumerate() {
        let file = format!("{at}.{format}");
        write_arrays(&shell.path(&file), Role::Input, &[("w", floats(&[2.0], [1]).view())])
            .unwrap();
        text += &format!("v{} = v{at} + load(\"{file}\")\n", at + 1);
    }
    shell.write("many.graph", format!("fn main(x: f32[3]) -> (y) {{ {text} y = v120 }}"));
    let printed = shell.expect_after("ulimit -n 32", 0, "run many.graph --inputs x.npy");
    assert_eq!(printed, "y: f32[3] = [240.0, 241.0, 242.0]\n");
}

/// Other systems refuse a file's name that is not UTF-8.
#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_apart() {
    use std::os::unix::ffi::OsStrExt;

    let shell = Shell::new();
    let file = shell.path("").join(std::ffi::OsStr::from_bytes(b"poids-\xe9"));
    fs::write(file, bytes_of(10.0, SIDE)).unwrap();
    let graph = [
        initializer(b"w\xfe", &[SIDE], external(b"poids-\xe9")),
        node("Neg", &[b"caf\xe9"], b"\xff"),
        node("Add", &[b"caf\xe9", b"w\xfe"], b"\xfe"),
        node("Mul", &[b"\xff", b"\xfe"], b"y"),
        field(10, b"a doc string in GBK: \xc4\xe3\xba\xc3"),
    ];
    shell.write("latin.onnx", onnx(b"caf\xe9", graph.concat()));
    shell.expect(0, "compile latin.onnx -o latin.gcx");
    for file in ["latin.onnx", "latin.gcx"] {
        let model = Model::load(shell.path(file)).unwrap();
        assert_eq!(result(&model, r"caf\xe9").unwrap(), [-11.0; SIDE]);
    }
}

/// Writes a model that adds up [`LAYERS`] products with matrices that are all `weight`, in each form
/// that leaves weights in a file. Returns each model's path and that of its weights.
fn write_models(folder: &Path, weight: f32) -> Vec<(PathBuf, PathBuf)> {
    let matrix = bytes_of(weight, SIDE * SIDE);
    let (mut inline, mut outside, mut lines) = (Vec::new(), Vec::new(), String::new());
    let (names, terms): (Vec<_>, Vec<_>) =
        (0..LAYERS).map(|at| (format!("w{at}"), format!("p{at}"))).unzip();
    for (at, (name, term)) in names.iter().zip(&terms).enumerate() {
        let product = node("MatMul", &[b"x", name.as_bytes()], term.as_bytes());
        let offset = [field(1, "offset"), field(2, (at * matrix.len()).to_string())].concat();
        let place = [external(b"w.bin"), field(13, offset)].concat();
        for (graph, data) in [(&mut inline, field(9, &matrix)), (&mut outside, place)] {
            graph
                .extend([initializer(name.as_bytes(), &[SIDE; 2], data), product.clone()].concat());
        }
        lines += &format!("{term} = x @ load(\"w.safetensors\", \"{name}\")\n");
    }
    let sum = node("Sum", &terms.iter().map(String::as_bytes).collect::<Vec<_>>(), b"y");
    let text = format!("fn main(x: f32[{SIDE}]) -> (y) {{ {lines} y = {} }}", terms.join(" + "));
    let array = floats(&vec![weight; SIDE * SIDE], [SIDE; 2]);
    let arrays: Vec<_> = names.iter().map(|name| (&**name, array.view())).collect();

    let path = |name: &str| folder.join(name);
    fs::write(path("inline.onnx"), onnx(b"x", [inline, sum.clone()].concat())).unwrap();
    fs::write(path("outside.onnx"), onnx(b"x", [outside, sum].concat())).unwrap();
    fs::write(path("w.bin"), matrix.repeat(LAYERS)).unwrap();
    fs::write(path("text.graph"), text).unwrap();
    write_arrays(&path("w.safetensors"), Role::Input, &arrays).unwrap();
    let program = Model::load(path("text.graph")).unwrap().compile(&options()).unwrap();
    program.save(path("saved.gcx")).unwrap();
    let files = [
        ("inline.onnx", "inline.onnx"),
        ("outside.onnx", "w.bin"),
        ("text.graph", "w.safetensors"),
        ("saved.gcx", "saved.gcx"),
    ];
    files.map(|(model, weights)| (path(model), path(weights))).into()
}

#[test]
fn a_file_that_changes_while_it_compiles_gives_an_error_or_the_old_result() {
    const MOMENTS: u32 = 6;
    let (old, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let pairs = write_models(old.path(), 1.0).into_iter().zip(write_models(new.path(), 2.0));
    let expected = [(LAYERS * SIDE) as f32; SIDE];
    for ((path, weights), (_, others)) in pairs {
        let (before, after) = (fs::read(&weights).unwrap(), fs::read(others).unwrap());
        let (model, start) = (Model::load(&path).unwrap(), Instant::now());
        assert_eq!(result(&model, "x").unwrap(), expected);
        let whole = start.elapsed();

        for moment in 0..2 * MOMENTS {
            fs::write(&weights, &before).unwrap();
            let file = File::options().write(true).open(&weights).unwrap();
            // The next write must get another time, however coarse the file system's clock is.
            file.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
            let model = Model::load(&path).unwrap();
            let outcome = std::thread::scope(|scope| {
                scope.spawn(|| {
                    std::thread::sleep(whole * (moment / 2) / MOMENTS);
                    if moment % 2 == 0 { file.set_len(100) } else { file.write_all_at(&after, 0) }
                });
                result(&model, "x")
            });
            match outcome {
                Ok(found) => assert_eq!(found, expected, "{}", path.display()),
                Err(error) => assert!(matches!(error, Error::SourceChanged), "{error}"),
            }
            assert!(matches!(result(&model, "x"), Err(Error::SourceChanged)));
        }
    }
}

#[test]
fn a_dump_that_outlives_its_weights_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let (path, weights) = write_models(folder.path(), 1.0).remove(0);
    let dump = Model::load(path).unwrap().dump(Stage::Import, &options(), &[]).unwrap();
    fs::write(weights, "cut").unwrap();
    assert!(dump.to_string().contains("the file has changed"));
    assert!(Model::parse(&dump.to_string()).is_err());
}
