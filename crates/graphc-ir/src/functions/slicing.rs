//! Cutting, reversing, repeating and rearranging, all of which are views.

use graphc_tensor::dim::List;
use graphc_tensor::{Dim, MAX_ELEMENTS, Symbol};

use crate::{Builder, Op, Relation, Result, Value, ensure};

/// How the channels of [`Builder::depth_to_space`] and [`Builder::space_to_depth`] are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockOrder {
    /// By the larger image's channel, and then by the position in a block, as PyTorch does.
    ChannelsFirst,
    /// By the position in a block, and then by the larger image's channel, as TensorFlow does.
    ChannelsLast,
}

impl Builder {
    /// One position of an axis, without that axis.
    pub fn pick(&mut self, x: Value, axis: usize, position: impl Into<Dim>) -> Result<Value> {
        let part = self.slice(x, axis, position, 1)?;
        self.squeeze(part, &[axis])
    }

    /// An axis cut into `COUNT` equal parts.
    pub fn chunks<const COUNT: usize>(&mut self, x: Value, axis: usize) -> Result<[Value; COUNT]> {
        let (stacked, mut parts) = (self.split_axis(x, axis, COUNT)?, [x; COUNT]);
        for (position, part) in parts.iter_mut().enumerate() {
            *part = self.pick(stacked, axis, position)?;
        }
        Ok(parts)
    }

    /// Arrays of one shape joined along a new axis.
    pub fn stack(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let parts = parts.iter().map(|&part| self.unsqueeze(part, &[axis]));
        match parts.collect::<Result<Vec<_>>>()?.as_slice() {
            [only] => Ok(*only),
            parts => self.concat(parts, axis),
        }
    }

    /// `x` with an axis in the opposite order.
    pub fn reverse(&mut self, x: Value, axis: usize) -> Result<Value> {
        let count = self.extent(x, axis)?;
        self.node(Op::Slice { axis, start: &count - 1, step: -1, count }, &[x])
    }

    /// `x[start:end:step]` along an axis. Negative limits count from the end, and limits outside
    /// the axis are moved to its edges.
    pub fn slice_clamped(
        &mut self,
        x: Value,
        axis: usize,
        start: &Dim,
        end: &Dim,
        step: i64,
    ) -> Result<Value> {
        ensure!(step != 0, "a slice's step can't be 0");
        let (length, step) = (self.extent(x, axis)?, step.clamp(-MAX_ELEMENTS, MAX_ELEMENTS));
        let (start, end) = (self.forward_limit(start, &length)?, self.forward_limit(end, &length)?);
        let start = self.positive_part(&start)?;
        let (start, distance) = if step > 0 {
            (start.clone(), end.lesser(&length) - start)
        } else {
            let start = start.lesser(&length - 1);
            (start.clone(), start - end.greater(-1))
        };
        let count = self.positive_part(&distance)?.div_ceil(step.abs());
        let (start, count) = (start.compact(), count.compact());
        match step {
            1 => self.slice(x, axis, start, count),
            _ => self.node(Op::Slice { axis, start, step, count }, &[x]),
        }
    }

    /// `x` laid end to end with itself, this many times along each axis.
    pub fn tile(&mut self, x: Value, repeats: &[Dim]) -> Result<Value> {
        let fits = repeats.len() == self.rank(x);
        ensure!(fits, "{} can't be repeated {} times", self.descriptor(x), List(repeats));
        let mut repeats = repeats.iter().enumerate();
        repeats.try_fold(x, |x, (axis, times)| self.repeat_at(x, axis, axis, times))
    }

    /// `x` with each position of an axis this many times in a row.
    pub fn repeat_each(&mut self, x: Value, axis: usize, times: &Dim) -> Result<Value> {
        self.repeat_at(x, axis, axis + 1, times)
    }

    /// Moves channels of the image `[batch, channels, sizes…]` into blocks of these sizes.
    pub fn depth_to_space(
        &mut self,
        x: Value,
        block: &[usize],
        order: BlockOrder,
    ) -> Result<Value> {
        let shape = self.image_shape(x, block.len())?;
        let channels = &shape[1] / block.iter().product::<Dim>();
        let (deep, to_wide) = block_axes(&shape[0], &channels, &shape[2..], block, order);
        let sizes = shape[2..].iter().zip(block).map(|(size, block)| size * block);
        let wide: Vec<_> = [shape[0].clone(), channels].into_iter().chain(sizes).collect();
        let x = self.reshape(x, &deep)?;
        let x = self.transpose(x, &to_wide)?;
        self.reshape(x, &wide)
    }

    /// The inverse of [`Builder::depth_to_space`].
    pub fn space_to_depth(
        &mut self,
        x: Value,
        block: &[usize],
        order: BlockOrder,
    ) -> Result<Value> {
        let shape = self.image_shape(x, block.len())?;
        let sizes: Vec<_> =
            shape[2..].iter().zip(block).map(|(size, block)| size / block).collect();
        let (deep, to_wide) = block_axes(&shape[0], &shape[1], &sizes, block, order);
        let wide: Vec<_> = to_wide.iter().map(|&axis| deep[axis].clone()).collect();
        let mut to_deep: Vec<_> = (0..to_wide.len()).collect();
        to_deep.sort_by_key(|&axis| to_wide[axis]);
        let x = self.reshape(x, &wide)?;
        let x = self.transpose(x, &to_deep)?;
        self.merge_axes(x, 1..2 + block.len())
    }

    /// The shape of `x`, which must be `[batch, channels]` and then this many sizes.
    pub fn image_shape(&self, x: Value, spatial_rank: usize) -> Result<Vec<Dim>> {
        let (descriptor, rank) = (self.descriptor(x), spatial_rank + 2);
        ensure!(descriptor.rank() == rank, "{descriptor} must have {rank} axes");
        Ok(self.shape(x))
    }

    /// `max(size, 0)`. A size that is negative only for an empty input is required not to be.
    #[doc(hidden)]
    pub fn positive_part(&mut self, size: &Dim) -> Result<Dim> {
        Ok(if self.assume_not_negative(size)? { size.clone() } else { size.greater(0) })
    }

    /// Whether `size` may be taken for 0 or more. One like `length - 1`, which is negative only for
    /// an empty input, is required not to be: that case would complicate every size after it.
    fn assume_not_negative(&mut self, size: &Dim) -> Result<bool> {
        if Dim::ZERO.is_at_most(size) {
            return Ok(true);
        }
        let not_empty = |symbol: &Symbol| {
            (symbol.bounds().0 == 0 && self.is_input_symbol(symbol)).then(|| Dim::from(symbol) + 1)
        };
        let holds = Dim::ZERO.is_at_most(&size.substitute_leaves(&not_empty));
        if holds {
            self.require(
                Dim::ZERO,
                Relation::AtMost,
                size.clone(),
                &format!("{size} is negative"),
            )?;
        }
        Ok(holds)
    }

    /// A slice's limit as counted from the start of an axis. It may still lie outside.
    fn forward_limit(&mut self, limit: &Dim, length: &Dim) -> Result<Dim> {
        Ok(match limit.bounds() {
            (MAX_ELEMENTS.., _) => length.clone(),
            (_, most) if most <= -MAX_ELEMENTS => Dim::from(-1),
            (_, ..0) => limit + length,
            _ if self.assume_not_negative(limit)? => limit.clone(),
            _ if self.assume_not_negative(&(-limit - 1))? => limit + length,
            _ => {
                let limit = limit.greater(-MAX_ELEMENTS - 1).lesser(MAX_ELEMENTS);
                &limit - length * limit.greater(-1).lesser(0)
            }
        })
    }

    /// Repeats `x` along a new axis, which then merges with its neighbour into `axis`.
    fn repeat_at(&mut self, x: Value, axis: usize, new_axis: usize, times: &Dim) -> Result<Value> {
        if *times == 1 {
            return Ok(x);
        }
        let once = self.unsqueeze(x, &[new_axis])?;
        let mut shape = self.shape(once);
        shape[new_axis] = times.clone();
        let repeated = self.broadcast(once, &shape)?;
        self.merge_axes(repeated, axis..axis + 2)
    }
}

/// The shape of the deep image with its channels taken apart, and the order of those axes that
/// puts each block's axis after its spatial one.
fn block_axes(
    batch: &Dim,
    channels: &Dim,
    sizes: &[Dim],
    block: &[usize],
    order: BlockOrder,
) -> (Vec<Dim>, Vec<usize>) {
    let rank = block.len();
    let (channel_axis, first_block_axis) =
        if order == BlockOrder::ChannelsFirst { (1, 2) } else { (1 + rank, 1) };
    let mut deep = vec![batch.clone()];
    deep.extend(block.iter().map(Dim::from));
    deep.insert(channel_axis, channels.clone());
    deep.extend_from_slice(sizes);
    let pairs = (0..rank).flat_map(|axis| [2 + rank + axis, first_block_axis + axis]);
    (deep, [0, channel_axis].into_iter().chain(pairs).collect())
}
