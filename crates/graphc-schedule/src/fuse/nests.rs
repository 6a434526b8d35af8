//! Writes out the nests that store a value.

use graphc_ir::{Combine, Constant, Contraction, Convolution, Graph, MapFn, NodeId, Op, Value};
use graphc_tensor::{Dim, Layout, Number, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use super::index::{through_broadcast, through_view};
use super::placement::Placement;
use crate::fused::{Access, Expr, ExprId, Lookup, Nest, extent};

/// The nests that store the result of `root`, in the order in which they must run.
pub(super) fn of_root(graph: &Graph, placement: &Placement, root: NodeId) -> Vec<Nest> {
    let context = Root { graph, placement, root };
    let (node, value) = (graph.node(root), root.result(0));
    let mut nests =
        match &node.op {
            Op::Concat(axis) => context.concat(context.origin(), *axis, &node.operands),
            Op::Pad(amounts) => context.pad(amounts, node.operands[0], node.operands[1]),
            Op::Scatter { axis, combine } => context.scatter(*axis, *combine, &node.operands),
            _ => vec![context.piece(&context.origin(), graph.shape(value), |nest, index| {
                nest.compute(root, index)
            })],
        };
    if graph.descriptor(value).count() == 0 {
        nests.clear();
    }
    nests.retain(|nest| nest.axes.iter().all(|axis| *extent(axis) != 0));
    nests
}

/// The node whose nests are being built, in its graph.
#[derive(Clone, Copy)]
struct Root<'a> {
    graph: &'a Graph,
    placement: &'a Placement,
    root: NodeId,
}

impl<'a> Root<'a> {
    fn origin(&self) -> Vec<Dim> {
        vec![Dim::ZERO; self.graph.shape(self.root.result(0)).len()]
    }

    /// A nest that fills the box of this `shape` at `corner`, given each element by its index in
    /// the box. Its axes follow the root's layout, but those of a contraction follow its labels, so
    /// that they line up with those of the nests before it.
    fn piece(
        &self,
        corner: &[Dim],
        shape: &[Dim],
        element: impl Fn(&mut NestBuilder, &[Dim]) -> ExprId,
    ) -> Nest {
        let value = self.root.result(0);
        let build = |order: &[usize]| {
            let (mut builder, index) = NestBuilder::new(*self, shape, order);
            let expr = element(&mut builder, &index);
            let index =
                index.iter().zip(corner).map(|(position, start)| position + start).collect();
            builder.finish(Access { value, index }, expr)
        };
        let layout = self.graph.descriptor(value).layout();
        let nest = build(&layout.order);
        let is_contraction = |&id: &NodeId| matches!(self.graph.node(id).op, Op::Contraction(_));
        match !layout.is_row_major() && nest.nodes.iter().any(is_contraction) {
            true => build(&(0..shape.len()).collect::<Vec<_>>()),
            false => nest,
        }
    }

    fn copy(&self, corner: &[Dim], part: Value) -> Nest {
        self.piece(corner, self.graph.shape(part), |nest, index| nest.element(part, index.to_vec()))
    }

    fn concat(&self, mut corner: Vec<Dim>, axis: usize, parts: &[Value]) -> Vec<Nest> {
        let is_in_place =
            self.graph.appends().iter().any(|append| append.joined.node() == self.root);
        let mut nests = Vec::new();
        for (position, &part) in parts.iter().enumerate() {
            if position > 0 || !is_in_place {
                nests.push(self.copy(&corner, part));
            }
            corner[axis] = (&corner[axis] + &self.graph.shape(part)[axis]).compact();
        }
        nests
    }

    /// The borders, from the outermost axis in, and then the inside.
    fn pad(&self, amounts: &[(Dim, Dim)], inside: Value, fill: Value) -> Vec<Nest> {
        let descriptor = self.graph.descriptor(self.root.result(0));
        let (mut corner, mut shape, mut nests) =
            (self.origin(), descriptor.shape().to_vec(), Vec::new());
        for axis in descriptor.layout().order {
            let ((before, after), size) = (&amounts[axis], &self.graph.shape(inside)[axis]);
            for (start, width) in [(Dim::ZERO, before), (before + size, after)] {
                (corner[axis], shape[axis]) = (start, width.clone());
                if *width != 0 {
                    nests.push(
                        self.piece(&corner, &shape, |nest, _| nest.element(fill, Vec::new())),
                    );
                }
            }
            (corner[axis], shape[axis]) = (before.clone(), size.clone());
        }
        let node = self.graph.producer(inside);
        match node.op {
            Op::Concat(axis) if self.placement.is_inside(inside.node(), self.root) => {
                nests.extend(self.concat(corner, axis, &node.operands))
            }
            _ => nests.push(self.copy(&corner, inside)),
        }
        nests
    }

    fn scatter(&self, axis: usize, combine: Option<Combine>, operands: &[Value]) -> Vec<Nest> {
        let (value, updates) = (self.root.result(0), operands[1]);
        let shape = self.graph.shape(updates);
        let (mut nest, index) =
            NestBuilder::new(*self, shape, &Layout::row_major(shape.len()).order);
        let target = Access { value, index: nest.indexed(self.root, axis, &operands[2..], &index) };
        // Updates that differ in an axis which is also one of the target's can't meet.
        let may_collide = |axis: &&Symbol| !target.index.contains(&Dim::from(*axis));
        nest.nest.serial_axes = nest.nest.axes.iter().filter(may_collide).cloned().collect();
        let mut update = nest.element(updates, index);
        if let Some(combine) = combine {
            let old = nest.load(target.clone());
            update = nest.map(combine.function(), vec![old, update]);
        }
        let is_copied = !self.placement.is_in_place(self.root);
        let copy = is_copied.then(|| self.copy(&self.origin(), operands[0]));
        copy.into_iter().chain([nest.finish(target, update)]).collect()
    }
}

struct NestBuilder<'a> {
    context: Root<'a>,
    nest: Nest,
    next_index: u32,
    interned: FxHashMap<(Expr, ScalarType), ExprId>,
    computed: FxHashMap<Access, ExprId>,
}

impl<'a> NestBuilder<'a> {
    /// A nest over `shape` with its axes in `order`, and its index.
    fn new(context: Root<'a>, shape: &[Dim], order: &[usize]) -> (Self, Vec<Dim>) {
        let nest = Nest { nodes: vec![context.root], ..Nest::default() };
        let (interned, computed) = Default::default();
        let mut builder = Self { context, nest, next_index: 0, interned, computed };
        let (mut axes, mut index) = (Vec::new(), vec![Dim::ZERO; shape.len()]);
        for &axis in order {
            index[axis] = builder.axis(&shape[axis], &mut axes);
        }
        builder.nest.axes = axes;
        (builder, index)
    }

    fn finish(mut self, target: Access, expr: ExprId) -> Nest {
        self.nest.stores.push((target, expr));
        self.nest.nodes.sort_unstable();
        self.nest.nodes.dedup();
        self.nest
    }

    fn symbol(&mut self, size: &Dim) -> Symbol {
        self.next_index += 1;
        Symbol::index(self.next_index - 1, size.clone())
    }

    /// A position that runs over `size`, as one more of `axes` unless the size is 1.
    fn axis(&mut self, size: &Dim, axes: &mut Vec<Symbol>) -> Dim {
        if *size == 1 {
            return Dim::ZERO;
        }
        let symbol = self.symbol(size);
        axes.push(symbol.clone());
        symbol.into()
    }

    fn push(&mut self, expr: Expr, ty: ScalarType) -> ExprId {
        let exprs = &mut self.nest.exprs;
        *self.interned.entry((expr, ty)).or_insert_with_key(|typed| {
            exprs.push(typed.clone());
            ExprId(exprs.len() - 1)
        })
    }

    fn number(&mut self, ty: ScalarType, number: Number) -> ExprId {
        self.push(Expr::Number(ty.encode(number)), ty)
    }

    fn load(&mut self, access: Access) -> ExprId {
        let ty = self.context.graph.scalar_type(access.value);
        self.push(Expr::Load(access), ty)
    }

    fn map(&mut self, function: MapFn, operands: Vec<ExprId>) -> ExprId {
        let types: Vec<_> = operands.iter().map(|operand| self.nest.exprs[operand.0].1).collect();
        let ty = function.result_type(&types).expect("the graph's types are checked");
        self.push(Expr::Map(function, operands), ty)
    }

    fn is_at(&mut self, position: &Dim, wanted: i64) -> ExprId {
        let position = self.push(Expr::Index(position.clone()), ScalarType::I32);
        let wanted = self.number(ScalarType::I32, wanted.into());
        self.map(MapFn::Eq, vec![position, wanted])
    }

    /// Combines what `term` gives along the axes that it adds to its list.
    fn reduce(
        &mut self,
        combine: Combine,
        term: impl FnOnce(&mut Self, &mut Vec<Symbol>) -> ExprId,
    ) -> ExprId {
        let (outer_lookups, outer_values) = (self.nest.lookups.len(), self.computed.clone());
        let mut axes = Vec::new();
        let body = term(self, &mut axes);
        if !axes.is_empty() && self.nest.lookups.len() > outer_lookups {
            self.nest.lookups[outer_lookups..].iter_mut().for_each(|lookup| lookup.is_inner = true);
            // The steps may never run, so a reader outside them must check its own indices.
            self.computed = outer_values;
        }
        let ty = self.nest.exprs[body.0].1;
        match axes.iter().any(|axis| *extent(axis) == 0) {
            true => self.number(ty, combine.identity(ty)),
            false if axes.is_empty() => body,
            false => self.push(Expr::Reduce(combine, axes, body), ty),
        }
    }

    /// The element of `value` at `index`: computed here, or loaded.
    fn element(&mut self, mut value: Value, mut index: Vec<Dim>) -> ExprId {
        let Root { graph, placement, root } = self.context;
        while graph.producer(value).op.is_view() && placement.is_inside(value.node(), root) {
            let node = graph.producer(value);
            let source = node.operands[0];
            index = through_view(&node.op, graph.shape(source), graph.shape(value), index);
            value = source;
        }
        if let Some(number) = graph.constant(value).and_then(|constant| constant.only_number()) {
            return self.number(graph.scalar_type(value), number);
        }
        if let Some(known) =
            graph.constant(value).and_then(|constant| progression(constant, &index))
        {
            return self.push(Expr::Index(known), ScalarType::I32);
        }
        let access = Access { value, index };
        if !placement.is_inside(value.node(), root) {
            return self.load(access);
        }
        if let Some(&known) = self.computed.get(&access) {
            return known;
        }
        let expr = self.compute(value.node(), &access.index);
        self.nest.nodes.push(value.node());
        if placement.is_joined(value.node()) {
            self.nest.stores.push((access.clone(), expr));
        }
        self.computed.insert(access, expr);
        expr
    }

    /// What the node gives at `index`.
    fn compute(&mut self, id: NodeId, index: &[Dim]) -> ExprId {
        let graph = self.context.graph;
        let (node, operands) = (graph.node(id), &graph.node(id).operands);
        self.nest.product = self.nest.product.or(node.plan);
        match &node.op {
            Op::Iota { scalar_type, .. } => self.push(Expr::Index(index[0].clone()), *scalar_type),
            Op::Sizes(dims) => self.size_at(dims, &index[0]),
            Op::Relayout(_) => self.element(operands[0], index.to_vec()),
            Op::Map(function) => {
                let element =
                    |&x: &Value| self.element(x, through_broadcast(graph.shape(x), index));
                let operands = operands.iter().map(element).collect();
                self.map(*function, operands)
            }
            Op::Gather(axis) => {
                let source = self.indexed(id, *axis, &operands[1..], index);
                self.element(operands[0], source)
            }
            Op::Reduce { combine, axes } => self.reduce(*combine, |nest, inner| {
                let (x, mut source) = (graph.descriptor(operands[0]), index.to_vec());
                for axis in x.layout().order.into_iter().filter(|axis| axes.contains(axis)) {
                    source[axis] = nest.axis(&x.shape()[axis], inner);
                }
                nest.element(operands[0], source)
            }),
            Op::Scan { combine, axis } => {
                let term = self.element(operands[0], index.to_vec());
                let Some(axis) = index[*axis].as_symbol() else { return term };
                self.nest.axes.retain(|own| own != axis);
                self.nest.is_running = true;
                // The steps may never run, and then no index is needed.
                self.nest.lookups.iter_mut().for_each(|lookup| lookup.is_inner = true);
                let scan = Expr::Reduce(*combine, vec![axis.clone()], term);
                self.push(scan, node.results[0].scalar_type())
            }
            Op::Contraction(labels) => self.reduce(Combine::Sum, |nest, inner| {
                nest.contraction_term(labels, operands, index, inner)
            }),
            Op::Convolution(convolution) => self.reduce(Combine::Sum, |nest, inner| {
                nest.convolution_term(convolution, operands, index, inner)
            }),
            view => {
                let (from, to) = (graph.shape(operands[0]), node.results[0].shape());
                self.element(operands[0], through_view(view, from, to, index.to_vec()))
            }
        }
    }

    fn size_at(&mut self, dims: &[Dim], position: &Dim) -> ExprId {
        let size = |builder: &mut Self, at: usize| {
            builder.push(Expr::Index(dims.get(at).cloned().unwrap_or_default()), ScalarType::I64)
        };
        if let Some(at) = position.as_size() {
            return size(self, at);
        }
        (1..dims.len()).fold(size(self, 0), |otherwise, at| {
            let (is_here, here) = (self.is_at(position, at as i64), size(self, at));
            self.map(MapFn::Select, vec![is_here, here, otherwise])
        })
    }

    /// The position in the node's array that `indices` select for element `index` of a gather.
    fn indexed(&mut self, node: NodeId, axis: usize, indices: &[Value], index: &[Dim]) -> Vec<Dim> {
        let graph = self.context.graph;
        let sizes = &graph.shape(graph.node(node).operands[0])[axis..];
        let (selecting, trailing) =
            index[axis..].split_at(index.len() - axis - (sizes.len() - indices.len()));
        let mut source = index[..axis].to_vec();
        for (&list, size) in indices.iter().zip(sizes) {
            let index = self.element(list, through_broadcast(graph.shape(list), selecting));
            source.push(match &self.nest.exprs[index.0].0 {
                Expr::Index(known)
                    if Dim::ZERO.is_at_most(known) && known.is_at_most(&(size - 1)) =>
                {
                    known.clone()
                }
                _ => {
                    let symbol = self.symbol(size);
                    self.nest.lookups.push(Lookup {
                        symbol: symbol.clone(),
                        index,
                        node,
                        is_inner: false,
                    });
                    symbol.into()
                }
            });
        }
        source.extend_from_slice(trailing);
        source
    }

    fn contraction_term(
        &mut self,
        labels: &Contraction,
        operands: &[Value],
        index: &[Dim],
        inner: &mut Vec<Symbol>,
    ) -> ExprId {
        let mut positions: FxHashMap<_, _> =
            labels.output.iter().zip(index.iter().cloned()).collect();
        let mut factors = Vec::new();
        for (own, &x) in [&labels.left, &labels.right].into_iter().zip(operands) {
            let axes = own.iter().zip(self.context.graph.shape(x));
            let source = axes.map(|(label, size)| {
                positions.entry(label).or_insert_with(|| self.axis(size, inner)).clone()
            });
            let source = source.collect();
            factors.push(self.element(x, source));
        }
        self.map(MapFn::Mul, factors)
    }

    fn convolution_term(
        &mut self,
        convolution: &Convolution,
        operands: &[Value],
        index: &[Dim],
        inner: &mut Vec<Symbol>,
    ) -> ExprId {
        let weights = self.context.graph.descriptor(operands[1]);
        let mut tap = index.to_vec();
        tap[0] = index[1].clone();
        for axis in weights.layout().order.into_iter().filter(|&axis| axis > 0) {
            tap[axis] = self.axis(&weights.shape()[axis], inner);
        }
        let mut pixel = index.to_vec();
        let group = match convolution.groups {
            1 => Dim::ZERO,
            groups => &index[1] / (&weights.shape()[0] / groups),
        };
        pixel[1] = group * &weights.shape()[1] + &tap[1];
        for (axis, (stride, dilation)) in
            (2..).zip(convolution.strides.iter().zip(&convolution.dilations))
        {
            pixel[axis] = &index[axis] * stride + &tap[axis] * dilation;
        }
        let factors = vec![self.element(operands[0], pixel), self.element(operands[1], tap)];
        self.map(MapFn::Mul, factors)
    }
}

/// The element of a short `i32` vector that rises evenly, such as the shifts that unpack a byte. As
/// an index it is a constant wherever its loop is written out.
fn progression(constant: &Constant, index: &[Dim]) -> Option<Dim> {
    let is_short =
        constant.scalar_type() == ScalarType::I32 && (2..=8).contains(&constant.shape().count());
    let ([position], true) = (index, is_short) else { return None };
    let numbers: Vec<_> = constant.numbers().map(Number::to_i64).collect();
    let step = numbers[1] - numbers[0];
    numbers.windows(2).all(|pair| pair[1] - pair[0] == step).then(|| position * step + numbers[0])
}
