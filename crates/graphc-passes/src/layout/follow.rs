//! The layout in which a value's elements arrive most cheaply.

use graphc_ir::{Graph, Op, Value};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Layout};

/// What a symbol counts as where distances are compared. Unlike [`typical`] sizes, those that follow from it
/// agree on both sides of a reshape. It is a multiple of the usual windows, and stays over 1 behind any stride.
const SYMBOL_SIZE: i64 = 3 * 7 * 64;

/// How many views are looked through for the array behind them.
const MOST_VIEWS: usize = 16;

/// The layout for `value` that walks its main operand in the order of memory.
pub(super) fn operands(graph: &Graph, value: Value) -> Layout {
    let node = graph.producer(value);
    let shape = graph.shape(value);
    let leader = match node.op {
        _ if node.op.is_view() => Some(value),
        Op::Map(_) => {
            let whole =
                |&x: &Value| graph.shape(x) == shape && all_move(&mean_strides(graph, x), shape);
            let is_product = |operand| {
                matches!(graph.producer(operand).op, Op::Contraction(_) | Op::Convolution(_))
            };
            let priority =
                |&x: &Value| (!is_whole(graph, x), graph.producer(x).is_invariant, !is_product(x));
            node.operands.iter().copied().filter(whole).min_by_key(priority)
        }
        Op::Concat(_) => {
            let count = |&operand: &Value| typical(&graph.descriptor(operand).count());
            node.operands.iter().rev().copied().max_by_key(|x| (is_whole(graph, *x), count(x)))
        }
        Op::Pad(_) | Op::Reduce { .. } => Some(node.operands[0]),
        Op::Gather(_) if node.operands.len() == 2 => {
            Some(node.operands[0]).filter(|&x| graph.shape(x).len() == shape.len())
        }
        _ => None,
    };
    let strides = leader.map(|leader| (leader, mean_strides(graph, leader)));
    match strides.filter(|(leader, strides)| all_move(strides, graph.shape(*leader))) {
        Some((leader, strides)) => by_strides(&strides, graph.shape(leader), shape),
        None => Layout::row_major(shape.len()),
    }
}

/// Whether `value` is no broadcast.
fn is_whole(graph: &Graph, value: Value) -> bool {
    all_move(&strides(graph, value), graph.shape(value))
}

fn all_move(strides: &[usize], shape: &[Dim]) -> bool {
    strides.iter().zip(shape).all(|(&stride, size)| stride != 0 || *size == 1)
}

/// The layout for `shape` with the axes in the order of `strides`, which are those of `like`.
fn by_strides(strides: &[usize], like: &[Dim], shape: &[Dim]) -> Layout {
    // An axis that `like` lacks stays where it is.
    let places: Vec<_> = (0..shape.len()).filter(|&axis| like[axis] != 1).collect();
    let mut sorted = places.clone();
    sorted.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    let mut order: Vec<_> = (0..shape.len()).collect();
    places.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
    normalized(order, shape)
}

/// Row-major if `order` differs from that only in axes of size 1.
pub(super) fn normalized(order: Vec<usize>, shape: &[Dim]) -> Layout {
    match order.iter().filter(|&&axis| shape[axis] != 1).is_sorted() {
        true => Layout::row_major(shape.len()),
        false => Layout::ordered(order),
    }
}

/// About how far apart neighbours on each axis of `value` lie in the array behind its views.
pub(super) fn strides(graph: &Graph, value: Value) -> Vec<usize> {
    (0..graph.shape(value).len())
        .map(|axis| distance(graph, value, (axis, 1), MOST_VIEWS))
        .collect()
}

/// The same, but an axis that repeats each element, as an enlarged image's does, has the mean of all its
/// steps, rounded up.
fn mean_strides(graph: &Graph, value: Value) -> Vec<usize> {
    let mean = |(axis, first)| match (first, size(&graph.shape(value)[axis]) - 1) {
        (0, last @ 1..) => distance(graph, value, (axis, last), MOST_VIEWS).div_ceil(last),
        _ => first,
    };
    strides(graph, value).into_iter().enumerate().map(mean).collect()
}

/// How far this many `steps` along `axis` go from the first element, in the array behind the views.
fn distance(graph: &Graph, value: Value, (axis, steps): (usize, usize), views: usize) -> usize {
    let (node, shape) = (graph.producer(value), graph.shape(value));
    let sizes = |shape: &[Dim]| shape.iter().map(size).collect::<Vec<_>>();
    let in_order = |order: &[usize]| dense(order, &sizes(shape))[axis].saturating_mul(steps);
    if !node.op.is_view() || views == 0 {
        return in_order(&graph.descriptor(value).layout().order);
    }
    let (source, before) = (node.operands[0], graph.shape(node.operands[0]));
    let along = |own, steps| distance(graph, source, (own, steps), views - 1);
    let scaled = |own, factor: usize| along(own, steps.saturating_mul(factor));
    match node.op {
        Op::Transpose(ref order) => along(order[axis], steps),
        Op::Slice { axis: cut, step, .. } if cut == axis => {
            scaled(axis, step.unsigned_abs() as usize)
        }
        Op::Window { axis: slid, stride, .. } if slid == axis => scaled(axis, stride),
        Op::Window { axis: slid, dilation, .. } if axis == before.len() => scaled(slid, dilation),
        Op::Slice { .. } | Op::Window { .. } => along(axis, steps),
        Op::Broadcast(_) => {
            let own = (axis + before.len()).checked_sub(shape.len());
            own.filter(|&own| before[own] != 1).map_or(0, |own| along(own, steps))
        }
        _ => {
            let mut flat = in_order(&Layout::row_major(shape.len()).order);
            sizes(before).into_iter().enumerate().rev().fold(0, |sum: usize, (own, size)| {
                let position = flat % size;
                flat /= size;
                if position == 0 { sum } else { sum.saturating_add(along(own, position)) }
            })
        }
    }
}

fn size(dim: &Dim) -> usize {
    let size = dim
        .evaluate_leaves(&|symbol| Some(SYMBOL_SIZE.clamp(symbol.bounds().0, symbol.bounds().1)));
    size.map_or_else(|| typical(dim), |size| size.max(1) as usize)
}

/// How many neighbours along `axis` are one element of the array behind the views, as the heads of a
/// group are. It divides the axis, and each such run starts at a multiple of it.
pub(super) fn run_length(graph: &Graph, value: Value, axis: usize) -> usize {
    run_length_through(graph, value, axis, MOST_VIEWS).unwrap_or(1)
}

fn run_length_through(graph: &Graph, value: Value, axis: usize, views: usize) -> Option<usize> {
    let (node, shape) = (graph.producer(value), graph.shape(value));
    let (source, size) = (*node.operands.first()?, shape[axis].as_size().filter(|&size| size > 0)?);
    let before = graph.shape(source);
    let own = match &node.op {
        Op::Transpose(order) => order[axis],
        Op::Broadcast(_) => match (axis + before.len()).checked_sub(shape.len()) {
            Some(own) if before[own] != 1 => own,
            _ => return Some(size),
        },
        Op::Reshape(_) => {
            let step = |shape: &[Dim], axis: usize| shape[axis + 1..].iter().product::<Dim>();
            (0..before.len())
                .find(|&own| before[own] != 1 && step(before, own) == step(shape, axis))?
        }
        _ => return None,
    };
    run_length_through(graph, source, own, views.checked_sub(1)?).filter(|run| size % run == 0)
}

fn dense(order: &[usize], sizes: &[usize]) -> Vec<usize> {
    let (mut strides, mut span) = (vec![0; sizes.len()], 1usize);
    for &axis in order.iter().rev() {
        strides[axis] = span;
        span = span.saturating_mul(sizes[axis]);
    }
    strides
}
