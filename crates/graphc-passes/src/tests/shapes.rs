use graphc_ir::{Graph, Result};
use graphc_tensor::{Dim, Symbol};
use insta::assert_snapshot;

use super::{assert_equivalent, awkward_inputs, parse, side_by_side};
use crate::shapes;

fn pinned(source: &str, dims: &[(&str, Dim)]) -> Result<Graph> {
    let dims = dims.iter().map(|(name, dim)| (name.to_string(), dim.clone())).collect();
    shapes(&parse(source), &dims)
}

/// Every symbol must be able to be 4.
fn checked(source: &str, dims: &[(&str, Dim)]) -> String {
    let (before, after) = (parse(source), pinned(source, dims).unwrap());
    assert_equivalent(&before, &after, &awkward_inputs(&before, 4));
    side_by_side(source, &after)
}

#[test]
fn pins_and_bounds() {
    let source = "
        fn main(x: f32[batch, seq, 6]) -> (y) {
          y = reshape(x, [batch * seq, 2, 3]) * f32(batch)
        }";
    let dims = [("batch", 4.into()), ("seq", Symbol::bounded("seq", 1, 512).into())];
    assert_snapshot!(checked(source, &dims));
}

#[test]
fn equal_sizes_become_one() {
    let source = "
        fn main(a: f32[n, 2], b: f32[m, 2], c: f32[k, 2], d: f32[four], e: f32[4]) -> (y, z) where m <= 99 {
          y = reshape(a + b, [2 * k])
          z = d + e
        }";
    assert_snapshot!(checked(source, &[]));
}

#[test]
fn a_table_of_positions_bounds_the_length() {
    let source = "
        fn main(x: f32[n], table: f32[512]) -> (y) {
          y = x + slice(table, axis = 0, start = 0, count = min(n, 512))
        }";
    assert_snapshot!(checked(source, &[]));
}

#[test]
fn impossible_sizes_are_refused() {
    let source = "fn main(a: f32[n], b: f32[m]) -> (y) where n <= 8 { y = a + b }";
    let refusal = |dims: &[_]| pinned(source, dims).unwrap_err().message;
    assert_eq!(refusal(&[("n", 9.into())]), "`n` must be from 0 to 8, and can't be 9");
    assert!(refusal(&[("n", 2.into()), ("m", 3.into())]).contains("don't broadcast"));
    let unreadable = refusal(&[("m", Dim::from(Symbol::bounded("half", 0, 4)) * 2)]);
    assert!(unreadable.contains("none has just `half`"), "{unreadable}");
}
