//! Files that break ONNX's text, and that ONNX Runtime runs. The results are its own.

use graphc::{Error, NDArray};

use super::notation::Case;
use super::runner::{Form, check, check_calls, options, refusal};

const BOTH: Form = Form { inputs: 2, symbolic: true };

#[test]
fn calls_that_contradict_a_name_share_one_variant() {
    let calls = [
        "x = f32[2,2] 1; y == f32[2,2] -1",
        "x = f32[1,2] 1; y == f32[1,2] -1",
        "x = f32[5,3] 1; y == f32[5,3] -1",
    ];
    assert_eq!(check_calls("x : [None,None]; y = Neg(x)", &calls), 2);
}

#[test]
fn a_contradiction_that_the_graph_does_not_allow_is_a_clash() {
    let model = "a : [n]; b : [n]; y = Add(a, b)";
    let (equal, clash) = (
        "a = f32[2]; b = f32[2]; y == f32[2] 0 2",
        "a = f32[2]; b = f32[3] ! `n` is 2 in `a`, but 3 in `b`",
    );
    assert_eq!(check_calls(model, &[equal, clash]), 1);
    check_calls(model, &[equal, "a = f32[1] 5; b = f32[3]; y == f32[3] 5 6 7", clash, equal]);
}

#[test]
fn pinned_shapes_may_contradict_a_name() {
    let compile = |node: &str| {
        let case = Case::parse(&format!(
            "a = f32[2]; b = f32[3]; a : [n]; b : [n]; {node}; y == f32[5] 0 1 0 1 2"
        ));
        let program = case.model(BOTH)?.compile(&options().shape("a", [2]).shape("b", [3]))?;
        case.assert_results(&case.call(&program, BOTH)?, node);
        Ok(program.compilations())
    };
    assert!(matches!(compile("y = Concat(a, b) axis=0"), Ok(1)));
    assert!(matches!(compile("y = Add(a, b)"), Err(Error::Clash { .. })));
}

#[test]
fn a_graph_may_need_its_names_contradicted() {
    let model = "a : [n]; b : [n]; one = f32[1] 1; c = Concat(a, one) axis=0; y = Add(c, b)";
    check_calls(
        model,
        &["a = f32[2]; b = f32[3]; y == f32[3] 0 2 3", "a = f32[2]; b = f32[2] ! don't broadcast"],
    );
}

#[test]
fn an_output_may_be_listed_twice() {
    let case = Case::parse("x = f32[2] 1 2; y = Neg(x); y == f32[2] -1 -2; y == f32[2] -1 -2");
    let program = case.model(BOTH).unwrap().compile(&options()).unwrap();
    assert_eq!(case.call(&program, BOTH).unwrap(), [case.results[0].1.clone()]);
    assert_eq!(program.functions()[0].listed_output_names(), ["y", "y"]);
}

#[test]
fn an_axis_may_be_listed_twice() {
    check("opset 11; x = f32[1,2] 1 2; y = ReduceSum(x) axes=[1,-1]; y == f32[1,1] 3");
    check("x = f32[2,2]; at = i64[3] 0 0 -2; y = ReduceMean(x, at) keepdims=0; y == f32[2] 1 2");
    check("x = f32[1,2]; at = i64[2] 0 -2; y = Squeeze(x, at); y == f32[2]");
    check("x = f32[2] 1 3; y = MeanVarianceNormalization(x) axes=[0,0]; y == f32[2] -1 1");
    check(
        "x = f32[2] 1; p = i64[4] 1 2 0 1; at = i64[2] 0 0; y = Pad(x, p, , at); y == f32[5] 0 0 1 1 0",
    );
    assert!(
        refusal("x = f32[2]; at = i64[2] 0 0; y = Unsqueeze(x, at); y == f32[0]")
            .contains("repeat")
    );
}

#[test]
fn a_window_may_reach_past_its_input() {
    for (opset, node, result) in [
        (11, "AveragePool(x) kernel_shape=[3] strides=[3]", "y == f32[1,1,1] -1"),
        (
            11,
            "AveragePool(x) kernel_shape=[4] strides=[3] count_include_pad=1",
            "y == f32[1,1,1] -0.5",
        ),
        (
            19,
            "AveragePool(x) kernel_shape=[4] strides=[3] count_include_pad=1",
            "y == f32[1,1,1] -1",
        ),
        (19, "MaxPool(x) kernel_shape=[2] strides=[3] dilations=[2]", "y == f32[1,1,1] 2"),
        (19, "LpPool(x) kernel_shape=[3] strides=[2] p=1", "y == f32[1,1,1] 6"),
        (19, "MaxPool(x) kernel_shape=[3]", "y == f32[1,1,0]"),
        (19, "MaxPool(x) kernel_shape=[5] strides=[2] ceil_mode=1", "y == f32[1,1,0]"),
    ] {
        let model = format!("opset {opset}; y = {node}");
        check_calls(&model, &[&format!("x = f32[1,1,2] 2 -4; {result}")]);
        let from_data = format!("x = Compress(all, p) axis=2; {model}");
        check_calls(
            &from_data,
            &[&format!("all = f32[1,1,3] 2 7 -4; p = bool[3] 1 0 1; {result}")],
        );
    }
    let too_short = refusal("x = f32[1,1,2]; y = MaxPool(x) kernel_shape=[4]; y == f32[0]");
    assert!(too_short.contains("a window that spans 4 doesn't fit"), "{too_short}");
}

#[test]
fn a_loop_with_no_count_and_no_condition_is_stopped_by_its_body() {
    let body = "x = f32[1] 1; two = i64[] 2; graph body(i, c, s) -> go,t {; go = Less(i, two); t = Add(s, s); }";
    check(&format!("{body}; y = Loop(, , x) body=@body; y == f32[1] 8"));
}

#[test]
fn the_interpreter_takes_the_shapes_that_a_run_does() {
    let case = Case::parse("a = f32[3]; b = f32[1]; a : [n]; b : [m]; y = Add(a, b); y == f32[3]");
    let [a, b] = [3, 1].map(|length| NDArray::full(2.0_f32, [length]).unwrap());
    let arguments = [("a", a.view()), ("b", b.view())];
    let outputs = case.model(BOTH).unwrap().interpret("main", &options(), &arguments).unwrap();
    assert_eq!(outputs["y"].to_vec::<f32>().unwrap(), [4.0; 3]);
}
