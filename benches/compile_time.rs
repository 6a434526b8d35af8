//! The time and the peak memory to build, compile and first run graphs of 10,000 and of 100,000
//! nodes, on a small stack. It fails if the larger takes more than fifteen times as much of either.
//! It reads Linux's `/proc`.
//!
//! `cargo bench --bench compile_time [-- KIND]`

use std::error::Error;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use graphc::builder::MapFn;
use graphc::{Builder, CompileOptions, Model, NDArray, NDArrayDescriptor, ScalarType, Value};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SIZES: [usize; 2] = [10_000, 100_000];

/// A graph of this size first brings in the compiler's own pages, which then don't count.
const WARM_UP_SIZE: usize = 100;

/// Linear growth gives 10, or somewhat more once the graph leaves the cache. Quadratic gives 100.
const LARGEST_RATIO: f64 = 15.0;

/// What Rust gives a new thread, and a quarter of a main thread's.
const STACK_BYTES: usize = 2 << 20;

const SHAPE: [usize; 2] = [4, 16];

/// A model of about this many nodes. If all inputs are ones, so are all outputs.
type Kind = fn(usize) -> Result<Model>;

const KINDS: [(&str, Kind); 4] = [
    ("maps", |nodes| built(maps, nodes)),
    ("rows", |nodes| built(rows, nodes)),
    ("arguments", |nodes| built(arguments, nodes)),
    ("text", text),
];

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, kind) in KINDS {
        match &words[..] {
            [wanted, ..] if wanted != name => {}
            [_, nodes] => print_cost(kind, nodes.parse()?)?,
            _ => compare(name)?,
        }
    }
    Ok(())
}

fn compare(name: &str) -> Result<()> {
    let (small, large) = (cost(name, SIZES[0])?, cost(name, SIZES[1])?);
    let [time, memory] = [0, 1].map(|at| large[at] / small[at]);
    print!("{name:10} {:6.2} s, then {:6.2} s: {time:4.1} times; ", small[0], large[0]);
    println!("{:5.1} MB, then {:5.1} MB: {memory:4.1} times", small[1], large[1]);
    assert!(time.max(memory) <= LARGEST_RATIO, "the limit is {LARGEST_RATIO} times");
    Ok(())
}

/// Seconds and megabytes, from a new process, since a peak never falls.
fn cost(name: &str, nodes: usize) -> Result<Vec<f64>> {
    let mut child = Command::new(env::current_exe()?);
    let output = child.args([name, &nodes.to_string()]).stderr(Stdio::inherit()).output()?;
    assert!(output.status.success(), "{name} failed at {nodes} nodes");
    str::from_utf8(&output.stdout)?.split_whitespace().map(|word| Ok(word.parse()?)).collect()
}

fn print_cost(kind: Kind, nodes: usize) -> Result<()> {
    let measure = move || {
        compile_and_run(&kind(WARM_UP_SIZE)?)?;
        let before = (cpu_seconds()?, peak_megabytes()?);
        compile_and_run(&kind(nodes)?)?;
        println!("{} {}", cpu_seconds()? - before.0, peak_megabytes()? - before.1);
        Ok(())
    };
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(measure)?;
    thread.join().expect("it does not panic")
}

fn compile_and_run(model: &Model) -> Result<()> {
    let program = model.compile(&CompileOptions::default().threads(1))?;
    let (main, ones) = (program.function("main")?, NDArray::full(1.0_f32, SHAPE)?);
    let outputs = main.run(main.descriptor().input_names().map(|name| (name, ones.view())))?;
    for (name, output) in outputs {
        assert!(output.to_vec::<f32>()?.iter().all(|&y| (y - 1.0).abs() < 1e-5), "{name} is wrong");
    }
    Ok(())
}

/// This thread's time on a CPU, which other work on the machine leaves as it is.
fn cpu_seconds() -> Result<f64> {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn built(add: fn(&mut Builder, usize) -> Result<()>, nodes: usize) -> Result<Model> {
    let mut b = Builder::new();
    add(&mut b, nodes)?;
    Ok(Model::from_builders([("main", b)])?)
}

/// One chain of maps and views in the text form, with a line for every five nodes.
fn text(nodes: usize) -> Result<Model> {
    let lines = "y = sqrt(transpose(transpose(y)[::-1]) * x)\n".repeat(nodes / 5);
    Ok(Model::parse(&format!("fn main(x: f32{SHAPE:?}) -> (y) {{ y = x\n{lines} }}"))?)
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
