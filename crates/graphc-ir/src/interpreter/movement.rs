//! The nodes that move elements. They copy bits, and so keep even a NaN as it is.

use super::array::{Positions, Target, bits, broadcast_positions, count, filled};
use super::array::{number, shape, strides};
use super::scalar::apply;
use crate::{Combine, Constant, Result, ensure};

pub(super) fn transpose(x: &Constant, order: &[usize], to: &Target) -> Result<Constant> {
    let own = strides(shape(x));
    let steps: Vec<_> = order.iter().map(|&axis| own[axis]).collect();
    pick(x, Positions::new(to.shape(), &steps, 0), to)
}

pub(super) fn broadcast(x: &Constant, to: &Target) -> Result<Constant> {
    pick(x, broadcast_positions(shape(x), to.shape()), to)
}

pub(super) fn slice(
    x: &Constant,
    axis: usize,
    start: i64,
    step: i64,
    to: &Target,
) -> Result<Constant> {
    let mut steps = strides(shape(x));
    let first = steps[axis] * start as usize;
    steps[axis] = steps[axis].wrapping_mul(step as usize);
    pick(x, Positions::new(to.shape(), &steps, first), to)
}

pub(super) fn window(
    x: &Constant,
    axis: usize,
    stride: usize,
    dilation: usize,
    to: &Target,
) -> Result<Constant> {
    let mut steps = strides(shape(x));
    steps.push(steps[axis].wrapping_mul(dilation));
    steps[axis] = steps[axis].wrapping_mul(stride);
    pick(x, Positions::new(to.shape(), &steps, 0), to)
}

pub(super) fn pad(
    x: &Constant,
    fill: &Constant,
    before: &[usize],
    to: &Target,
) -> Result<Constant> {
    let mut bytes = to.zeroed()?;
    (0..to.count()).for_each(|at| to.scalar_type.write_bits(&mut bytes, at, bits(fill, 0)));
    place(x, before, to, &mut bytes);
    to.of_bytes(bytes.into())
}

pub(super) fn concat(parts: &[&Constant], axis: usize, to: &Target) -> Result<Constant> {
    let mut bytes = to.zeroed()?;
    let mut corner = vec![0; to.shape().len()];
    for part in parts {
        place(part, &corner, to, &mut bytes);
        corner[axis] += shape(part)[axis];
    }
    to.of_bytes(bytes.into())
}

pub(super) fn gather(
    x: &Constant,
    axis: usize,
    indices: &[&Constant],
    to: &Target,
) -> Result<Constant> {
    pick(x, selected(shape(x), axis, indices, to.shape())?, to)
}

pub(super) fn scatter(
    operands: &[&Constant],
    axis: usize,
    combine: Option<Combine>,
    to: &Target,
) -> Result<Constant> {
    let (x, updates, ty) = (operands[0], operands[1], to.scalar_type);
    if updates.shape().count() == 0 {
        return Ok(x.clone());
    }
    let mut bytes = to.zeroed()?;
    bytes.copy_from_slice(x.data());
    for (update, at) in selected(shape(x), axis, &operands[2..], shape(updates))?.enumerate() {
        let pattern = match combine {
            Some(combine) => {
                let old = ty.decode(ty.read_bits(&bytes, at));
                ty.encode(apply(combine.function(), ty, old, number(updates, update)))
            }
            None => bits(updates, update),
        };
        ty.write_bits(&mut bytes, at, pattern);
    }
    to.of_bytes(bytes.into())
}

fn pick(x: &Constant, positions: impl Iterator<Item = usize>, to: &Target) -> Result<Constant> {
    to.of_bits(positions.map(|position| bits(x, position)))
}

/// Copies `x` into the `bytes` of a larger array, with its first element at the index `corner`.
fn place(x: &Constant, corner: &[usize], whole: &Target, bytes: &mut [u8]) {
    let steps = strides(whole.shape());
    let first = corner.iter().zip(&steps).map(|(index, step)| index * step).sum();
    for (from, to) in Positions::new(shape(x), &steps, first).enumerate() {
        whole.scalar_type.write_bits(bytes, to, bits(x, from));
    }
}

/// For each element of the shape `selection`, its position in the array that is indexed.
fn selected(
    array: &[usize],
    axis: usize,
    indices: &[&Constant],
    selection: &[usize],
) -> Result<impl Iterator<Item = usize>> {
    let (steps, end) = (strides(array), axis + indices.len());
    let joint = &selection[axis..selection.len() - (array.len() - end)];
    let mut offsets = filled(0, count(joint))?;
    for (axis, indices) in (axis..).zip(indices) {
        let size = array[axis] as i64;
        for (offset, at) in offsets.iter_mut().zip(broadcast_positions(shape(indices), joint)) {
            let index = number(indices, at).to_i64();
            let exists = (-size..size).contains(&index);
            ensure!(exists, "the index {index} is out of range for axis {axis} of size {size}");
            *offset += index.rem_euclid(size) as usize * steps[axis];
        }
    }
    let (block, row) = (count(&array[axis..]), count(&array[end..]));
    let rows = (0..count(&array[..axis]) * offsets.len())
        .map(move |at| at / offsets.len() * block + offsets[at % offsets.len()]);
    Ok(rows.flat_map(move |start| start..start + row))
}
