//! Files as editors, other systems and failed downloads leave them.

use graphc::{Model, NDArray};

use super::command_line::Shell;
use super::onnx::{FLOAT, model};
use super::{elements, options, ramp};

const TEXT: &str = "# Négation.
fn main(entrée: f32[durée]) -> (y) {
  y = -(
    entrée)
}
";

const JSON: &str = r#"{"version": 1, "functions": [{
  "name": "main",
  "inputs": [{"name": "entrée", "scalar_type": "f32", "shape": ["durée"]}],
  "nodes": [{"results": ["y"], "op": {"map": "neg"}, "operands": ["entrée"]}],
  "outputs": [{"name": "y", "value": "y"}]
}]}
"#;

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n";
const PAGE: &str = "\n<!DOCTYPE html>\n<html lang=\"en\">";

#[test]
fn line_ends_marks_and_tabs_change_nothing() {
    let shell = Shell::new();
    for (name, clean) in [("mon modèle.GRAPH", TEXT), ("mon modèle.Json", JSON)] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for text in [clean, &windows, &clean.replace('\n', "\r"), &clean.replace(' ', "\t")] {
            shell.write(name, text);
            let program = Model::load(shell.path(name)).unwrap().compile(&options()).unwrap();
            let outputs = program.function("main").unwrap().run([("entrée", ramp([3]).view())]);
            assert_eq!(elements(&outputs.unwrap()["y"]), [0.0, -1.0, -2.0], "{text:?}");
        }
    }
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let shell = Shell::new();
    let utf16 = format!("\u{feff}{TEXT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<_> = JSON.chars().map(|character| character as u8).collect();
    for (name, contents, line) in [("a.graph", utf16, 1), ("a.json", latin1, 3)] {
        shell.write(name, contents);
        let message =
            format!("error: {name}: line {line} is not UTF-8 text; save the file as UTF-8\n");
        assert_eq!(shell.expect(1, &format!("inspect {name}")), message);
    }
}

#[test]
fn paths_may_have_spaces_and_capitals() {
    let shell = Shell::new();
    shell.write("my model.ONNX", model("Neg", &[("x", FLOAT, &["n"])], None));
    shell.save("my input.NPY", &ramp([3]));
    let succeeds = |command: &str, arguments: &[&str]| {
        let output = shell.command(command).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    succeeds("compile", &["my model.ONNX", "-o", "my model.GCX"]);
    for outputs in ["my results.NPZ", "my results.SafeTensors", "my results/"] {
        succeeds("run", &["my model.GCX", "--input", "x=my input.NPY", "--outputs", outputs]);
        succeeds("check", &["my model.ONNX", "--inputs", "my input.NPY", "--expected", outputs]);
    }
}

#[test]
fn a_failed_download_is_called_what_it_is() {
    let shell = Shell::new();
    for (contents, cause) in [("", "is empty"), (LFS_POINTER, "Git LFS"), (PAGE, "HTML page")] {
        let models = ["onnx", "graph", "json", "gcx"].map(|ending| ("inspect", ending));
        let arrays = ["npy", "npz", "safetensors", "pb"].map(|x| ("run scale.graph --inputs", x));
        for (command, ending) in models.into_iter().chain(arrays) {
            shell.write(&format!("got.{ending}"), contents);
            let message = shell.expect(1, &format!("{command} got.{ending}"));
            assert!(message.contains(cause) && message.contains("got."), "{message}");
        }
        assert!(Model::from_onnx(contents.into()).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn arrays_are_read_in_either_order_of_axes_and_of_bytes() {
    let shell = Shell::new();
    shell.write("copy.graph", "fn main(x: f32[2, 3]) -> (y) { y = x }");
    for (is_fortran, numbers) in [("False", [0, 1, 2, 3, 4, 5]), ("True", [0, 3, 1, 4, 2, 5])] {
        for (mark, encode) in [('<', f32::to_le_bytes as fn(_) -> _), ('>', f32::to_be_bytes)] {
            let header =
                format!("{{'descr': '{mark}f4', 'fortran_order': {is_fortran}, 'shape': (2, 3)}}");
            let data = numbers.map(|number| encode(number as f32)).concat();
            let length = (header.len() as u16).to_le_bytes();
            shell.write(
                "x.npy",
                [b"\x93NUMPY\x01\0", &length[..], header.as_bytes(), &data].concat(),
            );
            let printed = shell.expect(0, "run copy.graph --inputs x.npy");
            assert_eq!(printed, "y: f32[2, 3] =\n[[0.0, 1.0, 2.0],\n [3.0, 4.0, 5.0]]\n");
        }
    }
}

#[test]
fn float64_data_says_how_to_convert_it() {
    let shell = Shell::new();
    shell.save("wide.npy", &NDArray::full(1.0_f64, [3]).unwrap());
    let expected = "error: `x` must be f32, but is f64; convert it first, as NumPy's \
                    `astype(\"float32\")` does\n";
    for command in ["run", "bench", "check"] {
        assert_eq!(shell.expect(1, &format!("{command} scale.graph --inputs wide.npy")), expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_midway_leaves_the_old_file_and_no_other() {
    let shell = Shell::new();
    shell.save("x.npy", &ramp([10_000]));
    let run = "run scale.graph --inputs x.npy --outputs";
    let arrays = ["old.npy", "old.npz", "old.safetensors", "old.pb"].map(|name| (run, name));
    for (command, name) in arrays.into_iter().chain([("compile scale.graph -o", "old.gcx")]) {
        shell.write(name, "old");
        let files = || shell.path("").read_dir().unwrap().count();
        let (before, line) = (files(), format!("{command} {name}"));
        // No file may grow past one block, as on a disk that fills up.
        let message = shell.expect_after("trap '' XFSZ && ulimit -f 1", 1, &line);
        assert!(message.starts_with(&format!("error: {name}: ")), "{message}");
        assert!(message.contains("File too large"), "{message}");
        assert_eq!((&*shell.read(name), files()), ("old", before));
    }
}
