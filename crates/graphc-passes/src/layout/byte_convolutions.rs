//! Convolutions of quantised operands, which are read as [bytes](super::bytes).
//!
//! The image is padded with its zero point `p`, and both zero points come out of the sum:
//! `Σ (a - p)(w - q) = Σ a·w - p·Σ w - q·Σ (a - p)`.

use graphc_ir::{Builder, Combine, Convolution, Graph, MapFn, Op, Result, Value};
use graphc_tensor::{Dim, Layout, ScalarType};

use super::Chooser;
use super::bytes::{HALF_A_BYTE, Quantized, other_sign, quantized, takes, with_other_sign};
use super::operands::{Operands, Prepared, widened};
use super::products::windows;
use crate::integer_products::{Scaled, scaled};
use crate::padding::zero_padding;

/// The operands of a convolution that dot products of bytes can take.
struct Parts {
    /// The image without its padding, as `i32` and as bytes.
    inside: Value,
    image: Quantized,
    padding: Option<Vec<(Dim, Dim)>>,
    weights: Quantized,
    /// Whether each must take the other sign for the instruction.
    flips_image: bool,
    flips_weights: bool,
}

impl Chooser {
    /// The convolution and what must be subtracted from it, if its operands are quantised.
    pub(super) fn convolution_in_bytes(
        &mut self,
        b: &mut Builder,
        operands: &Operands,
        convolution: &Convolution,
    ) -> Result<Option<Prepared>> {
        let parts = operands
            .groups_by(b, 4)
            .then(|| self.parts(b.graph(), operands, convolution))
            .flatten();
        let Some(Parts { inside, mut image, padding, mut weights, flips_image, flips_weights }) =
            parts
        else {
            return Ok(None);
        };
        if flips_image {
            image = b.sharing(|b| with_other_sign(b, &image, HALF_A_BYTE))?;
        }
        if flips_weights {
            weights = with_other_sign(b, &weights, self.weight_distance())?;
        }
        let (ty, taps) = (b.scalar_type(image.bytes), b.shape(weights.bytes));
        let point = image.zero_point.map(|point| b.reshape(point, &[])).transpose()?;
        let fill = point.map_or(b.scalar(ty, 0), |point| b.cast(point, ty))?;
        let rows = padding
            .as_ref()
            .map_or(Ok(image.bytes), |amounts| b.pad(image.bytes, amounts, fill))?;
        let mut corrections = Vec::new();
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
        Ok(Some(Prepared { corrections, ..self.side_by_side(b, bytes, self.byte_dot())? }))
    }

    fn parts(
        &self,
        graph: &Graph,
        operands: &Operands,
        convolution: &Convolution,
    ) -> Option<Parts> {
        let padded = zero_padding(graph, operands.rows);
        let inside = padded.map_or(operands.rows, |(inside, _)| inside);
        let padding = padded.map(|(_, amounts)| amounts.to_vec());
        let (image, weights) =
            (quantized(graph, inside, 1)?, quantized(graph, operands.columns, 1)?);
        let [ty, weight_type] = [image.bytes, weights.bytes].map(|x| graph.scalar_type(x));
        let flips_weights =
            weight_type == ScalarType::U8 && !takes(self.byte_dot(), [ty, weight_type]);
        let weight_type = if flips_weights { ScalarType::I8 } else { weight_type };
        let flips_image = !takes(self.byte_dot(), [ty, weight_type]);
        let is_by_channel = |point: Value| {
            let others = graph.shape(inside).len() - 1;
            graph.shape(point).iter().rev().take(others).all(|size| *size == 1)
        };
        let needs_window_sums = flips_weights || weights.zero_point.is_some();
        let suits = graph.scalar_type(inside) == ScalarType::I32
            && image.zero_point.is_none_or(|point| is_one_byte(graph, point, ty))
            && weights.zero_point.is_none_or(is_by_channel)
            && (convolution.groups == 1 || !needs_window_sums)
            && self.has_exact_dots(
                graph,
                if flips_image { other_sign(ty) } else { ty },
                weights.bytes,
            );
        suits.then_some(Parts { inside, image, padding, weights, flips_image, flips_weights })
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
        let zero_point = zero_point.map_or(Some(0), |x| number(graph, x));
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

/// Whether `point` is a single number that `ty` holds.
fn is_one_byte(graph: &Graph, point: Value, ty: ScalarType) -> bool {
    let node = graph.producer(point);
    match (&node.op, number(graph, point)) {
        (_, Some(number)) => ty.cast(number.into()).to_i64() == number,
        (Op::Map(MapFn::Cast(_)), _) => {
            graph.descriptor(point).count() == 1 && graph.scalar_type(node.operands[0]) == ty
        }
        _ => false,
    }
}

fn number(graph: &Graph, x: Value) -> Option<i64> {
    Some(graph.constant(x)?.only_number()?.to_i64())
}
