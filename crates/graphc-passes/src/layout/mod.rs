//! Chooses how each value lies in memory.
//!
//! Products have strong preferences, and everything else follows its operands, so one layout holds
//! across a whole region. Where two disagree a `Relayout` node converts; fusion usually turns it
//! into the store of the kernel before it.

mod blocks;
mod byte_convolutions;
mod bytes;
mod follow;
mod operands;
mod packings;
mod products;
mod quantized;
mod tied;

use std::cell::RefCell;
use std::collections::BTreeMap;

use graphc_ir::{Builder, Graph, NodeId, Op, Result, Rule, Value, ensure, rewrite};
use graphc_schedule::{Target, typical};
use graphc_tensor::{BlobLocation, Layout, NDArrayDescriptor, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use bytes::aligned;
pub(crate) use operands::is_small_integer;
pub use packings::Packings;

/// What the caller asks of the layouts of a function's arguments. A state is always row-major.
#[derive(Clone, Debug, Default)]
pub struct ArgumentLayouts {
    /// The layouts of the arguments with these names.
    pub named: BTreeMap<String, Layout>,
    /// Whether the pass may choose for the other inputs, which are otherwise row-major.
    pub chooses_inputs: bool,
    /// The same for the other outputs.
    pub chooses_outputs: bool,
}

impl ArgumentLayouts {
    /// The layout that an argument must have, unless the pass is free to choose.
    fn fixed(&self, name: &str, rank: usize, is_free: bool) -> Option<Layout> {
        self.named.get(name).cloned().or_else(|| (!is_free).then(|| Layout::row_major(rank)))
    }
}

/// Gives every value a layout, and packs the operands of products for `target`'s register tiles.
///
/// Afterwards each output, each result of a body and each first value of a loop is computed by a
/// node that serves no other such role, so that it can be stored straight where it belongs.
///
/// Weights that are among the `packings` are packed as before, and the others join them.
pub fn layout(
    graph: &Graph,
    target: Target,
    arguments: &ArgumentLayouts,
    packings: &mut Packings,
) -> Result<Graph> {
    let rank = |value| graph.descriptor(value).rank();
    let inputs = graph.inputs().iter();
    let inputs = inputs.map(|x| arguments.fixed(&x.name, rank(x.value), arguments.chooses_inputs));
    let outputs = graph.outputs().iter();
    let outputs =
        outputs.map(|y| arguments.fixed(&y.name, rank(y.value), arguments.chooses_outputs));
    let (mut inputs, mut outputs): (Vec<_>, Vec<_>) = (inputs.collect(), outputs.collect());
    for state in graph.states() {
        let row_major = Some(Layout::row_major(rank(graph.inputs()[state.input].value)));
        (inputs[state.input], outputs[state.output]) = (row_major.clone(), row_major);
    }
    let lay_out = |tied, exact_types| {
        let mut chooser = Chooser {
            target,
            inputs: inputs.clone(),
            outputs: outputs.clone(),
            appended: graph.appends(),
            free_inputs: FxHashSet::default(),
            claimed: FxHashSet::default(),
            earlier_packings: packings.clone(),
            packings: Packings::default(),
            tied,
            exact_types,
        };
        rewrite(graph, Builder::new(), FxHashMap::default(), &mut chooser).map(|x| (x, chooser))
    };
    let (mut graph, mut chooser) = lay_out(tied::Tied::default(), RefCell::default())?;
    let tied = chooser.find_tied(&graph);
    if !tied.is_empty() {
        (graph, chooser) = lay_out(tied, chooser.exact_types)?;
    }
    packings.extend(&chooser.packings);
    Ok(graph)
}

struct Chooser {
    target: Target,
    /// The layout of each input and output, or `None` where the pass chooses.
    inputs: Vec<Option<Layout>>,
    outputs: Vec<Option<Layout>>,
    /// In the old graph.
    appended: Vec<graphc_ir::Append>,
    /// The inputs with one user, which may choose their layout.
    free_inputs: FxHashSet<Value>,
    /// The values that are stored in an output or a body's result already.
    claimed: FxHashSet<Value>,
    earlier_packings: Packings,
    packings: Packings,
    tied: tied::Tied,
    /// What [`Chooser::exact_type`] has found, which takes reading a whole constant.
    exact_types: RefCell<FxHashMap<BlobLocation, Option<ScalarType>>>,
}

impl Rule for Chooser {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let value = match op {
            Op::Contraction(labels) => self.contraction(b, (old, id), labels, operands)?,
            Op::Convolution(convolution) => {
                self.convolution(b, (old, id), convolution, operands)?
            }
            Op::Call(_) => {
                let copies = operands.iter().map(|&operand| self.for_routine(b, operand));
                let copies = copies.collect::<Result<Vec<_>>>()?;
                return b.add_node(op, &copies);
            }
            Op::Gather(_) if let Some(rows) = self.gather_tied(b, &op, operands)? => rows,
            Op::Gather(axis) if operands.len() > 2 => {
                let source = self.for_gathering(b, operands[0], axis + operands.len() - 1)?;
                b.node(op, &[&[source], &operands[1..]].concat())?
            }
            Op::Gather(_) if self.grows_into_planes(old, id) => {
                let source = self.in_order(b, operands[0], (0..b.rank(operands[0])).collect())?;
                b.node(op, &[source, operands[1]])?
            }
            // Simplification has dropped those of the source, so a later pass needs this one.
            Op::Relayout(layout) => {
                return Ok(vec![self.in_order(b, operands[0], layout.order)?]);
            }
            _ => {
                let value = b.node(op, operands)?;
                b.set_layout(value, follow::operands(b.graph(), value));
                value
            }
        };
        // A body that has ended may have had a value with the same id.
        self.claimed.remove(&value);
        if !old.states().is_empty() && self.appended.iter().any(|a| a.joined.node() == id) {
            b.set_layout(value, Layout::row_major(b.rank(value)));
            self.claimed.insert(value);
        }
        Ok(vec![value])
    }

    fn input(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        descriptor: NDArrayDescriptor,
    ) -> Result<Value> {
        let (input, wish) = (&old.inputs()[position], &self.inputs[position]);
        let layout = wish.clone().unwrap_or_else(|| Layout::row_major(descriptor.rank()));
        check_fits(&layout, &descriptor, &input.name)?;
        let value = b.input(&input.name, descriptor.with_layout(layout))?;
        if wish.is_none() && old.users(input.value.node()).count() == 1 {
            self.free_inputs.insert(value);
        }
        Ok(value)
    }

    fn output(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        value: Value,
    ) -> Result<Value> {
        if self.appended.iter().any(|append| append.state.output == position) {
            return Ok(value);
        }
        let descriptor = b.descriptor(value);
        let layout = self.outputs[position].clone().unwrap_or_else(|| descriptor.layout());
        check_fits(&layout, descriptor, &old.outputs()[position].name)?;
        self.claim(b, value, layout)
    }

    fn hand_over(&mut self, b: &mut Builder, value: Value, is_own: bool) -> Result<Value> {
        match is_own {
            true => self.claim(b, value, Layout::row_major(b.rank(value))),
            false => copy(b, value),
        }
    }
}

impl Chooser {
    /// `value` itself if a kernel can store it in this layout wherever it is told to, or a copy.
    fn claim(&mut self, b: &mut Builder, value: Value, layout: Layout) -> Result<Value> {
        let producer = b.graph().producer(value);
        let is_computed = !producer.is_invariant && producer.op.is_pure();
        let is_stored_anywhere = matches!(producer.op, Op::If(_))
            && !producer.is_invariant
            && producer.op.bound_symbols().is_empty();
        let is_computed = is_computed || is_stored_anywhere;
        let may_choose = producer.op.is_view() || b.descriptor(value).layout() == layout;
        if is_computed && may_choose && self.claimed.insert(value) {
            b.set_layout(value, layout);
            return Ok(value);
        }
        b.node(Op::Relayout(layout), &[value])
    }

    /// `value` in this layout. An input or a padded array is made so in the first place.
    fn arrange(&mut self, b: &mut Builder, value: Value, layout: Layout) -> Result<Value> {
        let is_fresh_pad = matches!(b.graph().producer(value).op, Op::Pad(_))
            && b.graph().users(value.node()).next().is_none();
        if self.free_inputs.remove(&value) || is_fresh_pad && layout.interleave.is_none() {
            b.set_layout(value, layout);
            return Ok(value);
        }
        self.shared(b, Op::Relayout(layout), value)
    }

    /// `value`, arranged with its axes in this order unless the innermost is so already.
    fn in_order(&mut self, b: &mut Builder, value: Value, order: Vec<usize>) -> Result<Value> {
        let shape = b.shape(value);
        match order.iter().rfind(|&&axis| shape[axis] != 1) {
            Some(&last) if follow::strides(b.graph(), value)[last] != 1 => {
                self.arrange(b, value, follow::normalized(order, &shape))
            }
            _ => Ok(value),
        }
    }

    /// `value` in row-major order, in an array that has no other layout later.
    fn for_routine(&mut self, b: &mut Builder, value: Value) -> Result<Value> {
        let is_settled = matches!(b.graph().producer(value).op, Op::Input(_))
            && self.appended.is_empty()
            && !self.free_inputs.contains(&value);
        if is_settled && b.descriptor(value).layout().is_row_major() {
            Ok(value)
        } else {
            copy(b, value)
        }
    }

    /// `value` for a gather that keeps its axes from `kept` on. Where those fill a vector, as the
    /// channels of a sampled image do, they are brought together.
    fn for_gathering(&mut self, b: &mut Builder, value: Value, kept: usize) -> Result<Value> {
        let (graph, rank) = (b.graph(), b.rank(value));
        let is_wide = kept < rank && typical(&graph.shape(value)[rank - 1]) >= self.target.lanes;
        if !is_wide || follow::strides(graph, value)[rank - 1] == 1 {
            return Ok(value);
        }
        let node = graph.producer(value);
        if let Op::Transpose(order) = &node.op
            && let padded = node.operands[0]
            && matches!(graph.producer(padded).op, Op::Pad(_))
            && graph.users(padded.node()).count() == 1
            && !self.claimed.contains(&padded)
        {
            b.set_layout(padded, Layout::ordered(order.clone()));
            return Ok(value);
        }
        self.shared(b, Op::Relayout(Layout::row_major(rank)), value)
    }

    /// Whether the gather enlarges its source on the way to a row-major output, as a last resize does. The
    /// source is then the cheaper of the two to transpose.
    fn grows_into_planes(&self, graph: &Graph, id: NodeId) -> bool {
        let count = |value| typical(&graph.descriptor(value).count());
        count(id.result(0)) > count(graph.node(id).operands[0]) && self.ends_in_planes(graph, id)
    }

    /// `op` on `x`, which products that need the same get only once.
    fn shared(&mut self, b: &mut Builder, op: Op, x: Value) -> Result<Value> {
        let graph = b.graph();
        let is_same =
            |&user: &NodeId| graph.node(user).op == op && graph.node(user).operands == [x];
        let is_kept =
            |user: NodeId| graph.users(user).any(|reader| graph.node(reader).op.is_pure());
        if let Some(earlier) = graph.users(x.node()).filter(is_same).find(|&user| is_kept(user)) {
            return Ok(earlier.result(0));
        }
        let (is_map, value) = (matches!(op, Op::Map(_)), b.node(op, &[x])?);
        if is_map {
            b.set_layout(value, follow::operands(b.graph(), value));
        }
        Ok(value)
    }
}

fn copy(b: &mut Builder, value: Value) -> Result<Value> {
    b.node(Op::Relayout(Layout::row_major(b.rank(value))), &[value])
}

fn check_fits(layout: &Layout, descriptor: &NDArrayDescriptor, name: &str) -> Result<()> {
    ensure!(
        layout.fits_rank(descriptor.rank()),
        "`{name}` is {descriptor}, and can't have {layout}"
    );
    Ok(())
}
