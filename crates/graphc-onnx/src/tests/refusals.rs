//! What is unsupported or malformed is refused by name, and never panics.

use graphc_ir::Specialization;
use prost::Message;

use super::notation::{Case, constant};
use super::runner::{Form, USUAL, import, load, refusal};
use crate::{OnnxModel, operators};

#[test]
fn one_message_lists_all_that_is_missing() {
    let message = refusal(
        "x = f32[2]; graph inner() -> a {; a = acme.Frob(x); }
        function Unused(a) -> b {; b = Unheard(a); }
        function Used(a) -> b {; b = StringSplit(a); }
        a = If(x) then_branch=@inner else_branch=@inner; b = local.Used(x); c = Relu(x) leak=1
        d = Gelu(b) approximate=fast; e = com.microsoft.MatMulNBits(d, x, x) bits=3
        y = Cast(x) to=14; y == f32[0]",
    );
    let expected = "the model uses what graphc doesn't support:
  `3` as `bits` of com.microsoft.MatMulNBits (only 2, 4, 8)
  `fast` as `approximate` of Gelu (only none, tanh)
  the attribute `leak` of Relu
  the data type complex64
  the operator StringSplit
  the operator acme.Frob";
    assert_eq!(message, expected);
}

#[test]
fn nothing_on_a_node_is_ignored() {
    let fault = |node| refusal(&format!("opset 18; x = f32[2]; {node}; y == f32[0]"));
    assert_eq!(
        fault("y = ReduceSum(x) axes=[0]"),
        "ReduceSum `y`: the attribute `axes` is not supported here, at opset 18"
    );
    assert_eq!(fault("y = Relu(x, x)"), "Relu `y`: input 1 is not supported here, at opset 18");
    assert!(fault("y, z = Relu(x)").contains("the output `z`"));
    assert!(fault("y = Gelu(x) approximate=TANH").ends_with("`TANH`, and none of none, tanh"));
    assert!(fault("y = Softmax(x) axis=0.5").ends_with("`axis` must be of type Int"));
}

#[test]
fn a_fault_names_its_node_and_its_cause() {
    let fault = |node| refusal(&format!("x = f32[2]; w = f32[3]; h = f16[2]; {node}; y == f32[0]"));
    assert_eq!(fault("y = Add(x, w)"), "Add `y`: the shapes [2] and [3] don't broadcast");
    assert_eq!(fault("y = Add(h, x)"), "Add `y`: add needs operands of one type, not f16 and f32");
    assert_eq!(fault("y = Neg(z)"), "Neg `y`: no input or earlier node gives `z`");
    assert!(fault("opset 99; y = Neg(x)").contains("opset 99"));
}

#[test]
fn damaged_files_never_panic() {
    let case = Case::parse(
        "x = f32[1,2,4]; w = f32[2,1,2]; c = bool[] 1; s = i64[2] 0 -1
        graph branch() -> a {; a = Conv(x, w) group=2 pads=[1,1] strides=[2]; }
        z = If(c) then_branch=@branch else_branch=@branch; y = Reshape(z, s); y == f32[1,6]",
    );
    let (bytes, mut outcomes) = (case.in_form(USUAL).encode_to_vec(), [0; 2]);
    for position in 0..bytes.len() {
        let damaged = [0, 1, 0x7f, 0xff]
            .map(|byte| [&bytes[..position], &[byte], &bytes[position + 1..]].concat());
        for bytes in damaged.into_iter().chain([bytes[..position].to_vec()]) {
            let imported = OnnxModel::from_bytes(bytes)
                .and_then(|model| model.import(&Specialization::default()));
            outcomes[usize::from(imported.is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

/// Gives every operator operands and attributes at random, nearly all of them wrong.
#[test]
fn misused_operators_never_panic() {
    const OPERANDS: &[&str] = &[
        "f32[]",
        "f32[0]",
        "f32[1] 2",
        "f32[2]",
        "f32[2,2]",
        "f32[1,2,2]",
        "f32[1,4,1]",
        "f32[1,1,2,2]",
        "f32[1,2,2,2]",
        "f32[2,0,2,2]",
        "f16[1,2,4]",
        "u8[2,2]",
        "i32[1] 1",
        "bool[]",
        "i64[] 1",
        "i64[] -1",
        "i64[0]",
        "i64[1] 2",
        "i64[2] 1 2",
        "i64[4] 1",
        "i64[1,2]",
        "i64[1] -9223372036854775808",
        "i64[2] 9223372036854775807",
    ];
    const VALUES: &[&str] = &[
        "0",
        "1",
        "1",
        "2",
        "2",
        "-1",
        "7",
        "2147483647",
        "9223372036854775807",
        "-9223372036854775808",
        "0.5",
        "NaN",
        "[]",
        "[1]",
        "[2,2]",
        "[1,1]",
        "[0,1,0,1]",
        "[-3]",
        "[2147483647,2147483647]",
        "linear",
        "...i,i",
        "@g",
    ];
    let rounds = std::env::var("GRAPHC_MISUSE_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut state, mut imported) = (1_u64, 0);
    let mut draw = |count: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % count
    };
    let pool: Vec<_> =
        OPERANDS.iter().enumerate().map(|(at, text)| (format!("x{at}"), constant(text))).collect();
    for operator in operators().flat_map(|operator| std::iter::repeat_n(operator, rounds)) {
        let count = [1, 1, 2, 2, 3, 3, 4, 5, 7, 9][draw(10)];
        let inputs: Vec<_> = (0..count).map(|_| &pool[draw(pool.len())].0[..]).collect();
        let mut node =
            format!("y = {}.{}({})", operator.domain(), operator.name(), inputs.join(","));
        for name in operator.attributes() {
            if draw(3) == 0 {
                node += &format!(" {name}={}", VALUES[draw(VALUES.len())]);
            }
        }
        let text = format!(
            "opset {}; graph g(a) -> a {{; }}; {node}; y == f32[0]",
            [8, 11, 18, 29][draw(4)]
        );
        let mut case = Case::parse(&text);
        case.operands =
            pool.iter().filter(|(name, _)| inputs.contains(&name.as_str())).cloned().collect();
        let model = load(&case.in_form(Form { inputs: draw(4), symbolic: draw(2) == 0 }));
        let attempt = std::panic::AssertUnwindSafe(|| {
            import(&model, &case.operands, Specialization::default())
        });
        imported += usize::from(std::panic::catch_unwind(attempt).expect(&text).is_ok());
    }
    assert!(imported > 10 * rounds, "only {imported} models were valid");
}
