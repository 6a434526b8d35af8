//! From a loop tree to the kernel IR.
//!
//! The tree has settled the order of all work, so nothing here makes a choice. [`loops`] writes its
//! loops and choices, [`tile`] its leaves, and [`indices`] the arithmetic on positions.

mod indices;
mod loops;
mod prefetch;
mod tile;

use graphc_schedule::flat::FlatKernel;
use graphc_schedule::tree::{Node, Tree};

use self::indices::{Code, Symbols};
use crate::kernel::{Builder, Kernel, Machine};

/// The code for `tree`, which is the schedule of `flat`.
pub(crate) fn lower(tree: &Tree, flat: &FlatKernel, machine: Machine) -> Kernel {
    let (mut builder, mut symbols) = (Builder::new(machine), Symbols::new(tree, flat));
    let code = &mut Code { b: &mut builder, symbols: &mut symbols };
    code.walk(&tree.body, &[], &mut |code, node, at| match node {
        Node::Tile(tile) => tile::write(code, tile, at),
        other => unreachable!("a finished tree has no {other:?} outside its tiles"),
    });
    builder.finish()
}
