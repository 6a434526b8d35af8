use graphc_ir::{Builder, Constant, Graph, MapFn, Result, interpret, verify};
use graphc_tensor::Number;
use graphc_tensor::ScalarType::{self, Bool, F32, F64, U8};
use insta::assert_snapshot;

use super::{awkward_inputs, parse, side_by_side};
use crate::narrow;
use crate::narrow::has_storage_types;

fn storage_types() -> impl Iterator<Item = ScalarType> {
    ScalarType::ALL.iter().copied().filter(|ty| ty.is_storage_only())
}

/// The same bytes as a narrowed graph takes and gives them.
fn as_bytes(x: &Constant) -> Constant {
    let shape = match x.scalar_type() {
        ty if !ty.is_storage_only() => return x.clone(),
        ty if ty.bits() < 8 => [x.data().len()].into(),
        _ => x.shape().clone(),
    };
    Constant::new(U8, shape, x.data().clone()).unwrap()
}

fn assert_same_bits(before: &Graph, inputs: &[Constant]) -> Result<()> {
    let after = narrow(before)?;
    verify(&after)?;
    assert!(!has_storage_types(&after));
    let found = interpret(&after, &inputs.iter().map(as_bytes).collect::<Vec<_>>())?;
    let expected = interpret(before, inputs)?;
    for ((expected, found), output) in
        expected.iter().map(as_bytes).zip(found).zip(before.outputs())
    {
        assert_eq!(expected.descriptor(), found.descriptor());
        for (at, pair) in expected.numbers().zip(found.numbers()).enumerate() {
            // The debug form tells the zeros apart, and no NaN from another.
            let is_same = matches!(pair, (Number::Int(a), Number::Int(b)) if a == b)
                || format!("{:?}", pair.0) == format!("{:?}", pair.1);
            assert!(is_same, "{}, at {at}: {pair:?}", output.name);
        }
    }
    Ok(())
}

fn assert_casts(x: Constant, targets: impl Iterator<Item = ScalarType>) -> Result<()> {
    let mut b = Builder::new();
    let (from, input) = (x.scalar_type(), b.input("x", x.descriptor())?);
    for to in targets {
        let y = b.map(MapFn::Cast(to), &[input])?;
        b.output(&format!("{from} to {to}"), y)?;
        if from.bits() == to.bits() && from != Bool && to != Bool {
            let y = b.map(MapFn::Bitcast(to), &[input])?;
            b.output(&format!("{from} read as {to}"), y)?;
        }
    }
    assert_same_bits(&b.finish(), &[x])
}

fn of_patterns(ty: ScalarType, patterns: impl IntoIterator<Item = u64>) -> Result<Constant> {
    let patterns: Vec<_> = patterns.into_iter().collect();
    let mut bytes = vec![0; ty.byte_count(patterns.len()).unwrap()];
    patterns.iter().enumerate().for_each(|(at, &pattern)| ty.write_bits(&mut bytes, at, pattern));
    Constant::new(ty, [patterns.len()], bytes.into())
}

#[test]
fn every_pattern_is_cast_to_every_type() -> Result<()> {
    for from in storage_types() {
        assert_casts(of_patterns(from, 0..1 << from.bits())?, ScalarType::ALL.iter().copied())?;
    }
    Ok(())
}

/// A cast to a storage type changes its result only at one of that type's numbers or halfway between
/// two, so those and their neighbours in the source type cover every case.
#[test]
fn every_threshold_is_cast_from_every_type() -> Result<()> {
    for to in storage_types() {
        let mut numbers: Vec<_> = (0..1 << to.bits()).map(|x| to.decode(x).to_f64()).collect();
        numbers.retain(|number| number.is_finite());
        numbers.sort_by(f64::total_cmp);
        let mut thresholds = vec![f64::NAN, f64::INFINITY, f64::MAX, 1e30, 1e-40, 0.0];
        for pair in numbers.windows(2) {
            let half = (pair[1] - pair[0]) / 2.0;
            thresholds.extend([pair[1], pair[1] - half, pair[1] + half]);
        }
        for &from in ScalarType::ALL.iter().filter(|ty| !ty.is_storage_only()) {
            let signed = thresholds.iter().flat_map(|&x| [x, -x]).map(|x| from.encode(x.into()));
            let mut patterns: Vec<_> = match from {
                Bool => vec![0, 1],
                _ => signed.flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]).collect(),
            };
            // Rounding this straight to `f32` stays under 2⁶², and by way of `f64` reaches it.
            patterns.extend((from.bits() == 64).then_some((1 << 62) - (1 << 37) - 1));
            patterns.sort_unstable();
            patterns.dedup();
            assert_casts(of_patterns(from, patterns)?, [to].into_iter())?;
        }
    }
    Ok(())
}

#[test]
fn packed_arrays_move_branch_and_sort_at_any_size() -> Result<()> {
    let before = parse(
        "fn main(n_from: u8[n], x: i4[n, 3], y: u2[n], z: f8e5m2[n], c: bool) -> (turned, joined, order) {
          turned = if c { yield transpose(x) } else { yield broadcast(i4(-3), [3, n]) }
          joined = pad(concat(y, u2([1, 2, 3])), [[1, 0]], u2(2))
          order = call(arg_sort, z, descending = false)
        }",
    );
    (0..6).try_for_each(|size| assert_same_bits(&before, &awkward_inputs(&before, size)))
}

#[test]
fn weights_stay_in_their_memory() -> Result<()> {
    let weights = of_patterns(ScalarType::I4, 0..4097)?;
    let mut b = Builder::new();
    let stored = b.constant(weights.clone())?;
    for ty in [F32, F64] {
        let y = b.cast(stored, ty)?;
        b.output(ty.name(), y)?;
    }
    let before = b.finish();
    let after = narrow(&before)?;
    let constants = after.nodes().filter_map(|(id, _)| after.constant(id.result(0)));
    let large: Vec<_> =
        constants.filter(|x| x.data().len() > 64).map(|x| x.data().as_ptr()).collect();
    assert_eq!(large, [weights.data().as_ptr()]);
    assert_same_bits(&before, &[])
}

#[test]
fn signed_nibbles() {
    let source = "
        fn main(x: i4[2, 4]) -> (y) {
          y = f32(x)
        }";
    assert_snapshot!(side_by_side(source, &narrow(&parse(source)).unwrap()));
}
