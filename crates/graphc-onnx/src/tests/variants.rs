//! What the variants of one model share.

use super::notation::Case;
use super::runner::{Form, options};

/// Makes each call, of which the first gives the inputs' ranks, and checks it against the
/// interpreter. Returns the bytes of weights that each variant has made.
fn own_weights(model: &str, calls: &[String]) -> Vec<usize> {
    let form = Form { inputs: 2, symbolic: true };
    let case = |call: &str| Case::parse(&format!("{call}; {model}; y == f32[0]"));
    let program = case(&calls[0]).model(form).unwrap().compile(&options()).unwrap();
    for call in calls {
        let wanted = case(call).run(Form { symbolic: false, ..form }).unwrap().remove(0);
        Case::expecting(wanted).assert_results(&case(call).call(&program, form).unwrap(), call);
    }
    program.own_weight_bytes()
}

#[test]
fn variants_for_other_shapes_read_the_first_weights() {
    for (x, product, bytes) in [
        ("f32[#,40] 1 2 3", "w = f32[40,112] 1 -2 3 0 5; p = MatMul(x, w)", 4 * 40 * 112),
        (
            "f32[2,8,#] 1 2 3",
            "w = f32[48,8,3] 1 -2 3 0 5; p = Conv(x, w) pads=[1,1]",
            4 * 48 * 8 * 3,
        ),
    ] {
        // The last size of `b` is required to be that of `p`, and then turns out to be 1.
        let calls = [2, 1, 3, 9, 30]
            .map(|size| format!("x = {}; b = f32[1] 7", x.replace('#', &size.to_string())));
        let own = own_weights(&format!("b : [n]; {product}; y = Add(p, b)"), &calls);
        assert!(own.len() >= 5 && own[0] >= bytes, "{own:?}");
        assert!(own[1..].iter().all(|&own| own < bytes / 10), "{own:?}");
    }
}

#[test]
fn weights_outlive_the_variant_that_made_them() {
    let model = "at : [1]; w = f32[40,112] 1 -2 3 0 5; p = MatMul(x, w); y = ReduceSum(p, at)";
    let call = |axis: i64| format!("x = f32[2,2,2,2,2,40] 1 2 3; at = i64[1] {axis}");
    let own = own_weights(model, &Vec::from_iter((-6..6).map(call)));
    assert!(own.len() == 8 && own.iter().all(|&own| own < 1000), "{own:?}");
}
