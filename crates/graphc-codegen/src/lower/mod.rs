//! From loop nests to the kernel IR.
//!
//! A [`FlatKernel`] is a fused kernel with each access turned into an offset. [`reshape`] merges
//! and splits its axes until those offsets are linear, [`schedule`] picks the vector axis, the
//! register tile and the order of the loops, [`loops`] writes the loops, and [`tile`] their body.

mod dots;
mod indices;
mod loops;
mod nest;
mod prefetch;
mod reshape;
mod schedule;
mod tile;

use graphc_ir::Target;
use graphc_ir::fused::extent;
use graphc_tensor::{Dim, Symbol};

pub(crate) use nest::{Buffer, Element, FlatKernel, FlatLookup, FlatNest, Storage};

use self::indices::{Code, Symbols};
use self::loops::{Level, Stretch, Tiling};
use self::schedule::Schedule;
use crate::kernel::{Builder, Kernel, Machine};

/// A kernel, and what the plan must know to call it.
pub(crate) struct Lowered {
    pub(crate) kernel: Kernel,
    /// The number of items of work.
    pub(crate) items: Dim,
    /// About how long they take together.
    pub(crate) cycles: Dim,
}

pub(crate) fn lower(flat: &FlatKernel, target: Target, has_fma: bool) -> Lowered {
    let machine = Machine::new(target, flat.is_vector, has_fma);
    let target =
        if flat.is_vector { target } else { Target { lanes: 1, ..Target::new(machine.isa) } };
    let (mut builder, mut symbols) = (Builder::new(machine), Symbols::new(flat, machine.lanes));
    let code = &mut Code { b: &mut builder, symbols: &mut symbols };
    let items = match &flat.nests[..] {
        [only] => {
            let nest = prepared(only, code.symbols, target);
            let schedule = Schedule::new(&nest, flat, target);
            let facts = tile::Facts::of(&nest, &schedule);
            let body = &mut |code: &mut Code, at: &[Stretch]| tile::write(code, &facts, at);
            if nest.is_serial {
                code.in_one_item(&schedule.levels, body)
            } else {
                code.in_items(&schedule.levels, body)
            }
        }
        _ => lower_blocks(code, flat, target),
    };
    let cycles = flat.nests.iter().map(|nest| nest.cycles(machine.lanes)).sum();
    Lowered { kernel: builder.finish(), items, cycles }
}

/// Runs each nest in turn on every block of the shared axes.
fn lower_blocks(code: &mut Code, flat: &FlatKernel, target: Target) -> Dim {
    let shared = &flat.nests[0].axes[..flat.shared];
    let level = |(position, axis): (usize, &Symbol)| {
        let step = if position + 1 == shared.len() { flat.block } else { 1 };
        Level { axis: axis.clone(), step, tiling: Tiling::Blocks }
    };
    let levels: Vec<_> = shared.iter().enumerate().map(level).collect();
    code.in_items(&levels, &mut |code, block| {
        for whole in &flat.nests {
            let part = within(whole, block, code.symbols);
            let nest = prepared(&part, code.symbols, target);
            let schedule = Schedule::new(&nest, flat, target);
            let facts = tile::Facts::of(&nest, &schedule);
            code.in_order(|code| {
                code.in_loops(&schedule.levels, &mut |code, at| tile::write(code, &facts, at));
            });
        }
    })
}

fn prepared(nest: &FlatNest, symbols: &mut Symbols, target: Target) -> FlatNest {
    let nest = reshape::straightened(nest, symbols);
    dots::in_words(&nest, target).unwrap_or(nest)
}

/// The part of `nest` that lies in a block of its leading axes.
fn within(nest: &FlatNest, block: &[Stretch], symbols: &mut Symbols) -> FlatNest {
    let inner: Vec<_> = block.iter().map(|stretch| symbols.fresh(&stretch.count)).collect();
    let mut part = nest.substituted(&|symbol| {
        let position = block.iter().position(|stretch| stretch.axis == *symbol)?;
        Some(&block[position].start + &inner[position])
    });
    part.axes.splice(..block.len(), inner.into_iter().filter(|axis| *extent(axis) != 1));
    part
}
