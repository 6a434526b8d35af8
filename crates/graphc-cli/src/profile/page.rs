//! A profile as one HTML page, with no script and no outside resource.

use std::io::{Result, Write};

use super::{Report, Row, plots};
use crate::inspect::printable;

pub fn write(out: &mut dyn Write, title: &str, report: &Report) -> Result<()> {
    let (title, style, summary) = (escaped(title), include_str!("page.css"), report.summary());
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Profile of {title}</title>
<style>{style}</style>
<h1>Profile of {title}</h1>
<p>{summary}</p>
<nav><a href='#roofline'>Roofline</a> <a href='#kernels'>Kernels</a> <a href='#graph'>Fused graph</a></nav>
<h2 id="roofline">Roofline</h2>
<p>A circle is a kernel, and its area follows its time. Data in the cache lets a kernel lie above
the sloping roof, and 8-bit operands above the flat one. Kernels that only move data are left out.</p>"#
    )?;
    plots::roofline(out, report)?;
    writeln!(out, r#"<h2 id="kernels">Kernels, slowest first</h2>"#)?;
    table(out, report)?;
    writeln!(
        out,
        r#"<h2 id="graph">Fused graph</h2>
<p>The kernels in the order in which they run. An arc leads down to a kernel from each one whose
results it reads, and a bar shows its time.</p>"#
    )?;
    plots::graph(out, report)?;
    writeln!(out, "</html>")
}

/// Text from a model, for the content of an element.
pub fn escaped(text: &str) -> String {
    html_escape::encode_text(&printable(text)).into_owned()
}

fn table(out: &mut dyn Write, report: &Report) -> Result<()> {
    writeln!(
        out,
        "<table><tr><th>#<th>µs per run<th>Share<th>Calls<th>GFLOP/s<th>of peak<th>GB/s<th>of peak\
         <th>Kernel; open it for its source nodes"
    )?;
    for row in report.slowest_first() {
        let Row { position, micros, calls, kernel, .. } = row;
        let [share, of_gflops, of_gbps] = report.percentages(row);
        writeln!(
            out,
            "<tr id='kernel{position}'><td><a href='#node{position}'>{position}</a><td>{micros:.2}\
             <td>{share:.1}%<td>{calls:.0}<td>{:.1}<td>{of_gflops:.0}%<td>{:.1}<td>{of_gbps:.0}%\
             <td><details><summary>{}</summary><small>{}</small></details>",
            row.gflops(),
            row.gbps(),
            escaped(&kernel.label),
            kernel.sources.iter().map(|node| escaped(node)).collect::<Vec<_>>().join("<br>"),
        )?;
    }
    writeln!(out, "</table>")
}
