//! Keeps the manual's table of operators equal to the registry.

use crate::ops::FAMILIES;
use crate::registry::{BY_NAME, Operator};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/core-ml.md");

#[test]
fn the_manual_lists_every_operator_once() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (_, table) = page.split_once("| Family | Operators |").unwrap();
    let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
    let listed: Vec<Vec<_>> = rows.map(|row| row.split('`').skip(1).step_by(2).collect()).collect();
    let names = |family: &&[Operator]| family.iter().map(|operator| operator.name).collect();
    assert_eq!(listed, FAMILIES.iter().map(names).collect::<Vec<Vec<_>>>());
    assert_eq!(listed.concat().len(), BY_NAME.len());
}
