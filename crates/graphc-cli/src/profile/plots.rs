//! The page's pictures, in SVG.

use std::io::{Result, Write};
use std::ops::{Range, RangeInclusive};

use graphc::Peaks;

use super::page::escaped;
use super::{Report, Row, ratio};

/// The width of every picture. All lengths here are in its units.
const WIDTH: f64 = 1100.0;

const PLOT_HEIGHT: f64 = 460.0;
/// The room around the plot for its labels.
const MARGIN: f64 = 60.0;
/// The radius of a kernel that takes no time, and what all the time adds to it.
const RADII: (f64, f64) = (2.5, 26.0);

const ROW_HEIGHT: f64 = 20.0;
/// The room for arcs on the left of the graph, and for bars after them.
const ARCS_WIDTH: f64 = 130.0;
const BARS_WIDTH: f64 = 120.0;

/// Speed against arithmetic intensity, under the roof that the two peaks set.
pub fn roofline(out: &mut dyn Write, report: &Report) -> Result<()> {
    let Peaks { gflops, gbps, .. } = report.peaks;
    let mut rows = report.slowest_first();
    rows.retain(|row| row.gflops() > 0.0 && row.bytes > 0.0);
    let (intensity, ridge) = (|row: &Row| row.operations / row.bytes, gflops / gbps);
    let intensities = rows.iter().map(|row| intensity(row)).chain([ridge / 4.0, ridge * 4.0]);
    let x = Scale::around(intensities, MARGIN..WIDTH - MARGIN / 2.0);
    let speeds = rows.iter().map(|row| row.gflops()).chain([x.least() * gbps, gflops * 1.5]);
    let y = Scale::around(speeds, PLOT_HEIGHT - MARGIN..MARGIN / 2.0);

    writeln!(out, "<svg viewBox='0 0 {WIDTH} {PLOT_HEIGHT}'>")?;
    axes(out, &x, &y)?;
    let (left, foot, right) = (x.span.start, y.at(x.least() * gbps), x.span.end);
    let (corner, top) = (x.at(ridge), y.at(gflops));
    writeln!(out, "<path class='roof' d='M{left} {foot:.1}L{corner:.1} {top:.1}H{right}'/>")?;
    text(out, (corner, top - 8.0), "start", &format!("{gflops:.1} GFLOP/s"))?;
    let slope = (left + 0.8 * (corner - left), foot + 0.8 * (top - foot) - 8.0);
    text(out, slope, "end", &format!("{gbps:.1} GB/s"))?;
    for row in rows {
        let radius = RADII.0 + RADII.1 * ratio(row.micros, report.total_us).sqrt();
        writeln!(
            out,
            "<a href='#kernel{}'><circle class='point' cx='{:.1}' cy='{:.1}' r='{radius:.1}'/>{}</a>",
            row.position,
            x.at(intensity(row)),
            y.at(row.gflops()),
            tooltip(row),
        )?;
    }
    writeln!(out, "</svg>")
}

/// The slowest kernels that only move data, each as a bar of its speed. The full length is the peak.
pub fn copies(out: &mut dyn Write, report: &Report) -> Result<()> {
    const MOST_ROWS: usize = 12;
    let mut rows = report.slowest_first();
    rows.retain(|row| row.only_moves() && row.micros > 0.0);
    rows.truncate(MOST_ROWS);
    writeln!(out, "<svg viewBox='0 0 {WIDTH} {}'>", rows.len().max(1) as f64 * ROW_HEIGHT)?;
    for (line, row) in rows.into_iter().enumerate() {
        let (top, [share, _, of_peak]) = (line as f64 * ROW_HEIGHT + 5.0, report.percentages(row));
        let width = BARS_WIDTH * (of_peak / 100.0).min(1.0);
        writeln!(out, "<a href='#kernel{}'>{}", row.position, tooltip(row))?;
        writeln!(
            out,
            "<rect class='grid' fill='none' y='{top}' width='{BARS_WIDTH}' height='10'/>"
        )?;
        writeln!(out, "<rect class='bar' y='{top}' width='{width:.1}' height='10'/>")?;
        let words =
            format!("{:.1} GB/s, {share:.1}% of the time: {}", row.gbps(), row.kernel.label);
        text(out, (BARS_WIDTH + 10.0, top + 9.0), "start", &words)?;
        writeln!(out, "</a>")?;
    }
    writeln!(out, "</svg>")
}

/// A row for each kernel, with arcs from those that feed it.
pub fn graph(out: &mut dyn Write, report: &Report) -> Result<()> {
    let middle = |position: usize| (position as f64 + 0.5) * ROW_HEIGHT;
    let longest = report.rows.iter().map(|row| row.micros).fold(0.0, f64::max);
    writeln!(out, "<svg viewBox='0 0 {WIDTH} {}'>", middle(report.rows.len()))?;
    for row in &report.rows {
        let (position, y) = (row.position, middle(row.position));
        writeln!(out, "<a id='node{position}' href='#kernel{position}'>{}", tooltip(row))?;
        for &feeder in &row.kernel.feeders {
            // Longer arcs bulge further, but never out of the picture.
            let rows = (position - feeder) as f64;
            let (bulge, from) = (ARCS_WIDTH * rows / (rows + 12.0), middle(feeder));
            let radii = format!("{bulge:.1} {}", (y - from) / 2.0);
            let arc = format!("M{ARCS_WIDTH} {from}A{radii} 0 0 0 {ARCS_WIDTH} {y}");
            writeln!(out, "<path class='arc' d='{arc}'/>")?;
        }
        writeln!(out, "<circle cx='{ARCS_WIDTH}' cy='{y}' r='3.5'/>")?;
        text(out, (ARCS_WIDTH + 42.0, y + 4.0), "end", &position.to_string())?;
        let (left, top) = (ARCS_WIDTH + 50.0, y - 5.0);
        let width = BARS_WIDTH * ratio(row.micros, longest);
        writeln!(out, "<rect class='bar' x='{left}' y='{top}' width='{width:.1}' height='10'/>")?;
        text(out, (left + BARS_WIDTH + 10.0, y + 4.0), "start", &row.kernel.label)?;
        writeln!(out, "</a>")?;
    }
    writeln!(out, "</svg>")
}

/// A logarithmic axis over whole powers of ten.
struct Scale {
    powers: RangeInclusive<i32>,
    /// Where the least and the greatest lie.
    span: Range<f64>,
}

impl Scale {
    /// The shortest that holds the values, which are positive and not all equal.
    fn around(values: impl Iterator<Item = f64>, span: Range<f64>) -> Self {
        let widen = |(least, most): (f64, f64), value: f64| (least.min(value), most.max(value));
        let (least, most) = values.map(f64::log10).fold((f64::MAX, f64::MIN), widen);
        Self { powers: least.floor() as i32..=most.ceil() as i32, span }
    }

    fn least(&self) -> f64 {
        10_f64.powi(*self.powers.start())
    }

    fn at(&self, value: f64) -> f64 {
        let (first, last) = (f64::from(*self.powers.start()), f64::from(*self.powers.end()));
        let share = (value.log10() - first) / (last - first);
        self.span.start + share * (self.span.end - self.span.start)
    }

    /// The position and the label of each power.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.powers.clone().map(|power| {
            let (value, decimals) = (10_f64.powi(power), power.min(0).unsigned_abs() as usize);
            (self.at(value), format!("{value:.decimals$}"))
        })
    }
}

fn axes(out: &mut dyn Write, x: &Scale, y: &Scale) -> Result<()> {
    let (left, right, bottom, top) = (x.span.start, x.span.end, y.span.start, y.span.end);
    for (at, label) in x.ticks() {
        writeln!(out, "<path class='grid' d='M{at:.1} {top}V{bottom}'/>")?;
        text(out, (at, bottom + 18.0), "middle", &label)?;
    }
    for (at, label) in y.ticks() {
        writeln!(out, "<path class='grid' d='M{left} {at:.1}H{right}'/>")?;
        text(out, (left - 8.0, at + 4.0), "end", &label)?;
    }
    text(out, ((left + right) / 2.0, bottom + 42.0), "middle", "operations for each byte")?;
    text(out, (left, top - 14.0), "middle", "GFLOP/s")
}

fn text(out: &mut dyn Write, (x, y): (f64, f64), anchor: &str, words: &str) -> Result<()> {
    writeln!(out, "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{}</text>", escaped(words))
}

fn tooltip(row: &Row) -> String {
    let (label, gflops, gbps) = (escaped(&row.kernel.label), row.gflops(), row.gbps());
    format!("<title>{label}\n{:.2} µs, {gflops:.1} GFLOP/s, {gbps:.1} GB/s</title>", row.micros)
}
