//! Keeps the manual's table of operators equal to the registry.

use std::fs;

use crate::operators;
use crate::ops::FAMILIES;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
const HEADER: &str = "| Operator | Attributes |\n|---|---|\n";

#[test]
fn the_manual_lists_every_operator() {
    let row = |operator: &crate::Operator| {
        let attributes: Vec<_> = operator.attributes().map(|name| format!("`{name}`")).collect();
        format!("| {operator} | {} |\n", attributes.join(", "))
    };
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(HEADER).unwrap();
    let current = format!("{prose}{HEADER}{}", operators().map(row).collect::<String>());
    if std::env::var_os("GRAPHC_UPDATE_DOCS").is_some() {
        return fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "run this test with GRAPHC_UPDATE_DOCS=1 to update {PAGE}");
}

#[test]
fn no_operator_has_two_rows() {
    assert_eq!(operators().count(), FAMILIES.iter().map(|family| family.len()).sum::<usize>());
}
