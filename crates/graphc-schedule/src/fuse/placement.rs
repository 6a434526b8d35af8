//! Decides which values are stored, and in whose nest each of the others is computed.
//!
//! Nodes are visited from the last to the first, so each knows every route by which nests read it.

use graphc_ir::{Graph, MapFn, Node, NodeId, Op, Value};
use graphc_tensor::{Dim, Layout, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::overwrite::Overwrites;
use super::{carried_by, is_opaque};

/// The most nodes in one nest. It bounds recursion, and the time to allocate registers.
const MOST_NODES: usize = 200;

/// The most reshapes on one route. Each may double the size of an index expression.
const MOST_RESHAPES: u8 = 4;

/// The most instructions in a value that is computed from positions wherever it is read. A mask with
/// an offset and two limits takes about this many.
const MOST_POSITIONAL_COST: usize = 12;

/// The most routes that a view passes on to its operand.
const MOST_ROUTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Dead, opaque, an input or a constant: no nest computes it.
    Given,
    /// Computed wherever it is needed.
    Inline,
    /// Stored by nests of its own.
    Root,
    /// Stored on the side by the nest of this root.
    Joined(NodeId),
}

/// Where each node is computed.
pub(super) struct Placement {
    places: Vec<Place>,
    /// The values that must exist whole in each run, or for an opaque node.
    pinned: FxHashMap<Value, Pin>,
    pub(super) refusals: Vec<(NodeId, &'static str)>,
    pub(super) overwrites: Overwrites,
}

#[derive(Clone, Copy, Default)]
struct Pin {
    /// The first opaque node that reads it.
    needed_by: Option<NodeId>,
    /// Whether its memory is given away or overwritten, so that each run must store it again.
    is_per_run: bool,
}

/// How a nest's index leads to a value. Two reads by equal routes are of the same element.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    /// The root, and which of its operands the nest is for, if it has a nest for each.
    nest: (NodeId, usize),
    /// Tells apart the maps from the nest's index to the value's. `None` is the identity.
    index_map: Option<usize>,
    /// Whether elements are read more than once.
    repeats: bool,
    /// Whether tiles of the nest are tiles of the value too.
    keeps_tiles: bool,
    /// Whether it passes through nothing but maps and views.
    is_elementwise: bool,
    /// Whether it leads from a product to an operand that the product's plan decodes in its tile.
    decodes: bool,
    reshapes: u8,
}

#[derive(Default)]
struct Budget {
    nodes: usize,
    has_reduction: bool,
}

pub(super) fn place(graph: &Graph, overwrites: Overwrites) -> Placement {
    let placement = Placement {
        places: vec![Place::Given; graph.node_count()],
        pinned: FxHashMap::default(),
        refusals: Vec::new(),
        overwrites,
    };
    let routes = vec![Vec::new(); graph.node_count()];
    let mut placer = Placer {
        graph,
        placement,
        routes,
        is_positional: positional_nodes(graph),
        budgets: FxHashMap::default(),
        index_maps: 0,
    };
    placer.pin_outputs();
    for ((id, node), live) in graph.nodes().zip(graph.liveness()).rev() {
        match node.op {
            _ if !live => {}
            Op::Input(_) | Op::Constant(_) => {}
            _ if is_opaque(&node.op) => placer.pin_operands(id, node),
            _ => placer.place(id, node),
        }
    }
    placer.placement
}

impl Placement {
    pub(super) fn is_root(&self, id: NodeId) -> bool {
        self.places[id.index()] == Place::Root
    }

    /// Whether the nests of `root` compute the node, rather than load its result.
    pub(super) fn is_inside(&self, id: NodeId, root: NodeId) -> bool {
        [Place::Inline, Place::Joined(root)].contains(&self.places[id.index()])
    }

    pub(super) fn is_joined(&self, id: NodeId) -> bool {
        matches!(self.places[id.index()], Place::Joined(_))
    }

    /// Whether the node is a scatter whose operand already lies where its result goes.
    pub(super) fn is_in_place(&self, id: NodeId) -> bool {
        self.overwrites.firsts.contains_key(&id.result(0))
    }

    pub(super) fn is_pinned(&self, value: Value) -> bool {
        self.pinned.contains_key(&value)
    }

    /// Whether the nests of `root` run only once.
    pub(super) fn is_invariant(&self, graph: &Graph, root: NodeId) -> bool {
        let is_per_run = self.pinned.get(&root.result(0)).is_some_and(|pin| pin.is_per_run);
        graph.node(root).is_invariant && !is_per_run
    }
}

struct Placer<'a> {
    graph: &'a Graph,
    placement: Placement,
    /// For each node, the routes by which nests read it.
    routes: Vec<Vec<Route>>,
    /// For each node, whether it is a few integer instructions on positions, as a causal mask is.
    is_positional: Vec<bool>,
    budgets: FxHashMap<(NodeId, usize), Budget>,
    /// How many index maps have been numbered.
    index_maps: usize,
}

impl Placer<'_> {
    fn pin_outputs(&mut self) {
        let appends = self.graph.appends();
        for (position, output) in self.graph.outputs().iter().enumerate() {
            let append = appends.iter().find(|append| append.state.output == position);
            let value = append.map_or(output.value, |append| append.joined);
            self.placement.pinned.entry(value).or_default().is_per_run = true;
        }
    }

    fn pin_operands(&mut self, id: NodeId, node: &Node) {
        for (position, &operand) in node.operands.iter().enumerate() {
            let pin = self.placement.pinned.entry(operand).or_default();
            pin.needed_by = Some(id);
            pin.is_per_run |= position < carried_by(&node.op);
        }
    }

    fn place(&mut self, id: NodeId, node: &Node) {
        let all = std::mem::take(&mut self.routes[id.index()]);
        let mut seen = FxHashSet::default();
        let routes: Vec<_> = all.into_iter().filter(|&route| seen.insert(route)).collect();
        let is_pinned = self.placement.is_pinned(id.result(0));
        if routes.is_empty() && !is_pinned {
            return;
        }
        let refusal =
            self.illegal(id, node, &routes).or_else(|| self.unprofitable(id, node, &routes));
        let (place, routes) = if refusal.is_none() && !is_pinned {
            (Place::Inline, routes)
        } else if let Some(route) = self.host(id, node, &routes) {
            (Place::Joined(route.nest.0), vec![route])
        } else {
            self.placement
                .refusals
                .extend(refusal.filter(|_| !routes.is_empty()).map(|why| (id, why)));
            let keeps_tiles = node.results[0].interleave_layout().is_none();
            let own = Route {
                nest: (id, 0),
                index_map: None,
                repeats: false,
                keeps_tiles,
                is_elementwise: true,
                decodes: false,
                reshapes: 0,
            };
            (Place::Root, vec![own])
        };
        self.placement.places[id.index()] = place;
        for route in routes {
            let budget = self.budgets.entry(route.nest).or_default();
            budget.nodes += 1;
            budget.has_reduction |= is_reduction(&node.op);
            for (slot, operand) in node.operands.iter().enumerate() {
                let mut onward = self.onward(route, node, slot);
                onward.decodes |= node.plan.is_some_and(|plan| plan.decodes[slot]);
                onward.is_elementwise &= node.op.is_view() || matches!(node.op, Op::Map(_));
                self.routes[operand.node().index()].push(onward);
            }
        }
    }

    /// Why the node can't be an expression in its readers' nests.
    fn illegal(&self, id: NodeId, node: &Node, routes: &[Route]) -> Option<&'static str> {
        match node.op {
            Op::Concat(_) if self.is_only_padded(id, routes) => None,
            Op::Pad(_) | Op::Concat(_) => Some("it is written piece by piece"),
            Op::Scan { .. } if self.is_only_cast(routes) => None,
            Op::Scatter { .. } | Op::Scan { .. } => Some("its elements depend on one another"),
            Op::Relayout(_) => Some("its users need it in another layout"),
            _ if self.placement.overwrites.readers.contains(&id) => {
                Some("its operand is then updated in place")
            }
            Op::Reshape(_) if routes.iter().any(|route| route.reshapes >= MOST_RESHAPES) => {
                Some("its index map would be too complex")
            }
            _ if routes.len() > MOST_ROUTES && !node.operands.is_empty() => {
                Some("it has too many readers")
            }
            _ => None,
        }
    }

    /// Whether the node's only reader pads it, and so can write its pieces in the padded array.
    fn is_only_padded(&self, id: NodeId, routes: &[Route]) -> bool {
        let [route] = routes else { return false };
        let root = self.graph.node(route.nest.0);
        matches!(root.op, Op::Pad(_)) && root.operands[0] == id.result(0)
    }

    /// Whether a node's only reader is a cast that is stored, and so can follow each of its steps.
    fn is_only_cast(&self, routes: &[Route]) -> bool {
        let [route] = routes else { return false };
        matches!(self.graph.node(route.nest.0).op, Op::Map(MapFn::Cast(_)))
            && self.budgets[&route.nest].nodes == 1
            && route.index_map.is_none()
    }

    /// Why the node had better be stored, though it could be an expression.
    fn unprofitable(&self, id: NodeId, node: &Node, routes: &[Route]) -> Option<&'static str> {
        if node.op.is_view()
            || node.operands.is_empty()
            || routes.iter().all(|route| route.decodes) && matches!(node.op, Op::Map(_))
            || self.is_positional[id.index()] && routes.iter().all(|route| route.is_elementwise)
            || self.widens_for_products(id, node)
            || self.widens_for_a_scatter(id, node)
        {
            return None;
        }
        match routes {
            [route] if route.repeats => Some("each element would be computed more than once"),
            [route] if self.would_scatter_rows(node, route) => {
                Some("its user reads it in another order")
            }
            [route] if self.narrows_a_product(node, route) => {
                Some("it is rearranged next, and is narrower than the product before it")
            }
            [route] => self.misfit(node, route),
            _ => Some("it is read in several places"),
        }
    }

    /// Whether the node is a map of gathered rows, such as the channels of sampled pixels, and `route`
    /// leads to it from a transposition. That nest would load rows as vectors, and store them lane by lane.
    fn would_scatter_rows(&self, node: &Node, route: &Route) -> bool {
        let graph = self.graph;
        let is_row_gather = |node: &Node| {
            let rank = graph.shape(node.operands[0]).len();
            matches!(node.op, Op::Gather(axis) if node.operands.len() > 2 && axis + node.operands.len() <= rank)
        };
        let operands = |node: &Node| match node.op {
            Op::Map(_) => node.operands.iter().map(|&x| graph.producer(x)).collect(),
            _ => Vec::new(),
        };
        // A sample is a sum of weighted rows, whose last term lies two maps away.
        let mut sources = operands(node).into_iter().flat_map(operands);
        matches!(graph.node(route.nest.0).op, Op::Transpose(_))
            && sources.any(|source| !source.operands.is_empty() && is_row_gather(source))
    }

    /// Whether the node ends a product's epilogue in bytes, which `route` then transposes. Otherwise the
    /// product would store its wide sums for that.
    fn narrows_a_product(&self, node: &Node, route: &Route) -> bool {
        let graph = self.graph;
        let source =
            |node: &&Node| matches!(node.op, Op::Map(_)).then(|| graph.producer(node.operands[0]));
        let first = || std::iter::successors(Some(node), source).take(MOST_NODES).last();
        matches!(node.op, Op::Map(MapFn::Cast(ScalarType::U8 | ScalarType::I8)))
            && !route.keeps_tiles
            && matches!(graph.node(route.nest.0).op, Op::Relayout(_))
            && first().is_some_and(|first| first.plan.is_some())
    }

    /// Whether the node only widens a narrow argument or padded array for products. Storing it would
    /// take longer than widening it in their tiles.
    fn widens_for_products(&self, id: NodeId, node: &Node) -> bool {
        let graph = self.graph;
        let Op::Map(MapFn::Cast(to)) = node.op else { return false };
        let mut source = graph.producer(node.operands[0]);
        while source.op.is_view() {
            source = graph.producer(source.operands[0]);
        }
        // A planned contraction would widen one element at a time, and again for each panel.
        let is_product = |user| match graph.node(user) {
            Node { op: Op::Contraction(_), plan, .. } => plan.is_none(),
            node => matches!(node.op, Op::Convolution(_)),
        };
        let is_stored = matches!(source.op, Op::Pad(_) | Op::Input(_));
        is_stored
            && to.bits() == 32
            && source.results[0].scalar_type().bits() < 32
            && graph.users(id).all(is_product)
    }

    /// Whether the node only gives `f64` to the accumulators or the updates of a scatter, which reads
    /// each of them once.
    fn widens_for_a_scatter(&self, id: NodeId, node: &Node) -> bool {
        let mut users = self.graph.users(id).map(|user| &self.graph.node(user).op);
        node.op == Op::Map(MapFn::Cast(ScalarType::F64))
            && matches!((users.next(), users.next()), (Some(Op::Scatter { .. }), None))
    }

    /// Why the nest that reads the node once by `route` should not compute it.
    fn misfit(&self, node: &Node, route: &Route) -> Option<&'static str> {
        let root = route.nest.0;
        let budget = self.budgets.get(&route.nest);
        if node.is_invariant && !self.placement.is_invariant(self.graph, root) {
            Some("it is computed once, at set-up")
        } else if budget.is_some_and(|budget| budget.nodes >= MOST_NODES) {
            Some("the kernel is full")
        } else if !is_reduction(&node.op) {
            None
        } else if budget.is_some_and(|budget| budget.has_reduction) {
            Some("its user has a reduction already")
        } else {
            (!route.keeps_tiles).then_some("its user reads it in another order")
        }
    }

    /// The route of a nest that can store the map on the side: the first to read it, if it reads
    /// only the element at its own index.
    fn host(&self, id: NodeId, node: &Node, routes: &[Route]) -> Option<Route> {
        let first = *routes.iter().min_by_key(|route| route.nest)?;
        let root = self.graph.node(first.nest.0);
        let pin = self.placement.pinned.get(&id.result(0));
        let suits = matches!(node.op, Op::Map(_))
            && matches!(root.op, Op::Map(_) | Op::Relayout(_))
            && !node.is_invariant
            && first.index_map.is_none()
            && routes.iter().all(|route| route.nest != first.nest || *route == first)
            && pin.and_then(|pin| pin.needed_by).is_none_or(|reader| reader > first.nest.0)
            && node.results[0].layout() == root.results[0].layout()
            && self.misfit(node, &first).is_none();
        suits.then_some(first)
    }

    /// The route to an operand of the node that `route` leads to.
    fn onward(&mut self, route: Route, node: &Node, slot: usize) -> Route {
        let (from, to) = (self.graph.shape(node.operands[slot]), node.results[0].shape());
        self.index_maps += 1;
        let remapped = Route { index_map: Some(self.index_maps), keeps_tiles: false, ..route };
        let grows = !without_units(from).eq(without_units(to));
        // A tile's vectors would have to be stored lane by lane in another order.
        let keeps_lanes = || {
            let sides = [self.graph.descriptor(node.operands[slot]), &node.results[0]];
            let [inside, outside] = sides.map(|side| innermost_axis(&side.layout(), from));
            route.keeps_tiles && inside == outside
        };
        match &node.op {
            Op::Map(_) | Op::Relayout(_) if from == to => {
                Route { keeps_tiles: keeps_lanes(), ..route }
            }
            Op::Map(_) | Op::Broadcast(_) => {
                let keeps_tiles = route.keeps_tiles && !grows;
                Route { repeats: route.repeats || grows, keeps_tiles, ..remapped }
            }
            Op::Reshape(_) => {
                let keeps_rows = without_units(from).next_back() == without_units(to).next_back()
                    && self.graph.descriptor(node.operands[slot]).layout().is_row_major();
                let keeps_tiles = route.keeps_tiles && (!grows || keeps_rows);
                Route { keeps_tiles, reshapes: route.reshapes + u8::from(grows), ..remapped }
            }
            Op::Window { size, stride, .. } => {
                Route { repeats: route.repeats || !size.is_at_most(&stride.into()), ..remapped }
            }
            Op::Pad(_) if slot == 0 => Route { keeps_tiles: keeps_lanes(), ..remapped },
            Op::Concat(_) => {
                Route { nest: (route.nest.0, slot), keeps_tiles: keeps_lanes(), ..remapped }
            }
            Op::Gather(_) => Route { repeats: route.repeats || slot == 0 || grows, ..remapped },
            Op::Pad(_) | Op::Scatter { .. } | Op::Contraction(_) | Op::Convolution(_) => {
                Route { repeats: true, ..remapped }
            }
            _ => remapped,
        }
    }
}

/// The maps that add and compare positions, with one another and with arrays that are broadcast. They
/// are cheaper to compute again than to load, and stored they may be as large as all of attention's
/// scores.
fn positional_nodes(graph: &Graph) -> Vec<bool> {
    use MapFn::{Add, And, Cast, Eq, Le, Lt, Ne, Not, Or, Sub};
    // The instructions that each takes.
    let mut costs: Vec<Option<usize>> = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        let own = || node.operands.iter().filter_map(|x| costs[x.node().index()]);
        let is_small = |&x: &Value| {
            let sizes = |x| without_units(x).count();
            costs[x.node().index()].is_some()
                || sizes(graph.shape(x)) < sizes(node.results[0].shape())
        };
        let cost = match node.op {
            Op::Iota { .. } => Some(1),
            _ if node.op.is_view() => own().next(),
            Op::Map(Add | Sub | Lt | Le | Eq | Ne | And | Or | Not | Cast(_))
                if !node.results[0].scalar_type().is_float()
                    && node.operands.iter().all(is_small) =>
            {
                own().reduce(|a, b| a + b).map(|cost| cost + 1)
            }
            _ => None,
        };
        costs.push(cost.filter(|&cost| cost <= MOST_POSITIONAL_COST));
    }
    costs.iter().map(Option::is_some).collect()
}

fn is_reduction(op: &Op) -> bool {
    matches!(op, Op::Reduce { .. } | Op::Scan { .. } | Op::Contraction(_) | Op::Convolution(_))
}

/// The axis of `shape` along which neighbours lie side by side.
fn innermost_axis(layout: &Layout, shape: &[Dim]) -> Option<usize> {
    layout.order.iter().copied().rfind(|&axis| shape[axis] != 1)
}

fn without_units(shape: &[Dim]) -> impl DoubleEndedIterator<Item = &Dim> {
    shape.iter().filter(|size| **size != 1)
}
