//! A profile as one HTML page, with no outside resource.

use std::io::{Result, Write};

use super::{Report, Row, plots};
use crate::inspect::printable;

pub fn write(out: &mut dyn Write, title: &str, report: &Report) -> Result<()> {
    let (title, style, summary) = (escaped(title), include_str!("page.css"), report.summary());
    // Only the page's own script has this, so no text from a model could run.
    let (nonce, moving) = (fastrand::u128(..), report.moving_percent());
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce:x}'">
<title>Profile of {title}</title>
<style>{style}</style>
<h1>Profile of {title}</h1>
<p>{summary}. {moving:.1}% of the time only moves data.</p>
<nav><a href='#roofline'>Roofline</a> <a href='#kernels'>Kernels</a> <a href='#graph'>Fused graph</a></nav>
<h2 id="roofline">Roofline</h2>
<p>A circle is a kernel, and its area follows its time. Data in the cache lets a kernel lie above
the sloping roof, and 8-bit operands above the flat one. Kernels that only move data follow, as
bars of their speed.</p>"#
    )?;
    plots::roofline(out, report)?;
    plots::copies(out, report)?;
    writeln!(
        out,
        r#"<h2 id="kernels">Kernels</h2>
<p><label>Show <input id="filter" type="search" placeholder="any text"></label>
<label>Group by <select id="group"><option value="">nothing<option>operator<option>layer</select></label>
<label><input id="copies" type="checkbox"> Only copies</label> A heading sorts by its column.</p>"#
    )?;
    table(out, report)?;
    writeln!(
        out,
        r#"<h2 id="graph">Fused graph</h2>
<p>The kernels in the order in which they run. An arc leads down to a kernel from each one whose
results it reads, and a bar shows its time.</p>"#
    )?;
    plots::graph(out, report)?;
    writeln!(out, "<script nonce='{nonce:x}'>{}</script></html>", include_str!("page.js"))
}

/// Text from a model, for the content of an element.
pub fn escaped(text: &str) -> String {
    html_escape::encode_text(&printable(text)).into_owned()
}

fn table(out: &mut dyn Write, report: &Report) -> Result<()> {
    writeln!(
        out,
        "<table><thead><tr><th>#<th>µs per run<th>Share<th>Calls<th>GFLOP/s<th>of peak<th>GB/s<th>of peak\
         <th>Kernel; open it for its source nodes<tbody>"
    )?;
    for row in report.slowest_first() {
        let Row { position, micros, calls, kernel, .. } = row;
        let [operator, layer] = [row.operator(), row.layer()]
            .map(|name| html_escape::encode_quoted_attribute(&printable(&name)).into_owned());
        let is_copy = row.only_moves();
        let [share, of_gflops, of_gbps] = report.percentages(row);
        writeln!(
            out,
            "<tr id='kernel{position}' data-operator='{operator}' data-layer='{layer}' data-copy='{is_copy}'>\
             <td><a href='#node{position}'>{position}</a><td>{micros:.2}\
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
