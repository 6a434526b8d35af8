//! Writes the loops, choices and definitions of a loop tree.

use graphc_schedule::fused;
use graphc_schedule::tree::{Choice, Definition, Loop, Node, Piece};
use graphc_tensor::{Dim, ScalarType, Symbol};

use super::indices::Code;
use crate::kernel::{Binary, Lanes, Parameter, Type};

/// The piece of a loop that the code inside it works on.
#[derive(Clone, Debug)]
pub(super) struct Window {
    pub(super) axis: Symbol,
    pub(super) start: Dim,
    pub(super) count: Dim,
}

/// Writes a statement that has no loops, choices or stages directly in it, at these windows.
type Leaf<'a> = dyn FnMut(&mut Code, &Node, &[Window]) + 'a;

/// The pieces of a parallel loop that this call does, at least one: from the first up to the second.
type Share = (Dim, Dim);

/// Where in the tree code is being written.
#[derive(Clone, Copy)]
struct Position<'a> {
    windows: &'a [Window],
    /// For the parallel loops from here in, outermost first.
    shares: &'a [Share],
}

impl Position<'_> {
    /// `dim` in terms of loop counters.
    fn resolve(self, dim: &Dim) -> Dim {
        let window = |index: &Symbol| self.windows.iter().find(|window| window.axis == *index);
        dim.substitute(&|index| Some(window(index)?.start.clone()))
    }
}

/// Whether the loop takes whole unrolled pieces between two symbolic positions, as those in a tail of rows do.
fn is_symbolic_rest(each: &Loop) -> bool {
    let length = each.length();
    each.piece == Piece::Unrolled
        && !each.has_items()
        && each.tail.is_empty()
        && [&each.start, &length].iter().all(|dim| dim.as_constant().is_none())
        && length % each.step == 0
}

impl Code<'_> {
    /// Writes `nodes`, which lie inside loops with these `windows`.
    pub(super) fn walk(&mut self, nodes: &[Node], windows: &[Window], leaf: &mut Leaf) {
        self.block(nodes, Position { windows, shares: &[] }, leaf);
    }

    fn block(&mut self, nodes: &[Node], at: Position, leaf: &mut Leaf) {
        for node in nodes {
            match node {
                Node::Loop(each) if each.has_items() && at.shares.is_empty() => {
                    self.items(each, at, leaf)
                }
                Node::Loop(each) if is_symbolic_rest(each) => self.rest(each, at, leaf),
                Node::Loop(each) => self.pieces(each, at, leaf),
                Node::Choice(Choice { left, right, yes, no }) => {
                    let (left, right) = (at.resolve(left), at.resolve(right));
                    self.when_less(&left, &right, &mut |code| code.block(yes, at, leaf));
                    if !no.is_empty() {
                        self.when_less(&right, &(left + 1), &mut |code| code.block(no, at, leaf));
                    }
                }
                Node::Let(index, definition) => self.define(index, definition, at),
                Node::Stage(body) => {
                    self.b.in_order(|b| Code { b, symbols: self.symbols }.block(body, at, leaf))
                }
                _ => leaf(self, node, at.windows),
            }
        }
    }

    fn define(&mut self, index: &Symbol, definition: &Definition, at: Position) {
        let value = match definition {
            Definition::Formula(value) => self.uniform(&at.resolve(value)),
            Definition::Load(element) => {
                let address = self.address(element.buffer, &at.resolve(&element.offset), 4);
                let place = (address, Lanes::Strided(0));
                let value =
                    self.b.with_volatile_loads(|b| b.load(ScalarType::I32, place, None, false));
                self.b.convert(value, Type::INDEX)
            }
        };
        self.bind(index, value);
    }

    /// Writes the outermost parallel loop and all in it, for the items that the kernel is called with.
    ///
    /// The items number the pieces of the parallel loops in row-major order. So a call is a few runs
    /// along the innermost of them, of which only the first and the last are partial.
    fn items(&mut self, outermost: &Loop, at: Position, leaf: &mut Leaf) {
        let pieces = outermost.item_counts();
        let (run, outer) = pieces.split_last().expect("the outermost loop is parallel");
        let (items, runs): (Dim, Dim) = (pieces.iter().product(), outer.iter().product());
        if items == 1 {
            let whole = vec![(Dim::ZERO, Dim::ONE); pieces.len()];
            return self.pieces(outermost, Position { shares: &whole, ..at }, leaf);
        }
        let [start, end] = [Parameter::Start, Parameter::End].map(|which| self.b.parameter(which));
        let last = self.b.with(Binary::Add, end, -1);
        let (start, last) = (self.name(start, &items), self.name(last, &items));
        let touched =
            if runs == 1 { (Dim::ZERO, Dim::ONE) } else { (&start / run, &last / run + 1) };
        self.count(&touched, &runs, &mut |code, mut number| {
            let first = code.named(&(&start - &number * run).greater(0), run);
            let last = code.named(&(&last - &number * run).lesser(run - 1), run);
            let mut shares = vec![(first, last + 1)];
            for (depth, count) in outer.iter().enumerate().rev() {
                let piece = if depth == 0 { number.clone() } else { &number % count };
                let piece = code.named(&piece, count);
                shares.insert(0, (piece.clone(), piece + 1));
                number = number / count;
            }
            code.pieces(outermost, Position { shares: &shares, ..at }, leaf);
        });
    }

    /// Writes a loop over all its pieces, or over this call's share of them.
    fn pieces(&mut self, each: &Loop, at: Position, leaf: &mut Leaf) {
        let (start, length, step) =
            (at.resolve(&each.start), at.resolve(&each.length()), each.step);
        let (share, shares) = match at.shares.split_first() {
            Some((share, inner)) if each.has_items() => (Some(share), inner),
            _ => (None, at.shares),
        };
        let all = (Dim::ZERO, length.div_ceil(step));
        let (first, end) = share.unwrap_or(&all);
        let mut body = |code: &mut Code, range: &Share, extent: &Dim| {
            code.count(range, extent, &mut |code, piece| {
                let is_whole = !each.tail.is_empty() || &length % step == 0 || each.overlaps;
                let done = piece * step;
                let count = if is_whole { step.into() } else { (&length - &done).lesser(step) };
                let mut window = Window { axis: each.index.clone(), start: &start + done, count };
                if each.overlaps {
                    let moved = window.start.lesser(&start + &length - step);
                    window.start = code.named(&moved, fused::extent(&each.index));
                }
                let windows = &[at.windows, &[window]].concat();
                code.block(&each.body, Position { windows, shares }, leaf);
            });
        };
        if each.tail.is_empty() {
            return match share {
                Some(share) => body(self, share, &all.1),
                None => self.when_less(first, end, &mut |code| body(code, &all, &all.1)),
            };
        }
        let whole = &length / step;
        let whole_end = if share.is_some() { end.lesser(&whole) } else { whole.clone() };
        let range = (first.clone(), if end - first == 1 { end.clone() } else { whole_end.clone() });
        self.when_less(first, &whole_end, &mut |code| body(code, &range, &whole));
        let inside = Position { shares, ..at };
        self.when_less(&whole, end, &mut |code| code.block(&each.tail, inside, leaf));
    }

    /// Writes a loop for which [`is_symbolic_rest`] holds. Its bounds are long formulas from which the
    /// algebra would learn nothing, so they go straight into registers.
    fn rest(&mut self, each: &Loop, at: Position, leaf: &mut Leaf) {
        let is_needed = |x: &&Window| each.start.mentions(&x.axis) || each.end.mentions(&x.axis);
        for Window { axis, start, .. } in at.windows.iter().filter(is_needed) {
            let position = self.uniform(start);
            self.bind(axis, position);
        }
        let (zero, pieces) = (self.b.i64(0), self.uniform(&(each.length() / each.step)));
        let first = self.uniform(&each.start);
        self.b.if_less(zero, pieces, |b| {
            b.repeat(zero, pieces, |b, piece| {
                let done = b.with(Binary::Mul, piece, each.step as i32);
                let start = b.binary(Binary::Add, first, done);
                let mut code = Code { b, symbols: self.symbols };
                let start = code.name(start, fused::extent(&each.index));
                let window = Window { axis: each.index.clone(), start, count: each.step.into() };
                let windows = &[at.windows, &[window]].concat();
                code.block(&each.body, Position { windows, ..at }, leaf);
            });
        });
    }

    /// A loop over a range that is not empty and lies under `extent`.
    fn count(&mut self, (first, end): &Share, extent: &Dim, body: &mut dyn FnMut(&mut Code, Dim)) {
        if end - first == 1 {
            return body(self, first.clone());
        } else if extent.bounds().1 <= 1 {
            return body(self, Dim::ZERO);
        }
        let (first, end) = (self.uniform(first), self.uniform(end));
        self.b.repeat(first, end, |b, counter| {
            let mut code = Code { b, symbols: self.symbols };
            let position = code.name(counter, extent);
            body(&mut code, position);
        });
    }

    fn when_less(&mut self, a: &Dim, b: &Dim, build: &mut dyn FnMut(&mut Code)) {
        if (a + 1).is_at_most(b) {
            build(self);
        } else if !b.is_at_most(a) {
            let (a, b) = (self.uniform(a), self.uniform(b));
            self.b.if_less(a, b, |b| build(&mut Code { b, symbols: self.symbols }));
        }
    }

    /// One symbol for the value of `dim`, which keeps the expressions that use it small.
    fn named(&mut self, dim: &Dim, extent: &Dim) -> Dim {
        let register = self.uniform(dim);
        self.name(register, extent)
    }
}
