//! A profile's time, summed over groups of kernels.

use std::collections::BTreeMap;

use super::{Report, Row, ratio};

/// The kernels that share a name.
pub struct Total {
    pub name: String,
    pub kernels: usize,
    pub micros: f64,
    pub percent: f64,
}

impl Report {
    /// The totals by operator and by repeated layer, each with its title and slowest first.
    pub fn totals(&self) -> [(&'static str, Vec<Total>); 2] {
        let mut layers = self.totals_by(Row::layer);
        layers.retain(|total| total.kernels > 1);
        [("operator", self.totals_by(Row::operator)), ("repeated layer", layers)]
    }

    /// The percentage of the time that goes to kernels with no arithmetic.
    pub fn moving_percent(&self) -> f64 {
        let moving = self.rows.iter().filter(|row| row.only_moves());
        100.0 * ratio(moving.fold(0.0, |sum, row| sum + row.micros), self.total_us)
    }

    fn totals_by(&self, name_of: fn(&Row) -> String) -> Vec<Total> {
        let mut sums = BTreeMap::<_, (usize, f64)>::new();
        for row in &self.rows {
            let (kernels, micros) = sums.entry(name_of(row)).or_default();
            *kernels += 1;
            *micros += row.micros;
        }
        let total = |(name, (kernels, micros))| Total {
            name,
            kernels,
            micros,
            percent: 100.0 * ratio(micros, self.total_us),
        };
        let mut totals: Vec<_> = sums.into_iter().map(total).collect();
        totals.sort_by(|a, b| b.micros.total_cmp(&a.micros));
        totals
    }
}

impl Row {
    /// The source's operator, or for the text form the operations that start the label.
    pub fn operator(&self) -> String {
        let operations = || self.kernel.label.split(' ').next().unwrap_or_default().into();
        self.kernel.operator.clone().unwrap_or_else(operations)
    }

    /// The main node's name with `N` for its first number, which the repeats of a layer share.
    pub fn layer(&self) -> String {
        let origin = &self.kernel.origin;
        let Some((before, rest)) = origin.split_once(|c: char| c.is_ascii_digit()) else {
            return origin.clone();
        };
        format!("{before}N{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()))
    }

    /// A routine works, although it counts no operations.
    pub fn only_moves(&self) -> bool {
        self.operations == 0.0 && !self.kernel.is_routine
    }
}
