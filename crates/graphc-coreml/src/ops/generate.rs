//! Constants, and arrays that follow from shapes and positions.

use graphc_ir::{Builder, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, F64, I32, I64};
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::axis_among;
use crate::import::Node;
use crate::registry::{Operator, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    one("band_part", "x lower upper", band_part),
    one("const", "val", |_, n| n.get("val")),
    one("fill", "shape value", |b, n| n.sizes(b, "shape").and_then(|shape| fill(b, n, &shape))),
    one("fill_like", "ref_tensor value", |b, n| fill(b, n, &b.shape(n.get("ref_tensor")?))),
    one("one_hot", "indices one_hot_vector_size axis on_value off_value", one_hot),
    widening("range_1d", "start end step", range),
    one("shape", "x", |b, n| b.sizes(&b.shape(n.x()?)).and_then(|sizes| b.cast(sizes, I32))),
];

fn fill(b: &mut Builder, n: &Node, shape: &[Dim]) -> Result<Value> {
    let value = n.or("value", b.scalar(F32, 0)?)?;
    b.broadcast(value, shape)
}

fn band_part(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut x = n.x()?;
    let (shape, zero) = (b.shape(x), b.scalar_like(x, 0)?);
    let [rows, columns] = [-2, -1].map(|axis| b.positions(I32, &shape, b.axis(x, axis)?));
    let (rows, columns) = (rows?, columns?);
    for (name, later, earlier) in [("lower", rows, columns), ("upper", columns, rows)] {
        let width = n.or(name, -1_i64)?;
        if width >= 0 {
            let distance = b.sub(later, earlier)?;
            let is_inside = b.map_with(MapFn::Le, distance, width)?;
            x = b.select(is_inside, x, zero)?;
        }
    }
    Ok(x)
}

fn one_hot(b: &mut Builder, n: &Node) -> Result<Value> {
    let indices = n.get("indices")?;
    let rank = b.rank(indices) + 1;
    let (axis, length) = (axis_among(n.or("axis", -1)?, rank)?, n.size(b, "one_hot_vector_size")?);
    let (indices, positions) = (b.unsqueeze(indices, &[axis])?, b.iota(I32, length)?);
    let positions = b.along_axis(positions, axis, rank)?;
    let is_hot = b.eq(indices, positions)?;
    let (on, off) = (n.or("on_value", b.scalar(I32, 1)?)?, n.or("off_value", b.scalar(I32, 0)?)?);
    b.select(is_hot, on, off)
}

fn range(b: &mut Builder, n: &Node) -> Result<Value> {
    let [start, end, step] = ["start", "end", "step"].map(|name| b.reshape(n.get(name)?, &[]));
    let (start, end, step) = (start?, end?, step?);
    let count = match b.known_sizes(step).and_then(|step| step[0].as_constant()) {
        Some(step) => {
            ensure!(step != 0, "the step is 0");
            let (start, end) = (n.positions(b, "start", 1)?, n.positions(b, "end", 1)?);
            let distance = (&end[0] - &start[0]) * step.signum();
            b.positive_part(&distance)?.div_ceil(step.saturating_abs())
        }
        None => {
            let [start, end, step] = [start, end, step].map(|x| b.cast(x, F64));
            let distance = b.sub(end?, start?)?;
            let steps = b.div(distance, step?)?;
            let steps = b.map(MapFn::Ceil, &[steps])?;
            let count = b.relu(steps).and_then(|count| b.cast(count, I64))?;
            b.bind(count, "count", (0, MAX_ELEMENTS))?
        }
    };
    let positions = b.iota(b.scalar_type(start), count)?;
    let offsets = b.mul(positions, step)?;
    b.add(start, offsets)
}
