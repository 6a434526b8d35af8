use graphc::{CompileOptions, Error, Layout, Model, NDArray, NDArrayView};

use super::{elements, main_of, options, ramp, zeros};

const ADD: &str = "fn main(a: f32[n, 2], b: f32[2]) -> (y) { y = a + b }";

#[test]
fn a_wrong_argument_says_what_was_expected_and_what_came() {
    let mut context = main_of(ADD, &options()).context().unwrap();
    let (a, b, wide) = (ramp([1, 2]), ramp([2]), NDArray::full(1.0_f64, [2]).unwrap());
    let mut refusal = |inputs: &[(&str, &NDArray)]| {
        let outputs = context.run([("a", a.view()), ("b", b.view())]).unwrap();
        assert_eq!(elements(&outputs["y"]), [0.0, 2.0]);
        context.run(inputs.iter().map(|(name, x)| (*name, x.view()))).unwrap_err().to_string()
    };
    assert_eq!(refusal(&[("a", &a)]), "the input `b` is missing");
    assert_eq!(refusal(&[("a", &a), ("a", &a)]), "`a` is given twice");
    assert_eq!(refusal(&[("c", &a)]), "there is no input `c`; the model has `a`, `b`");
    assert_eq!(
        refusal(&[("a", &a), ("b", &wide)]),
        "`b` must be f32, but is f64; convert it first, as NumPy's `astype(\"float32\")` does"
    );
    assert_eq!(
        refusal(&[("a", &b), ("b", &b)]),
        "`a` must be f32[n, 2], of rank 2, but has the shape [2]"
    );
    assert_eq!(refusal(&[("a", &a), ("b", &ramp([3]))]), "axis 0 of `b` must be 2, but is 3");
}

#[test]
fn wrong_arrays_by_position_are_refused() {
    let mut context = main_of(ADD, &options()).context().unwrap();
    let (a, b) = (ramp([3, 2]), ramp([2]));
    let mut run = |inputs: &[NDArrayView], outputs: &mut [NDArray]| {
        context.run_into(inputs, &mut outputs.iter_mut().map(NDArray::view_mut).collect::<Vec<_>>())
    };
    let inputs = [a.view(), b.view()];
    assert!(matches!(
        run(&inputs[..1], &mut []),
        Err(Error::WrongArgumentCount { expected: 2, .. })
    ));
    assert!(matches!(run(&inputs, &mut []), Err(Error::WrongArgumentCount { expected: 1, .. })));
    assert!(matches!(run(&inputs, &mut [zeros([4, 2])]), Err(Error::WrongResultShape { .. })));
    let integers = NDArray::full(0, [3, 2]).unwrap();
    assert!(matches!(run(&inputs, &mut [integers]), Err(Error::WrongType { .. })));
    run(&inputs, &mut [zeros([3, 2])]).unwrap();
}

#[test]
fn an_option_that_applies_to_nothing_is_refused() {
    let model = Model::parse(ADD).unwrap();
    let refusal = |options: CompileOptions| model.compile(&options).unwrap_err().to_string();
    assert_eq!(refusal(options().dim("m", 1)), "there is no dimension `m`; the model has `n`");
    assert!(refusal(options().only_function("f")).starts_with("there is no function `f`"));
    assert!(refusal(options().extra_output("z")).starts_with("there is no value `z`"));
    assert!(refusal(options().layout("a", Layout::ordered(vec![0]))).contains("can't have order"));
    assert!(refusal(options().dim("n", usize::MAX)).starts_with("`n` must be from 0 to"));
    assert_eq!(refusal(options().shape("a", [1, 3])), "axis 1 of `a` must be 2, but is 3");
}

#[test]
fn huge_shapes_are_errors() {
    let mut context = main_of(ADD, &options()).context().unwrap();
    assert!(matches!(context.set_batch_size(usize::MAX), Err(Error::WrongSize { .. })));
    let message = context.set_batch_size(i32::MAX as usize).unwrap_err().to_string();
    assert!(message.contains("past the limit"), "{message}");
}

#[test]
fn a_parse_error_has_its_position() {
    let error = Model::parse("fn main(x: f32[2]) -> (y) {\n  y = z\n}").unwrap_err();
    assert!(matches!(error, Error::Parse { line: 2, column: 7, .. }), "{error}");
}
