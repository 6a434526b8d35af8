//! Steps that sum products, and pooling.

use graphc::builder::{Combine, MapFn};
use graphc::{Dim, ScalarType, Value};
use graphc_ir::{Contraction, Padding, Pooling, Result, ShortImage, Sliding, ensure};

use super::{Accuracy, Generator, Operand, Step, WORK_PER_ELEMENT};

/// Operands of products are clamped to this, so that sums of hundreds of terms stay exact.
const LARGEST_FACTOR: f64 = 1024.0;

impl Generator {
    /// Any contraction: each axis of `x` is kept or summed, and shared with the other side or not.
    pub(super) fn contract(&mut self, x: Operand) -> Result<Operand> {
        let (mut dims, left) = (self.shape(x), (0..self.rank(x)).collect());
        let mut labels = Contraction { left, right: Vec::new(), output: Vec::new() };
        for label in 0..dims.len() {
            let (is_shared, is_kept) = match self.rng.u8(..16) {
                0 => (false, false),
                1..4 => (true, true),
                4..10 => (true, false),
                _ => (false, true),
            };
            labels.right.extend(is_shared.then_some(label));
            labels.output.extend(is_kept.then_some(label));
        }
        let of = |labels: &[usize], dims: &[Dim]| -> Vec<Dim> {
            labels.iter().map(|&label| dims[label].clone()).collect()
        };
        let room = [&labels.right, &labels.output].map(|x| self.room_beside(&of(x, &dims)));
        let rank = self.pick(&[0, 1, 1, 1, 2]);
        for dim in self.any_shape(rank, room[0].min(room[1])) {
            labels.right.push(dims.len());
            labels.output.push(dims.len());
            dims.push(dim);
        }
        self.rng.shuffle(&mut labels.right);
        if self.rng.bool() {
            self.rng.shuffle(&mut labels.output);
        }
        let summed: Vec<_> = (0..dims.len()).filter(|x| !labels.output.contains(x)).collect();
        let y = self.fresh(self.ty(x), &of(&labels.right, &dims))?;
        let Contraction { left, right, output } = labels.clone();
        let (labels, sides) = match self.one_in(4) {
            true => (Contraction { left: right, right: left, output }, [y, x]),
            false => (labels, [x, y]),
        };
        self.product(sides, &of(&summed, &dims), |g, a, b| g.b.contract(a, b, labels))
    }

    /// A layer of a network.
    pub(super) fn project(&mut self, x: Operand) -> Result<Operand> {
        let shape = self.shape(x);
        ensure!(!shape.is_empty(), "no axis");
        let (rows, depth) = shape.split_at(shape.len() - 1);
        let width = self.any_dim(self.room_beside(rows).min(4 * self.room_beside(depth)));
        let weights = self.fresh(self.ty(x), &[depth[0].clone(), width])?;
        let y = self.matmul(x, weights)?;
        self.with_bias(y)
    }

    /// Any product in `i32`, which is most often one of quantised operands.
    pub(super) fn multiply_integers(&mut self, x: Operand) -> Result<Operand> {
        let x = self.converted(x, ScalarType::I32)?;
        let steps: [Step; 3] = [Self::project, Self::contract, Self::convolve];
        self.pick(&steps)(self, x)
    }

    /// Adds a product of one-hot rows and a table. Some rows are all zeros.
    pub(super) fn embed(&mut self, x: Operand) -> Result<Operand> {
        let (mut shape, ty) = (self.shape(x), self.ty(x));
        ensure!(!shape.is_empty(), "no axis");
        let (width, count) = (shape.pop().unwrap(), self.rng.i32(2..12));
        shape.push(Dim::ONE);
        let (index_type, mut rng) =
            (self.pick(&[ScalarType::I32, ScalarType::I64]), self.rng.fork());
        let indices = self.filled(index_type, &shape, false, || rng.i32(-2..count + 2).into())?;
        let classes = self.b.iota(index_type, count)?;
        let flags = self.b.eq(indices, classes)?;
        let hot = Operand { value: self.b.cast(flags, ty)?, accuracy: Accuracy::exact(1.0) };
        let table = self.fresh(ty, &[count.into(), width])?;
        let rows = self.matmul(hot, table)?;
        self.combine(MapFn::Add, [x, rows])
    }

    pub(super) fn matmul(&mut self, x: Operand, y: Operand) -> Result<Operand> {
        let depth = self.shape(x).split_off(self.rank(x) - 1);
        self.product([x, y], &depth, |g, a, b| g.b.matmul(a, b))
    }

    /// Attention of the queries `x`, with a softmax or with an exact stand-in for one.
    pub(super) fn attend(&mut self, x: Operand) -> Result<Operand> {
        let (shape, ty) = (self.shape(x), self.ty(x));
        ensure!(shape.len() >= 2, "no rows");
        let (last, batch) = (shape.len() - 1, &shape[..shape.len() - 2]);
        let length = self.any_dim(self.room_beside(&shape[..last]));
        let width = self.any_dim(self.room_beside(&shape[..last]).min(80));
        let keys = [batch, &[length.clone(), shape[last].clone()]].concat();
        let values = [batch, &[length, width]].concat();
        ensure!(self.count(&keys).max(self.count(&values)) <= 4 * self.budget, "too large");
        let (keys, values) = (self.fresh(ty, &keys)?, self.fresh(ty, &values)?);

        let keys = keys.moved(self.b.swap_axes(keys.value, last - 1, last)?);
        let scores = self.matmul(x, keys)?;
        let mut scores = self.with_bias(scores)?;
        let weights = if ty.is_float() && !self.has_infinities && !self.one_in(3) {
            if self.rng.bool() {
                let mask = self.partner(scores, ScalarType::Bool)?;
                let lowest = self.b.scalar(ty, f64::NEG_INFINITY)?;
                scores.value = self.b.select(mask.value, scores.value, lowest)?;
            }
            self.softmax_along(scores, last)?
        } else {
            let peak = scores.moved(self.b.reduce(Combine::Max, scores.value, &[last])?);
            self.combine(MapFn::Sub, [scores, peak])?
        };
        self.vouch_for(weights)?;
        self.matmul(weights, values)
    }

    pub(super) fn convolve(&mut self, x: Operand) -> Result<Operand> {
        let x = self.image(x)?;
        let (shape, (kernel, sliding)) = (self.shape(x), self.sliding(x)?);
        let channels = self.size(&shape[1]).max(1);
        let divisors: Vec<_> = (1..=channels).filter(|&x| channels.is_multiple_of(x)).collect();
        let divisor = self.pick(&divisors);
        let groups = self.pick(&[1, 1, 1, channels, channels, divisor]);
        let each = match groups == channels && !self.one_in(4) {
            true => Dim::ONE,
            false => self.any_dim(self.room_beside(&shape) * channels / groups),
        };
        let taps = [&[&shape[1] / groups], &kernel[..]].concat();
        let weights = [&[each * groups], &taps[..]].concat();
        ensure!(self.count(&weights) <= 4 * self.budget, "too large");
        let weights = self.fresh(self.ty(x), &weights)?;
        let y = self.product([x, weights], &taps, |g, x, w| g.b.conv(x, w, &sliding, groups))?;
        self.with_bias(y)
    }

    pub(super) fn pool(&mut self, x: Operand) -> Result<Operand> {
        let x = self.image(x)?;
        let (kernel, sliding) = self.sliding(x)?;
        let count = self.count(&kernel);
        ensure!(self.count(&self.shape(x)) * count <= 4 * self.budget, "too large");
        let pooling =
            Pooling { kernel, sliding, ceil_mode: false, short_image: ShortImage::Refused };
        if self.has_infinities || !self.ty(x).is_float() {
            return Ok(x.moved(self.b.pool(Combine::Max, x.value, &pooling)?));
        }
        let value = self.b.pool(Combine::Sum, x.value, &pooling)?;
        Ok(self.computed(value, x.accuracy.summed(count), count))
    }

    /// `x` if it has a batch, channels and spatial axes, and else a new array that has.
    fn image(&mut self, x: Operand) -> Result<Operand> {
        if self.rank(x) >= 3 {
            return Ok(x);
        }
        let (rank, batch) = (self.pick(&[1, 2, 2, 2, 3]), self.any_dim(2));
        let channels = self.any_dim(self.budget.isqrt());
        let sizes = self.any_shape(rank, self.room_beside(&[&batch * &channels]));
        self.fresh(self.ty(x), &[&[batch, channels], &sizes[..]].concat())
    }

    /// A window that fits the image, and how it moves.
    fn sliding(&mut self, x: Operand) -> Result<(Vec<Dim>, Sliding)> {
        let (mut kernel, mut strides, mut dilations, mut amounts) =
            <(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
        let usual = self.pick(&[Some(1), Some(3), None]);
        for dim in &self.shape(x)[2..] {
            let (taps, dilation) = match usual {
                Some(taps) => (taps, 1),
                None => (self.pick(&[1, 2, 3, 4, 5, 7, 9]), self.pick(&[1, 1, 2, 3])),
            };
            let span: usize = (taps - 1) * dilation + 1;
            let before = self.pick(&[0, span / 2]);
            let after =
                self.pick(&[before, before, 1]).max(span.saturating_sub(self.size(dim) + before));
            kernel.push(Dim::from(taps));
            strides.push(self.pick(&[1, 1, 1, 1, 2, 2, 3, 5]));
            dilations.push(dilation);
            amounts.push((before.into(), after.into()));
        }
        let padded = self.shape(x)[2..].iter().zip(&amounts).map(|(x, (a, b))| x + a + b).product();
        ensure!(
            self.size(&padded) * self.count(&self.shape(x)[..2]) <= 4 * self.budget,
            "too large"
        );
        Ok((kernel, Sliding { strides, dilations, padding: Padding::Explicit(amounts) }))
    }

    /// What `node` makes of two operands, summing their products over `summed`.
    pub(super) fn product(
        &mut self,
        [a, b]: [Operand; 2],
        summed: &[Dim],
        node: impl FnOnce(&mut Self, Value, Value) -> Result<Value>,
    ) -> Result<Operand> {
        let (a, b) = match self.ty(a) == ScalarType::I32 && !self.one_in(4) {
            true => (self.in_bytes(a)?, self.in_bytes(b)?),
            false => (self.tamed(a, LARGEST_FACTOR)?, self.tamed(b, LARGEST_FACTOR)?),
        };
        let (value, depth) = (node(self, a.value, b.value)?, self.count(summed));
        let work = self.count(&self.b.shape(value)) * depth;
        ensure!(work <= WORK_PER_ELEMENT * self.budget, "too much work");
        let y = self.computed(value, a.accuracy.times(b.accuracy).summed(depth), depth + 1);
        self.vouch_for(y).map(|()| y)
    }

    /// An `i32` operand as a quantised one: bytes, perhaps less a zero point along one axis or none.
    fn in_bytes(&mut self, x: Operand) -> Result<Operand> {
        let (ty, mut shape) = (self.pick(&[ScalarType::U8, ScalarType::I8]), self.shape(x));
        let kept = self.rng.usize(..=shape.len());
        (0..shape.len()).filter(|&axis| axis != kept).for_each(|axis| shape[axis] = Dim::ONE);
        let zero_point = if self.one_in(3) { None } else { Some(self.fresh(ty, &shape)?.value) };
        let bytes = self.b.cast(x.value, ty)?;
        Ok(x.moved(self.b.centred(bytes, zero_point)?))
    }

    pub(super) fn with_bias(&mut self, x: Operand) -> Result<Operand> {
        if self.rng.bool() {
            return Ok(x);
        }
        let bias = self.partner(x, self.ty(x))?;
        let function = self.pick(&[MapFn::Add, MapFn::Add, MapFn::Mul]);
        let y = self.combine(function, [x, bias])?;
        self.vouch_for(y).map(|()| y)
    }
}
