use graphc_ir::{Builder, Constant, Result, interpret};
use graphc_tensor::{NDArrayDescriptor, ScalarType};
use insta::assert_snapshot;

use super::{assert_equivalent, awkward_inputs, parse, side_by_side};
use crate::simplify;

fn checked(source: &str) -> String {
    let before = parse(source);
    let after = simplify(&before).unwrap();
    for size in [0, 1, 11] {
        assert_equivalent(&before, &after, &awkward_inputs(&before, size));
    }
    side_by_side(source, &after)
}

#[test]
fn shared_folded_and_dead_nodes() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n], c: bool) -> (y, z) {
          unused = log(x)
          y = exp(x) + exp(x) * (f32(2) + f32(3))
          captured = tanh(x)
          z = if c {
            yield select(f32(1) < f32(2), x, captured)
          } else {
            yield -x
          }
        }"
    ));
}

#[test]
fn neutral_operands() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n], i: i32[n]) -> (same, kept, whole, wider) {
          same = (1 * x / 1 - 0) * ones([n])
          kept = x + 0
          whole = 0 + i
          wider = x * ones([2, 1])
        }"
    ));
}

#[test]
fn powers() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n]) -> (a, b, c, d, e, f) {
          a = pow(pow(x, 1), 2)
          b = pow(x, 3)
          c = pow(x, -1)
          d = pow(x, 0.5)
          e = pow(x, -0.5)
          f = pow(x, 2.5)
        }"
    ));
}

#[test]
fn divisions() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n], h: f16[n]) -> (inexact, exact, huge, half) {
          inexact = tanh(x / 3)
          exact = floor(x / 8)
          huge = x / 1.7014118346046923e38
          half = h / 4
        }"
    ));
}

#[test]
fn broadcasts_and_pads() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n], s: f32[2, 1]) -> (mapped, merged, apart) {
          mapped = exp(broadcast(x, [3, 2, n])) + broadcast(s, [3, 2, n])
          merged = pad(pad(x, [[1, 2]], 5), [[n, 0]], 5)
          apart = pad(pad(x, [[1, 2]], 5), [[1, 0]], 6)
        }"
    ));
}

#[test]
fn epilogues() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n, 2, 3], w: f32[3, 4], bias: f32[4], rows: f32[2, 1]) -> (y) {
          product = reshape(reshape(x, [2 * n, 3]) @ w, [n, 2, 4]) + bias
          y = product * sigmoid(2 * product) + rows
        }"
    ));
}

#[test]
fn narrow_indices() {
    assert_snapshot!(checked(
        "
        fn main(x: f32[n, 4], i: i32[n], big: i64[n]) -> (causal, picked, overflowing, unknown) {
          causal = reshape(iota(n), [n, 1]) <= iota(n)
          picked = gather(x, i64([3, 0, 1]), axis = 1)
          overflowing = i64(i) * 2
          unknown = big < iota(n)
        }"
    ));
}

#[test]
fn one_hot_products() {
    assert_snapshot!(checked(
        "
        fn main(ids: i64[n]) -> (rows, columns, kept) {
          hot = select(reshape(ids, [n, 1]) == iota(3), f32(1), f32(0))
          rows = hot @ f32([[1, 2], [3, 4], [5, 6]])
          columns = contract(f32([[1, 2, 3], [4, 5, 6]]), hot, \"jk,ik->ji\")
          kept = hot @ f32([[1, 2], [3, inf], [5, 6]])
        }"
    ));
}

#[test]
fn every_chain_of_two_casts_keeps_its_results() -> Result<()> {
    for &from in ScalarType::ALL {
        let mut b = Builder::new();
        let x = b.input("x", NDArrayDescriptor::new(from, [11]))?;
        for &through in ScalarType::ALL {
            let between = b.cast(x, through)?;
            for &to in ScalarType::ALL {
                let y = b.cast(between, to)?;
                b.output(&format!("{from} {through} {to}"), y)?;
            }
        }
        let before = b.finish();
        let after = simplify(&before)?;
        assert_equivalent(&before, &after, &awkward_inputs(&before, 0));
    }
    let widened = parse("fn main(x: f16[n]) -> (y) { y = f16(f64(f32(x))) }");
    assert_eq!(simplify(&widened)?.node_count(), 1);
    Ok(())
}

#[test]
fn a_large_table_of_indices_still_fails_out_of_range() -> Result<()> {
    let run = |index: i64| {
        let mut b = Builder::new();
        let x = b.input("x", NDArrayDescriptor::new(ScalarType::F32, [3]))?;
        let table = b.constant(Constant::from_numbers(ScalarType::I64, [2000], [index; 2000])?)?;
        let y = b.gather(x, 0, &[table])?;
        b.output("y", y)?;
        let after = simplify(&b.finish())?;
        let indices = after.producer(after.outputs()[0].value).operands[1];
        assert_eq!(after.scalar_type(indices), ScalarType::I32);
        interpret(&after, &[Constant::from_numbers(ScalarType::F32, [3], [5, 6, 7])?])
    };
    assert!(run(-1)?[0].numbers().all(|number| number.to_f64() == 7.0));
    assert!(run(1 << 32).unwrap_err().message.contains("out of range"));
    Ok(())
}

#[test]
fn random_integer_arithmetic_keeps_its_results() -> Result<()> {
    use graphc_ir::MapFn::{Abs, Add, And, Div, Max, Min, Mul, Neg, Rem, Shl, Sub};
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for _ in 0..200 {
        let mut b = Builder::new();
        let mut values = Vec::new();
        for ty in [ScalarType::I8, ScalarType::U16, ScalarType::I32, ScalarType::U32] {
            let x = b.input(ty.name(), NDArrayDescriptor::new(ty, ["n"]))?;
            values.push(b.cast(x, ScalarType::I64)?);
        }
        values.push(b.iota(ScalarType::I64, "n")?);
        for number in [-1, 3, 40_000, i32::MIN] {
            values.push(b.scalar(ScalarType::I64, number)?);
        }
        for step in 0..12 {
            let function = [Add, Sub, Mul, Div, Rem, Min, Max, Neg, Abs, And, Shl][below(11)];
            let operands: Vec<_> =
                (0..function.arity()).map(|_| values[below(values.len())]).collect();
            let y = b.map(function, &operands)?;
            b.output(&format!("y{step}"), y)?;
            values.push(y);
        }
        let before = b.finish();
        assert_equivalent(&before, &simplify(&before)?, &awkward_inputs(&before, 11));
    }
    Ok(())
}
