//! Each pass is verified, compared with the interpreter and, on small graphs, kept as a snapshot.

mod narrow;
mod shapes;
mod simplify;
mod watch;

use graphc_ir::{Constant, Graph, interpret, verify};
use graphc_tensor::{Number, Shape};
use graphc_text::text::{self, ToText};

use crate::prune::has_dead_nodes;

fn parse(source: &str) -> Graph {
    let module = text::parse(source, None).unwrap_or_else(|error| panic!("{error}"));
    module.functions.into_iter().next_back().expect("there is a function").1
}

/// Inputs in which every symbol is `size`. They cycle through numbers that tend to break rewrites.
fn awkward_inputs(graph: &Graph, size: i64) -> Vec<Constant> {
    let infinity = f64::INFINITY;
    let floats = [1.5, -0.0, 49.0, -3.0, infinity, 0.0, -infinity, f64::NAN, 0.1, 7.0, -300.0];
    let integers = [1, 0, 2, -1, 3, i64::MAX, 7, i32::MIN.into(), -128, 1 << 32, 200];
    let array = |(position, input): (usize, &graphc_ir::Input)| {
        let sizes = graph.shape(input.value).iter().map(|dim| dim.evaluate(&|_| Some(size)));
        let shape: Shape = sizes.map(|size| size.unwrap() as usize).collect();
        let ty = graph.scalar_type(input.value);
        let numbers = (position..).take(shape.count()).map(|at| match ty.is_float() {
            true => Number::from(floats[at % floats.len()]),
            false => Number::from(integers[at % integers.len()]),
        });
        Constant::from_numbers(ty, shape, numbers).unwrap()
    };
    graph.inputs().iter().enumerate().map(array).collect()
}

/// Checks that a pass's output is sound and gives the same results, but for the last bits of floats.
fn assert_equivalent(before: &Graph, after: &Graph, inputs: &[Constant]) {
    verify(after).unwrap();
    assert!(!has_dead_nodes(after), "{}", after.to_text());
    let [expected, found] = [before, after].map(|graph| interpret(graph, inputs).unwrap());
    for ((expected, found), output) in expected.iter().zip(found).zip(before.outputs()) {
        assert_eq!(expected.descriptor(), found.descriptor());
        for (a, b) in expected.numbers().zip(found.numbers()) {
            assert!(
                is_close(a, b),
                "`{}` was {a:?}, and is {b:?} in\n{}",
                output.name,
                after.to_text()
            );
        }
    }
}

fn is_close(a: Number, b: Number) -> bool {
    match (a, b) {
        (Number::Float(a), Number::Float(b)) if a.is_normal() => (a - b).abs() <= 3e-7 * a.abs(),
        (Number::Float(a), Number::Float(b)) => {
            a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
        }
        _ => a == b,
    }
}

/// A snapshot's text: the source, and what a pass made of it.
fn side_by_side(source: &str, after: &Graph) -> String {
    let indent = source.lines().last().map_or(0, |line| line.len() - line.trim_start().len());
    let lines: Vec<_> = source.lines().skip(1).map(|line| &line[indent..]).collect();
    format!("{}\n\nbecomes\n\n{}", lines.join("\n"), after.to_text())
}
