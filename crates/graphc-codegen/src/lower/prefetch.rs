//! Asks for a product's arrays before its tiles need them, a share in each step of the sum.

use graphc_schedule::flat::Element;
use graphc_schedule::fused::{extent, flattened};
use graphc_schedule::tree::{Panel, Stream};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Symbol};

use super::indices::Code;
use crate::kernel::Cache;

pub(super) const CACHE_LINE: usize = 64;

/// How far ahead of its use an array is asked for, where tiles wait for nothing else. This covers the
/// latency of memory, and the CPU's own prefetcher stops at the end of a page.
const LEAD_BYTES: usize = 4096;

/// How many steps of the reduction cover the latency of L2 several times over.
const STEPS_AHEAD: usize = 8;

/// More lines of one stream in a turn of the loop would only wait for each other.
const MOST_LINES: usize = 8;

/// The same for a stream that is asked for whole. It only bounds the code: a tile loads fewer.
const MOST_PACED_LINES: usize = 64;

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
            return fetch(code, array, (&ahead, &width.into()), *width, stream_cache(code));
        }
        if panel.next_steps {
            let ahead = (self.resolve)(code, &element.offset) + STEPS_AHEAD * width;
            fetch(code, array, (&ahead, &width.into()), *width, Cache::First);
        }
        if let Some((row, all_rows)) = &panel.next_panel {
            let start = self.offset_at(element, |_| Dim::ZERO);
            let (step, all_steps) = flattened(self.steps);
            let (size, share) =
                (all_steps * *width, Dim::from(width * self.height).div_ceil(all_rows));
            let ahead = start + &size + row * size.div_ceil(all_rows) + step * &share;
            // With few rows, which a symbol may stand for, each step has several lines to fetch.
            let most = if share.as_constant().is_some() { typical(&share) } else { width / 2 };
            let ahead = (self.resolve)(code, &ahead);
            fetch(code, array, (&ahead, &share), most, Cache::Second);
        }
    }

    /// Writes a stream's share for this step and the next ones, `count` in all.
    pub(super) fn stream(&mut self, code: &mut Code, stream: &Stream, count: usize) {
        let (step, all_steps) = flattened(self.steps);
        let Some(all_steps @ 1..) = all_steps.as_size() else { return };
        let (Stream { element, element_bytes, stride, pace }, height) = (stream, self.height);
        let (turn, turns) = pace.as_ref().map_or((Dim::ZERO, 1), |pace| pace.turn.clone());
        let share = (height * stride).div_ceil(all_steps * turns);
        let (start, lines, cache) = match pace {
            Some(_) => {
                let lead =
                    LEAD_BYTES / element_bytes + if height > 1 { height * stride } else { 0 };
                (
                    self.offset_at(element, |_| Dim::ZERO) + lead,
                    MOST_PACED_LINES,
                    stream_cache(code),
                )
            }
            None => (
                self.offset_at(element, |axis| extent(axis) - 1) + height * stride,
                MOST_LINES,
                Cache::Second,
            ),
        };
        let ahead = (self.resolve)(code, &(start + (turn * all_steps + step) * share));
        let most = (share * count).min(lines * CACHE_LINE / element_bytes);
        fetch(code, (element, *element_bytes), (&ahead, &(share * count).into()), most, cache);
    }

    /// The element's offset with each axis of the reduction at its `position`.
    fn offset_at(&self, element: &Element, position: impl Fn(&Symbol) -> Dim) -> Dim {
        element.offset.substitute(&|axis| self.steps.contains(axis).then(|| position(axis)))
    }
}

/// Where an array that tiles wait for is brought.
fn stream_cache(code: &Code) -> Cache {
    if code.b.machine.streams_into_l1 { Cache::First } else { Cache::Second }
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
