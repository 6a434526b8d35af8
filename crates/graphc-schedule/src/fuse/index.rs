//! Views as index maps.

use graphc_ir::Op;
use graphc_tensor::Dim;

/// Where element `index` of a view with the shape `to` lies in its operand, of the shape `from`.
pub(super) fn through_view(op: &Op, from: &[Dim], to: &[Dim], mut index: Vec<Dim>) -> Vec<Dim> {
    match op {
        Op::Reshape(_) => return through_reshape(from, to, &index),
        Op::Transpose(order) => {
            let mut source = index.clone();
            order.iter().zip(index).for_each(|(&axis, position)| source[axis] = position);
            return source;
        }
        Op::Slice { axis, start, step, .. } => {
            index[*axis] = (start + &index[*axis] * *step).compact()
        }
        Op::Window { axis, stride, dilation, .. } => {
            let tap = index.pop().unwrap_or_default();
            index[*axis] = &index[*axis] * stride + tap * dilation;
        }
        _ => return through_broadcast(from, &index),
    }
    index
}

pub(super) fn through_broadcast(from: &[Dim], index: &[Dim]) -> Vec<Dim> {
    let facing = from.iter().zip(&index[index.len() - from.len()..]);
    facing.map(|(size, position)| if *size == 1 { Dim::ZERO } else { position.clone() }).collect()
}

/// Cuts both shapes into runs of axes with equal counts, so that an axis that the reshape leaves
/// alone keeps its index, and flattens and unflattens each run.
fn through_reshape(from: &[Dim], to: &[Dim], index: &[Dim]) -> Vec<Dim> {
    let running_counts = |shape: &[Dim]| -> Vec<Dim> {
        (0..=shape.len()).map(|axes| shape[shape.len() - axes..].iter().product()).collect()
    };
    let (from_counts, to_counts) = (running_counts(from), running_counts(to));
    let mut source = vec![Dim::ZERO; from.len()];
    let (mut from_end, mut to_end) = (from.len(), to.len());
    for from_start in (0..from.len()).rev() {
        let count = &from_counts[from.len() - from_start];
        let to_start = match from_start {
            0 => Some(0),
            _ => (0..=to_end).rev().find(|&start| to_counts[to.len() - start] == *count),
        };
        let Some(to_start) = to_start else { continue };
        let run = to_start..to_end;
        let mut flat = run.fold(Dim::ZERO, |flat, axis| flat * &to[axis] + &index[axis]);
        let mut axes = (from_start..from_end).filter(|&axis| from[axis] != 1);
        let outermost = axes.next();
        for axis in axes.rev() {
            source[axis] = &flat % &from[axis];
            flat = flat / &from[axis];
        }
        if let Some(axis) = outermost {
            source[axis] = flat;
        }
        (from_end, to_end) = (from_start, to_start);
    }
    source
}
