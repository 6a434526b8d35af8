//! How much a kernel computes and moves, whatever its schedule.

use std::collections::BTreeMap;

use graphc_ir::{Graph, MapFn, Node, Op};
use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashSet;

use super::{Access, Expr, Fused, Kernel, Nest, Step, Version, extent};

impl Kernel {
    /// The origins of the nodes that it computes, each once, in the graph's order.
    pub fn sources<'a>(&self, graph: &'a Graph) -> Vec<&'a str> {
        let mut nodes: Vec<_> = self.nests.iter().flat_map(|nest| &nest.nodes).collect();
        nodes.sort_unstable();
        let mut seen = FxHashSet::default();
        let origins = nodes.into_iter().map(|&id| &*graph.node(id).origin);
        origins.filter(|origin| !origin.is_empty() && seen.insert(*origin)).collect()
    }

    /// The node that does its main work: a product, or else its last.
    pub fn main_node<'a>(&self, graph: &'a Graph) -> &'a Node {
        let nodes = self.nests.iter().flat_map(|nest| &nest.nodes).map(|&id| graph.node(id));
        let is_product = |node: &&Node| {
            matches!(node.op, Op::Contraction(_) | Op::Convolution(_) | Op::Map(MapFn::Dots(_)))
        };
        nodes.max_by_key(is_product).expect("a nest has its root")
    }

    /// 1 if it runs at the current sizes, and else 0.
    pub fn calls(&self) -> Dim {
        self.version.as_ref().map_or(Dim::ONE, Version::calls)
    }

    /// Its arithmetic: one for each function but a cast, and for each term of a reduction.
    pub fn operations(&self) -> Dim {
        let exprs = self.nests.iter().flat_map(|nest| nest.exprs.iter().zip(nest.evaluations()));
        let operations = exprs.map(|((expr, _), times)| match expr {
            Expr::Number(_) | Expr::Index(_) | Expr::Load(_) | Expr::Map(MapFn::Cast(_), _) => {
                Dim::ZERO
            }
            Expr::Map(MapFn::Dots(dots), _) => times * (2 * usize::from(dots.terms)),
            Expr::Map(..) => times,
            Expr::Reduce(_, axes, _) => times * volume(axes),
        });
        operations.sum()
    }

    /// The size of the weights that its products read.
    pub fn weight_bytes(&self, graph: &Graph) -> Dim {
        let products = self.nests.iter().filter(|nest| nest.product.is_some());
        let read: FxHashSet<_> = products.flat_map(Nest::loads).map(|load| load.value).collect();
        let weights = read
            .into_iter()
            .filter(|&x| graph.producer(x).is_invariant)
            .map(|x| graph.descriptor(x));
        weights.map(|x| x.count() * (x.scalar_type().bits() / 8)).sum()
    }

    /// The bytes that it must read and write, if each element moves once and locals not at all.
    pub fn bytes(&self, graph: &Graph) -> Dim {
        let mut elements = BTreeMap::<_, Dim>::new();
        let mut seen = FxHashSet::default();
        for (position, nest) in self.nests.iter().enumerate() {
            let loads = nest.exprs.iter().zip(nest.evaluations());
            let loads = loads.filter_map(|((expr, _), times)| match expr {
                Expr::Load(access) => Some((access, times)),
                _ => None,
            });
            let stores = nest.stores.iter().map(|(access, _)| (access, volume(&nest.axes)));
            for (access, times) in loads.chain(stores) {
                if !self.locals.contains(&access.value) && seen.insert((position, access)) {
                    let total = elements.entry(access.value).or_default();
                    *total = &*total + reach(access).lesser(times);
                }
            }
        }
        let bytes = elements.into_iter().map(|(value, touched)| {
            let descriptor = graph.descriptor(value);
            touched.lesser(descriptor.count()) * (descriptor.scalar_type().bits() / 8)
        });
        bytes.sum()
    }
}

impl Fused {
    /// The [arithmetic](Kernel::operations) of the kernels that each run calls itself.
    pub fn operations(&self) -> Dim {
        let operations = self.steps.iter().map(|step| match step {
            Step::Kernel(kernel) if !kernel.is_invariant => kernel.operations() * kernel.calls(),
            _ => Dim::ZERO,
        });
        operations.sum()
    }
}

impl Nest {
    /// How often each expression is evaluated. One with several readers counts as its last does.
    fn evaluations(&self) -> Vec<Dim> {
        let points = volume(&self.axes);
        let mut counts = vec![None; self.exprs.len()];
        for (position, (expr, _)) in self.exprs.iter().enumerate().rev() {
            let own = counts[position].get_or_insert_with(|| points.clone()).clone();
            let lookups = self.lookups.iter();
            let (operands, times) = match expr {
                Expr::Map(_, operands) => (operands.clone(), own),
                Expr::Reduce(_, axes, body) => (vec![*body], own * volume(axes)),
                Expr::Load(Access { index, .. }) => {
                    let used = lookups.filter(|x| index.iter().any(|at| at.mentions(&x.symbol)));
                    (used.map(|lookup| lookup.index).collect(), own)
                }
                Expr::Number(_) | Expr::Index(_) => continue,
            };
            for operand in operands {
                counts[operand.0].get_or_insert_with(|| times.clone());
            }
        }
        counts.into_iter().flatten().collect()
    }
}

/// The most distinct elements that an access can name.
fn reach(access: &Access) -> Dim {
    let mut indices: Vec<_> = access.index.iter().flat_map(Dim::leaves).collect();
    indices.retain(|symbol| symbol.as_index().is_some());
    indices.sort_unstable();
    indices.dedup();
    volume(&indices)
}

fn volume(axes: &[Symbol]) -> Dim {
    axes.iter().map(extent).product()
}
