//! Asks for a product's arrays before its tiles need them, a share in each step of the sum.

use graphc_ir::Target;
use graphc_ir::fused::extent;
use graphc_tensor::{Dim, Symbol};

use super::Element;
use super::indices::Code;
use crate::kernel::Cache;

const CACHE_LINE: usize = 64;

/// How many steps of the reduction cover the latency of L2 several times over.
const STEPS_AHEAD: usize = 8;

/// More lines of one stream in a turn of the loop would only wait for each other.
const MOST_LINES: usize = 8;

#[derive(Default)]
pub(super) struct Prefetch {
    pub(super) panel: Option<Panel>,
    pub(super) streams: Vec<Stream>,
}

/// A load or a store, and the size of its elements.
pub(super) struct Array {
    pub(super) element: Element,
    pub(super) bytes: usize,
}

/// The packed operand.
pub(super) struct Panel {
    pub(super) array: Array,
    /// Its elements for each step of the reduction.
    pub(super) width: usize,
    /// Whether what a later step reads is brought into L1.
    pub(super) next_steps: bool,
    /// The axes of the rows, outermost first, if the next panel is brought into L2 while they pass
    /// over this one.
    pub(super) next_panel: Option<Vec<Symbol>>,
}

/// An array that tiles pass through from end to end. Each brings the next one's rows into L2.
pub(super) struct Stream {
    pub(super) array: Array,
    /// The elements from row to row.
    pub(super) stride: usize,
}

/// Where in a product the prefetches are written.
pub(super) struct Site<'a> {
    /// The axes of the reduction.
    pub(super) steps: &'a [Symbol],
    /// The rows of the tile.
    pub(super) height: usize,
    /// Gives an offset at the tile's first element, in this step.
    pub(super) resolve: &'a mut dyn FnMut(&mut Code, &Dim) -> Dim,
}

impl Panel {
    /// Writes the share of one step.
    pub(super) fn write(&self, code: &mut Code, site: &mut Site) {
        let Self { array, width, .. } = self;
        if self.next_steps {
            let ahead = (site.resolve)(code, &array.element.offset) + STEPS_AHEAD * width;
            array.fetch(code, (&ahead, &width.into()), array.lines(*width), Cache::First);
        }
        if let Some(rows) = &self.next_panel {
            let start = array.offset_at(site.steps, |_| Dim::ZERO);
            let ((row, all_rows), (step, all_steps)) = (flattened(rows), flattened(site.steps));
            let (size, share) =
                (all_steps * *width, Dim::from(width * site.height).div_ceil(&all_rows));
            let ahead = start + &size + row * size.div_ceil(&all_rows) + step * &share;
            // With few rows, which a symbol may stand for, each step has several lines to fetch.
            let most =
                if share.as_constant().is_some() { Target::typical(&share) } else { width / 2 };
            let ahead = (site.resolve)(code, &ahead);
            array.fetch(code, (&ahead, &share), array.lines(most), Cache::Second);
        }
    }
}

impl Stream {
    /// Writes the share of this step and the next ones, `count` in all.
    pub(super) fn write(&self, code: &mut Code, site: &mut Site, count: usize) {
        let (step, all_steps) = flattened(site.steps);
        let Some(all_steps @ 1..) = all_steps.as_size() else { return };
        let (array, span) = (&self.array, site.height * self.stride);
        let share = span.div_ceil(all_steps);
        let ahead = array.offset_at(site.steps, |axis| extent(axis) - 1) + span + step * share;
        let (ahead, lines) =
            ((site.resolve)(code, &ahead), array.lines(share * count).min(MOST_LINES));
        array.fetch(code, (&ahead, &(share * count).into()), lines, Cache::Second);
    }
}

impl Array {
    /// The offset with each of `axes` at its `position`.
    fn offset_at(&self, axes: &[Symbol], position: impl Fn(&Symbol) -> Dim) -> Dim {
        self.element.offset.substitute(&|axis| axes.contains(axis).then(|| position(axis)))
    }

    fn lines(&self, elements: usize) -> usize {
        (elements * self.bytes).div_ceil(CACHE_LINE)
    }

    /// Asks for this many `lines`, spread over `count` elements from `start`.
    fn fetch(&self, code: &mut Code, (start, count): (&Dim, &Dim), lines: usize, cache: Cache) {
        for line in 0..lines {
            let offset = start + count * line / lines;
            let address = code.address(self.element.buffer, &offset, self.bytes as i64);
            code.b.prefetch(address, cache);
        }
    }
}

/// One position that runs through all `axes`, and their size together.
fn flattened(axes: &[Symbol]) -> (Dim, Dim) {
    axes.iter().fold((Dim::ZERO, Dim::ONE), |(position, size), axis| {
        (position * extent(axis) + axis, size * extent(axis))
    })
}
