//! The time to build, compile and first run graphs of 10,000 and of 100,000 nodes, on a small stack.
//! It fails if the larger takes more than twenty times as long.
//!
//! `cargo bench --bench compile_time [-- KIND]`

use std::thread;
use std::time::Instant;

use graphc::builder::MapFn;
use graphc::{
    Builder, CompileOptions, Model, NDArray, NDArrayDescriptor, Result, ScalarType, Value,
};

const SIZES: [usize; 2] = [10_000, 100_000];

/// Linear time gives 10, or somewhat more once the graph leaves the cache. Quadratic time gives 100.
const LARGEST_RATIO: f64 = 20.0;

/// What Rust gives a new thread, and a quarter of a main thread's.
const STACK_BYTES: usize = 2 << 20;

const SHAPE: [usize; 2] = [4, 16];

/// Adds about this many nodes. If all inputs are ones, so are all outputs.
type Kind = fn(&mut Builder, usize) -> Result<()>;

const KINDS: [(&str, Kind); 3] = [("maps", maps), ("rows", rows), ("arguments", arguments)];

fn main() -> Result<()> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (name, kind) in KINDS {
        if wanted.as_ref().is_some_and(|wanted| wanted != name) {
            continue;
        }
        let (small, large) = (on_small_stack(kind, SIZES[0])?, on_small_stack(kind, SIZES[1])?);
        println!("{name:10} {small:7.3} s, then {large:7.3} s: {:.1} times as long", large / small);
        assert!(large / small <= LARGEST_RATIO, "the limit is {LARGEST_RATIO} times");
    }
    Ok(())
}

/// One chain of maps, which fusion must cut into kernels.
fn maps(b: &mut Builder, nodes: usize) -> Result<()> {
    let x = input(b, "x")?;
    let mut y = x;
    for step in 0..nodes / 4 {
        let product = b.mul(y, x)?;
        let root = b.sqrt(product)?;
        y = b.map_with(MapFn::Min, root, (step + 2) as f64)?;
    }
    Ok(b.output("y", y)?)
}

/// One chain of reductions and their broadcasts, which gives many steps and arrays.
fn rows(b: &mut Builder, nodes: usize) -> Result<()> {
    let mut y = input(b, "x")?;
    while b.graph().node_count() < nodes {
        let shares = b.softmax(y, 1)?;
        y = b.map_with(MapFn::Mul, shares, SHAPE[1] as f64)?;
    }
    Ok(b.output("y", y)?)
}

/// As many inputs and outputs as maps.
fn arguments(b: &mut Builder, nodes: usize) -> Result<()> {
    for number in 0..nodes / 2 {
        let x = input(b, &format!("x{number}"))?;
        let y = b.sqrt(x)?;
        b.output(&format!("y{number}"), y)?;
    }
    Ok(())
}

fn input(b: &mut Builder, name: &str) -> Result<Value> {
    Ok(b.input(name, NDArrayDescriptor::new(ScalarType::F32, SHAPE))?)
}

fn on_small_stack(kind: Kind, nodes: usize) -> Result<f64> {
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || seconds(kind, nodes));
    thread.expect("a thread starts").join().expect("it does not panic")
}

fn seconds(kind: Kind, nodes: usize) -> Result<f64> {
    let (started, mut b) = (Instant::now(), Builder::new());
    kind(&mut b, nodes)?;
    let program =
        Model::from_builders([("main", b)])?.compile(&CompileOptions::default().threads(1))?;
    let (main, ones) = (program.function("main")?, NDArray::full(1.0_f32, SHAPE)?);
    let outputs = main.run(main.descriptor().input_names().map(|name| (name, ones.view())))?;
    let seconds = started.elapsed().as_secs_f64();
    for (name, output) in outputs {
        assert!(output.to_vec::<f32>()?.iter().all(|&y| (y - 1.0).abs() < 1e-5), "{name} is wrong");
    }
    Ok(seconds)
}
