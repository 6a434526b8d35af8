//! The oracles count and search. None of them sorts.

use std::cmp::Ordering;

use fastrand::Rng;
use graphc::ScalarType::{self, *};
use graphc::{CompileOptions, Model, Number};

use super::{Node, Plain, for_each_seed, shape_around};

const TYPES: [ScalarType; 14] =
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E5M2];

/// NaN is the greatest value, and the two zeros are equal.
fn compare(a: Number, b: Number) -> Ordering {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.cmp(&b),
        _ => {
            let (a, b) = (a.to_f64(), b.to_f64());
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
    }
}

/// An element's place is the number of those that come before it: the lesser ones, and the equal
/// ones that stand earlier.
fn order_by<T>(items: &[T], compare: impl Fn(&T, &T) -> Ordering) -> Vec<usize> {
    let mut order = vec![usize::MAX; items.len()];
    for (own, item) in items.iter().enumerate() {
        let precedes = |&other: &usize| compare(&items[other], item).then(other.cmp(&own)).is_lt();
        order[(0..items.len()).filter(precedes).count()] = own;
    }
    order
}

fn order_of(line: &[Number], descending: bool) -> Vec<usize> {
    order_by(line, |&a, &b| if descending { compare(b, a) } else { compare(a, b) })
}

/// An array, and an axis of it. Its elements are any bit patterns, or a few values that tie: each
/// type's extremes, neighbours that only all 64 bits tell apart, both zeros, and NaN of both signs.
fn draw(rng: &mut Rng, longest: usize) -> (Plain, usize) {
    let ty = rng.choice(TYPES).unwrap();
    let length = if rng.bool() { rng.usize(0..20) } else { rng.usize(20..longest) };
    let (shape, axis) = shape_around(rng, length);
    let awkward: Vec<Number> = if ty.is_float() {
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        [0.0, -0.0, 1.0, -1.0, 1.0 + f64::EPSILON, -1e-40, inf, -inf, nan, -nan]
            .map(Number::Float)
            .into()
    } else {
        let (least, most) = if ty == Bool { (0, 1) } else { ty.integer_range() };
        [least, least + 1, -1, 0, 1, most - 1, most].map(Number::Int).into()
    };
    let (kind, mut step) = (rng.u8(0..4), 0);
    let element = || {
        step += 1;
        match kind {
            0 => *rng.choice(&awkward).unwrap(),
            1 => ty.decode(rng.u64(..)),
            // Rising and falling runs are the best and the worst case of a selection.
            2 => Number::Int(step / 3),
            _ => Number::Int(-step),
        }
    };
    (Plain::drawn(ty, shape, element), axis)
}

fn positions(numbers: &[Number]) -> Vec<usize> {
    numbers.iter().map(|position| position.to_i64() as usize).collect()
}

/// The elements as text, which tells the two zeros apart and has one NaN.
fn shown(numbers: impl IntoIterator<Item = Number>) -> String {
    format!("{:?}", Vec::from_iter(numbers))
}

#[test]
fn arg_sort_is_stable_in_both_directions() {
    for_each_seed(60, |rng| {
        let ((x, axis), descending) = (draw(rng, 300), rng.bool());
        let sizes = ["a", "b", "c"][..x.shape.len()].join(", ");
        let call = format!("argsort(x, axis = {axis}, descending = {descending})");
        let text = format!("fn main(x: {}[{sizes}]) -> (y) {{ y = {call} }}", x.ty);
        let program = Model::parse(&text).unwrap().compile(&CompileOptions::default().threads(1));
        let main = program.unwrap().function("main").unwrap();
        let found = Plain::of(&main.run([("x", x.scattered(rng).view())]).unwrap()["y"]);
        assert_eq!(found.shape, x.shape);
        for (line, found) in x.lines(axis).iter().zip(found.lines(axis)) {
            assert_eq!(positions(&found), order_of(line, descending), "{line:?}");
        }
    });
}

#[test]
fn top_k_takes_the_first_of_equal_elements() {
    for_each_seed(80, |rng| {
        let ((x, axis), largest) = (draw(rng, 600), rng.bool());
        let most = if rng.bool() { x.shape[axis] } else { x.shape[axis].min(8) };
        let k = rng.usize(0..=most);
        let attributes = &[("axis", axis as i64), ("largest", largest.into())];
        let node = Node { operator: "TopK", attributes, constants: &[Some((k, &[1]))], results: 2 };
        let [values, indices] = &node.run(rng, &x)[..] else { panic!() };
        let shape = [&x.shape[..axis], &[k], &x.shape[axis + 1..]].concat();
        assert_eq!((values.ty, &values.shape, &indices.shape), (x.ty, &shape, &shape));
        let found = values.lines(axis).into_iter().zip(indices.lines(axis));
        for (line, (values, indices)) in x.lines(axis).iter().zip(found) {
            let first = &order_of(line, largest)[..k];
            assert_eq!(positions(&indices), first, "{line:?}");
            assert_eq!(shown(values), shown(first.iter().map(|&at| line[at])));
        }
    });
}

#[test]
fn unique_finds_the_first_of_each_kind_of_slice() {
    for_each_seed(60, |rng| {
        let ((x, axis), sorted) = (draw(rng, 100), rng.bool());
        let attributes = &[("axis", axis as i64), ("sorted", sorted.into())];
        let node = Node { operator: "Unique", attributes, constants: &[], results: 4 };
        let [values, found_firsts, inverse, counts] = &node.run(rng, &x)[..] else { panic!() };

        let (lines, all) = (x.lines(axis), 0..x.shape[axis]);
        let compare_slices = |a: usize, b: usize| {
            lines
                .iter()
                .fold(Ordering::Equal, |so_far, line| so_far.then(compare(line[a], line[b])))
        };
        let first_like = |own| all.clone().find(|&other| compare_slices(own, other).is_eq());
        let first_of: Vec<_> = all.clone().filter_map(first_like).collect();
        let mut firsts: Vec<_> = all.filter(|&own| first_of[own] == own).collect();
        if sorted {
            let order = order_by(&firsts, |&a, &b| compare_slices(a, b));
            firsts = order.into_iter().map(|at| firsts[at]).collect();
        }
        assert_eq!(positions(&found_firsts.numbers), firsts, "{x:?}");
        let kinds = positions(&inverse.numbers).into_iter().map(|kind| firsts[kind]);
        assert_eq!(kinds.collect::<Vec<_>>(), first_of);
        let count = |first: &usize| first_of.iter().filter(|&own| own == first).count();
        assert_eq!(positions(&counts.numbers), Vec::from_iter(firsts.iter().map(count)));
        for (line, found) in lines.iter().zip(values.lines(axis)) {
            assert_eq!(shown(found), shown(firsts.iter().map(|&at| line[at])));
        }
    });
}
