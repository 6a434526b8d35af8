//! A loop whose whole body is one kernel, such as the time loop of a recurrent layer. Its steps are
//! too short to pay for a call of each of the body's kernels.

use graphc_ir::{Loop, Op, Requirement, Value};
use graphc_tensor::{Dim, Symbol};

use super::{Access, Expr, ExprId, Fused, Kernel, Nest, Step, Version};

impl Fused {
    /// The kernel that runs all of `repeat`, whose body this is, with what must hold before it does.
    ///
    /// It has the step as one more first axis of each stacked result, and leaves each carried value
    /// where the body's input lies. There is none if a step can fail, end the loop or change a size.
    pub fn as_recurrence(&self, repeat: &Loop) -> Option<(Kernel, Vec<Requirement>)> {
        let graph = &*self.graph;
        let mut nests = Vec::new();
        for step in &self.steps {
            match step {
                Step::Kernel(kernel) if kernel.is_invariant => {}
                Step::Node(id, _) if graph.node(*id).is_invariant => {}
                // The version for the most rows works for any number.
                Step::Kernel(Kernel { version: Some(Version { most: Some(_), .. }), .. }) => {}
                Step::Kernel(kernel) => nests.extend(kernel.nests.iter().cloned()),
                Step::Node(..) => return None,
            }
        }
        let is_plain = graph.nodes().all(|(_, node)| {
            let sizes = node.results.iter().flat_map(|result| result.shape());
            !matches!(node.op, Op::Scatter { .. } | Op::Scan { .. })
                && sizes.into_iter().all(|size| !size.mentions(&repeat.index))
        });
        if !is_plain || repeat.exit.is_some() || repeat.limit.bounds().1 < 2 || nests.is_empty() {
            return None;
        }
        let (carried, stacked) = graph.outputs().split_at(repeat.carried);
        nests.extend(
            carried.iter().zip(graph.inputs()).map(|(next, now)| self.copy(next.value, now.value)),
        );

        let ids =
            nests.iter().flat_map(Nest::indices).filter_map(Symbol::as_index).map(|(id, _)| id);
        let time = Symbol::index(ids.max().map_or(0, |id| id + 1), repeat.limit.greater(0));
        let at_time = |dim: &Dim| dim.substitute(&|x| (*x == repeat.index).then(|| (&time).into()));
        let mut requirements = Vec::new();
        for fact in graph.requirements() {
            let (left, right) = (at_time(&fact.left), at_time(&fact.right));
            match Requirement::verdict(&left, fact.relation, &right) {
                Some(true) => {}
                _ if left.mentions(&time) || right.mentions(&time) => return None,
                _ => requirements.push(fact.clone()),
            }
        }
        let access = |access: &mut Access| {
            access.index.iter_mut().for_each(|position| *position = at_time(position));
            if stacked.iter().any(|output| output.value == access.value) {
                access.index.insert(0, (&time).into());
            }
        };
        for nest in &mut nests {
            nest.axes.insert(0, time.clone());
            nest.stores.iter_mut().for_each(|(store, _)| access(store));
            for (expr, _) in &mut nest.exprs {
                match expr {
                    Expr::Load(load) => access(load),
                    Expr::Index(dim) => *dim = at_time(dim),
                    _ => {}
                }
            }
        }
        Some((Kernel { nests, shared: 1, is_recurrent: true, ..Kernel::default() }, requirements))
    }

    fn copy(&self, from: Value, to: Value) -> Nest {
        let sizes = (0..).zip(self.graph.shape(from));
        let axes: Vec<_> = sizes.map(|(id, size)| Symbol::index(id, size.clone())).collect();
        let index: Vec<_> = axes.iter().map(Dim::from).collect();
        let load = Expr::Load(Access { value: from, index: index.clone() });
        Nest {
            axes: axes.into_iter().filter(|axis| *super::extent(axis) != 1).collect(),
            exprs: vec![(load, self.graph.scalar_type(from))],
            stores: vec![(Access { value: to, index }, ExprId(0))],
            ..Nest::default()
        }
    }
}
