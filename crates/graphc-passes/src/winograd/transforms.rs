//! The matrices of Winograd's form, which follow from the points at which it evaluates polynomials.

/// A form takes as many of these as it needs, and infinity. Small numbers, with their negatives and
/// reciprocals, round least.
const FINITE_POINTS: [f64; 7] = [0.0, 1.0, -1.0, 0.5, -2.0, 2.0, -0.5];

/// The most points that a form can have.
pub(super) const MOST_POINTS: usize = FINITE_POINTS.len() + 1;

pub(super) type Matrix = Vec<Vec<f64>>;

/// The transforms for a kernel of this many taps along one axis.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) taps: usize,
    /// The results along one side of a tile.
    pub(super) results: usize,
}

impl Form {
    /// How many points there are, which is also how many inputs a tile reads.
    pub(super) fn points(self) -> usize {
        self.results + self.taps - 1
    }

    /// From a tile's inputs to the points.
    pub(super) fn image(self) -> Matrix {
        let row = |point| {
            let mut coefficients = vec![0.0; self.points()];
            coefficients[0] = 1.0;
            for root in self.others(point) {
                let mut lower = 0.0;
                for coefficient in &mut coefficients {
                    (*coefficient, lower) = (lower - root * *coefficient, *coefficient);
                }
            }
            coefficients
        };
        (0..self.points()).map(row).collect()
    }

    /// From the taps to the points.
    pub(super) fn kernel(self) -> Matrix {
        let row = |point| {
            let distances = |own: &f64| self.others(point).map(|other| own - other).product();
            let scale = self.finite().get(point).map_or(1.0, distances);
            (0..self.taps).map(|tap| self.power(point, tap, self.taps) / scale).collect()
        };
        (0..self.points()).map(row).collect()
    }

    /// From the points to a tile's results.
    pub(super) fn result(self) -> Matrix {
        let row =
            |at| (0..self.points()).map(|point| self.power(point, at, self.results)).collect();
        (0..self.results).map(row).collect()
    }

    fn finite(self) -> &'static [f64] {
        &FINITE_POINTS[..self.points() - 1]
    }

    fn others(self, point: usize) -> impl Iterator<Item = f64> {
        self.finite().iter().enumerate().filter(move |&(at, _)| at != point).map(|(_, &x)| x)
    }

    /// One of the `terms` of a polynomial at a point. At infinity only the highest counts.
    fn power(self, point: usize, exponent: usize, terms: usize) -> f64 {
        let at_infinity = f64::from(exponent + 1 == terms);
        self.finite().get(point).map_or(at_infinity, |x| x.powi(exponent as i32))
    }
}
