//! The layout in which a value's elements arrive most cheaply.

use graphc_ir::{Graph, Op, Value};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Layout};

/// How many views are looked through for the array behind them.
const MOST_VIEWS: usize = 16;

/// Which step counts as the stride of an axis that repeats each element, as an enlarged image's does.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The first, which is 0.
    First,
    /// The mean of all, rounded up.
    Mean,
}

/// The layout for `value` that walks its main operand in the order of memory.
pub(super) fn operands(graph: &Graph, value: Value) -> Layout {
    let node = graph.producer(value);
    let shape = graph.shape(value);
    let leader = match node.op {
        _ if node.op.is_view() => Some(value),
        Op::Map(_) => {
            let whole =
                |&operand: &Value| graph.shape(operand) == shape && is_whole(graph, operand);
            let is_product = |operand| {
                matches!(graph.producer(operand).op, Op::Contraction(_) | Op::Convolution(_))
            };
            let priority = |&x: &Value| (graph.producer(x).is_invariant, !is_product(x));
            node.operands.iter().copied().filter(whole).min_by_key(priority)
        }
        Op::Concat(_) => {
            let size = |&operand: &Value| typical(&graph.descriptor(operand).count());
            node.operands.iter().rev().copied().max_by_key(|x| (is_whole(graph, *x), size(x)))
        }
        Op::Pad(_) | Op::Reduce { .. } => Some(node.operands[0]),
        Op::Gather(_) if node.operands.len() == 2 => {
            Some(node.operands[0]).filter(|&x| graph.shape(x).len() == shape.len())
        }
        _ => None,
    };
    let strides =
        leader.map(|leader| (leader, strides_through(graph, leader, MOST_VIEWS, Step::Mean)));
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
    strides_through(graph, value, MOST_VIEWS, Step::First)
}

fn strides_through(graph: &Graph, value: Value, views: usize, step: Step) -> Vec<usize> {
    let node = graph.producer(value);
    let sizes = |value| graph.shape(value).iter().map(typical).collect::<Vec<_>>();
    if !node.op.is_view() || views == 0 {
        return dense(&graph.descriptor(value).layout().order, &sizes(value));
    }
    let source = node.operands[0];
    let mut strides = strides_through(graph, source, views - 1, step);
    match &node.op {
        Op::Transpose(order) => strides = order.iter().map(|&axis| strides[axis]).collect(),
        Op::Slice { axis, step, .. } => {
            strides[*axis] = strides[*axis].saturating_mul(step.unsigned_abs() as usize);
        }
        Op::Window { axis, stride, dilation, .. } => {
            strides.push(strides[*axis].saturating_mul(*dilation));
            strides[*axis] = strides[*axis].saturating_mul(*stride);
        }
        Op::Broadcast(shape) => {
            let kept = strides.iter().zip(graph.shape(source));
            let kept = kept.map(|(&stride, size)| if *size == 1 { 0 } else { stride });
            strides = std::iter::repeat_n(0, shape.len() - strides.len()).chain(kept).collect();
        }
        _ => return reshaped(&strides, [source, value].map(|x| graph.shape(x)), step),
    }
    strides
}

/// The strides after a reshape between two shapes, given those before it.
fn reshaped(strides: &[usize], [from, to]: [&[Dim]; 2], step: Step) -> Vec<usize> {
    let [old, new] = [from, to].map(|shape| shape.iter().map(typical).collect::<Vec<_>>());
    let offset = |mut flat: usize| {
        old.iter().zip(strides).rev().fold(0, |offset: usize, (size, stride)| {
            let position = flat % size;
            flat /= size;
            offset.saturating_add(stride.saturating_mul(position))
        })
    };
    let stride = |(axis, flat): (usize, usize)| {
        // The typical size of a product need not be that of its factors, so formulas are compared first.
        let same = axis_before_reshape([from, to], axis).map(|own| strides[own]);
        match (same.unwrap_or_else(|| offset(flat)), new[axis] - 1) {
            (0, last @ 1..) if step == Step::Mean => {
                offset(flat.saturating_mul(last)).div_ceil(last)
            }
            (first, _) => first,
        }
    };
    dense(&Layout::row_major(new.len()).order, &new).into_iter().enumerate().map(stride).collect()
}

/// The axis of the first shape along which one step goes as far as along `axis` of the second.
fn axis_before_reshape([from, to]: [&[Dim]; 2], axis: usize) -> Option<usize> {
    let (wanted, mut step) = (to[axis + 1..].iter().product::<Dim>(), Dim::ONE);
    (0..from.len()).rev().find(|&own| {
        let is_same = from[own] != 1 && step == wanted;
        step = &step * &from[own];
        is_same
    })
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
        Op::Reshape(_) => axis_before_reshape([before, shape], axis)?,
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
