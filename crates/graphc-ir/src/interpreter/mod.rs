//! The reference interpreter: what each node means, written as plainly as possible.
//!
//! It shares no code with the backend, whose oracle it is. Each node computes floats in `f64` and
//! rounds its result once. Layouts mean nothing here: every array is a row-major [`Constant`].

mod arithmetic;
mod array;
mod control;
mod movement;
mod products;
mod scalar;
mod symbols;
#[cfg(test)]
mod tests;

use graphc_routines::Operand;
use graphc_tensor::Number;
use rustc_hash::FxHashMap;

pub(crate) use self::scalar::apply;

use self::array::Target;
use self::symbols::{Checks, Symbols};
use crate::{Constant, Error, Graph, Node, Op, Result, Routine, Value, ensure};

/// The outputs of `graph` for these `inputs`, both in the graph's order.
///
/// Nodes that matter to no output and no requirement don't run, and so can't fail.
///
/// ```
/// # use graphc_ir::{Builder, Constant, interpret};
/// # use graphc_tensor::{NDArrayDescriptor, ScalarType::F32};
/// let mut b = Builder::new();
/// let x = b.input("x", NDArrayDescriptor::new(F32, ["n"]))?;
/// let y = b.mul(x, x)?;
/// b.output("y", y)?;
/// let outputs = interpret(&b.finish(), &[Constant::from_numbers(F32, [2], [3, 4])?])?;
/// assert_eq!(outputs, [Constant::from_numbers(F32, [2], [9, 16])?]);
/// # Ok::<(), graphc_ir::Error>(())
/// ```
pub fn interpret(graph: &Graph, inputs: &[Constant]) -> Result<Vec<Constant>> {
    let (taken, given) = (graph.inputs().len(), inputs.len());
    ensure!(taken == given, "the graph takes {taken} inputs, and is given {given}");
    run(graph, inputs, &mut Symbols::of_inputs(graph, inputs)?)
}

/// The results of one node that has no body and mentions no symbol.
pub(crate) fn evaluate(
    op: &Op,
    operands: &[&Constant],
    results: &[graphc_tensor::NDArrayDescriptor],
) -> Result<Vec<Constant>> {
    compute(op, operands, results, &Symbols::default())
}

/// Runs a graph or a body. The symbols that it binds have no value afterwards.
fn run(graph: &Graph, arguments: &[Constant], symbols: &mut Symbols) -> Result<Vec<Constant>> {
    let mut checks = Checks::start(graph.requirements(), symbols)?;
    let inputs = graph.inputs().iter().map(|input| input.value);
    let mut values: FxHashMap<Value, Constant> = inputs.zip(arguments.iter().cloned()).collect();
    let live = graph.liveness();
    let nodes = || graph.nodes().filter(|(id, _)| live[id.index()]);

    let reads = nodes().flat_map(|(id, node)| node.operands.iter().map(move |&x| (x, Some(id))));
    let outputs = graph.outputs().iter().map(|output| (output.value, None));
    let last_reader: FxHashMap<_, _> = reads.chain(outputs).collect();

    for (id, node) in nodes().filter(|(_, node)| !matches!(node.op, Op::Input(_))) {
        let operands: Vec<_> = node.operands.iter().map(|operand| &values[operand]).collect();
        let results = step(node, &operands, symbols).map_err(|error| error.at(&node.origin))?;
        values.extend((0..).map(|port| id.result(port)).zip(results));
        for symbol in node.op.bound_symbols() {
            checks.resume(symbol, symbols)?;
        }
        for operand in node.operands.iter().filter(|operand| last_reader[operand] == Some(id)) {
            values.remove(operand);
        }
    }
    graph.bound_symbols().into_iter().for_each(|symbol| symbols.forget(symbol));
    Ok(graph.outputs().iter().map(|output| values[&output.value].clone()).collect())
}

fn step(node: &Node, operands: &[&Constant], symbols: &mut Symbols) -> Result<Vec<Constant>> {
    match &node.op {
        Op::Bind(symbol) => symbols.bind(symbol, integer(operands[0])).map(|()| Vec::new()),
        Op::If(choice) => control::choose(choice, operands, symbols),
        Op::Loop(repeat) => control::repeat(repeat, operands, &node.results, symbols),
        op => compute(op, operands, &node.results, symbols),
    }
}

fn compute(
    op: &Op,
    operands: &[&Constant],
    results: &[graphc_tensor::NDArrayDescriptor],
    symbols: &Symbols,
) -> Result<Vec<Constant>> {
    let targets = results.iter().map(|result| symbols.target(result));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    if let Op::Call(routine) = op {
        return call(routine, operands, &targets);
    }
    let to = &targets[0];
    let result = match op {
        Op::Constant(constant) => Ok(constant.clone()),
        _ if to.count() == 0 => to.of_bits([]),
        Op::Sizes(dims) => {
            let sizes = dims.iter().map(|dim| symbols.value(dim).map(Number::from));
            to.of_numbers(sizes.collect::<Result<Vec<_>>>()?)
        }
        Op::Iota { .. } => to.of_bits(0..to.count() as u64),
        Op::Map(function) => arithmetic::map(*function, operands, to),
        Op::Reshape(_) | Op::Relayout(_) => to.of_bytes(operands[0].data().clone()),
        Op::Transpose(order) => movement::transpose(operands[0], order, to),
        Op::Broadcast(_) => movement::broadcast(operands[0], to),
        Op::Slice { axis, start, step, .. } => {
            movement::slice(operands[0], *axis, symbols.value(start)?, *step, to)
        }
        Op::Window { axis, stride, dilation, .. } => {
            movement::window(operands[0], *axis, *stride, *dilation, to)
        }
        Op::Pad(amounts) => {
            let before = amounts.iter().map(|(before, _)| symbols.size(before));
            movement::pad(operands[0], operands[1], &before.collect::<Result<Vec<_>>>()?, to)
        }
        Op::Concat(axis) => movement::concat(operands, *axis, to),
        Op::Gather(axis) => movement::gather(operands[0], *axis, &operands[1..], to),
        Op::Scatter { axis, combine } => movement::scatter(operands, *axis, *combine, to),
        Op::Reduce { combine, .. } => arithmetic::reduce(*combine, operands[0], to),
        Op::Scan { combine, axis } => arithmetic::scan(*combine, operands[0], *axis, to),
        Op::Contraction(labels) => products::contract(labels, [operands[0], operands[1]], to),
        Op::Convolution(window) => products::convolve(window, [operands[0], operands[1]], to),
        Op::Input(_) | Op::Bind(_) | Op::If(_) | Op::Loop(_) | Op::Call(_) => {
            unreachable!("{} is no plain computation", op.name())
        }
    };
    Ok(vec![result?])
}

fn call(routine: &Routine, operands: &[&Constant], targets: &[Target]) -> Result<Vec<Constant>> {
    let operands = operands.iter().map(|x| Operand {
        scalar_type: x.scalar_type(),
        shape: x.shape().dimensions(),
        bytes: x.data(),
    });
    let mut buffers = targets.iter().map(Target::zeroed).collect::<Result<Vec<_>>>()?;
    let mut results: Vec<_> = buffers.iter_mut().map(Vec::as_mut_slice).collect();
    routine.run(&operands.collect::<Vec<_>>(), &mut results).map_err(Error::invalid)?;
    targets.iter().zip(buffers).map(|(to, bytes)| to.of_bytes(bytes.into())).collect()
}

/// The value of a `bool` or integer scalar.
fn integer(scalar: &Constant) -> i64 {
    array::number(scalar, 0).to_i64()
}
