use graphc_tensor::ScalarType::{F32, I32, I64};
use graphc_tensor::{Dim, NDArrayDescriptor};

use crate::{Builder, Combine, Constant, MapFn, Op, Result, Value, interpret, verify};

/// A folding builder with an input `f32[batch, seq, 6]`, and that input's shape as a value.
fn start() -> (Builder, Value, Value) {
    let mut b = Builder::folding();
    let shape = [Dim::named("batch"), Dim::named("seq"), 6.into()];
    let x = b.input("x", NDArrayDescriptor::new(F32, &shape)).unwrap();
    let sizes = b.sizes(&shape).unwrap();
    (b, x, sizes)
}

fn integers(b: &mut Builder, numbers: &[i64]) -> Value {
    b.constant(Constant::from_numbers(I64, [numbers.len()], numbers.to_vec()).unwrap()).unwrap()
}

fn known(b: &Builder, value: Value) -> Option<String> {
    b.known_sizes(value).map(|dims| graphc_tensor::dim::List(&dims).to_string())
}

fn op(b: &Builder, value: Value) -> &Op {
    &b.graph().producer(value).op
}

#[test]
fn only_small_constants_are_computed() -> Result<()> {
    let mut b = Builder::folding();
    let small = b.iota(F32, 3)?;
    let squares = b.mul(small, small)?;
    assert_eq!(b.known_constant(squares), Some(&Constant::from_numbers(F32, [3], [0, 1, 4])?));
    let large = b.broadcast(squares, &[1000.into(), 3.into()])?;
    assert!(matches!(op(&b, large), Op::Broadcast(_)));

    let weights = Constant::new(F32, [4096], vec![0; 4 * 4096].into())?;
    let flat = b.constant(weights.clone())?;
    let square = b.reshape(flat, &[64.into(), 64.into()])?;
    assert_eq!(b.known_constant(square).unwrap().data().as_ptr(), weights.data().as_ptr());
    Ok(())
}

#[test]
fn a_failure_is_left_for_the_run() -> Result<()> {
    let (mut b, x, sizes) = start();
    let (table, outside) = (integers(&mut b, &[1, 2]), integers(&mut b, &[7]));
    for (array, axis) in [(table, 0), (sizes, 0), (x, 2)] {
        let picked = b.gather(array, axis, &[outside])?;
        assert!(matches!(op(&b, picked), Op::Gather(_)));
    }
    Ok(())
}

#[test]
fn shape_arithmetic_dissolves() -> Result<()> {
    let (mut b, _, sizes) = start();
    let (index, rest) = (b.scalar(I64, 1)?, integers(&mut b, &[-1]));
    let seq = b.gather(sizes, 0, &[index])?;
    let seq = b.reshape(seq, &[1.into()])?;
    let target = b.concat(&[rest, seq], 0)?;
    assert_eq!(known(&b, target).unwrap(), "[-1, seq]");

    let (is_free, ones) = (b.map_with(MapFn::Eq, target, -1)?, b.filled(I64, &[2.into()], 1)?);
    let expanded = b.select(is_free, ones, target)?;
    assert_eq!(known(&b, expanded).unwrap(), "[1, seq]");

    let narrow = b.cast(sizes, I32)?;
    let count = b.reduce(Combine::Product, narrow, &[0])?;
    let half = b.map_with(MapFn::Div, count, -2)?;
    let wide = b.cast(half, I64)?;
    assert_eq!(b.known_sizes(wide), Some(vec![Dim::named("batch") * "seq" * -3]));
    verify(&b.finish())
}

#[test]
fn what_is_not_proved_is_not_folded() -> Result<()> {
    let (mut b, _, sizes) = start();
    let signed = b.map_with(MapFn::Sub, sizes, 3)?;
    let narrow = b.cast(sizes, I32)?;
    for (function, x, number) in [
        (MapFn::Eq, sizes, 1),
        (MapFn::Lt, signed, 2),
        (MapFn::Add, sizes, i64::MAX),
        (MapFn::Mul, narrow, 1_103_515_245),
    ] {
        let y = b.map_with(function, x, number)?;
        assert_eq!(known(&b, y), None, "{function:?}");
    }
    Ok(())
}

#[test]
fn folded_sizes_have_the_values_of_the_plain_graph() -> Result<()> {
    use MapFn::{Add, Div, Eq, Le, Lt, Max, Min, Mul, Ne, Rem, Sub};
    let n = Dim::named("n");
    let dims = [n.clone(), -&n, &n + 1, &n * 2 - 4, Dim::from(-2), 0.into(), i64::MIN.into()];
    let build = |mut b: Builder| -> Result<_> {
        b.input("x", NDArrayDescriptor::new(F32, [&n]))?;
        for function in [Add, Sub, Mul, Div, Rem, Min, Max, Eq, Ne, Lt, Le] {
            for (left, right) in dims.iter().flat_map(|a| dims.iter().map(move |b| (a, b))) {
                let operands = [b.size(I64, left)?, b.size(I64, right)?];
                let y = b.map(function, &operands)?;
                b.output(&format!("{function:?}({left}, {right})"), y)?;
            }
        }
        Ok(b.finish())
    };
    let (plain, folded) = (build(Builder::new())?, build(Builder::folding())?);
    for size in 0..6 {
        let inputs = [Constant::new(F32, [size], vec![0; 4 * size].into())?];
        let pairs = interpret(&plain, &inputs)?.into_iter().zip(interpret(&folded, &inputs)?);
        for ((expected, found), output) in pairs.zip(plain.outputs()) {
            assert_eq!(expected, found, "{} at n = {size}", output.name);
        }
    }
    Ok(())
}

#[test]
fn views_merge_and_vanish() -> Result<()> {
    let (mut b, x, _) = start();
    let turned = b.transpose(x, &[1, 2, 0])?;
    assert_eq!(b.transpose(turned, &[2, 0, 1])?, x);
    let flat = b.reshape(x, &[b.descriptor(x).count()])?;
    assert_eq!(b.reshape(flat, &b.shape(x))?, x);
    let nothing = b.slice(x, 2, 0, 0)?;
    assert_eq!(b.concat(&[nothing, x], 2)?, x);
    let negated = b.neg(x)?;
    let both = b.concat(&[negated, x], 1)?;
    assert_eq!(b.slice(both, 1, "seq", "seq")?, x);
    Ok(())
}

#[test]
fn evenly_spaced_indices_are_a_slice() -> Result<()> {
    let (mut b, x, _) = start();
    let seq = Dim::named("seq");
    let slice = |axis, start: Dim, step, count: Dim| Op::Slice { axis, start, step, count };
    let (back, iota) = (integers(&mut b, &[-1, -3]), b.iota(I64, &seq)?);
    let last = b.sizes(&[&seq - 1])?;
    for (axis, indices, expected) in [
        (2, back, slice(2, 5.into(), -2, 2.into())),
        (2, iota, slice(2, 0.into(), 1, seq.clone())),
        (1, last, slice(1, &seq - 1, 1, 1.into())),
        (2, last, Op::Gather(2)),
        (2, integers(&mut b, &[-1, 0, 1]), Op::Gather(2)),
    ] {
        let picked = b.gather(x, axis, &[indices])?;
        assert_eq!(op(&b, picked), &expected);
    }
    verify(&b.finish())
}

#[test]
fn a_long_chain_of_concatenations_takes_no_deep_recursion() -> Result<()> {
    let mut b = Builder::folding();
    let x = b.input("x", NDArrayDescriptor::new(F32, [1]))?;
    let chain = (0..20_000).try_fold(x, |chain, _| b.concat(&[chain, x], 0))?;
    let first = b.slice(chain, 0, 0, 1)?;
    assert_eq!(b.shape(first), [1]);
    Ok(())
}
