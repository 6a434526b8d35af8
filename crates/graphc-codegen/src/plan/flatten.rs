//! Binds a fused kernel to memory: each access becomes an offset into a buffer.

use graphc_ir::{Graph, Op, Value};
use graphc_runtime::{ALIGNMENT, Slot};
use graphc_schedule::flat::{Buffer, Element, FlatKernel, FlatLookup, FlatNest, Staging, Storage};
use graphc_schedule::fused::{Access, Expr, Kernel, Nest, extent};
use graphc_schedule::{LARGEST_PICKED_STRIDE, typical};
use graphc_tensor::{Dim, NDArrayDescriptor, Symbol};
use rustc_hash::FxHashMap;

use super::writer::PlanWriter;
use super::{Addressing, Owner, Scope};

/// About how many elements each nest of a row loop works on at a time. A few such stay in L1.
const BLOCK_ELEMENTS: usize = 2048;

/// The rows that a kernel with a product takes at a time, best first. Under 20, reading the other
/// operand again for each block takes too long, and over 36 the block's scores leave L1. Multiples of 6
/// and 8 fill whole tiles. One that divides the axis is preferred, as it needs no code for a short block.
const PRODUCT_BLOCKS: [usize; 6] = [24, 32, 36, 30, 28, 20];

/// A kernel that is bound to memory, and what a call of it needs.
#[derive(Clone)]
pub(super) struct Flattened {
    pub(super) flat: FlatKernel,
    /// The slots of the addresses that it takes.
    pub(super) arrays: Vec<Slot>,
    /// What each status means.
    pub(super) failures: Vec<String>,
}

pub(super) fn flatten(writer: &mut PlanWriter, scope: &mut Scope, kernel: &Kernel) -> Flattened {
    let graph = scope.graph;
    let mut flattener = Flattener {
        kernel,
        block: block(graph, kernel),
        places: FxHashMap::default(),
        buffers: Vec::new(),
        arguments: vec![Slot::MATH],
        failures: Vec::new(),
    };
    let (scratch_bytes, staging) = match kernel.staged.is_empty() {
        true => (flattener.place_locals(graph), None),
        false => flattener.place_band(graph),
    };
    let nests: Vec<_> =
        kernel.nests.iter().map(|nest| flattener.nest(writer, scope, nest)).collect();
    let Flattener { block, buffers, arguments, failures, .. } = flattener;
    let flat = FlatKernel {
        nests,
        shared: kernel.shared,
        block,
        softmax: kernel.softmax.clone(),
        key_split: None,
        staging,
        is_recurrent: kernel.is_recurrent,
        buffers,
        scratch_bytes,
        symbols: Vec::new(),
    };
    Flattened { flat, arrays: arguments, failures }
}

struct Flattener<'a> {
    kernel: &'a Kernel,
    block: usize,
    /// The buffer of each value, and how it lies there.
    places: FxHashMap<Value, (usize, Addressing)>,
    buffers: Vec<Buffer>,
    arguments: Vec<Slot>,
    failures: Vec<String>,
}

impl Flattener<'_> {
    /// Gives each local value room for one block in the scratch, and returns the scratch's size.
    ///
    /// A value takes over the room of an earlier one that no later nest reads, if it fits. Its own nest
    /// may still read that one, element for element.
    fn place_locals(&mut self, graph: &Graph) -> Dim {
        let (kernel, mut total) = (self.kernel, Dim::ZERO);
        // The newest value in each room, and where that starts and ends.
        let mut rooms: Vec<(Value, Dim, Dim)> = Vec::new();
        for (position, nest) in kernel.nests.iter().enumerate() {
            for (store, _) in nest.stores.iter().filter(|(to, _)| kernel.locals.contains(&to.value))
            {
                let (descriptor, shape) =
                    (graph.descriptor(store.value), self.block_shape(graph, store));
                let is_read = |nest: &Nest, old| nest.loads().any(|load| load.value == old);
                let is_spent =
                    |old, from| !kernel.nests[from..].iter().any(|nest| is_read(nest, old));
                let is_replaced = |&&mut (old, ..): &&mut (Value, Dim, Dim)| {
                    graph.descriptor(old) == descriptor
                        && is_read(nest, old)
                        && nest.loads().all(|load| load.value != old || load.index == store.index)
                        && is_spent(old, position + 1)
                };
                if let Some((old, ..)) = rooms.iter_mut().find(is_replaced) {
                    self.places.insert(store.value, self.places[old].clone());
                    *old = store.value;
                    continue;
                }
                // A running softmax comes back to earlier nests, which read their values again.
                let bytes = scratch_bytes(descriptor, &shape);
                let is_free = |(old, start, end): &&mut (Value, Dim, Dim)| {
                    kernel.softmax.is_none()
                        && is_spent(*old, position)
                        && nest.stores.iter().all(|(own, _)| own.value != *old)
                        && (start + &bytes).is_at_most(end)
                };
                let start = match rooms.iter_mut().find(is_free) {
                    Some((old, start, _)) => {
                        *old = store.value;
                        start.clone()
                    }
                    None => {
                        rooms.push((store.value, total.clone(), &total + &bytes));
                        std::mem::replace(&mut total, rooms[rooms.len() - 1].2.clone())
                    }
                };
                self.place_in_scratch(graph, store.value, &shape, start);
            }
        }
        total
    }

    /// The shape of the part of a local that exists at a time.
    fn block_shape(&self, graph: &Graph, store: &Access) -> Vec<Dim> {
        let part = |(size, position): (&Dim, &Dim)| match self.shared_position(position) {
            Some(axis) if axis + 1 == self.kernel.shared => size.lesser(self.block),
            Some(_) => Dim::ONE,
            None if *position == 0 => Dim::ONE,
            None => self.key_block(position).map_or(size.clone(), Dim::from),
        };
        graph.shape(store.value).iter().zip(&store.index).map(part).collect()
    }

    /// Gives a staged operand room for one band, which is all of the scratch.
    fn place_band(&mut self, graph: &Graph) -> (Dim, Option<Staging>) {
        let (operand, axes) = (self.kernel.locals[0], self.kernel.staged.clone());
        let mut shape = graph.shape(operand).to_vec();
        for staged in &axes {
            shape[staged.dimension] =
                shape[staged.dimension].lesser(staged.span(&staged.block.into()));
        }
        let bytes = scratch_bytes(graph.descriptor(operand), &shape);
        self.place_in_scratch(graph, operand, &shape, Dim::ZERO);
        let (buffer, place) = &self.places[&operand];
        let strides = axes.iter().map(|staged| place.strides[staged.dimension].clone()).collect();
        (bytes, Some(Staging { axes, buffer: *buffer, strides }))
    }

    /// Places a part of `value` with this `shape` at byte `start` of the scratch.
    fn place_in_scratch(&mut self, graph: &Graph, value: Value, shape: &[Dim], start: Dim) {
        let mut layout = graph.descriptor(value).layout();
        // A short last axis, such as a point's coordinates, would leave most lanes idle.
        let is_short = |axis: usize| shape[axis].bounds().1 <= LARGEST_PICKED_STRIDE;
        if self.kernel.staged.is_empty() && (0..shape.len()).any(|axis| !is_short(axis)) {
            let short = layout.order.iter().rev().take_while(|&&axis| is_short(axis)).count();
            layout.order.rotate_right(short);
        }
        let (strides, _) = layout.strides(shape);
        let place = Addressing { strides, interleave: None };
        self.places.insert(value, (self.buffers.len(), place));
        let storage = Storage::Scratch(start);
        self.buffers.push(Buffer { storage, is_padded: true, is_weight: false });
    }

    /// Which shared axis `position` is, if it is one.
    fn shared_position(&self, position: &Dim) -> Option<usize> {
        let shared = &self.kernel.nests[0].axes[..self.kernel.shared];
        shared.iter().position(|axis| Some(axis) == position.as_symbol())
    }

    /// The keys in a block, if `position` is the axis that a running softmax takes in blocks.
    fn key_block(&self, position: &Dim) -> Option<usize> {
        let softmax = self.kernel.softmax.as_ref()?;
        (position.as_symbol() == Some(&softmax.keys)).then_some(softmax.block)
    }

    fn nest(&mut self, writer: &mut PlanWriter, scope: &mut Scope, nest: &Nest) -> FlatNest {
        let mut lookups = Vec::new();
        for lookup in &nest.lookups {
            let (origin, size) = (&scope.graph.node(lookup.node).origin, extent(&lookup.symbol));
            self.failures
                .push(format!("{origin}: an index is out of range for an axis of size {size}"));
            lookups.push(FlatLookup {
                symbol: lookup.symbol.clone(),
                index: lookup.index,
                is_inner: lookup.is_inner,
                status: self.failures.len() as u32,
            });
        }
        let mut element = |access: &Access| self.element(writer, scope, access);
        let exprs = nest.exprs.iter().map(|(expr, ty)| {
            let flat = match expr {
                Expr::Number(bits) => Expr::Number(*bits),
                Expr::Index(dim) => Expr::Index(dim.clone()),
                Expr::Load(access) => Expr::Load(element(access)),
                Expr::Map(function, operands) => Expr::Map(*function, operands.clone()),
                Expr::Reduce(combine, axes, body) => Expr::Reduce(*combine, axes.clone(), *body),
            };
            (flat, *ty)
        });
        let exprs = exprs.collect();
        let stores = nest.stores.iter().map(|(access, value)| (element(access), *value)).collect();
        FlatNest {
            axes: nest.axes.clone(),
            exprs,
            lookups,
            stores,
            serial_axes: nest.serial_axes.clone(),
            is_running: nest.is_running,
            product: nest.product,
            softmax_weights: nest.softmax_weights,
            dot: None,
        }
    }

    fn element(&mut self, writer: &mut PlanWriter, scope: &mut Scope, access: &Access) -> Element {
        let mut index = access.index.clone();
        if self.kernel.locals.contains(&access.value) {
            let stores = self.kernel.nests.iter().flat_map(|nest| &nest.stores);
            for (store, _) in stores.filter(|(store, _)| store.value == access.value) {
                for (position, stored) in index.iter_mut().zip(&store.index) {
                    match self.shared_position(stored) {
                        Some(axis) if axis + 1 == self.kernel.shared => {
                            *position = stored % self.block
                        }
                        Some(_) => *position = Dim::ZERO,
                        None => {
                            *position = self
                                .key_block(stored)
                                .map_or(position.clone(), |size| &*position % size)
                        }
                    }
                }
            }
        }
        let (buffer, place) = self.places.entry(access.value).or_insert_with(|| {
            let place = scope.place(writer, access.value);
            self.buffers.push(Buffer {
                storage: Storage::Argument(self.arguments.len()),
                is_padded: place.owner != Owner::Foreign,
                is_weight: place.owner == Owner::Weights,
            });
            self.arguments.push(place.slot);
            (self.buffers.len() - 1, place.addressing)
        });
        Element { buffer: *buffer, offset: place.offset(&index) }
    }
}

/// The room for a part with this `shape` of an array.
fn scratch_bytes(array: &NDArrayDescriptor, shape: &[Dim]) -> Dim {
    let (_, count) = array.layout().strides(shape);
    (count * (array.scalar_type().bits() / 8)).div_ceil(ALIGNMENT) * ALIGNMENT
}

/// How many indices of the last shared axis the kernel's nests work on at a time.
fn block(graph: &Graph, kernel: &Kernel) -> usize {
    let Some(last) = kernel.shared.checked_sub(1).filter(|_| !kernel.is_recurrent) else {
        return 1;
    };
    let axis = &kernel.nests[0].axes[last];
    let size = extent(axis);
    let is_product =
        |nest: &&Nest| nest.nodes.iter().any(|&id| matches!(graph.node(id).op, Op::Contraction(_)));
    let block = if let Some(product) = kernel.nests.iter().find(is_product) {
        rows_per_operand(product, axis).unwrap_or_else(|| {
            PRODUCT_BLOCKS.into_iter().find(|&rows| size % rows == 0).unwrap_or(PRODUCT_BLOCKS[0])
        })
    } else {
        let row = |nest: &Nest| typical(&nest.axes[kernel.shared..].iter().map(extent).product());
        let longest = kernel.nests.iter().map(row).max().unwrap_or(1);
        1 << (BLOCK_ELEMENTS / longest).max(1).ilog2()
    };
    block.min(size.bounds().1 as usize).max(1)
}

/// How many adjacent positions of `axis` read the same elements of one of the product's operands, as
/// the heads of a group do, or `None` if all do.
fn rows_per_operand(product: &Nest, axis: &Symbol) -> Option<usize> {
    let mentions = |load: &Access, axis| load.index.iter().any(|position| position.mentions(axis));
    let is_factor = |load: &&Access| product.reduction_axes().iter().any(|x| mentions(load, x));
    let group = |position: &Dim| {
        let mut groups = (2..=PRODUCT_BLOCKS[0]).filter(|_| position.mentions(axis));
        groups.find(|&group| *position == Dim::from(axis) / group)
    };
    product.loads().filter(is_factor).try_fold(1, |most, load| {
        mentions(load, axis).then(|| load.index.iter().find_map(group).unwrap_or(1).max(most))
    })
}
