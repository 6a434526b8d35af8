//! Resident memory while 2,000 programs are compiled, run and dropped, which fails if it grows.
//! It reads Linux's `/proc`.
//!
//! `cargo bench --bench compile_memory`

use std::error::Error;

use graphc::{CompileOptions, Model, NDArray};

const PROGRAMS: usize = 2000;

/// The programs after which the allocator's pools count as filled.
const WARM_UP: usize = 200;

/// A leak of one page for each program would be three times this.
const LIMIT_KILOBYTES: usize = 2048;

fn main() -> Result<(), Box<dyn Error>> {
    let x = NDArray::full(1.0_f32, [8, 64])?;
    let mut warm = 0;
    for number in 1..=PROGRAMS {
        let model = Model::parse(&format!(
            "fn main(x: f32[8, 64]) -> (y) {{ y = tanh(x @ full([64, 64], f32({number}))) }}"
        ))?;
        model.compile(&CompileOptions::default())?.function("main")?.run([("x", x.view())])?;
        if number == WARM_UP {
            warm = resident_kilobytes()?;
        }
    }
    let last = resident_kilobytes()?;
    println!("resident: {warm} kB after {WARM_UP} programs, {last} kB after {PROGRAMS}");
    assert!(last < warm + LIMIT_KILOBYTES, "memory grew by more than {LIMIT_KILOBYTES} kB");
    Ok(())
}

fn resident_kilobytes() -> Result<usize, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
