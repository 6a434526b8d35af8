//! Every kernel of the random graphs compiles for AArch64 and for AVX-512, on any machine.

use std::ops::Range;

use graphc_ir::Result;
use graphc_passes::{ArgumentLayouts, Settings};
use graphc_schedule::{Isa, Target};

use super::{Case, QUICK_SEEDS, functions, generator, seeds};

const TRIPLES: [&str; 2] = ["aarch64-unknown-linux-gnu", "aarch64-apple-darwin"];

const RETURN: [u8; 4] = 0xd65f_03c0_u32.to_le_bytes();

/// `vzeroupper` and `ret`.
const X86_RETURN: [u8; 4] = [0xc5, 0xf8, 0x77, 0xc3];

#[test]
fn the_kernels_of_graphs_lower() {
    check_all(seeds(QUICK_SEEDS), generator::generate);
}

#[test]
fn the_kernels_of_every_function_lower() {
    check_all(seeds(functions::one_round()), functions::generate);
}

fn check_all(seeds: Range<u64>, generate: fn(u64) -> Case) {
    // A machine that has AVX-512 runs these kernels in the other tests.
    let checks_avx512 = cfg!(target_arch = "x86_64") && !graphc_codegen::supports(Isa::Avx512);
    let mut counts = (0, 0);
    for seed in seeds {
        let case = generate(seed);
        let compile = |target| {
            kernels(&case, target).unwrap_or_else(|why| panic!("{seed}, {target:?}: {why}"))
        };
        let arm =
            Target { triple: Some(TRIPLES[seed as usize % TRIPLES.len()]), ..Target::AARCH64 };
        for code in compile(arm) {
            assert!(code.as_chunks().0.contains(&RETURN), "{seed}: this is no AArch64 function");
            counts.0 += 1;
        }
        if checks_avx512 {
            let kernels = compile(if seed % 2 == 0 { Target::AVX512 } else { Target::AVX512_VNNI });
            counts.1 += kernels.iter().filter(|code| code.ends_with(&X86_RETURN)).count();
        }
    }
    println!("{} kernels for AArch64, and {} for AVX-512", counts.0, counts.1);
    assert!(counts.0 > 0 && (counts.1 > 0) == checks_avx512);
}

fn kernels(case: &Case, target: Target) -> Result<Vec<Vec<u8>>> {
    let layouts =
        ArgumentLayouts { chooses_inputs: true, chooses_outputs: true, ..Default::default() };
    let settings = Settings { layouts, ..Settings::new(target) };
    let graph = graphc_passes::run(case.build()?.0.graph(), .., &settings)?;
    graphc_codegen::kernels(&[graphc_schedule::fuse(graph)], target)
}
