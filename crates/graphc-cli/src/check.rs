//! `graphc check`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use graphc::file::{Role, read_arrays};
use graphc::{NDArray, Number, ScalarType};

use crate::arguments::Check;
use crate::progress;
use crate::session::{Session, WithoutInputs, open_model};

pub fn check(arguments: &Check, out: &mut dyn Write) -> Result<()> {
    let session = Session::open(&arguments.call, WithoutInputs::MakeUp)?;
    let mut context = session.context()?;
    // The interpreter must draw the same random numbers, so some seed is needed.
    let seed = arguments.call.source.seed.unwrap_or_default();
    if arguments.expected.is_none() {
        context.set_seed(seed);
    }
    let outputs = progress::during("running", || context.run(session.inputs()));
    let outputs = session.arrays.blame(outputs)?;
    let results = session.results(outputs, &context)?;
    let expected = match &arguments.expected {
        Some(path) => {
            let names: Vec<_> = results.iter().map(|(name, _)| name).collect();
            read_arrays(path, Role::Output, &names)?
        }
        None => {
            session.restart(&mut context)?;
            interpret(arguments, &session, &context, seed)?
        }
    };
    ensure!(!expected.is_empty(), "there is no array to compare with");

    let (mut wrong, mut report) = (Vec::new(), String::new());
    for (name, wanted) in &expected {
        let found = results.iter().find(|(own, _)| own == name);
        let (_, found) =
            found.with_context(|| format!("`{name}` is expected, and is no output"))?;
        let tolerance = arguments.tolerance.unwrap_or(default_tolerance(wanted.scalar_type()));
        match compare(found, wanted, tolerance)? {
            Ok(error) => report += &format!("{name}: right, largest error {error:.1e}\n"),
            Err(fault) => wrong.push(format!("`{name}` {fault}")),
        }
    }
    // A closed pipe must not hide the verdict.
    let written = out.write_all(report.as_bytes());
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(written?)
}

/// The interpreter's results, from the states that `context` holds.
fn interpret(
    arguments: &Check,
    session: &Session,
    context: &graphc::Context,
    seed: u64,
) -> Result<Vec<(String, NDArray)>> {
    let (model, options) = open_model(&arguments.call.source)?;
    let function = session.function.descriptor();
    let mut given: Vec<_> = session.inputs().collect();
    for name in function.state_names() {
        given.push((name, context.state(name)?));
    }
    let options =
        given.iter().fold(options.seed(seed), |options, (name, x)| options.shape(name, x.shape()));
    let interpret = || model.interpret(function.name(), &options, &given);
    Ok(progress::during("interpreting", interpret)?.into_iter().collect())
}

fn default_tolerance(scalar_type: ScalarType) -> f64 {
    match scalar_type.bits() {
        64 => 1e-10,
        32 => 1e-4,
        _ => 2e-2,
    }
}

/// The largest error as a share of the largest finite magnitude, or what is wrong. Integers, NaN
/// and infinities must match exactly.
fn compare(found: &NDArray, wanted: &NDArray, tolerance: f64) -> Result<Result<f64, String>> {
    let kind = |array: &NDArray| format!("{}{}", array.scalar_type(), array.shape());
    if kind(found) != kind(wanted) {
        return Ok(Err(format!("should be {}, but is {}", kind(wanted), kind(found))));
    }
    let (ty, bytes) = (wanted.scalar_type(), [found.to_bytes()?, wanted.to_bytes()?]);
    let pair = |index| bytes.each_ref().map(|bytes| ty.decode(ty.read_bits(bytes, index)));
    let magnitudes = (0..wanted.count()).map(|index| pair(index)[1].to_f64().abs());
    let scale = magnitudes.filter(|x| x.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
    let error = |index| match pair(index) {
        [Number::Float(a), Number::Float(b)] if a.is_finite() && b.is_finite() => {
            (a - b).abs() / scale
        }
        [Number::Float(a), Number::Float(b)] if a.is_nan() && b.is_nan() => 0.0,
        [a, b] if a == b => 0.0,
        _ => f64::INFINITY,
    };
    let errors = (0..wanted.count()).map(|index| (index, error(index)));
    Ok(match errors.max_by(|a, b| a.1.total_cmp(&b.1)) {
        None => Ok(0.0),
        Some((_, error)) if error <= tolerance => Ok(error),
        Some((index, error)) => {
            let [found, wanted] = pair(index).map(|number| match number {
                Number::Int(number) => number.to_string(),
                Number::Float(number) => number.to_string(),
            });
            Err(format!(
                "should be {wanted} at element {index}, but is {found} \
                 (error {error:.1e}, allowed {tolerance:.1e})"
            ))
        }
    })
}
