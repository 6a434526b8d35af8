//! Layouts for contractions and convolutions.
//!
//! A register tile broadcasts elements of one operand, which may lie anyhow, and loads vectors of
//! the other along an axis of the result. That operand is packed into panels one tile wide.

use graphc_ir::{Builder, Contraction, Convolution, Graph, NodeId, Op, Result, Value};
use graphc_schedule::{Product, ROWS_WORTH_PACKING, typical};
use graphc_tensor::dim::TYPICAL_SIZE;
use graphc_tensor::{Dim, InterleaveLayout, Layout, ScalarType};

use super::operands::{Operands, Prepared};
use super::packings::Packing;
use super::{Chooser, follow};

/// Rows of up to this many elements lie close enough for the caches to hold a panel's share of them.
const WIDEST_UNPACKED: usize = 64;

/// How much of its speed a convolution keeps with vectors along the image, whose loads are
/// unaligned: at stride 1, and at a larger one, where they must be picked apart too.
const ALONG_IMAGE: [f64; 2] = [0.75, 0.3];

/// The same for integers, which only have dot products with vectors along the channels.
const WITHOUT_DOTS: f64 = 0.1;

/// An unaligned vector of this many bytes is always two loads. A depthwise convolution has a load for
/// each multiplication, and so runs at half speed along the image.
const CACHE_LINE: usize = 64;

/// How many maps after a convolution are looked through for an output.
const MOST_MAPS: usize = 16;

/// What it costs to bring one vector into another layout, in multiply-adds.
const TRANSPOSITION_COST: f64 = 24.0;

/// A tile that finds each channel of its image in another cache line loses from a tenth to half of
/// its speed. So the channels are brought together if that costs less than this share of the convolution.
const AFFORDABLE_SHARE: f64 = 0.25;

impl Chooser {
    pub(super) fn contraction(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        labels: Contraction,
        operands: &[Value],
    ) -> Result<Value> {
        let mut operands = [operands[0], operands[1]];
        if let Some(in_blocks) = self.in_blocks(b, &labels, operands)? {
            return Ok(in_blocks);
        }
        let shape = old.shape(id.result(0));
        let sides = [&labels.left, &labels.right];
        let owned_by = |side: usize| {
            let labels = &labels;
            (0..shape.len()).filter(move |&axis| {
                shape[axis] != 1 && !sides[1 - side].contains(&labels.output[axis])
            })
        };
        let (mut order, mut prepared) = ((0..shape.len()).collect::<Vec<_>>(), None);
        let last_owned = (0..2).filter_map(|side| Some((owned_by(side).next_back()?, side))).max();
        if let Some((column, side)) = last_owned {
            let rows: Dim = owned_by(1 - side).map(|axis| &shape[axis]).product();
            let is_invariant = b.graph().producer(operands[side]).is_invariant;
            let is_wide = typical(&shape[column]) * 2 >= self.target.lanes;
            let (own, other) = (sides[side], sides[1 - side]);
            let dimension = own.iter().position(|&label| label == labels.output[column]);
            let dimension = dimension.expect("the operand owns the column");
            let pays = || {
                typical(&rows) >= ROWS_WORTH_PACKING
                    && !self.is_as_good_as_packed(b.graph(), operands[side], dimension)
            };
            if is_invariant && is_wide || pays() {
                let mut axes: Vec<_> = (0..own.len()).collect();
                axes.sort_by_key(|&axis| (!labels.output.contains(&own[axis]), axis == dimension));
                let last = axes[axes.len() - 1];
                let facing = other.iter().position(|&label| label == own[last]);
                let row = owned_by(1 - side).next_back().map(|axis| labels.output[axis]);
                let row = other.iter().position(|&label| Some(label) == row);
                let stride =
                    row.map_or(0, |row| follow::strides(b.graph(), operands[1 - side])[row]);
                let product = Product {
                    target: self.target,
                    ty: b.scalar_type(operands[0]),
                    rows: rows.clone(),
                    // Behind strides, as in a speech encoder, a symbolic length would count as one vector.
                    columns: shape[column].greater(shape[column].bounds().1.min(TYPICAL_SIZE)),
                    row_stride: stride,
                };
                let vectors = product.plan().vectors;
                let best = Packing { vectors: Some(vectors), row_count: rows };
                let packing = self.packings.choose(&self.earlier_packings, (old, id), side, best);
                let plan = product.plan_of_width(packing.vectors.unwrap_or(vectors));
                let tile = Operands {
                    rows: operands[1 - side],
                    columns: operands[side],
                    depth: facing
                        .filter(|_| !labels.output.contains(&own[last]))
                        .map(|facing| [facing, last]),
                    panels: panels(axes, dimension, plan.vectors * self.target.lanes),
                    product,
                    plan,
                    row_count: packing.row_count,
                };
                let mut ready = match self.in_bytes(b, &tile, (&labels, side))? {
                    Some(in_bytes) => in_bytes,
                    None => self.prepare(b, tile)?,
                };
                if side == 0 {
                    ready.operands.reverse();
                    ready.plan.decodes.reverse();
                }
                (operands, prepared) = (ready.operands, Some(ready));
            }
            order = transposed_order(old, id).unwrap_or(order);
            order.sort_by_key(|&axis| axis == column);
        }
        let result = b.node(Op::Contraction(labels), &operands)?;
        completed(b, result, prepared, order)
    }

    pub(super) fn convolution(
        &mut self,
        b: &mut Builder,
        node: (&Graph, NodeId),
        convolution: Convolution,
        operands: &[Value],
    ) -> Result<Value> {
        let (mut image, mut weights, mut prepared) = (operands[0], operands[1], None);
        let (sizes, taps) = (b.shape(image), b.shape(weights));
        let rank = sizes.len();
        let groups = convolution.groups;
        let is_depthwise = groups > 1 && taps[1] == 1 && taps[0] == groups as i64;
        // Each lane then takes its own group's elements from a vector of the image.
        let has_small_groups = groups > 1
            && taps[0] == &taps[1] * groups
            && taps[1]
                .as_size()
                .is_some_and(|size| size.is_power_of_two() && size < self.target.lanes)
            && b.scalar_type(image) == ScalarType::F32
            && !self.target.bf16_dots;
        let spans_groups = is_depthwise || has_small_groups;
        let channels = if spans_groups { taps[0].clone() } else { &taps[0] / groups };
        // The last axis that tiles can run along. Taps of size 1 let rows run on into the next.
        let is_pointwise = taps[2..].iter().all(|size| *size == 1)
            && convolution.strides.iter().all(|&stride| stride == 1);
        let last = (2..rank).rev().find(|&axis| sizes[axis] != taps[axis]);
        let (width, stride) = match last {
            _ if is_pointwise => (sizes[2..].iter().product(), 1),
            Some(axis) => {
                let (stride, dilation) =
                    (convolution.strides[axis - 2], convolution.dilations[axis - 2]);
                ((&sizes[axis] - (&taps[axis] - 1) * dilation).div_ceil(stride), stride)
            }
            None => (Dim::ONE, 1),
        };

        let channels_last: Vec<_> = [0].into_iter().chain(2..rank).chain([1]).collect();
        // In multiply-adds of vectors for each element of the image.
        let lanes = self.target.lanes as f64;
        let uses = typical(&(taps[2..].iter().product::<Dim>() * &taps[0] / groups)) as f64 / lanes;
        let strides = follow::strides(b.graph(), image);
        let conversion = |axis: Option<usize>| match axis {
            Some(axis) if strides[axis] != 1 => TRANSPOSITION_COST / lanes,
            _ => 0.0,
        };
        let skipped = convolution.strides.iter().map(|&stride| stride as f64).product::<f64>();
        let is_planar = self.ends_in_planes(node.0, node.1);
        let depth = typical(&taps[1..].iter().product());
        if is_planar
            && b.scalar_type(image).is_float()
            && groups == 1
            && stride > 1
            && 2 * depth <= typical(&channels)
        {
            return self.of_windows(b, node, &convolution, [image, weights]);
        }
        // A result that must be in planes is transposed after a convolution along the channels.
        let results = typical(&taps[0]) as f64 / typical(&sizes[1]) as f64;
        let to_planes = if is_planar { results * TRANSPOSITION_COST / lanes } else { 0.0 };
        let along_channels =
            uses / self.lane_use(&channels) + conversion(spans_groups.then_some(1)) + to_planes;
        let speed = if b.scalar_type(image) == ScalarType::I32 && !is_depthwise {
            WITHOUT_DOTS
        } else if is_pointwise && is_planar {
            1.0
        } else if is_depthwise && 4 * self.target.lanes >= CACHE_LINE {
            ALONG_IMAGE[usize::from(stride > 1)] / 2.0
        } else {
            ALONG_IMAGE[usize::from(stride > 1)]
        };
        let along_image = uses / (self.lane_use(&width) * speed) + conversion(last);
        let product = Product {
            target: self.target,
            ty: b.scalar_type(image),
            rows: width.clone(),
            columns: channels.clone(),
            row_stride: last.map_or(0, |axis| strides[axis].saturating_mul(stride)),
        };
        // Each group's channels must start a panel.
        let fits = |vectors: usize| {
            groups == 1 || spans_groups || &channels % (vectors * self.target.lanes) == 0
        };
        let vectors = (along_channels <= along_image).then(|| {
            let cached = product.plan_unblocked(depth).vectors;
            if fits(cached) { cached } else { product.plan().vectors }
        });
        let best =
            Packing { vectors, row_count: [&sizes[0]].into_iter().chain(&sizes[2..]).product() };
        let Packing { vectors, row_count } =
            self.packings.choose(&self.earlier_packings, node, 1, best);
        let (order, vector_axis) = if let Some(vectors) = vectors {
            let (plan, factor) = (product.plan_of_width(vectors), vectors * self.target.lanes);
            let packed = match fits(vectors) {
                true => panels(channels_last.clone(), 0, factor),
                false => Layout::ordered((2..rank).chain([1, 0]).collect()),
            };
            let mut of_bytes = None;
            if is_depthwise && b.graph().producer(weights).is_invariant {
                let layout = follow::normalized(channels_last.clone(), &sizes);
                of_bytes = self.with_image_of_bytes(b, [image, weights], layout)?;
            }
            [image, weights] = of_bytes.unwrap_or([image, weights]);
            let tile = Operands {
                rows: image,
                columns: weights,
                depth: Some([1, 1]),
                panels: packed,
                product,
                plan,
                row_count,
            };
            let mut ready = match self.convolution_in_bytes(b, &tile, &convolution)? {
                Some(in_bytes) => in_bytes,
                None => self.prepare(b, tile)?,
            };
            ready.plan.decodes[0] |= of_bytes.is_some();
            ([image, weights], prepared) = (ready.operands, Some(ready));
            let gathers_channels = typical(&taps[1]) >= self.target.lanes
                && conversion(Some(1)) < AFFORDABLE_SHARE * uses / skipped;
            (channels_last, (spans_groups || gathers_channels).then_some(1))
        } else {
            ((0..rank).collect(), last)
        };
        if vector_axis.is_some_and(|axis| follow::strides(b.graph(), image)[axis] != 1) {
            image = self.arrange(b, image, follow::normalized(order.clone(), &sizes))?;
        }
        let result = b.node(Op::Convolution(convolution), &[image, weights])?;
        completed(b, result, prepared, order)
    }

    /// Whether nothing but maps lie between the node and an output that must be row-major.
    pub(super) fn ends_in_planes(&self, graph: &Graph, id: NodeId) -> bool {
        let only_map = |&id: &NodeId| {
            let mut users = graph.users(id);
            let (user, None) = (users.next()?, users.next()) else { return None };
            matches!(graph.node(user).op, Op::Map(_)).then_some(user)
        };
        let last = std::iter::successors(Some(id), only_map).take(MOST_MAPS).last();
        let mut outputs = graph.outputs().iter().zip(&self.outputs);
        outputs.any(|(output, layout)| {
            Some(output.value.node()) == last && layout.as_ref().is_some_and(Layout::is_row_major)
        })
    }

    /// A convolution as the product of its weights with the image's windows. Packing those is quicker
    /// than transposing the result, if they are the smaller.
    fn of_windows(
        &mut self,
        b: &mut Builder,
        node: (&Graph, NodeId),
        convolution: &Convolution,
        [image, weights]: [Value; 2],
    ) -> Result<Value> {
        let taps = b.shape(weights);
        let image = windows(b, image, &taps, convolution)?;
        let (rank, outputs) = (taps.len(), b.rank(image));
        let labels = Contraction {
            left: (0..outputs).collect(),
            right: [outputs, 1].into_iter().chain(rank..outputs).collect(),
            output: [0, outputs].into_iter().chain(2..rank).collect(),
        };
        self.contraction(b, node, labels, &[image, weights])
    }

    /// Whether `x` has short rows of `f32` along `dimension`, which follow each other in memory.
    fn is_as_good_as_packed(&self, graph: &Graph, x: Value, dimension: usize) -> bool {
        let (strides, width) = (follow::strides(graph, x), graph.shape(x)[dimension].as_size());
        graph.scalar_type(x) == ScalarType::F32
            && !self.target.bf16_dots
            && dimension + 1 == strides.len()
            && width.is_some_and(|width| width <= WIDEST_UNPACKED && strides.ends_with(&[width, 1]))
    }

    /// The share of lanes that do work in vectors along an axis of this size.
    fn lane_use(&self, size: &Dim) -> f64 {
        let size = typical(size);
        size as f64 / size.next_multiple_of(self.target.lanes) as f64
    }
}

/// `image` with a last axis for each of the spatial axes of weights of the shape `taps`.
pub(super) fn windows(
    b: &mut Builder,
    mut image: Value,
    taps: &[Dim],
    convolution: &Convolution,
) -> Result<Value> {
    for (axis, (&stride, &dilation)) in
        (2..).zip(convolution.strides.iter().zip(&convolution.dilations))
    {
        image =
            b.node(Op::Window { axis, size: taps[axis].clone(), stride, dilation }, &[image])?;
        b.set_layout(image, follow::operands(b.graph(), image));
    }
    Ok(image)
}

/// `product` with its plan and less its corrections, with its axes in this order throughout.
fn completed(
    b: &mut Builder,
    product: Value,
    prepared: Option<Prepared>,
    order: Vec<usize>,
) -> Result<Value> {
    let layout = follow::normalized(order, &b.shape(product));
    b.set_layout(product, layout.clone());
    let Some(Prepared { plan, corrections, .. }) = prepared else { return Ok(product) };
    b.set_plan(product, plan);
    corrections.iter().try_fold(product, |so_far, &correction| {
        let result = b.sub(so_far, correction)?;
        b.set_layout(result, layout.clone());
        Ok(result)
    })
}

fn panels(order: Vec<usize>, dimension: usize, factor: usize) -> Layout {
    Layout { order, interleave: Some(InterleaveLayout { dimension, factor }) }
}

/// The order that makes the node's only user row-major, if that user is a transposition.
fn transposed_order(graph: &Graph, id: NodeId) -> Option<Vec<usize>> {
    let mut users = graph.users(id);
    match (&graph.node(users.next()?).op, users.next()) {
        (Op::Transpose(order), None) if order.last() == Some(&(order.len() - 1)) => {
            Some(order.clone())
        }
        _ => None,
    }
}
