//! Products of quantised operands, for CPUs that multiply bytes in fours.
//!
//! Zero points come out of the sum: `Σ (a - p)(w - q) = Σ a·w - p·Σ (w - q) - q·Σ a`.

use graphc_ir::{
    Builder, Combine, Constant, Contraction, Convolution, Dot, Graph, MapFn, Node, Op, Result,
    Value,
};
use graphc_tensor::{Dim, Layout, ScalarType};

use super::operands::{Operands, Prepared, widened};
use super::products::windows;
use super::{Chooser, follow};
use crate::integer_products::{Scaled, scaled};

/// Two products of this and an unsigned byte are at most 32,640.
const LARGEST_SMALL_WEIGHT: u8 = 64;

/// Moved by this much, every byte fits the type of the other sign.
const HALF_A_BYTE: u8 = 128;

/// An `i32` operand that is bytes less a zero point, which is the same all along the sum.
struct Quantized {
    bytes: Value,
    zero_point: Option<Value>,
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
    fn weight_distance(&self) -> u8 {
        if self.has_dot_instruction() { HALF_A_BYTE } else { LARGEST_SMALL_WEIGHT }
    }

    fn byte_dot(&self) -> Dot {
        let has_only_signed = self.target.signed_byte_dots && !self.target.byte_dots;
        if has_only_signed { Dot::SignedBytes } else { Dot::Bytes }
    }

    /// Whether a dot product of bytes is exact for these operands. Without an instruction of its own, it adds
    /// each two products in 16 bits first, and so needs small weights.
    fn has_exact_dots(&self, graph: &Graph, rows: ScalarType, mut weights: Value) -> bool {
        let is_padded_with_zeros = |node: &Node| {
            let fill = || graph.constant(node.operands[1]).and_then(Constant::only_number);
            matches!(node.op, Op::Pad(_)) && fill().is_some_and(|fill| fill.to_i64() == 0)
        };
        while graph.producer(weights).op.is_view() || is_padded_with_zeros(graph.producer(weights))
        {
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

    /// As [`Self::in_bytes`] for a convolution. The image is padded with its zero point.
    pub(super) fn convolution_in_bytes(
        &mut self,
        b: &mut Builder,
        operands: &Operands,
        convolution: &Convolution,
    ) -> Result<Option<Prepared>> {
        let (graph, node) = (b.graph(), b.graph().producer(operands.rows));
        let number = |x| Some(graph.constant(x)?.only_number()?.to_i64());
        let (inside, padding) = match &node.op {
            Op::Pad(amounts) if number(node.operands[1]) == Some(0) => {
                (node.operands[0], Some(amounts.clone()))
            }
            _ => (operands.rows, None),
        };
        let suits = graph.scalar_type(inside) == ScalarType::I32 && operands.groups_by(b, 4);
        let (true, Some(mut image), Some(mut weights)) =
            (suits, quantized(graph, inside, 1), quantized(graph, operands.columns, 1))
        else {
            return Ok(None);
        };
        let ty = graph.scalar_type(image.bytes);
        let is_one_byte = move |point: Value| match (&graph.producer(point).op, number(point)) {
            (_, Some(number)) => ty.cast(number.into()).to_i64() == number,
            (Op::Map(MapFn::Cast(_)), _) => {
                graph.descriptor(point).count() == 1
                    && graph.scalar_type(graph.producer(point).operands[0]) == ty
            }
            _ => false,
        };
        let (dot, weight_type) = (self.byte_dot(), graph.scalar_type(weights.bytes));
        let flips_weights = weight_type == ScalarType::U8 && !takes(dot, [ty, weight_type]);
        let weight_type = if flips_weights { ScalarType::I8 } else { weight_type };
        let flips_image = !takes(dot, [ty, weight_type]);
        let ty = if flips_image { other_sign(ty) } else { ty };
        let is_by_channel = |point: Value| {
            graph.shape(point).iter().rev().take(b.rank(inside) - 1).all(|size| *size == 1)
        };
        let needs_window_sums = flips_weights || weights.zero_point.is_some();
        if !image.zero_point.is_none_or(is_one_byte)
            || !weights.zero_point.is_none_or(is_by_channel)
            || needs_window_sums && convolution.groups > 1
            || !self.has_exact_dots(graph, ty, weights.bytes)
        {
            return Ok(None);
        }
        if flips_image {
            image = b.sharing(|b| with_other_sign(b, &image, HALF_A_BYTE))?;
        }
        if flips_weights {
            weights = with_other_sign(b, &weights, self.weight_distance())?;
        }
        let point = image.zero_point.map(|point| b.reshape(point, &[])).transpose()?;
        let fill = point.map_or(b.scalar(ty, 0), |point| b.cast(point, ty))?;
        let rows = padding
            .as_ref()
            .map_or(Ok(image.bytes), |amounts| b.pad(image.bytes, amounts, fill))?;
        let (mut corrections, taps) = (Vec::new(), b.shape(weights.bytes));
        if let Some(point) = point {
            let raw = b.cast(weights.bytes, ScalarType::I32)?;
            let sums = b.reduce(Combine::Sum, raw, &(1..taps.len()).collect::<Vec<_>>())?;
            let sums = b.squeeze(sums, &[1])?;
            corrections.push(b.mul(sums, point)?);
        }
        if let Some(points) = weights.zero_point {
            let mut by_channel = vec![Dim::ONE; taps.len() - 1];
            by_channel[0] = b.descriptor(points).count();
            let points = b.reshape(points, &by_channel)?;
            let sums = window_sums(b, (inside, padding), &taps, convolution)?;
            corrections.push(b.mul(sums, points)?);
        }
        let bytes = Operands { rows, columns: weights.bytes, ..operands.clone() };
        Ok(Some(Prepared { corrections, ..self.side_by_side(b, bytes, dot)? }))
    }

    /// The operands of a depthwise convolution whose image is dequantised, with the image stored as
    /// bytes in this layout. The tile widens them, and their scale moves to the weights.
    pub(super) fn with_image_of_bytes(
        &mut self,
        b: &mut Builder,
        [image, weights]: [Value; 2],
        layout: Layout,
    ) -> Result<Option<[Value; 2]>> {
        let graph = b.graph();
        let Some(Scaled { integers, scale, padding }) = scaled(graph, image, &[]) else {
            return Ok(None);
        };
        let parts = match graph.scalar_type(integers) {
            ScalarType::I32 => quantized(graph, integers, 1),
            _ => Some(Quantized { bytes: integers, zero_point: None }),
        };
        let Some(Quantized { bytes, zero_point }) = parts else { return Ok(None) };
        let ty = graph.scalar_type(bytes);
        let zero_point =
            zero_point.map_or(Some(0), |x| Some(graph.constant(x)?.only_number()?.to_i64()));
        let Some(zero_point) = zero_point.filter(|&x| ty.cast(x.into()).to_i64() == x) else {
            return Ok(None);
        };
        let fill = b.scalar(ty, zero_point)?;
        let padded = padding.map_or(Ok(bytes), |amounts| b.pad(bytes, &amounts, fill))?;
        let stored = self.arrange(b, padded, layout.clone())?;
        let mut image = widened(b, stored, ScalarType::F32, layout.clone())?;
        if zero_point != 0 {
            image = b.map_with(MapFn::Sub, image, zero_point)?;
            b.set_layout(image, layout);
        }
        let scale = b.reshape(scale, &[])?;
        Ok(Some([image, b.mul(weights, scale)?]))
    }
}

/// The sum of each window of the padded image over all its channels, for weights of the shape `taps`.
fn window_sums(
    b: &mut Builder,
    (image, padding): (Value, Option<Vec<(Dim, Dim)>>),
    taps: &[Dim],
    convolution: &Convolution,
) -> Result<Value> {
    let mut sums = b.reduce(Combine::Sum, image, &[1])?;
    if let Some(mut amounts) = padding {
        amounts[1] = (Dim::ZERO, Dim::ZERO);
        let zero = b.scalar(ScalarType::I32, 0)?;
        sums = b.pad(sums, &amounts, zero)?;
    }
    let windows = windows(b, sums, taps, convolution)?;
    let tap_axes: Vec<_> = (taps.len()..b.rank(windows)).collect();
    let sums = b.reduce(Combine::Sum, windows, &tap_axes)?;
    b.squeeze(sums, &tap_axes)
}

/// Whether the instruction multiplies bytes of these types, in either order.
fn takes(dot: Dot, [a, b]: [ScalarType; 2]) -> bool {
    if dot == Dot::SignedBytes { a.is_signed() && b.is_signed() } else { a != b }
}

fn quantized(graph: &Graph, x: Value, depth: usize) -> Option<Quantized> {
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
fn with_other_sign(b: &mut Builder, x: &Quantized, distance: u8) -> Result<Quantized> {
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

fn other_sign(ty: ScalarType) -> ScalarType {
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
