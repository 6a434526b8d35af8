use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn index(id: u32, extent: impl Into<Dim>) -> Dim {
    Symbol::index(id, extent.into()).into()
}

#[test]
fn a_flattened_index_comes_apart_again() {
    let n = Dim::named("past") + 1;
    let (row, column) = (index(0, "rows"), index(1, &n));
    let flat = &row * &n + &column;
    assert_eq!((&flat / &n, &flat % &n), (row, column));
}

#[test]
fn a_split_index_comes_together_again() {
    let (n, x) = (Dim::named("n"), index(0, "total"));
    let offset = &x / 8 / &n * &n * 8 + &x / 8 % &n * 8 + &x % 8;
    assert_eq!(offset.recombined(), x);
}

#[test]
fn a_lane_does_not_leave_its_block() {
    let position = index(0, "n") * 16 + index(1, 16);
    assert_eq!(&position / 48, index(0, "n") / 3);
    assert_eq!((&position % 48).slope(&Symbol::index(1, 16.into())), Some(Dim::ONE));
}

#[test]
fn bounds_settle_minima_and_maxima() {
    let n = Dim::named("n");
    assert_eq!(n.lesser(i64::MAX), n);
    assert_eq!(n.greater(0), n);
    assert_eq!(n.lesser(512).lesser(&n), n.lesser(512));
    assert_eq!((&n - 5).greater(0).to_string(), "max(n - 5, 0)");
}

#[test]
fn checked_arithmetic_fails_where_a_number_overflows() {
    let (n, large) = (Dim::named("n"), Dim::named("n") * (1_i64 << 62));
    assert_eq!(large.checked_add(&n), Ok(&n * ((1_i64 << 62) + 1)));
    assert_eq!(n.checked_mul(&i64::MIN.into()), Ok(&n * i64::MIN));
    assert_eq!(Dim::ZERO.checked_add(&(&n * i64::MIN)), Ok(&n * i64::MIN));
    assert_eq!(large.checked_add(&large), Err(Excess::Bits));
    assert_eq!(large.checked_sub(&-&large), Err(Excess::Bits));
    assert_eq!(large.checked_mul(&(&n + 2)), Err(Excess::Bits));
    assert_eq!((n * i64::MIN).checked_mul(&Dim::from(-1)), Err(Excess::Bits));
}

#[test]
fn a_long_chain_of_names_takes_no_recursion() {
    let step = |size: Dim| (size.greater(3) * 3 / 2 % 1000 + 1).compact();
    let last = (0..5000).fold(Dim::named("n"), |size, _| step(size));
    let value = (0..5000).fold(7, |size: i64, _| size.max(3) * 3 / 2 % 1000 + 1);
    assert!(last.complexity() < 10 && last.symbols() == [Symbol::new("n")]);
    assert_eq!(last.evaluate(&|_| Some(7)), Some(value));
    assert_eq!(last.substitute(&|_| Some(7.into())), value);
    assert_eq!(serde_json::from_str::<Dim>(&serde_json::to_string(&last).unwrap()).unwrap(), last);
}

/// An expression beside its value, worked out without simplifying, for fixed symbol values.
fn expressions(values: [i64; 3]) -> impl Strategy<Value = (Dim, i64)> {
    let leaf = prop_oneof![
        (-9..30i64).prop_map(|constant| (Dim::from(constant), constant)),
        (0..3usize).prop_map(move |which| (symbols()[which].clone().into(), values[which])),
    ];
    leaf.prop_recursive(4, 24, 2, |inner| {
        (0..9, inner.clone(), inner).prop_map(|(choice, (a, x), (b, y))| match choice {
            0 => (a - b, x - y),
            1 => (a * b, x * y),
            2 if y > 0 => (a / b, x.div_euclid(y)),
            3 if y > 0 => (a % b, x.rem_euclid(y)),
            4 => (a.lesser(b), x.min(y)),
            5 => (a.greater(b), x.max(y)),
            6 if !a.has_index() => (a.named_size(), x),
            7 => ((a + b).rejoined().compact(), x + y),
            _ => (a + b, x + y),
        })
    })
}

fn symbols() -> [Symbol; 3] {
    let n = Symbol::bounded("n", 0, 12);
    [n.clone(), Symbol::bounded("s", -4, 4), Symbol::index(0, n.into())]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn simplifying_keeps_the_value(
        (values, (dim, value)) in (1..=12i64, -4..=4i64, 0..12i64)
            .prop_flat_map(|(n, s, i)| (Just([n, s, i % n]), expressions([n, s, i % n])))
    ) {
        let value_of = |symbol: &Symbol| Some(values[symbols().iter().position(|s| s == symbol)?]);
        prop_assert_eq!(dim.evaluate(&value_of), Some(value));
        prop_assert_eq!(dim.recombined().evaluate(&value_of), Some(value));
        prop_assert!((dim.bounds().0..=dim.bounds().1).contains(&value));
    }
}
