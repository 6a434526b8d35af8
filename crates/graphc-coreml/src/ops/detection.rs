//! Choosing among a detector's boxes.

use graphc_ir::{Builder, Combine, MapFn, Op, Result, Routine, Value};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{Bool, F32, I32, I64};

use crate::import::Node;
use crate::registry::{Operator, many};

pub(super) const OPERATORS: &[Operator] = &[many(
    "non_maximum_suppression",
    "boxes scores iou_threshold score_threshold max_boxes per_class_suppression",
    non_maximum_suppression,
)];

/// The opset from which the boxes lie along the last axis, and their count is no result.
const BOXES_LAST: u32 = 7;

/// The boxes that survive, their scores and their positions, from the best to the worst. Zeros, and
/// positions of -1, fill the rest. A box's score is that of its best class.
fn non_maximum_suppression(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let is_transposed = n.opset() >= BOXES_LAST;
    let turned = |b: &mut Builder, x| if is_transposed { b.swap_axes(x, 1, 2) } else { Ok(x) };
    let (boxes, scores) = (turned(b, n.get("boxes")?)?, turned(b, n.get("scores")?)?);
    let ([images, count, _], most) = (b.extents(scores)?, n.get::<usize>("max_boxes")?);
    let boxes = b.broadcast(boxes, &[images, count.clone(), 4.into()])?;

    let wide_scores = b.cast(scores, F32)?;
    let best = b.reduce(Combine::Max, wide_scores, &[2])?;
    let (survives, never) =
        (survivors(b, n, boxes, wide_scores, best)?, b.scalar(F32, f64::NEG_INFINITY)?);
    let (ranked, k) = (b.select(survives, best, never)?, count.lesser(most as i64));
    let [_, chosen] = b.top_k(ranked, 1, &k, true)?;
    let is_filled = b.take_along(survives, 1, chosen)?;

    let filled = |b: &mut Builder, x: Value, fill: i32| {
        let fill = b.scalar_like(x, fill)?;
        let x = b.select(is_filled, x, fill)?;
        b.pad_axis(x, 1, (Dim::ZERO, Dim::from(most) - &k), fill)
    };
    let mut results = Vec::new();
    for x in [boxes, scores] {
        let shape = [b.extent(x, 0)?, k.clone(), b.extent(x, 2)?];
        let rows = b.broadcast(chosen, &shape).and_then(|chosen| b.take_along(x, 1, chosen))?;
        let rows = filled(b, rows, 0)?;
        results.push(turned(b, rows)?);
    }
    let positions = b.cast(chosen, I32).and_then(|chosen| filled(b, chosen, -1))?;
    results.push(b.squeeze(positions, &[2])?);
    if !is_transposed {
        let ones = b.cast(is_filled, I32)?;
        let counts = b.reduce(Combine::Sum, ones, &[1])?;
        results.push(b.squeeze(counts, &[1, 2])?);
    }
    Ok(results)
}

/// Whether each box is above the threshold and no better one overlaps it. This and `best` are
/// `[images, boxes, 1]`.
fn survivors(b: &mut Builder, n: &Node, boxes: Value, scores: Value, best: Value) -> Result<Value> {
    let [centres, sizes] = b.cast(boxes, F32).and_then(|boxes| b.chunks(boxes, 2))?;
    let halves = b.scale(sizes, 0.5)?;
    let corners = [b.sub(centres, halves)?, b.add(centres, halves)?];
    let corners = b.concat(&corners, 2)?;

    let mut contests = best;
    if n.or("per_class_suppression", false)? {
        // A box competes only in its best class.
        let own = b.arg_extreme(Combine::Max, scores, 2, false)?;
        let classes = b.positions(b.scalar_type(own), &b.shape(scores), 2)?;
        let (is_own, never) = (b.eq(own, classes)?, b.scalar(F32, f64::NEG_INFINITY)?);
        contests = b.select(is_own, best, never)?;
    }
    let most = n.get::<usize>("max_boxes")? as u32;
    let operands = [
        corners,
        b.swap_axes(contests, 1, 2)?,
        b.scalar(I64, most)?,
        b.scalar(F32, n.get::<f64>("iou_threshold")?)?,
        b.scalar(F32, n.or("score_threshold", f64::NEG_INFINITY)?)?,
    ];
    let found = b.add_node(Op::Call(Routine::SuppressOverlaps { most }), &operands)?;
    let kept = b.found_part(found[0], found[1])?;
    let places = [b.pick(kept, 1, 0)?, b.pick(kept, 1, 2)?];

    // As in Core ML, an image's best box is chosen even if it is under the threshold.
    let winner = b.arg_extreme(Combine::Max, best, 1, false)?;
    let all = b.positions(b.scalar_type(winner), &b.shape(best), 1)?;
    let is_winner = b.map(MapFn::Eq, &[winner, all])?;
    let yes = b.filled(Bool, &[b.extent(kept, 0)?, Dim::ONE], true)?;
    b.scatter(is_winner, 0, &places, yes, None)
}
