//! Non-maximum suppression of boxes.

use crate::Operand;
use crate::operand::write_integers;

/// The least and the greatest coordinate along each of two axes.
#[derive(Clone, Copy)]
struct Rectangle([(f32, f32); 2]);

impl Rectangle {
    fn read(corners: &Operand, index: usize) -> Self {
        Self([0, 1].map(|axis| {
            let (a, b) = (corners.single(4 * index + axis), corners.single(4 * index + axis + 2));
            (a.min(b), a.max(b))
        }))
    }

    fn area(self) -> f32 {
        self.0.iter().map(|(low, high)| (high - low).max(0.0)).product()
    }

    /// Whether the two are sure to share nothing. Most pairs do, and so need no division.
    fn is_apart_from(self, other: Self) -> bool {
        let ([(a, b), (c, d)], [(e, f), (g, h)]) = (self.0, other.0);
        (b < e) | (f < a) | (d < g) | (h < c)
    }

    /// The intersection over the union, which is NaN for two empty boxes.
    fn overlap(self, other: Self) -> f32 {
        let shared = |axis: usize| {
            let ((a, b), (c, d)) = (self.0[axis], other.0[axis]);
            (a.max(c), b.min(d))
        };
        let intersection = Self([0, 1].map(shared)).area();
        intersection / (self.area() + other.area() - intersection)
    }
}

pub(crate) fn suppress(operands: &[Operand], most: u32, results: &mut [&mut [u8]]) {
    let (corners, scores) = (&operands[0], &operands[1]);
    let most = operands[2].number(0).to_i64().clamp(0, most.into()) as usize;
    let (most_overlap, least_score) = (operands[3].single(0), operands[4].single(0));
    let (classes, boxes) = (scores.shape[1], scores.shape[2]);
    let (mut rows, mut candidates, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for list in 0..scores.count().checked_div(boxes).unwrap_or(0) {
        let (image, class) = (list / classes, list % classes);
        let own = &scores.bytes.as_chunks().0[list * boxes..][..boxes];
        let scored = own.iter().copied().map(f32::from_le_bytes).zip(0..);
        candidates.extend(scored.filter(|&(score, _)| score > least_score));
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        kept.clear();
        for (_, index) in candidates.drain(..) {
            if kept.len() == most {
                break;
            }
            let candidate = Rectangle::read(corners, image * boxes + index);
            let is_hidden_by = |&better: &Rectangle| {
                (most_overlap < 0.0 || !candidate.is_apart_from(better))
                    && candidate.overlap(better) > most_overlap
            };
            if !kept.iter().any(is_hidden_by) {
                kept.push(candidate);
                rows.push([image, class, index]);
            }
        }
    }
    write_integers(results[1], [rows.len()]);
    write_integers(results[0], rows.into_iter().flatten());
}
