use graphc::{Error, Model, NDArray, OutputShape, Program, Shape};

use super::onnx::{FLOAT, INT64, Input, model};
use super::{elements, floats, options, ramp};

fn compile(operator: &str, inputs: &[Input], default: Option<&[f32]>) -> Program {
    Model::from_onnx(model(operator, inputs, default)).unwrap().compile(&options()).unwrap()
}

#[test]
fn each_value_of_a_guard_compiles_once() {
    let program = compile("ReduceSum", &[("x", FLOAT, &["2", "3"]), ("axes", INT64, &["1"])], None);
    let main = program.function("main").unwrap();
    assert!(!main.is_real_time());
    assert_eq!(
        main.context().unwrap().set_dynamic_shapes([]).unwrap(),
        [OutputShape::DataDependent]
    );
    let sums = |axis: i64| {
        let axes = NDArray::full(axis, [1]).unwrap();
        elements(&main.run([("x", ramp([2, 3]).view()), ("axes", axes.view())]).unwrap()["y"])
    };
    for _ in 0..3 {
        assert_eq!((sums(0), sums(1)), (vec![3.0, 5.0, 7.0], vec![3.0, 12.0]));
    }
    assert_eq!(program.compilations(), 2);
}

#[test]
fn a_dimension_may_turn_out_to_be_a_broadcast_one() {
    let program = compile("Add", &[("a", FLOAT, &["n"]), ("b", FLOAT, &["m"])], None);
    let main = program.function("main").unwrap();
    let add = |n: usize, m: usize| {
        let b = NDArray::full(10.0_f32, [m]).unwrap();
        main.run([("a", ramp([n]).view()), ("b", b.view())]).map(|outputs| elements(&outputs["y"]))
    };
    for (n, m) in [(3, 3), (3, 1), (2, 2), (3, 1)] {
        assert_eq!(add(n, m).unwrap(), [10.0, 11.0, 12.0][..n]);
    }
    assert_eq!(program.compilations(), 2);
    assert!(matches!(add(3, 2), Err(Error::Clash { .. })));

    // Only so many variants are kept.
    (4..14).for_each(|n| assert_eq!(add(n, 1).unwrap().len(), n));
    add(3, 1).unwrap();
    assert_eq!(program.compilations(), 13);
}

#[test]
fn a_default_may_be_overridden() {
    let inputs: &[Input] = &[("x", FLOAT, &["2"]), ("bias", FLOAT, &["2"])];
    let model = Model::from_onnx(model("Add", inputs, Some(&[10.0, 20.0]))).unwrap();
    let main = model.compile(&options()).unwrap().function("main").unwrap();
    assert!(main.descriptor().optional_input_names().eq(["bias"]));
    let (x, bias) = (ramp([2]), floats(&[5.0, 5.0], [2]));
    for _ in 0..2 {
        assert_eq!(elements(&main.run([("x", x.view())]).unwrap()["y"]), [10.0, 21.0]);
        let outputs = main.run([("bias", bias.view()), ("x", x.view())]).unwrap();
        assert_eq!(elements(&outputs["y"]), [5.0, 6.0]);
    }

    let program = model.compile(&options().require_input("bias")).unwrap();
    let mut y = ramp(Shape::from([2]));
    let mut context = program.function("main").unwrap().context().unwrap();
    context.run_into(&[x.view(), bias.view()], &mut [y.view_mut()]).unwrap();
    assert_eq!(elements(&y), [5.0, 6.0]);
}
