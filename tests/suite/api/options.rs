use std::hint::black_box;

use graphc::builder::Constant;
use graphc::{Builder, Error, Isa, Model, NDArrayDescriptor, ScalarType};

use super::{elements, floats, main_of, options, ramp};

const STEPS: &str = "fn main(x: f32[n]) -> (y) {
    shifted = x - 1
    root = sqrt(shifted)
    y = root + 1
}";

#[test]
fn an_inner_value_is_an_extra_output() {
    let main = main_of(STEPS, &options().extra_output("shifted"));
    assert!(main.descriptor().output_names().eq(["y", "shifted"]));
    let outputs = main.run([("x", floats(&[5.0], [1]).view())]).unwrap();
    assert_eq!((elements(&outputs["y"]), elements(&outputs["shifted"])), (vec![3.0], vec![4.0]));
}

#[test]
fn the_first_node_that_yields_nan_is_named() {
    let main = main_of(STEPS, &options().watch_non_finite(true));
    assert_eq!(elements(&main.run([("x", floats(&[5.0], [1]).view())]).unwrap()["y"]), [3.0]);
    let message = main.run([("x", ramp([3]).view())]).unwrap_err().to_string();
    assert!(
        message.starts_with("`root` at 3:") && message.ends_with("sqrt yields NaN or infinity"),
        "{message}"
    );
}

#[test]
fn denormals_are_flushed_only_inside_a_run() {
    let tiny = floats(&[f32::MIN_POSITIVE], [1]);
    for (flush, expected) in [(false, f32::MIN_POSITIVE / 4.0), (true, 0.0)] {
        let options = options().flush_denormals(flush);
        let main = main_of("fn main(x: f32[1]) -> (y) { y = x * 0.25 }", &options);
        let y = elements(&main.run([("x", tiny.view())]).unwrap()["y"]);
        assert_eq!(y[0].to_bits(), expected.to_bits());
        assert_ne!((black_box(f32::MIN_POSITIVE) / black_box(4.0)).to_bits(), 0);
    }
}

#[test]
fn each_instruction_set_runs_or_is_refused() {
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
        match Model::parse(STEPS).unwrap().compile(&options().isa(isa)) {
            Ok(program) => {
                let x = floats(&[10.0; 37], [37]);
                let outputs = program.function("main").unwrap().run([("x", x.view())]).unwrap();
                assert_eq!(elements(&outputs["y"]), [4.0; 37]);
            }
            Err(error) => assert!(!isa.is_supported() && matches!(error, Error::Unsupported(_))),
        }
    }
}

#[test]
fn functions_share_one_copy_of_their_weights() {
    let weights = Constant::from_numbers(ScalarType::F32, [100_000], 0..100_000).unwrap();
    let function = |adds: bool| {
        let mut b = Builder::new();
        let x = b.input("x", NDArrayDescriptor::new(ScalarType::F32, [1])).unwrap();
        let w = b.constant(weights.clone()).unwrap();
        let y = if adds { b.add(x, w) } else { b.mul(x, w) }.unwrap();
        b.output("y", y).unwrap();
        b
    };
    let model =
        Model::from_builders([("add", function(true)), ("scale", function(false))]).unwrap();
    let (program, x) = (model.compile(&options()).unwrap(), floats(&[2.0], [1]));
    for (name, expected) in [("add", 9.0), ("scale", 14.0)] {
        let outputs = program.function(name).unwrap().run([("x", x.view())]).unwrap();
        assert_eq!(elements(&outputs["y"])[7], expected);
    }
    // A file has the source's copy and the compiled one.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("both.gcx");
    program.save(&path).unwrap();
    assert_eq!(path.metadata().unwrap().len() / 400_000, 2);
}
