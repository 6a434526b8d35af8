//! Makes a failing case small, and writes it where `graphc check` can run it.

use std::path::Path;

use graphc::file::{Role, write_arrays};
use graphc_text::text::Printed;

use super::case::Case;
use super::process::isolated;
use super::run::view;

/// Takes any one step to a smaller case that still fails, until there is none.
pub fn shrink(mut case: Case, mut failure: String) -> (Case, String) {
    let fails = |case: Case| {
        let expected = case.expected().ok()?;
        let failure = isolated(|| case.check(&expected)).err()?;
        Some((case, failure))
    };
    loop {
        let Some(smaller) = smaller_cases(&case).find_map(fails) else { return (case, failure) };
        (case, failure) = smaller;
    }
}

fn smaller_cases(case: &Case) -> impl Iterator<Item = Case> {
    let live = case.live_nodes();
    let values = case.tolerances.iter().map(|&(value, _)| value);
    let values: Vec<_> = values.filter(|value| live[value.node().index()]).collect();

    let one_isa = case.isas.iter().filter(|_| case.isas.len() > 1);
    let mut simpler: Vec<_> =
        one_isa.map(|&isa| Case { isas: vec![isa], ..case.clone() }).collect();
    simpler.extend(case.layouts.map(|_| Case { layouts: None, ..case.clone() }));
    simpler.extend(case.strides.map(|_| Case { strides: None, ..case.clone() }));
    simpler.extend(case.bad_index.map(|_| Case { bad_index: None, ..case.clone() }));
    simpler.extend((case.pinned != 0).then(|| Case { pinned: 0, ..case.clone() }));
    simpler.extend(case.states.first().map(|_| Case { states: Vec::new(), ..case.clone() }));

    let ending_at = |value| Case { outputs: vec![value], ..case.clone() };
    let earlier = values.iter().filter(|&&value| case.outputs.len() > 1 || value < case.outputs[0]);
    simpler.extend(earlier.map(|&value| ending_at(value)));
    for at in (0..case.outputs.len()).filter(|_| case.outputs.len() > 2) {
        let mut fewer = case.clone();
        fewer.outputs.remove(at);
        simpler.push(fewer);
    }

    let starting_at = move |value| {
        let node = case.graph.producer(value);
        if node.operands.is_empty() || node.results.len() > 1 || case.inputs.contains_key(&value) {
            return None;
        }
        let mut later = case.clone();
        later.inputs.insert(value, ending_at(value).expected().ok()?.remove(0));
        Some(later)
    };
    simpler.into_iter().chain(values.into_iter().rev().filter_map(starting_at))
}

/// Writes `NAME.graph` and a folder `NAME` with its inputs, and returns a report for people.
pub fn write(case: &Case, failure: &str, name: &str) -> String {
    let (builder, inputs) = case.build().unwrap();
    let graph = builder.graph();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = folder.join(name).with_extension("graph");
    std::fs::write(&path, Printed::function("main", graph).to_string()).unwrap();

    let named = graph.inputs().iter().zip(&inputs).map(|(input, x)| (&*input.name, view(x)));
    write_arrays(&folder.join(format!("{name}/")), Role::Input, &named.collect::<Vec<_>>())
        .unwrap();

    let shapes: Vec<_> = inputs.iter().map(|input| input.descriptor().to_string()).collect();
    let mut report = format!("{}: {failure}\non {}\n", path.display(), shapes.join(", "));
    report += &format!("for {:?}\n", case.isas);
    if case.pinned != 0 || case.layouts.is_some() {
        report += &format!("with {:?}\n", case.options(graph, &inputs));
    }
    if case.strides.is_some() {
        report += "with arrays in other strides than the preferred\n";
    }
    if case.bad_index.is_some() {
        report += "with one index put out of range\n";
    }
    report + &Printed::function("main", graph).eliding_constants().to_string()
}
