//! The random graphs as objects: linked and run on one machine, and compiled for all others.

use std::ops::Range;

use graphc::builder::Constant;
use graphc::{CompileOptions, Error, Isa, Model, Object};
use graphc_ir::{Graph, Op, Routine};

use super::{Case, compare, functions, generator, seeds};
use crate::objects::{Call, Machine};

const QUICK_SEEDS: Range<u64> = 0..80;

/// The objects in one program.
const BATCH: usize = 100;

/// In turn, what an AArch64 object may use.
const ARM_FEATURES: [&[&str]; 3] = [&["dotprod"], &["dotprod", "i8mm"], &[]];

#[test]
fn graphs_agree_with_the_interpreter() {
    check_all(seeds(QUICK_SEEDS), generator::generate);
}

#[test]
fn every_function_agrees_with_the_interpreter() {
    check_all(seeds(functions::one_round()), functions::generate);
}

#[test]
fn graphs_compile_for_every_platform() {
    let platforms: [(_, _, &[_], &[u8]); 7] = [
        ("aarch64-unknown-linux-gnu", Isa::Native, &["i8mm"], b"\x7fELF"),
        ("aarch64-apple-darwin", Isa::Native, &["i8mm"], b"\xcf\xfa\xed\xfe\x0c"),
        ("aarch64-pc-windows-msvc", Isa::Native, &["dotprod"], b"\x64\xaa"),
        ("x86_64-unknown-linux-gnu", Isa::Avx512, &["avx512vnni"], b"\x7fELF"),
        ("x86_64-apple-darwin", Isa::Native, &[], b"\xcf\xfa\xed\xfe\x07"),
        ("x86_64-pc-windows-msvc", Isa::Avx512, &[], b"\x64\x86"),
        ("x86_64-pc-windows-gnu", Isa::Avx2, &["avxvnni"], b"\x64\x86"),
    ];
    let mut count = 0;
    for (seed, (triple, isa, features, magic)) in seeds(QUICK_SEEDS).zip(platforms.iter().cycle()) {
        let options = CompileOptions::default().threads(1).target(triple).isa(*isa);
        let options = features.iter().fold(options, |options, name| options.cpu_feature(name));
        let Some((object, ..)) = compile(&generator::generate(seed), "net", options) else {
            continue;
        };
        assert!(object.bytes().starts_with(magic), "{seed}: this is no object for {triple}");
        count += 1;
    }
    assert!(count > 0);
}

/// The object, its graph and its inputs, unless it is refused as one that needs the library.
fn compile(
    case: &Case,
    prefix: &str,
    options: CompileOptions,
) -> Option<(Object, Graph, Vec<Constant>)> {
    let (builder, inputs) = case.build().unwrap();
    let (graph, options) = (builder.graph().clone(), options.direct_convolutions(case.is_direct));
    match Model::from_builders([("main", builder)]).unwrap().compile_object(prefix, &options) {
        Err(Error::Unsupported(why)) if why.contains("ahead of time") => None,
        object => Some((object.unwrap_or_else(|why| panic!("{prefix}: {why}")), graph, inputs)),
    }
}

fn call(machine: &Machine, seed: u64, case: &Case) -> Option<(Call, Graph)> {
    let options = match machine.is_aarch64() {
        true => ARM_FEATURES[seed as usize % 3]
            .iter()
            .fold(CompileOptions::default(), |x, name| x.cpu_feature(name)),
        false => CompileOptions::default().isa(case.isas[seed as usize % case.isas.len()]),
    };
    let prefix = format!("graph{seed}");
    let (object, graph, inputs) = compile(case, &prefix, machine.options(options))?;
    // The case expects the very bits of the library's transform.
    if graph.nodes().any(|(_, node)| matches!(node.op, Op::Call(Routine::Fourier { .. }))) {
        return None;
    }
    let axes = graph
        .inputs()
        .iter()
        .zip(&inputs)
        .flat_map(|(x, array)| graph.shape(x.value).iter().zip(array.shape().dimensions()));
    let dimensions =
        axes.filter_map(|(dim, &size)| Some((dim.as_symbol()?.name().into(), size))).collect();
    let results = graph
        .outputs()
        .iter()
        .map(|y| (y.name.clone(), (graph.scalar_type(y.value), graph.shape(y.value).len())));
    let inputs = graph.inputs().iter().map(|x| x.name.clone()).zip(inputs).collect();
    Some((Call { prefix, object, dimensions, inputs, results: results.collect() }, graph))
}

fn check_all(seeds: Range<u64>, generate: fn(u64) -> Case) {
    let (machine, mut count, mut failures) = (Machine::chosen(), 0, Vec::new());
    for batch in Vec::from_iter(seeds.clone()).chunks(BATCH) {
        let prepared = batch.iter().filter_map(|&seed| {
            let case = generate(seed);
            call(&machine, seed, &case).map(|(call, graph)| (call, (case, graph)))
        });
        let (calls, cases): (Vec<_>, Vec<_>) = prepared.unzip();
        for ((call, (case, graph)), outcome) in calls.iter().zip(cases).zip(machine.run(&calls)) {
            let mut expected =
                graph.outputs().iter().zip(&case.outputs).zip(case.expected().unwrap());
            let verdict = outcome.and_then(|found| {
                expected.try_for_each(|((output, value), expected)| {
                    let (_, tolerance) = case.tolerances.iter().find(|x| x.0 == *value).unwrap();
                    compare(&found[&output.name], &expected, *tolerance)
                })
            });
            failures.extend(verdict.err().map(|why| format!("{}: {why}", call.prefix)));
            count += 1;
        }
    }
    println!(
        "{} of {count} objects failed, and {} graphs were left out",
        failures.len(),
        seeds.clone().count() - count
    );
    assert!(failures.is_empty() && 2 * count > seeds.count(), "{failures:#?}");
}
