//! The form in which a register tile reads its two operands: how narrow their elements are, and
//! whether several steps of the sum lie side by side for a dot-product instruction.
//!
//! A narrow operand is stored narrow and cast last, and the product's plan keeps that cast inside the
//! tile.

use graphc_ir::{Builder, Constant, Dot, Graph, MapFn, Op, ProductPlan, Result, Value};
use graphc_schedule::{Product, typical};
use graphc_tensor::{Dim, InterleaveLayout, Layout, ScalarType};

use super::{Chooser, follow, quantized};

/// With up to this many rows a product waits for its weights, so widening them in registers is free.
const MEMORY_BOUND_ROWS: usize = 32;

/// Weights of fewer elements stay in the cache, and gain nothing from being narrow.
pub(super) const FEWEST_NARROW_WEIGHTS: usize = 64 << 10;

/// The operands of a product, in the roles that a tile gives them.
#[derive(Clone)]
pub(super) struct Operands {
    /// The operand whose elements are broadcast.
    pub(super) rows: Value,
    /// The operand that is packed, and loaded as vectors.
    pub(super) columns: Value,
    /// The innermost axis of the sum in each of the two, if dot products may run along it.
    pub(super) depth: Option<[usize; 2]>,
    /// How `columns` is packed. Its depth is the last axis but for the interleaved one.
    pub(super) panels: Layout,
    /// How many rows read each panel.
    pub(super) row_count: Dim,
    /// The shape of the product, and the plan for operands that are read as they are.
    pub(super) product: Product,
    pub(super) plan: ProductPlan,
}

/// The operands of a product as its tile reads them.
pub(super) struct Prepared {
    /// The one for the rows, and the one for the columns. The plan has them in this order too.
    pub(super) operands: [Value; 2],
    pub(super) plan: ProductPlan,
    /// What must be subtracted from the product.
    pub(super) corrections: Vec<Value>,
}

impl Prepared {
    fn new(operands: [Value; 2], plan: ProductPlan, decodes: [bool; 2]) -> Self {
        Self { operands, plan: ProductPlan { decodes, ..plan }, corrections: Vec::new() }
    }
}

impl Chooser {
    /// The two operands, ready for the tile.
    pub(super) fn prepare(&mut self, b: &mut Builder, operands: Operands) -> Result<Prepared> {
        let Operands { rows, columns, mut plan, .. } = operands;
        let ty = b.scalar_type(rows);
        let are_small = || [rows, columns].iter().all(|&x| is_small_integer(b.graph(), x));
        let pair = match ty {
            ScalarType::F32 if self.target.bf16_dots => Some((Dot::Bf16, ScalarType::BF16)),
            ScalarType::I32 if self.target.short_dots && are_small() => {
                Some((Dot::Shorts, ScalarType::I16))
            }
            _ => None,
        };
        if let Some((dot, narrow)) = pair.filter(|_| operands.groups_by(b, 2)) {
            let (rows, columns) =
                (self.narrowed(b, rows, narrow)?, self.narrowed(b, columns, narrow)?);
            return self.side_by_side(b, Operands { rows, columns, ..operands }, dot);
        }
        let is_memory_bound =
            operands.row_count.as_size().is_none_or(|rows| rows <= MEMORY_BOUND_ROWS);
        if let Some(cut) = operands.panels.interleave
            && is_memory_bound
            && b.graph().producer(columns).is_invariant
            && operands.panels.order.len() == 2
            && let Some(columns) = quantized::from_packed_sources(b, columns, cut)?
        {
            operands.product.dequantise_in(&mut plan);
            return Ok(Prepared::new([rows, columns], plan, [false, true]));
        }
        let is_large = typical(&b.descriptor(columns).count()) >= FEWEST_NARROW_WEIGHTS;
        let narrow =
            (is_memory_bound && is_large).then(|| self.exact_type(b.graph(), columns)).flatten();
        let columns = b.cast(columns, narrow.unwrap_or(ty))?;
        let columns = self.packed(b, columns, &operands.panels)?;
        let columns = widened(b, columns, ty, operands.panels)?;
        Ok(Prepared::new([rows, columns], plan, [false, narrow.is_some()]))
    }

    /// `x` in these `panels`. What repeats along an outer axis, as the keys of grouped heads do, is packed once.
    fn packed(&mut self, b: &mut Builder, x: Value, panels: &Layout) -> Result<Value> {
        let outer = &panels.order[..panels.order.len().saturating_sub(2)];
        let mut runs = outer.iter().map(|&axis| (axis, follow::run_length(b.graph(), x, axis)));
        let Some((axis, run)) = runs.find(|&(_, run)| run > 1) else {
            return self.arrange(b, x, panels.clone());
        };
        let count = b.extent(x, axis)? / run;
        let distinct =
            b.node(Op::Slice { axis, start: Dim::ZERO, step: run as i64, count }, &[x])?;
        let distinct = self.packed(b, distinct, panels)?;
        b.repeat_each(distinct, axis, &run.into())
    }

    /// Stores narrow operands so that each 32 bits hold successive steps of the sum, as `dot` needs
    /// them. [`Operands::groups_by`] must allow it.
    pub(super) fn side_by_side(
        &mut self,
        b: &mut Builder,
        operands: Operands,
        dot: Dot,
    ) -> Result<Prepared> {
        let wide = operands.product.ty;
        let Operands { rows, columns, depth, panels, plan, .. } = operands;
        let (Some([row_depth, depth]), Some(cut)) = (depth, panels.interleave) else {
            unreachable!("the operands can be grouped")
        };
        let mut order = follow::operands(b.graph(), rows).order;
        order.sort_by_key(|&axis| axis == row_depth);
        let rows = self.arrange(b, rows, follow::normalized(order, &b.shape(rows)))?;

        // The steps of one group join the interleaved axis, whose blocks grow to match.
        let (shape, group) = (b.shape(columns), dot.steps());
        let mut apart = shape.clone();
        apart.splice(depth..=depth, [&shape[depth] / group, group.into()]);
        let mut moved: Vec<_> = (0..apart.len()).filter(|&axis| axis != depth + 1).collect();
        moved.insert(cut.dimension + 1, depth + 1);
        let mut joined = shape.clone();
        (joined[depth], joined[cut.dimension]) =
            (&shape[depth] / group, &shape[cut.dimension] * group);
        let interleave = Some(InterleaveLayout { factor: cut.factor * group, ..cut });

        let x = b.reshape(columns, &apart)?;
        let x = b.transpose(x, &moved)?;
        let before_joining = b.shape(x);
        let x = b.reshape(x, &joined)?;
        let x = b.node(Op::Relayout(Layout { interleave, ..panels.clone() }), &[x])?;
        let x = b.reshape(x, &before_joining)?;
        let mut back: Vec<_> = (0..moved.len()).collect();
        back.sort_by_key(|&position| moved[position]);
        let x = b.transpose(x, &back)?;
        let columns = b.reshape(x, &shape)?;
        let order = b.descriptor(rows).layout();
        let operands = [widened(b, rows, wide, order)?, widened(b, columns, wide, panels)?];
        Ok(Prepared::new(operands, ProductPlan { dot: Some(dot), ..plan }, [true; 2]))
    }

    /// `x` cast to `ty`, below its padding if it has some, so that it is stored only once.
    fn narrowed(&mut self, b: &mut Builder, x: Value, ty: ScalarType) -> Result<Value> {
        let node = b.graph().producer(x).clone();
        let cast = Op::Map(MapFn::Cast(ty));
        let Op::Pad(_) = node.op else { return self.shared(b, cast, x) };
        let parts =
            [self.shared(b, cast.clone(), node.operands[0])?, b.node(cast, &node.operands[1..])?];
        b.node(node.op, &parts)
    }

    /// A 16-bit type that holds each of the `f32` weights exactly.
    pub(super) fn exact_type(&self, graph: &Graph, mut weights: Value) -> Option<ScalarType> {
        if !graph.producer(weights).is_invariant || graph.scalar_type(weights) != ScalarType::F32 {
            return None;
        }
        while graph.producer(weights).op.is_view() {
            weights = graph.producer(weights).operands[0];
        }
        let node = graph.producer(weights);
        match (&node.op, node.operands.first().map(|&source| graph.scalar_type(source))) {
            (Op::Map(MapFn::Cast(_)), Some(ScalarType::F16)) if !self.target.widens_f16 => None,
            (Op::Map(MapFn::Cast(_)), narrow @ Some(ScalarType::F16 | ScalarType::BF16)) => narrow,
            (Op::Constant(constant), _) => {
                let find = || match all_are(constant, |x| x.to_bits() as u16 == 0) {
                    true => Some(ScalarType::BF16),
                    false => (self.target.widens_f16 && all_are(constant, is_f16))
                        .then_some(ScalarType::F16),
                };
                *self
                    .exact_types
                    .borrow_mut()
                    .entry(constant.data().location())
                    .or_insert_with(find)
            }
            _ => None,
        }
    }
}

impl Operands {
    /// Whether the sum can be taken this many steps at a time.
    pub(super) fn groups_by(&self, b: &Builder, steps: usize) -> bool {
        let divides = |[_, depth]: [usize; 2]| {
            // With one word there must be taps, or no sum would be left.
            let (size, all) =
                (&b.descriptor(self.columns).shape()[depth], b.descriptor(self.columns).count());
            let has_taps = || {
                self.panels.order.len() > 2
                    && depth == 1
                    && all != size * &b.descriptor(self.columns).shape()[0]
            };
            size % steps == 0 && (typical(size) > steps || has_taps())
        };
        self.panels.interleave.is_some() && self.depth.is_some_and(divides)
    }
}

/// Whether `test` holds of each `f32`. It has no branch within a block, so that it runs in vectors.
fn all_are(constant: &Constant, test: impl Fn(f32) -> bool) -> bool {
    constant.data().blocks().all(|block| {
        let numbers = block.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        numbers.fold(true, |all, number| all & test(number))
    })
}

/// Whether `x` has at most 11 significant bits, and is a multiple of 2⁻²⁴ in the range of `f16`.
fn is_f16(x: f32) -> bool {
    // The last place of a number from ½ to 1 is 2⁻²⁴.
    let is_multiple = (x.abs() >= 0.5) | (x.abs() + 0.5 - 0.5 == x.abs());
    (x.to_bits().trailing_zeros() >= 13) & (x.abs() <= 65504.0) & is_multiple
}

/// A narrow operand cast to `ty`. The cast keeps its order, from which a sum takes its own.
pub(super) fn widened(
    b: &mut Builder,
    narrow: Value,
    ty: ScalarType,
    layout: Layout,
) -> Result<Value> {
    let wide = b.cast(narrow, ty)?;
    if wide != narrow {
        b.set_layout(wide, Layout::ordered(layout.order));
    }
    Ok(wide)
}

/// Whether each element is a byte or the difference of two, and so fits 16 bits.
pub(crate) fn is_small_integer(graph: &Graph, x: Value) -> bool {
    let node = graph.producer(x);
    match &node.op {
        Op::Map(MapFn::Sub) => node.operands.iter().all(|&side| is_byte(graph, side)),
        Op::Pad(_) => node.operands.iter().all(|&part| is_small_integer(graph, part)),
        _ => is_byte(graph, x),
    }
}

fn is_byte(graph: &Graph, mut x: Value) -> bool {
    while graph.producer(x).op.is_view() {
        x = graph.producer(x).operands[0];
    }
    let node = graph.producer(x);
    match &node.op {
        Op::Map(MapFn::Cast(_)) => graph.scalar_type(node.operands[0]).bits() == 8,
        Op::Constant(constant) => {
            constant.numbers().all(|number| (-128..256).contains(&number.to_i64()))
        }
        _ => false,
    }
}
