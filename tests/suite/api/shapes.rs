use graphc::{Error, NDArray, NDArrayDescriptor, OutputShape, Shape};

use super::{elements, floats, main_of, options, program, ramp, zeros};

const PAIR: &str = "fn main(a: f32[batch, seq], b: f32[batch]) -> (y) { y = sum(a, 1) + b }";

#[test]
fn fifty_lengths_cause_one_compilation() {
    let program = program(PAIR, &options());
    let main = program.function("main").unwrap();
    for n in 0..50 {
        let outputs = main.run([("a", ramp([1, n]).view()), ("b", zeros([1]).view())]).unwrap();
        assert_eq!(elements(&outputs["y"]), [(0..n).sum::<usize>() as f32]);
    }
    assert_eq!(program.compilations(), 1);
}

#[test]
fn shapes_that_are_left_out_follow_or_stay() {
    let mut context = main_of(PAIR, &options()).context().unwrap();
    assert_eq!(context.descriptor("y").unwrap().to_string(), "f32[batch]");
    let unbound = context.set_batch_size(2).unwrap_err();
    assert!(matches!(unbound, Error::UnboundDimension { axis: 1, .. }), "{unbound}");

    let shapes = context.set_dynamic_shapes([("a", Shape::from([4, 9]))]).unwrap();
    assert_eq!(shapes, [OutputShape::Exact([4].into())]);
    assert_eq!(context.descriptor("b").unwrap().to_string(), "f32[4]");
    assert_eq!(context.set_batch_size(7).unwrap(), [OutputShape::Exact([7].into())]);
    assert_eq!(context.descriptor("a").unwrap().to_string(), "f32[7, 9]");
}

#[test]
fn a_clash_names_both_arguments_and_both_sizes() {
    let main = main_of(PAIR, &options());
    let error = main.run([("a", ramp([4, 2]).view()), ("b", ramp([3]).view())]).unwrap_err();
    assert_eq!(error.to_string(), "`batch` is 4 in `a`, but 3 in `b`");
}

#[test]
fn dimensions_are_pinned_and_bounded() {
    let main = main_of(PAIR, &options().dim("batch", 2).dim_bounds("seq", 1..=8));
    let refusal = |a: [usize; 2]| {
        main.run([("a", ramp(a).view()), ("b", ramp([2]).view())]).unwrap_err().to_string()
    };
    assert_eq!(refusal([3, 8]), "axis 0 of `a` must be 2, but is 3");
    assert_eq!(refusal([2, 9]), "axis 1 of `a` must be seq, from 1 to 8, but is 9");
    let outputs = main.run([("a", ramp([2, 2]).view()), ("b", ramp([2]).view())]).unwrap();
    assert_eq!(elements(&outputs["y"]), [1.0, 6.0]);
}

#[test]
fn a_size_may_depend_on_data() {
    let text = "fn main(x: f32[8], n: i64[]) -> (y) { bind k = n where k <= 8; y = x[:k] * 2 }";
    let mut context = main_of(text, &options()).context().unwrap();
    assert_eq!(context.set_dynamic_shapes([]).unwrap(), [OutputShape::AtMost([8].into())]);
    assert_eq!(context.output_dimensions(0), None);
    let (x, three) = (ramp([8]), NDArray::full(3_i64, []).unwrap());

    let outputs = context.run([("x", x.view()), ("n", three.view())]).unwrap();
    assert_eq!(elements(&outputs["y"]), [0.0, 2.0, 4.0]);
    let mut y = floats(&[9.0; 5], [5]);
    context.run_into(&[x.view(), three.view()], &mut [y.view_mut()]).unwrap();
    assert_eq!(elements(&y), [0.0, 2.0, 4.0, 9.0, 9.0]);
    assert_eq!(context.output_dimensions(0), Some(&[3][..]));
    let error = context.run_into(&[x.view(), three.view()], &mut [zeros([2]).view_mut()]);
    assert!(matches!(error, Err(Error::WrongResultShape { .. })));
}

#[test]
fn a_size_with_no_bound_is_reported_so() {
    let main = main_of("fn main(x: f32[n]) -> (y) { y = nonzero(x) }", &options());
    assert!(!main.is_real_time());
    let outputs = main.run([("x", floats(&[0.0, 5.0, 0.0, 7.0], [4]).view())]).unwrap();
    assert_eq!(outputs["y"].shape(), Shape::from([1, 2]));
    assert_eq!(outputs["y"].to_vec::<i64>().unwrap(), [1, 3]);
}

#[test]
fn descriptors_serialize_and_resolve() {
    let main = main_of(PAIR, &options());
    let a = main.descriptor().input_descriptor("a").unwrap();
    let copy: NDArrayDescriptor = serde_json::from_str(&serde_json::to_string(a).unwrap()).unwrap();
    assert!(copy == *a && a.has_dynamic_shape() && a.preferred_strides().is_err());
    assert_eq!(a.resolving_dynamic_dimensions([2, 5]).unwrap().minimum_byte_count(), Ok(40));
}

#[test]
fn threads_share_one_function() {
    let main = main_of(PAIR, &options().threads(2));
    std::thread::scope(|scope| {
        for batch in 1..5 {
            let main = &main;
            scope.spawn(move || {
                let (a, b) = (NDArray::full(1.0_f32, [batch, 50_000]).unwrap(), ramp([batch]));
                let expected: Vec<_> = (0..batch).map(|row| 50_000.0 + row as f32).collect();
                for _ in 0..20 {
                    let outputs = main.run([("b", b.view()), ("a", a.view())]).unwrap();
                    assert_eq!(elements(&outputs["y"]), expected);
                }
            });
        }
    });
}
