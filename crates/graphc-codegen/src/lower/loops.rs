//! Loops that step through axes a tile at a time, with their tails, and their division into items
//! of work for threads. Tiles don't depend on that division, so neither do results.

use graphc_ir::fused::extent;
use graphc_tensor::{Dim, Symbol};

use super::indices::Code;
use crate::kernel::Parameter;

/// Outer loops are divided into items until there are this many, enough for threads to share evenly.
const ENOUGH_ITEMS: i64 = 64;

/// The size that is counted on for a symbol when items are counted. A batch is often 1.
const CAUTIOUS_SIZE: i64 = 2;

/// One loop.
#[derive(Clone, Debug)]
pub(super) struct Level {
    pub(super) axis: Symbol,
    /// The positions in a whole tile.
    pub(super) step: usize,
    pub(super) tiling: Tiling,
}

/// What a loop's body can take as the last tile of an axis whose size is symbolic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tiling {
    /// Only a constant count.
    Rows,
    /// Any count up to one vector.
    Vectors,
    /// Any count.
    Blocks,
}

/// The positions of one axis that a body works on.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub(super) axis: Symbol,
    pub(super) start: Dim,
    pub(super) count: Dim,
}

type Body<'a> = dyn FnMut(&mut Code, &[Stretch]) + 'a;

/// Some of a loop's tiles, at least one: from the first up to the second.
type Share = (Dim, Dim);

impl Level {
    fn tiles(&self) -> Dim {
        extent(&self.axis).div_ceil(self.step)
    }
}

impl Code<'_> {
    /// Writes the loops around `body`.
    pub(super) fn in_loops(&mut self, levels: &[Level], body: &mut Body) {
        self.nest(levels, &[], &mut Vec::new(), body);
    }

    /// Writes the loops as a kernel that has one item of work, and returns that count.
    pub(super) fn in_one_item(&mut self, levels: &[Level], body: &mut Body) -> Dim {
        self.in_loops(levels, body);
        Dim::ONE
    }

    /// Writes the loops as a kernel whose items are the tiles of the outer ones, in order, and
    /// returns the number of items.
    pub(super) fn in_items(&mut self, levels: &[Level], body: &mut Body) -> Dim {
        let cautious = |dim: Dim| dim.evaluate(&|_| Some(CAUTIOUS_SIZE)).unwrap_or(i64::MAX);
        let items = |depth: usize| levels[..depth].iter().map(Level::tiles).product::<Dim>();
        let depth = (0..levels.len()).find(|&depth| cautious(items(depth)) >= ENOUGH_ITEMS);
        let depth = depth.unwrap_or(levels.len());
        if items(depth) == 1 {
            return self.in_one_item(levels, body);
        }
        let (run, runs) = (levels[depth - 1].tiles(), items(depth - 1));
        let [start, last] =
            [Parameter::Start, Parameter::End].map(|parameter| self.b.parameter(parameter));
        let last = self.b.with(crate::kernel::Binary::Add, last, -1);
        let (start, last) = (self.name(start, &items(depth)), self.name(last, &items(depth)));
        let touched =
            if runs == 1 { (Dim::ZERO, Dim::ONE) } else { (&start / &run, &last / &run + 1) };
        self.count(&touched, &runs, &mut |code, mut position| {
            let first = code.named(&(&start - &position * &run).greater(0), &run);
            let last = code.named(&(&last - &position * &run).lesser(&run - 1), &run);
            let mut shares = vec![(first, last + 1)];
            for (outer, level) in levels[..depth - 1].iter().enumerate().rev() {
                let tile = if outer == 0 { position.clone() } else { &position % level.tiles() };
                let tile = code.named(&tile, &level.tiles());
                shares.insert(0, (tile.clone(), tile + 1));
                position = position / level.tiles();
            }
            code.nest(levels, &shares, &mut Vec::new(), body);
        });
        items(depth)
    }

    /// Runs `build`'s code after all before it.
    pub(super) fn in_order(&mut self, build: impl FnOnce(&mut Code)) {
        self.b.in_order(|b| build(&mut Code { b, symbols: self.symbols }));
    }

    fn nest(&mut self, levels: &[Level], shares: &[Share], at: &mut Vec<Stretch>, body: &mut Body) {
        let Some(level) = levels.get(at.len()) else { return body(self, at) };
        self.tiles(level, shares.get(at.len()), &mut |code, start, count| {
            at.push(Stretch { axis: level.axis.clone(), start, count });
            code.nest(levels, shares, at, body);
            at.pop();
        });
    }

    /// Calls `body` with the start and the count of each kind of tile.
    fn tiles(
        &mut self,
        level: &Level,
        share: Option<&Share>,
        body: &mut dyn FnMut(&mut Code, Dim, Dim),
    ) {
        let (size, step) = (extent(&level.axis), Dim::from(level.step));
        let (whole, rest) = (size / &step, size % &step);
        let all = (Dim::ZERO, level.tiles());
        let (first, end) = share.unwrap_or(&all);
        if rest == 0 || level.tiling == Tiling::Blocks && rest.as_constant().is_none() {
            let run = &mut |code: &mut Code| {
                code.count(&(first.clone(), end.clone()), &all.1, &mut |code, tile| {
                    let start = tile * &step;
                    let last = if rest == 0 {
                        &step - 1
                    } else {
                        code.named(&((size - &start).lesser(&step) - 1), &step)
                    };
                    body(code, start, last + 1);
                });
            };
            return if share.is_some() { run(self) } else { self.when_less(first, end, run) };
        }
        let whole_end = if share.is_some() { end.lesser(&whole) } else { whole.clone() };
        self.when_less(first, &whole_end, &mut |code| {
            let range =
                (first.clone(), if end - first == 1 { end.clone() } else { whole_end.clone() });
            code.count(&range, &whole, &mut |code, tile| body(code, tile * &step, step.clone()));
        });
        self.when_less(&whole, end, &mut |code| code.last_tile(level, &whole * &step, &rest, body));
    }

    fn last_tile(
        &mut self,
        level: &Level,
        start: Dim,
        rest: &Dim,
        body: &mut dyn FnMut(&mut Code, Dim, Dim),
    ) {
        if rest.as_constant().is_some() {
            return body(self, start, rest.clone());
        }
        if level.tiling == Tiling::Vectors {
            let lanes = Dim::from(self.b.machine.lanes);
            let (vectors, most) = (rest.div_ceil(&lanes), Dim::from(level.step) / &lanes);
            return self.count(&(Dim::ZERO, vectors), &most, &mut |code, vector| {
                let count = (rest - &vector * &lanes).lesser(&lanes);
                body(code, &start + vector * &lanes, count);
            });
        }
        // One tile for each binary digit of what is left.
        for rows in (0..=(level.step - 1).ilog2()).rev().map(|digit| 1usize << digit) {
            self.when_less(&Dim::ZERO, &(rest / rows % 2), &mut |code| {
                let done = code.named(&(rest / (2 * rows) * (2 * rows)), &level.step.into());
                body(code, &start + done, rows.into());
            });
        }
    }

    /// A loop over a range that is not empty and lies under `extent`.
    fn count(&mut self, (first, end): &Share, extent: &Dim, body: &mut dyn FnMut(&mut Code, Dim)) {
        if end - first == 1 || *extent == 1 {
            return body(self, first.clone());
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
