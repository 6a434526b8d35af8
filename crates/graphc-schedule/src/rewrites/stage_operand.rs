//! Fills the band of an operand that a nest is about to read, in the scratch.
//!
//! Each nest that writes a part of the operand is cut down to where that part meets the band. So the
//! bounds of its loops depend on the band's number.

use graphc_tensor::Dim;

use super::row_blocks::{Block, in_blocks, stage};
use crate::flat::{FlatKernel, FlatNest, IndexPool, Staging};
use crate::fused::{StagedAxis, extent};
use crate::tree::{Definition, Node, Tree};

/// Some adjacent positions on an axis of the operand: from the first up to the second.
type Range = (Dim, Dim);

pub(super) fn apply(tree: &mut Tree, kernel: &FlatKernel) {
    let Some(Staging { axes, buffer, strides }) = &kernel.staging else { return };
    let (reader, writers) = kernel.nests.split_last().expect("a kernel has a nest");
    let sizes: Vec<_> = axes.iter().map(|staged| (&staged.axis, staged.block)).collect();
    tree.body = in_blocks(&mut tree.indices, &sizes, &mut |indices, blocks| {
        let range = |(staged, block): (&StagedAxis, &Block)| {
            let start = &block.start * staged.stride;
            (start.clone(), start + staged.span(&block.count))
        };
        let band: Vec<Range> = axes.iter().zip(blocks).map(range).collect();
        let origin: Dim = band.iter().zip(strides).map(|((start, _), stride)| start * stride).sum();
        let mut nodes = Vec::new();
        for (position, writer) in writers.iter().enumerate() {
            let positions = axes.iter().map(|staged| &staged.positions[position]);
            let writer = writer.shifted(*buffer, &origin);
            nodes.extend(within(
                indices,
                &writer,
                &positions.zip(&band).collect::<Vec<_>>(),
                Vec::new(),
            ));
        }
        nodes.push(stage(&reader.shifted(*buffer, &origin), blocks, indices));
        nodes
    });
}

/// The part of `writer` that lies in `blocks`, and whose `positions` lie in their ranges.
fn within(
    indices: &mut IndexPool,
    writer: &FlatNest,
    positions: &[(&Dim, &Range)],
    mut blocks: Vec<Block>,
) -> Vec<Node> {
    let Some((&(position, (start, end)), others)) = positions.split_first() else {
        return vec![stage(writer, &blocks, indices)];
    };
    let axis = writer.axes.iter().find(|axis| position.mentions(axis));
    let (corner, size) =
        axis.map_or((position.clone(), Dim::ONE), |x| (position - x, extent(x).clone()));
    let (from, to) = ((start - &corner).greater(0), (end - &corner).lesser(&size));
    let mut nodes = Vec::new();
    if let Some(axis) = axis {
        // Names keep the offsets linear, and say that the part is not empty.
        let mut named = |value: Dim| {
            if value.as_constant().is_some() || value.as_symbol().is_some() {
                return value;
            }
            let name = indices.fresh(&size);
            nodes.push(Node::Let(name.clone(), Definition::Formula(value)));
            name.into()
        };
        let (start, count) = (named(from.clone()), named(&to - &from - 1) + 1);
        blocks.push(Block { axis: axis.clone(), start, count });
    }
    nodes.extend(within(indices, writer, others, blocks));
    Node::choice((from, to), nodes, Vec::new())
}
