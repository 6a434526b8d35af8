//! Products of quantised operands, for CPUs that multiply bytes in fours.
//!
//! Zero points come out of the sum: `Σ (a - p)(w - q) = Σ a·w - p·Σ (w - q) - q·Σ a`.

use graphc_ir::{Builder, Combine, Constant, Contraction, Dot, Graph, MapFn, Op, Result, Value};
use graphc_tensor::{Dim, ScalarType};

use super::operands::{Operands, Prepared};
use super::{Chooser, follow};
use crate::padding::zero_padding;

/// Two products of this and an unsigned byte are at most 32,640.
const LARGEST_SMALL_WEIGHT: u8 = 64;

/// Moved by this much, every byte fits the type of the other sign.
pub(super) const HALF_A_BYTE: u8 = 128;

/// An `i32` operand that is bytes less a zero point, which is the same all along the sum.
pub(super) struct Quantized {
    pub(super) bytes: Value,
    pub(super) zero_point: Option<Value>,
}

impl Chooser {
    /// The contraction and what must be subtracted from it, if its operands are quantised. `side`
    /// says which of its operands is `operands.columns`.
    pub(super) fn in_bytes(
        &mut self,
        b: &mut Builder,
        operands: &Operands,
        (labels, side): (&Contraction, usize),
    ) -> Result<Option<Prepared>> {
        let only_depth =
            |own: &[usize]| own.iter().filter(|label| !labels.output.contains(label)).count() == 1;
        let suits = b.scalar_type(operands.rows) == ScalarType::I32
            && operands.groups_by(b, 4)
            && only_depth(&labels.left)
            && only_depth(&labels.right);
        let parts = operands.depth.filter(|_| suits).and_then(|[row_depth, depth]| {
            let rows = quantized(b.graph(), operands.rows, row_depth)?;
            Some((rows, row_depth, quantized(b.graph(), operands.columns, depth)?, depth))
        });
        let Some((mut rows, row_depth, mut columns, depth)) = parts else { return Ok(None) };
        if !self.has_exact_dots(b.graph(), b.scalar_type(rows.bytes), columns.bytes) {
            return Ok(None);
        }
        let dot = self.byte_dot();
        if dot == Dot::SignedBytes && !b.scalar_type(rows.bytes).is_signed() {
            rows = b.sharing(|b| with_other_sign(b, &rows, HALF_A_BYTE))?;
        }
        if !takes(dot, [rows.bytes, columns.bytes].map(|x| b.scalar_type(x))) {
            columns = with_other_sign(b, &columns, self.weight_distance())?;
        }
        let [row_labels, column_labels] =
            [1 - side, side].map(|side| [&labels.left, &labels.right][side]);
        let mut corrections = Vec::new();
        let mut correct = |b: &mut Builder,
                           (point, own): (Value, &[usize]),
                           (x, axis, other): (Value, usize, &[usize])| {
            let sum = b.reduce(Combine::Sum, x, &[axis])?;
            let (point, sum) =
                (aligned(b, point, own, &labels.output)?, aligned(b, sum, other, &labels.output)?);
            b.mul(point, sum).map(|term| corrections.push(term))
        };
        if let Some(point) = rows.zero_point {
            correct(b, (point, row_labels), (operands.columns, depth, column_labels))?;
        }
        if let Some(point) = columns.zero_point {
            let raw = b.cast(rows.bytes, ScalarType::I32)?;
            correct(b, (point, column_labels), (raw, row_depth, row_labels))?;
        }
        let bytes = Operands { rows: rows.bytes, columns: columns.bytes, ..operands.clone() };
        Ok(Some(Prepared { corrections, ..self.side_by_side(b, bytes, dot)? }))
    }

    fn has_dot_instruction(&self) -> bool {
        self.target.byte_dots || self.target.signed_byte_dots
    }

    /// How far weights move to take the other sign. Those that must be small are then around 0.
    pub(super) fn weight_distance(&self) -> u8 {
        if self.has_dot_instruction() { HALF_A_BYTE } else { LARGEST_SMALL_WEIGHT }
    }

    pub(super) fn byte_dot(&self) -> Dot {
        let has_only_signed = self.target.signed_byte_dots && !self.target.byte_dots;
        if has_only_signed { Dot::SignedBytes } else { Dot::Bytes }
    }

    /// Whether a dot product of bytes is exact for these operands. Without an instruction of its own, it adds
    /// each two products in 16 bits first, and so needs small weights.
    pub(super) fn has_exact_dots(
        &self,
        graph: &Graph,
        rows: ScalarType,
        mut weights: Value,
    ) -> bool {
        while graph.producer(weights).op.is_view() || zero_padding(graph, weights).is_some() {
            weights = graph.producer(weights).operands[0];
        }
        let are_small = |weights: &Constant| {
            let middle =
                if weights.scalar_type() == ScalarType::U8 { LARGEST_SMALL_WEIGHT } else { 0 };
            let size = |&x: &u8| (x.wrapping_sub(middle) as i8).unsigned_abs();
            let largest = |block: &[u8]| block.iter().map(size).max();
            weights.data().blocks().all(|block| largest(&block) <= Some(LARGEST_SMALL_WEIGHT))
        };
        self.has_dot_instruction()
            || self.target.short_dots
                && rows == ScalarType::U8
                && graph.constant(weights).is_some_and(are_small)
    }
}

/// Whether the instruction multiplies bytes of these types, in either order.
pub(super) fn takes(dot: Dot, [a, b]: [ScalarType; 2]) -> bool {
    if dot == Dot::SignedBytes { a.is_signed() && b.is_signed() } else { a != b }
}

pub(super) fn quantized(graph: &Graph, x: Value, depth: usize) -> Option<Quantized> {
    let node = graph.producer(x);
    let (cast, zero_point) = match node.op {
        Op::Map(MapFn::Sub) => (graph.producer(node.operands[0]), Some(node.operands[1])),
        _ => (node, None),
    };
    let bytes = *cast.operands.first().filter(|_| matches!(cast.op, Op::Map(MapFn::Cast(_))))?;
    let is_level = |point: Value| {
        let size = graph.shape(point).iter().rev().nth(graph.shape(x).len() - 1 - depth);
        size.is_none_or(|size| *size == 1)
    };
    let suits = matches!(graph.scalar_type(bytes), ScalarType::U8 | ScalarType::I8)
        && graph.shape(bytes) == graph.shape(x)
        && zero_point.is_none_or(is_level);
    suits.then_some(Quantized { bytes, zero_point })
}

/// The same values as signed bytes if they were unsigned, and the other way round. The bytes and their zero
/// point move by `distance`.
pub(super) fn with_other_sign(b: &mut Builder, x: &Quantized, distance: u8) -> Result<Quantized> {
    let (ty, distance) = (other_sign(b.scalar_type(x.bytes)), i32::from(distance));
    let shift = b.scalar(ScalarType::I32, if ty.is_signed() { -distance } else { distance })?;
    let zero_point = x.zero_point.map_or(Ok(shift), |point| b.add(point, shift))?;
    let mut step = |function, operands: &[Value]| -> Result<Value> {
        let value = b.map(function, operands)?;
        b.set_layout(value, follow::operands(b.graph(), value));
        Ok(value)
    };
    let wide = step(MapFn::Cast(ScalarType::I32), &[x.bytes])?;
    let shifted = step(MapFn::Add, &[wide, shift])?;
    let bytes = step(MapFn::Cast(ty), &[shifted])?;
    Ok(Quantized { bytes, zero_point: Some(zero_point) })
}

pub(super) fn other_sign(ty: ScalarType) -> ScalarType {
    if ty.is_signed() { ScalarType::U8 } else { ScalarType::I8 }
}

/// `x`, which broadcasts against an operand with the labels `own` and has size 1 where that is
/// summed, arranged to broadcast against the result.
pub(crate) fn aligned(b: &mut Builder, x: Value, own: &[usize], output: &[usize]) -> Result<Value> {
    let (own, sizes) = (&own[own.len() - b.rank(x)..], b.shape(x));
    let mut order: Vec<_> = (0..own.len()).collect();
    order.sort_by_key(|&axis| output.iter().position(|&label| label == own[axis]));
    let size = |label| {
        own.iter().position(|own| own == label).map_or(Dim::ONE, |axis| sizes[axis].clone())
    };
    let x = b.transpose(x, &order)?;
    b.reshape(x, &output.iter().map(size).collect::<Vec<_>>())
}
