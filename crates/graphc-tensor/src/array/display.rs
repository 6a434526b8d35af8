//! Prints arrays as NumPy does: nested rows in aligned columns.

use std::fmt;

use crate::{NDArrayView, Number, ScalarType};

/// Arrays with more elements lose the middle of their long axes.
const MOST_PRINTED_WHOLE: usize = 1000;
/// The items that stay at each end of such an axis.
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 80;
/// The most decimals, unless the caller asks for a precision.
const MOST_DECIMALS: usize = 6;
/// With a magnitude outside this range, all floats are printed with an exponent.
const PLAIN_MAGNITUDES: std::ops::Range<f64> = 1e-4..1e8;

/// The indices that are printed along one axis. `None` is the gap.
type Shown = Vec<Option<usize>>;

pub(super) fn write_elements(view: &NDArrayView<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if view.count() == 0 {
        return f.write_str("[]");
    }
    let elide = view.count() > MOST_PRINTED_WHOLE;
    let axes: Vec<_> = view.dimensions().iter().map(|&size| shown(size, elide)).collect();
    let mut numbers = Vec::new();
    gather(view, &axes, &mut Vec::new(), &mut numbers);
    let cells = cells(view.scalar_type(), &numbers, f.precision());
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    Rows { f, cells: cells.into_iter(), width }.write(&axes, 0)
}

fn shown(size: usize, elide: bool) -> Shown {
    if !elide || size <= 2 * EDGE_ITEMS {
        return (0..size).map(Some).collect();
    }
    (0..EDGE_ITEMS).map(Some).chain([None]).chain((size - EDGE_ITEMS..size).map(Some)).collect()
}

/// Appends the shown elements whose index starts with `index`.
fn gather(view: &NDArrayView<'_>, axes: &[Shown], index: &mut Vec<usize>, into: &mut Vec<Number>) {
    let Some(axis) = axes.get(index.len()) else {
        return into.extend(view.bits_at(index).map(|bits| view.scalar_type().decode(bits)));
    };
    for &at in axis.iter().flatten() {
        index.push(at);
        gather(view, axes, index, into);
        index.pop();
    }
}

fn cells(scalar_type: ScalarType, numbers: &[Number], precision: Option<usize>) -> Vec<String> {
    let floats = || numbers.iter().map(|number| number.to_f64()).filter(|x| x.is_finite());
    let with_exponent = floats().any(|x| x != 0.0 && !PLAIN_MAGNITUDES.contains(&x.abs()));
    let text = |value: f64, decimals: usize| match with_exponent {
        true => format!("{value:.decimals$e}"),
        false => format!("{value:.decimals$}"),
    };
    let reads_back = |value: f64, decimals| {
        let read = text(value, decimals).parse::<f64>();
        read.is_ok_and(|read| scalar_type.cast(read.into()).to_f64() == value)
    };
    let fewest = || (1..MOST_DECIMALS).find(|&decimals| floats().all(|x| reads_back(x, decimals)));
    let decimals = precision.or_else(fewest).unwrap_or(MOST_DECIMALS);
    let cell = |&number: &Number| match number {
        Number::Int(value) if scalar_type == ScalarType::Bool => (value != 0).to_string(),
        Number::Int(value) => value.to_string(),
        Number::Float(value) => text(value, decimals),
    };
    numbers.iter().map(cell).collect()
}

struct Rows<'f, 'o> {
    f: &'f mut fmt::Formatter<'o>,
    cells: std::vec::IntoIter<String>,
    width: usize,
}

impl Rows<'_, '_> {
    /// Writes the next block of `axes`, which lies inside `depth` brackets.
    fn write(&mut self, axes: &[Shown], depth: usize) -> fmt::Result {
        let Some((axis, inner)) = axes.split_first() else {
            return write!(self.f, "{:>1$}", self.cells.next().unwrap_or_default(), self.width);
        };
        let fitting = LINE_WIDTH.saturating_sub(2 * depth + 1) / (self.width + 2);
        // A row that has lost its middle always stays on one line.
        let per_line = fitting.max(2 * EDGE_ITEMS + 1);
        self.f.write_str("[")?;
        for (place, item) in axis.iter().enumerate() {
            match inner.len() {
                _ if place == 0 => {}
                0 if !place.is_multiple_of(per_line) => self.f.write_str(", ")?,
                0 | 1 => write!(self.f, ",\n{:1$}", "", depth + 1)?,
                _ => write!(self.f, ",\n\n{:1$}", "", depth + 1)?,
            }
            match item {
                Some(_) => self.write(inner, depth + 1)?,
                None => self.f.write_str("...")?,
            }
        }
        self.f.write_str("]")
    }
}
