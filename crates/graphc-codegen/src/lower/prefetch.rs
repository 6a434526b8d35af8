//! Asks for a product's arrays before its tiles need them, a share in each step of the sum.

use graphc_schedule::flat::Element;
use graphc_schedule::fused::{extent, flattened};
use graphc_schedule::tree::{LEAD_BYTES, PacedStream, Panel, Stream};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Symbol};

use super::indices::Code;
use crate::kernel::Cache;

pub(super) const CACHE_LINE: usize = 64;

/// How many steps of the reduction cover the latency of L2 several times over.
const STEPS_AHEAD: usize = 8;

/// More lines of one stream in a turn of the loop would only wait for each other.
const MOST_LINES: usize = 8;

/// The same for a stream that is asked for whole. It only bounds the code: a tile loads fewer.
const MOST_PACED_LINES: usize = 64;

/// The least that a symbolic number of rows is taken for. One row has a version of its own.
const FEWEST_ROWS: i64 = 2;

/// Where in a product the prefetches are written.
pub(super) struct Site<'a> {
    /// The axes of the reduction.
    pub(super) steps: &'a [Symbol],
    /// The rows of the tile.
    pub(super) height: usize,
    /// Gives an offset at the tile's first element, in this step.
    pub(super) resolve: &'a mut dyn FnMut(&mut Code, &Dim) -> Dim,
}

impl Site<'_> {
    /// Writes one step's share of a packed operand.
    pub(super) fn panel(&mut self, code: &mut Code, panel: &Panel) {
        let (Panel { element, width, .. }, array) = (panel, (&panel.element, panel.element_bytes));
        if panel.is_read_once {
            let ahead = (self.resolve)(code, &element.offset) + LEAD_BYTES / panel.element_bytes;
            return fetch(code, array, (&ahead, &width.into()), *width, Cache::First);
        }
        if panel.next_steps {
            let ahead = (self.resolve)(code, &element.offset) + STEPS_AHEAD * width;
            fetch(code, array, (&ahead, &width.into()), *width, Cache::First);
        }
        if let Some((row, all_rows)) = &panel.next_panel {
            let start = self.offset_at(element, |_| Dim::ZERO);
            let moving = self.steps.iter().filter(|axis| element.offset.mentions(axis));
            let (step, all_steps) = flattened(&moving.cloned().collect::<Vec<_>>());
            let (size, share) =
                (all_steps * *width, Dim::from(width * self.height).div_ceil(all_rows));
            let ahead = start + &size + row * size.div_ceil(all_rows) + step * &share;
            // With few rows, which a symbol may stand for, each step has several lines to fetch.
            let most = if share.as_constant().is_some() { typical(&share) } else { width / 2 };
            let ahead = (self.resolve)(code, &ahead);
            fetch(code, array, (&ahead, &share), most, Cache::Second);
        }
    }

    /// Writes the share of the next tile's rows for this step and the next ones, `count` in all.
    pub(super) fn next_rows(&mut self, code: &mut Code, stream: &Stream, count: usize) {
        let start =
            self.offset_at(&stream.element, |axis| extent(axis) - 1) + self.height * stream.stride;
        let Some(share) = self.share(stream) else { return };
        let (ahead, run) = (start + flattened(self.steps).0 * share, share * count);
        let most = run.min(MOST_LINES * CACHE_LINE / stream.element_bytes);
        self.fetch_run(code, stream, (&ahead, &run.into()), (most, Cache::Second));
    }

    /// The same for a stream that the tile waits for.
    pub(super) fn paced(&mut self, code: &mut Code, paced: &PacedStream, count: usize) {
        let PacedStream { stream, lead, turn, turns } = paced;
        // A tile of several rows reads the last of them from its first step on.
        let own_rows = if self.height > 1 { self.height * stream.stride } else { 0 };
        let start = self.offset_at(&stream.element, |_| Dim::ZERO) + own_rows + *lead;
        let Some(whole) = self.share(stream) else { return };
        let (share, (step, all_steps)) = (Dim::from(whole).div_ceil(turns), flattened(self.steps));
        let ahead = start + (turn * all_steps + step) * &share;
        let fewest_turns = turns.evaluate(&|_| Some(FEWEST_ROWS)).map_or(1, |turns| turns.max(1));
        let most = (whole.div_ceil(fewest_turns as usize) * count)
            .min(MOST_PACED_LINES * CACHE_LINE / stream.element_bytes);
        self.fetch_run(code, stream, (&ahead, &(share * count)), (most, Cache::First));
    }

    /// The elements of the tile's rows that each step asks for.
    fn share(&self, stream: &Stream) -> Option<usize> {
        let steps = flattened(self.steps).1.as_size().filter(|&steps| steps > 0)?;
        Some((self.height * stream.stride).div_ceil(steps))
    }

    /// Asks for `count` elements from `start`, in as many lines as the `most` of them fill.
    fn fetch_run(
        &mut self,
        code: &mut Code,
        stream: &Stream,
        (start, count): (&Dim, &Dim),
        (most, cache): (usize, Cache),
    ) {
        let start = (self.resolve)(code, start);
        fetch(code, (&stream.element, stream.element_bytes), (&start, count), most, cache);
    }

    /// The element's offset with each axis of the reduction at its `position`.
    fn offset_at(&self, element: &Element, position: impl Fn(&Symbol) -> Dim) -> Dim {
        element.offset.substitute(&|axis| self.steps.contains(axis).then(|| position(axis)))
    }
}

/// Asks for as many lines as `elements` fill, spread over `count` elements from `start`.
fn fetch(
    code: &mut Code,
    (array, element_bytes): (&Element, usize),
    (start, count): (&Dim, &Dim),
    elements: usize,
    cache: Cache,
) {
    let lines = (elements * element_bytes).div_ceil(CACHE_LINE);
    for line in 0..lines {
        let offset = start + count * line / lines;
        let address = code.address(array.buffer, &offset, element_bytes as i64);
        code.b.prefetch(address, cache);
    }
}
