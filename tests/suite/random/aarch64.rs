//! Cranelift compiles every kernel of the random graphs for AArch64, on any machine.

use std::ops::Range;

use graphc_ir::Result;
use graphc_passes::{ArgumentLayouts, Settings};
use graphc_schedule::{Isa, Target};

use super::{Case, QUICK_SEEDS, functions, generator, seeds};

const TRIPLES: [&str; 2] = ["aarch64-unknown-linux-gnu", "aarch64-apple-darwin"];

const RETURN: [u8; 4] = 0xd65f_03c0_u32.to_le_bytes();

#[test]
fn the_kernels_of_graphs_lower() {
    check_all(seeds(QUICK_SEEDS), generator::generate);
}

#[test]
fn the_kernels_of_every_function_lower() {
    check_all(seeds(functions::one_round()), functions::generate);
}

fn check_all(seeds: Range<u64>, generate: fn(u64) -> Case) {
    let mut count = 0;
    for seed in seeds {
        let triple = TRIPLES[seed as usize % TRIPLES.len()];
        for code in kernels(&generate(seed), triple).unwrap_or_else(|why| panic!("{seed}: {why}")) {
            assert!(code.as_chunks().0.contains(&RETURN), "{seed}: this is no AArch64 function");
            count += 1;
        }
    }
    println!("{count} kernels");
    assert!(count > 0);
}

fn kernels(case: &Case, triple: &str) -> Result<Vec<Vec<u8>>> {
    let target = Target { registers: 32, ..Target::new(Isa::Portable) };
    let layouts =
        ArgumentLayouts { chooses_inputs: true, chooses_outputs: true, ..Default::default() };
    let settings = Settings { layouts, ..Settings::new(target) };
    let graph = graphc_passes::run(case.build()?.0.graph(), .., &settings)?;
    graphc_codegen::cross_compile(&[graphc_schedule::fuse(graph)], target, triple)
}
