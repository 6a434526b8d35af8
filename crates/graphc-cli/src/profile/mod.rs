//! `graphc profile`: each kernel's time and speed, as a table, as JSON or as a page.

mod page;
mod plots;
mod totals;

use std::io::{self, Write};

use anyhow::Result;
use graphc::{CompileOptions, KernelTime, Peaks};
use graphc_tensor::file::write_atomically;
use serde_json::json;

use crate::arguments::Profile;
use crate::inspect::{abridged, printable};
use crate::progress;
use crate::session::{Session, WithoutInputs};
use crate::timing::Repeater;

/// The most lines of each kind of total that open the table.
const MOST_TOTALS: usize = 10;

struct Report {
    runs: usize,
    threads: usize,
    peaks: Peaks,
    /// The time of all kernels in one run.
    total_us: f64,
    /// In the order in which they run.
    rows: Vec<Row>,
}

/// One kernel, with its means for one run.
struct Row {
    position: usize,
    kernel: KernelTime,
    calls: f64,
    operations: f64,
    bytes: f64,
    micros: f64,
}

pub fn profile(arguments: &Profile, out: &mut dyn Write) -> Result<()> {
    let report = Report::measure(arguments)?;
    if let Some(path) = &arguments.html {
        let model = &arguments.timing.call.source.model;
        let title = model.file_name().unwrap_or_default().to_string_lossy();
        write_atomically(path, |file| Ok(page::write(file, &title, &report)?))?;
    }
    match arguments.timing.json {
        true => Ok(writeln!(out, "{}", report.json())?),
        false => Ok(report.write_table(out)?),
    }
}

impl Report {
    fn measure(Profile { timing, .. }: &Profile) -> Result<Self> {
        let session = Session::open(&timing.call, WithoutInputs::MakeUp)?;
        let mut repeater = session.arrays.blame(Repeater::after_first_run(&session))?;
        repeater.context.take_profile();
        let (runs, _) = progress::during("timing", || repeater.repeat(timing.seconds))?;
        let kernels = repeater.context.take_profile().into_iter().enumerate();
        let mean = |sum: f64| sum / runs as f64;
        let rows = kernels.map(|(position, kernel)| Row {
            position,
            calls: mean(kernel.calls as f64),
            operations: mean(kernel.operations as f64),
            bytes: mean(kernel.bytes as f64),
            micros: mean(kernel.time.as_secs_f64() * 1e6),
            kernel,
        });
        let rows: Vec<_> = rows.collect();
        Ok(Self {
            runs,
            threads: session.program.threads(),
            peaks: Peaks::measure(&timing.call.source.options(&CompileOptions::default()))?,
            total_us: rows.iter().fold(0.0, |total, row| total + row.micros),
            rows,
        })
    }

    fn slowest_first(&self) -> Vec<&Row> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by(|a, b| b.micros.total_cmp(&a.micros));
        rows
    }

    /// The row's time, arithmetic speed and data speed, as percentages of the run and the peaks.
    fn percentages(&self, row: &Row) -> [f64; 3] {
        let Peaks { gflops, gbps, .. } = self.peaks;
        [ratio(row.micros, self.total_us), row.gflops() / gflops, row.gbps() / gbps]
            .map(|share| 100.0 * share)
    }

    fn summary(&self) -> String {
        let Self { total_us, runs, threads, peaks: Peaks { gflops, gbps, .. }, .. } = self;
        format!(
            "{total_us:.2} us in all, over {runs} runs; threads: {threads}; \
             peaks: {gflops:.1} GFLOP/s, {gbps:.1} GB/s"
        )
    }

    fn json(&self) -> serde_json::Value {
        let kernels = self.slowest_first().into_iter().map(|row| {
            let KernelTime { label, sources, feeders, .. } = &row.kernel;
            json!({
                "position": row.position, "label": label, "sources": sources, "feeders": feeders,
                "operator": row.operator(), "layer": row.layer(),
                "calls": row.calls, "mean_us": row.micros, "operations": row.operations,
                "bytes": row.bytes, "gflops": row.gflops(), "gbps": row.gbps(),
            })
        });
        json!({
            "runs": self.runs, "threads": self.threads, "total_us": self.total_us,
            "peak_gflops": self.peaks.gflops, "peak_gbps": self.peaks.gbps,
            "kernels": kernels.collect::<Vec<_>>(),
        })
    }

    fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        for (title, totals) in self.totals().iter().filter(|(_, totals)| !totals.is_empty()) {
            writeln!(out, "us per run  share  kernels  {title}")?;
            for totals::Total { name, kernels, micros, percent } in totals.iter().take(MOST_TOTALS)
            {
                writeln!(out, "{micros:10.2} {percent:5.1}% {kernels:8}  {}", printable(name))?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{:.1}% of the time only moves data\n", self.moving_percent())?;
        let head = "us per run  share  calls  GFLOP/s  peak    GB/s  peak     #  ";
        writeln!(out, "{head}kernel")?;
        for row in self.slowest_first() {
            let Row { micros, calls, position, kernel, .. } = row;
            let [share, of_gflops, of_gbps] = self.percentages(row);
            write!(out, "{micros:10.2} {share:5.1}% {calls:6.0} ")?;
            write!(
                out,
                "{:8.1} {of_gflops:4.0}% {:7.1} {of_gbps:4.0}% ",
                row.gflops(),
                row.gbps()
            )?;
            writeln!(out, "{position:5}  {}", printable(&kernel.label))?;
            if kernel.sources.len() > 1 {
                writeln!(out, "{:1$}  from {2}", "", head.len(), abridged(&kernel.sources))?;
            }
        }
        writeln!(out, "{}", self.summary())
    }
}

impl Row {
    fn gflops(&self) -> f64 {
        ratio(self.operations, self.micros) / 1e3
    }

    fn gbps(&self) -> f64 {
        ratio(self.bytes, self.micros) / 1e3
    }
}

/// 0 where there is nothing to divide by, as for a kernel that never ran.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
