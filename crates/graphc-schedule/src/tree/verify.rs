//! Checks what lowering relies on in a finished tree.

use graphc_tensor::{Dim, Symbol};

use super::{Definition, Loop, Node, Piece, Tile, Tree};
use crate::flat::{Element, FlatNest};
use crate::fused::Expr;

type Verdict = Result<(), String>;

impl Tree {
    /// Says what is wrong with the tree, whose kernel takes these `sizes` as arguments.
    pub fn verify(&self, sizes: &[Symbol]) -> Verdict {
        let mut scope = Scope { tree: self, bound: sizes.to_vec(), tile: None, may_share: true };
        scope.block(&self.body)
    }
}

#[derive(Clone)]
struct Scope<'a> {
    tree: &'a Tree,
    /// The symbols that have a value here.
    bound: Vec<Symbol>,
    /// The tile whose reduction this is in.
    tile: Option<&'a Tile>,
    /// Whether a loop here may be parallel, as all around it are.
    may_share: bool,
}

impl<'a> Scope<'a> {
    fn block(&mut self, nodes: &'a [Node]) -> Verdict {
        self.may_share &= nodes.len() == 1;
        nodes.iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: &'a Node) -> Verdict {
        let mut inner = self.clone();
        match node {
            Node::Loop(each) => return inner.each(each),
            Node::Choice(choice) => self.defines([&choice.left, &choice.right])?,
            Node::Let(index, definition) => {
                let (Definition::Formula(dim) | Definition::Load(Element { offset: dim, .. })) =
                    definition;
                self.defines([dim])?;
                self.bound.push(index.clone());
            }
            Node::Stage(_) => inner.may_share = false,
            Node::Nest(_) => return Err("a nest has no loops".into()),
            Node::Tile(tile) => {
                ensure(self.tile.is_none(), || "a tile is inside another".into())?;
                let nest = &tile.plan.nest;
                self.covers(nest, &nest.axes)?;
                let has_loops = tile.reduction.is_empty() == nest.inner_axes().is_empty();
                ensure(has_loops, || "a tile's loops don't match its reduction".into())?;
                (inner.tile, inner.may_share) = (Some(tile), false);
            }
            Node::Accumulate | Node::Flush => {
                let nest = &self.tile.ok_or("a step of a reduction is outside any tile")?.plan.nest;
                if matches!(node, Node::Accumulate) {
                    self.covers(nest, nest.inner_axes())?;
                }
            }
        }
        node.bodies().into_iter().try_for_each(|body| inner.clone().block(body))
    }

    fn each(&mut self, each: &'a Loop) -> Verdict {
        let (Loop { index, step, .. }, is_parallel) = (each, each.has_items());
        self.defines([&each.start, &each.end])?;
        ensure(self.may_share || !is_parallel, || {
            format!("the parallel {index} is not outermost")
        })?;
        let length = each.length();
        let has_known_pieces = !each.tail.is_empty()
            || &length % *step == 0
            || length.as_size().is_some_and(|length| length < *step)
            || each.piece == Piece::Vector && *step == self.tree.lanes;
        ensure(has_known_pieces, || format!("the last piece of {index} has no tail"))?;
        let mut tail = self.clone();
        tail.may_share &= is_parallel;
        each.tail.iter().try_for_each(|node| match node {
            // A tail stands for one piece, so the loops in it may still be parallel.
            Node::Loop(part) if part.index == *index => tail.clone().piece(part),
            _ => Err(format!("the tail of {index} is no loop over it")),
        })?;
        self.may_share &= is_parallel;
        self.piece(each)
    }

    fn piece(&mut self, each: &'a Loop) -> Verdict {
        ensure(!self.bound.contains(&each.index), || format!("{} is bound twice", each.index))?;
        self.defines([&each.start, &each.end])?;
        self.bound.push(each.index.clone());
        self.block(&each.body)
    }

    /// Checks that loops run over all of `axes`, and that the nest needs nothing else.
    fn covers(&self, nest: &FlatNest, axes: &[Symbol]) -> Verdict {
        let mut scope = self.clone();
        scope.defines(&axes.iter().map(Dim::from).collect::<Vec<_>>())?;
        scope.bound.extend(nest.inner_axes().iter().cloned());
        scope.bound.extend(nest.lookups.iter().map(|lookup| lookup.symbol.clone()));
        let (inner, outer) = nest.inner_and_outer();
        for id in inner.into_iter().chain(outer) {
            if let Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) = &nest.exprs[id.0].0
            {
                scope.defines([dim])?;
            }
        }
        scope.defines(nest.stores.iter().map(|(store, _)| &store.offset))?;
        let exists = nest.elements().all(|element| element.buffer < self.tree.buffers.len());
        ensure(exists, || "a nest uses a buffer that doesn't exist".into())
    }

    fn defines<'d>(&self, dims: impl IntoIterator<Item = &'d Dim>) -> Verdict {
        let mut symbols = dims.into_iter().flat_map(Dim::symbols);
        symbols
            .find(|x| !self.bound.contains(x))
            .map_or(Ok(()), |x| Err(format!("{x} has no value")))
    }
}

fn ensure(holds: bool, why: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(why()) }
}
