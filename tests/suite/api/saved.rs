use std::fs;
use std::path::Path;

use graphc::{Error, Model, NDArray, Program};

use super::onnx::{FLOAT, Input, model};
use super::{elements, options, ramp};

/// `fixtures/format-1.graph`, compiled with `--dim n=1..8`.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1.gcx");

const BIASED: &[Input] = &[("x", FLOAT, &["n"]), ("bias", FLOAT, &["1"])];

fn run(program: &Program, x: &NDArray) -> Vec<f32> {
    elements(&program.function("main").unwrap().run([("x", x.view())]).unwrap()["y"])
}

fn trusted(path: &Path) -> graphc::Result<Program> {
    // SAFETY: the tests wrote these files, and what they damage is under a checksum.
    unsafe { Program::load_trusted(path) }
}

#[test]
fn format_one_opens_with_its_options() {
    let program = Program::load(FORMAT_1).unwrap();
    assert_eq!(run(&program, &ramp([2])), [0.0, 4950.0]);
    let too_long = program.function("main").unwrap().run([("x", ramp([9]).view())]);
    assert!(matches!(too_long, Err(Error::WrongSize { .. })));
}

#[test]
fn the_code_of_another_build_with_this_version_is_not_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("again.gcx");
    let program = trusted(Path::new(FORMAT_1)).unwrap();
    assert_eq!((run(&program, &ramp([2])), program.compilations()), (vec![0.0, 4950.0], 1));
    program.save(&path).unwrap();
    assert_eq!(trusted(&path).unwrap().compilations(), 0);
}

#[test]
fn a_trusted_program_compiles_only_for_new_variants_and_saves_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("biased.gcx");
    let model = Model::from_onnx(model("Add", BIASED, Some(&[10.0]))).unwrap();
    model.compile(&options()).unwrap().save(&path).unwrap();

    let program = trusted(&path).unwrap();
    assert_eq!((run(&program, &ramp([2])), program.compilations()), (vec![10.0, 11.0], 0));
    program.save(&path).unwrap();
    let (x, bias) = (ramp([2]), ramp([1]));
    let outputs = program.function("main").unwrap().run([("x", x.view()), ("bias", bias.view())]);
    assert_eq!((elements(&outputs.unwrap()["y"]), program.compilations()), (vec![0.0, 1.0], 1));
    assert_eq!(run(&Program::load(&path).unwrap(), &ramp([1])), [10.0]);
}

#[test]
fn sizes_that_nest_deeply_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("deep.gcx");
    let depth = 250;
    let steps = "size = (3 * size + 1) / 4 + 1\n".repeat(depth);
    let text = format!("fn main(x: f32[n]) -> (y) {{ size = n\n {steps} y = iota(size, f32) }}");
    let model = Model::parse(&text).unwrap();
    model.compile(&options()).unwrap().save(&path).unwrap();

    let size = (0..depth).fold(100, |size, _| (3 * size + 1) / 4 + 1);
    for program in [Program::load(&path), trusted(&path)] {
        assert_eq!(run(&program.unwrap(), &ramp([100])), elements(&ramp([size])));
    }
}

#[test]
fn a_cut_or_damaged_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("bad.gcx"), fs::read(FORMAT_1).unwrap());
    for length in [3, 20, 32, whole.len() / 2, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        assert!(matches!(Program::load(&path), Err(Error::DamagedProgram { .. })), "{length}");
        assert!(matches!(trusted(&path), Err(Error::DamagedProgram { .. })), "{length}");
    }
    // Zeros may be the padding between sections, which holds nothing.
    for position in (0..whole.len()).filter(|&at| at < 32 || at % 7 == 0 && whole[at] != 0) {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x10;
        fs::write(&path, damaged).unwrap();
        let error = Model::load(&path).unwrap_err();
        assert!(matches!(error, Error::DamagedProgram { .. } | Error::Unsupported(_)), "{error}");
    }
}

#[test]
fn a_program_outlives_its_file_and_a_model_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Biased Model.ONNX");
    fs::write(&path, model("Add", BIASED, Some(&[10.0]))).unwrap();
    let model = Model::load(&path).unwrap();
    let program = model.compile(&options()).unwrap();
    fs::write(&path, "gone").unwrap();

    assert_eq!(run(&program, &ramp([2])), [10.0, 11.0]);
    assert!(matches!(model.compile(&options()), Err(Error::SourceChanged)));
    assert!(matches!(program.save(folder.path().join("x.gcx")), Err(Error::SourceChanged)));
}

#[test]
fn a_saved_program_loads_from_bytes_at_any_address() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("again.gcx");
    Program::load(FORMAT_1).unwrap().save(&path).unwrap();
    let shifted = [&[0][..], &fs::read(&path).unwrap()].concat();
    // SAFETY: this test has just saved them.
    let trusted = unsafe { Program::from_trusted_bytes(&shifted[1..]) }.unwrap();
    for (program, compilations) in [(trusted, 0), (Program::from_bytes(&shifted[1..]).unwrap(), 1)]
    {
        assert_eq!(
            (run(&program, &ramp([2])), program.compilations()),
            (vec![0.0, 4950.0], compilations)
        );
    }
    let cut = Program::from_bytes(&shifted[1..shifted.len() - 1]);
    assert!(matches!(cut, Err(Error::DamagedProgram { .. })));
}
