//! Padding with a constant, or with an array's own elements.

use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, MapFn, Result, Value, ensure};

/// What lies beyond the edges of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PadMode {
    /// This scalar.
    Constant(Value),
    /// The element at the edge.
    Edge,
    /// The array mirrored about the element at the edge.
    Reflect,
    /// The array again.
    Wrap,
}

impl Builder {
    /// `x` with copies of the scalar `fill` before and after one axis.
    pub fn pad_axis(
        &mut self,
        x: Value,
        axis: usize,
        amount: (Dim, Dim),
        fill: Value,
    ) -> Result<Value> {
        self.extent(x, axis)?;
        let mut amounts = vec![(Dim::ZERO, Dim::ZERO); self.rank(x)];
        amounts[axis] = amount;
        self.pad(x, &amounts, fill)
    }

    /// `x` with more elements before and after each axis. A negative amount removes some, which
    /// the borders then don't repeat.
    pub fn pad_or_crop(
        &mut self,
        x: Value,
        amounts: &[(Dim, Dim)],
        mode: PadMode,
    ) -> Result<Value> {
        let count = amounts.len();
        ensure!(count == self.rank(x), "{} can't be padded on {count} axes", self.descriptor(x));
        let (mut growth, mut cuts) = (Vec::new(), Vec::new());
        for (before, after) in amounts {
            let added = (self.positive_part(before)?, self.positive_part(after)?);
            cuts.push((&added.0 - before, &added.1 - after));
            growth.push(added);
        }
        if let PadMode::Constant(fill) = mode {
            let padded = self.pad(x, &growth, fill)?;
            return self.crop(padded, &cuts);
        }
        let cropped = self.crop(x, &cuts)?;
        let growing = growth.iter().enumerate().filter(|(_, (a, b))| *a != 0 || *b != 0);
        let growing: Vec<_> = growing.collect();
        let Some((&(last, (before, after)), outer)) = growing.split_last() else {
            return Ok(cropped);
        };
        // On the last axis only the borders are gathered, so that the bulk is a copy of whole rows.
        let length = self.extent(cropped, last)?;
        let mut parts = vec![cropped];
        for (first, count, is_before) in [(-before, before, true), (length, after, false)] {
            if *count != 0 {
                let border = self.continued(cropped, last, (&first, count), mode)?;
                parts.insert(if is_before { 0 } else { parts.len() }, border);
            }
        }
        for &(axis, (before, after)) in outer {
            let count = before + self.extent(cropped, axis)? + after;
            for part in &mut parts {
                *part = self.continued(*part, axis, (&-before, &count), mode)?;
            }
        }
        self.concat(&parts, last)
    }

    fn crop(&mut self, x: Value, cuts: &[(Dim, Dim)]) -> Result<Value> {
        cuts.iter().enumerate().try_fold(x, |x, (axis, (before, after))| {
            self.slice(x, axis, before, self.extent(x, axis)? - before - after)
        })
    }

    /// `count` positions of an axis from `first` on, which may lie outside it.
    fn continued(
        &mut self,
        x: Value,
        axis: usize,
        (first, count): (&Dim, &Dim),
        mode: PadMode,
    ) -> Result<Value> {
        let (steps, first) =
            (self.iota(ScalarType::I32, count)?, self.size(ScalarType::I32, first)?);
        let positions = self.add(steps, first)?;
        let sources = self.fold_positions(positions, &self.extent(x, axis)?, mode)?;
        self.gather(x, axis, &[sources])
    }

    /// The positions inside an axis of this length that stand for `i32` positions outside it.
    fn fold_positions(&mut self, positions: Value, length: &Dim, mode: PadMode) -> Result<Value> {
        let last = self.size(ScalarType::I32, &(length - 1))?;
        match mode {
            PadMode::Constant(_) | PadMode::Edge => {
                let raised = self.map_with(MapFn::Max, positions, 0)?;
                self.min(raised, last)
            }
            PadMode::Wrap => {
                let period = self.size(ScalarType::I32, length)?;
                self.modulo(positions, period)
            }
            PadMode::Reflect => {
                let period = self.size(ScalarType::I32, &(length * 2 - 2).greater(1))?;
                let phase = self.modulo(positions, period)?;
                let returning = self.sub(period, phase)?;
                self.min(phase, returning)
            }
        }
    }
}
