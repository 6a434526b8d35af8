//! Operators that read shapes, or give the same elements another shape.

use graphc_ir::{BlockOrder, Builder, Error, Relation, Result, Value};
use graphc_tensor::dim::List;
use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use super::{axis_set, distinct_axes, with_length};
use crate::Operator;
use crate::import::Node;
use crate::registry::{items, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("DepthToSpace", "blocksize mode=DCR|CRD", |b, n| blocks(b, n, Builder::depth_to_space)),
    one("Expand", "", expand),
    one("Flatten", "axis", flatten),
    items("Identity", "", |_, n| Ok(vec![n.item(0)])),
    one("Reshape", "allowzero", reshape),
    one("Shape", "end start", shape),
    one("Size", "", |b, n| b.size(ScalarType::I64, &b.descriptor(n.input(0)?).count())),
    one("SpaceToDepth", "blocksize mode=DCR|CRD", |b, n| blocks(b, n, Builder::space_to_depth)),
    one("Squeeze", "axes", squeeze),
    one("Tile", "", tile),
    one("Transpose", "perm", transpose),
    one("Unsqueeze", "axes", unsqueeze),
];

fn shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = b.shape(n.input(0)?);
    let rank = shape.len() as i64;
    let position = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let (start, end) = (position(n.int("start", 0)?), position(n.int("end", rank)?));
    b.sizes(shape.get(start..end).unwrap_or_default())
}

fn reshape(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, target] = n.first()?;
    let (old, new) = (b.shape(x), n.dims(b, target, (-1, MAX_ELEMENTS))?);
    let copies = !n.flag("allowzero", false)?;
    if let Some(axis) = (old.len()..new.len()).find(|&axis| copies && new[axis] == 0) {
        return Err(Error::invalid(format!(
            "{} has no axis {axis} to copy a size from",
            List(&old)
        )));
    }
    let copied = (0..new.len()).map(|axis| old.get(axis).filter(|_| copies).cloned());
    b.reshape_to_target(x, &new, &copied.collect::<Vec<_>>())
}

fn flatten(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, axis) = (n.input(0)?, n.int("axis", 1)?);
    let shape = b.shape(x);
    let axis = if axis == shape.len() as i64 { shape.len() } else { b.axis(x, axis)? };
    b.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

fn squeeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axes = match n.integer_list(b, ("axes", 1), 13)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axis_set(&axes, b.rank(x))?,
        None => {
            let mut axes = Vec::new();
            for (axis, size) in b.shape(x).iter().enumerate() {
                if size.bounds().0 <= 1 && n.fixed(b, size)? == 1 {
                    axes.push(axis);
                }
            }
            axes
        }
    };
    b.squeeze(x, &axes)
}

fn unsqueeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axes = n.required("axes", |n, name| n.integer_list(b, (name, 1), 13))?;
    b.unsqueeze(x, &distinct_axes(&axes, b.rank(x) + axes.len())?)
}

fn transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let order = match n.ints("perm")? {
        Some(order) => distinct_axes(&order, b.rank(x))?,
        None => (0..b.rank(x)).rev().collect(),
    };
    b.transpose(x, &order)
}

/// Broadcasts both ways: a size of 1 in the target keeps the input's size.
fn expand(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, target] = n.first()?;
    let (own, target) = (b.shape(x), n.sizes(b, target)?);
    let mut shape = [&own[..own.len().saturating_sub(target.len())], &target].concat();
    for (size, own) in shape.iter_mut().rev().zip(own.iter().rev()) {
        if *size == 1 {
            *size = own.clone();
        } else if let Some(joint) = b.joint_size(&[own.clone(), size.clone()]) {
            let why = format!("the size {own} can't be expanded to {size}");
            let (target, short_joint) = (size.named_size(), joint.named_size());
            b.require((&target - 1) * (&target - short_joint), Relation::Equal, Dim::ZERO, &why)?;
            *size = joint;
        } else if *own != 1 && own != size && size.as_constant().is_none() {
            // The target may still turn out to be 1.
            let why = format!("the size {own} can't be expanded to {size}");
            b.require((&*size - 1) * (&*size - own), Relation::Equal, Dim::ZERO, &why)?;
            *size = own.clone();
        }
    }
    b.broadcast(x, &shape)
}

fn tile(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, repeats] = n.first()?;
    let repeats = with_length(b, repeats, Some(b.rank(x)))?;
    let repeats = n.sizes(b, repeats)?;
    b.tile(x, &repeats)
}

type Rearrange = fn(&mut Builder, Value, &[usize], BlockOrder) -> Result<Value>;

fn blocks(b: &mut Builder, n: &Node, rearrange: Rearrange) -> Result<Value> {
    let orders = [("DCR", BlockOrder::ChannelsLast), ("CRD", BlockOrder::ChannelsFirst)];
    let size = n.required("blocksize", Node::count)?;
    rearrange(b, n.input(0)?, &[size; 2], n.choice("mode", &orders)?)
}
