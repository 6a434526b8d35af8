//! Branches, loops, sequences, functions and guards.

use graphc_ir::{Guard, Imported, Specialization};

use super::notation::Case;
use super::runner::{Form, check, check_guarded, load, refusal};

fn guard(text: &str, symbolic: bool) -> Guard {
    let model = load(&Case::parse(text).in_form(Form { inputs: usize::MAX, symbolic }));
    match model.import(&Specialization::default()).unwrap() {
        Imported::Guarded(guard) => guard,
        Imported::Module(_) => panic!("no guard for {text}"),
    }
}

#[test]
fn one_guard_asks_for_the_values_of_unrelated_nodes() {
    let text = "x = f32[2,3]; axes = i64[1] 0; half = i64[1] 0; unused = i64[1] 0
        a = ReduceSum(x, axes); at = Add(half, half); b = Unsqueeze(x, at); a == f32[0]; b == f32[0]";
    let asked = guard(text, false);
    assert_eq!((asked.shapes, asked.values), (false, ["axes".into(), "half".into()].into()));
    assert_eq!(asked.reason, "ReduceSum `a` needs an operand's value at compile time");
}

#[test]
fn an_operand_of_unknown_length_asks_for_shapes_first() {
    let asked = guard("x = f32[6]; shape = i64[2] 2 3; y = Reshape(x, shape); y == f32[0]", true);
    assert!(asked.shapes && asked.values.is_empty());
}

#[test]
fn nodes_may_come_in_any_order() {
    check(
        "c = bool[] 1; x = f32[2] 1; graph g() -> a {; a = Neg(b); b = Add(late, late); }
        y = If(c) then_branch=@g else_branch=@g; late = Add(x, x); y == f32[2] -4",
    );
    assert!(
        refusal("y = Neg(z); z = Neg(y); y == f32[0]")
            .contains("no input or earlier node gives `z`")
    );
}

#[test]
fn a_misshapen_branch_fails_only_when_taken() {
    let model = "x = f32[3]; five = i64[1] 5
        graph yes() -> a {; a = Neg(x); }
        graph no() -> b {; k = Constant() value_ints=[5]; b = Reshape(x, k); }
        y = If(c) then_branch=@yes else_branch=@no; y == f32[3] 0 -1 -2";
    check(&format!("c = bool[] 1; {model}"));
    assert!(refusal(&format!("c = bool[] 0; {model}")).contains("[3] can't be reshaped to [5]"));
}

#[test]
fn branches_may_differ_in_size() {
    check(
        "c = bool[] 0; x = f32[2]
        graph yes() -> a {; a = Neg(x); }
        graph no() -> b {; b = Concat(x, x) axis=0; }
        y = If(c) then_branch=@yes else_branch=@no; y == f32[4] 0 1",
    );
}

#[test]
fn a_loop_runs_while_its_condition_holds() {
    let model = "limit = f32[] 10
        graph body(i, c, v) -> more,next,i {; next = Add(v, v); more = Less(next, limit); }
        y, steps = Loop(, go, x) body=@body";
    check(&format!("x = f32[] 1; go = bool[] 1; {model}; y == f32[] 16; steps == i64[4]"));
    check(&format!("go = bool[] 0; x = f32[] 1; {model}; y == f32[] 1; steps == i64[0]"));
}

#[test]
fn a_loop_over_a_symbolic_axis_stays_a_loop() {
    check(
        "x = f32[3,2]; zero = f32[2] 0; n = Shape(x) end=1
        graph body(i, c, sum) -> c,next {; row = Gather(x, i); next = Add(sum, row); }
        y = Loop(n, , zero) body=@body; y == f32[2] 6 9",
    );
}

#[test]
fn a_loop_may_grow_a_tensor() {
    check_guarded(
        "x = f32[1] 1; n = i64[] 3
        graph body(i, c, v) -> c,next {; next = Concat(v, v) axis=0; }
        y = Loop(n, , x) body=@body; y == f32[8] 1",
    );
}

#[test]
fn a_loop_that_appends_to_a_sequence_stays_a_loop() {
    check(
        "x = f32[3,2]; n = Shape(x) end=1; none = SequenceEmpty()
        graph body(i, c, rows) -> c,more {; row = Gather(x, i); more = SequenceInsert(rows, row); }
        all = Loop(n, , none) body=@body; y = ConcatFromSequence(all) axis=1 new_axis=1
        y == f32[2,3] 0 2 4 1 3 5",
    );
}

#[test]
fn a_loop_that_appends_to_a_tensor_may_end_on_data() {
    check("x = f32[2,1] 1 3; go = bool[] 1; limit = f32[] 20
        graph body(i, c, all, v) -> more,longer,next {
            next = Add(v, v); longer = Concat(all, next) axis=-1
            top = ReduceMax(next) keepdims=0; more = Less(top, limit)
        }
        y, last = Loop(, go, x, x) body=@body; y == f32[2,4] 1 2 4 8 3 6 12 24; last == f32[2,1] 8 24");
}

#[test]
fn an_axis_of_any_size_splits_into_a_sequence() {
    check(
        "x = f32[2,3]; i = i64[] -1; s = SplitToSequence(x) axis=1; y = SequenceAt(s, i)
        n = SequenceLength(s); z = ConcatFromSequence(s) axis=0
        y == f32[2,1] 2 5; n == i64[] 3; z == f32[6,1] 0 3 1 4 2 5",
    );
}

#[test]
fn a_scan_has_axes_and_directions() {
    check("x = f32[2,3]; zero = f32[2] 0
        graph body(sum, column) -> next,next {; next = Add(sum, column); }
        last, all = Scan(zero, x) body=@body num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] scan_output_axes=[-1] scan_output_directions=[1]
        last == f32[2] 3 12; all == f32[2,3] 3 3 2 12 9 5");
}

#[test]
fn sequences_are_split_edited_mapped_and_joined() {
    check_guarded("x = f32[5]; two = i64[] 2; first = i64[] 0; parts = SplitToSequence(x, two)
        head = SequenceAt(parts, first); tail = SequenceErase(parts, first); turned = SequenceInsert(tail, head)
        graph negate(a) -> b {; b = Neg(a); }
        negated = SequenceMap(turned) body=@negate; y = ConcatFromSequence(negated) axis=0
        n = SequenceLength(parts); y == f32[5] -2 -3 -4 0 -1; n == i64[] 3");
}

#[test]
fn functions_pass_on_attributes_and_defaults() {
    check(
        "x = f32[2] -1 1
        function Leak(a) -> b slope=0.5 {; b = LeakyRelu(a) alpha=$slope; }
        function Twice(a) -> c k=3.0 {; b = local.Leak(a) slope=$k; c = local.Leak(b); }
        y = local.Twice(x); z = local.Twice(x) k=8.0; y == f32[2] -1.5 1; z == f32[2] -4 1",
    );
}
