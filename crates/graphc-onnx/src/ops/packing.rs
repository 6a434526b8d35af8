//! Small codes packed into words. Groups of codes become numbers, and their bits run on unaligned.

use graphc_ir::{Builder, Combine, Constant, Error, MapFn, PadMode, Result, Value, ensure};
use graphc_tensor::ScalarType::{U8, U32, U64};
use graphc_tensor::{Dim, ScalarType};

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("Pack", "axis bits group_size output_type radix", pack),
    one("Unpack", "axis bits group_size radix", unpack),
];

/// A way to write numbers as digits, the least significant first.
#[derive(Clone, Copy)]
struct Digits {
    radix: u64,
    count: usize,
}

impl Digits {
    fn bits(count: usize) -> Self {
        Self { radix: 2, count }
    }

    /// How the node writes a group as codes, and as bits.
    fn of_a_group(n: &Node) -> Result<[Self; 2]> {
        let (radix, count) = match (n.count("bits")?, n.count("radix")?, n.count("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(count)) => (radix as u64, count),
            _ => {
                return Err(Error::invalid(
                    "give `bits` up to 8, or `radix` up to 256 and `group_size`",
                ));
            }
        };
        let groups = (radix as i64).checked_pow(count as u32);
        let groups = groups.ok_or_else(|| Error::invalid("a group doesn't fit in 63 bits"))?;
        Ok([Self { radix, count }, Self::bits((groups - 1).ilog2() as usize + 1)])
    }

    fn of_a_word(ty: ScalarType) -> Result<Self> {
        ensure!(ty == U8 || ty == U32, "a word is u8 or u32, not {ty}");
        Ok(Self::bits(ty.bits()))
    }

    fn place_values(self, b: &mut Builder) -> Result<Value> {
        let powers = (0..self.count as u32).map(|place| self.radix.pow(place));
        b.constant(Constant::from_numbers(U64, [self.count], powers)?)
    }

    /// The digits of the numbers along the last axis, one after the other.
    fn spell(self, b: &mut Builder, numbers: Value) -> Result<Value> {
        let (rank, places) = (b.rank(numbers), self.place_values(b)?);
        let numbers = b.unsqueeze(numbers, &[rank])?;
        let shifted = b.div(numbers, places)?;
        let digits = b.map_with(MapFn::Rem, shifted, self.radix)?;
        b.merge_axes(digits, rank - 1..rank + 1)
    }

    /// The first `numbers` numbers that the digits along the last axis spell, with zeros after them.
    fn read(self, b: &mut Builder, digits: Value, numbers: Option<Dim>) -> Result<Value> {
        let (last, mut shape) = (b.rank(digits) - 1, b.shape(digits));
        let numbers = numbers.unwrap_or_else(|| shape[last].div_ceil(self.count));
        let mut amounts = vec![(Dim::ZERO, Dim::ZERO); shape.len()];
        amounts[last].1 = &numbers * self.count - &shape[last];
        let (zero, places) = (b.scalar(U64, 0)?, self.place_values(b)?);
        let digits = b.pad_or_crop(digits, &amounts, PadMode::Constant(zero))?;
        shape.splice(last.., [numbers, self.count.into()]);
        let digits = b.reshape(digits, &shape)?;
        let terms = b.mul(digits, places)?;
        let sums = b.reduce(Combine::Sum, terms, &[last + 1])?;
        b.squeeze(sums, &[last + 1])
    }
}

/// Applies `recode` to the first input as `u64`s, with the node's axis last.
fn along_axis(
    b: &mut Builder,
    n: &Node,
    to: ScalarType,
    recode: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let x = b.cast(n.input(0)?, U64)?;
    let (axis, last) = (n.axis(b, x, -1)?, b.axis(x, -1)?);
    let rows = b.swap_axes(x, axis, last)?;
    let recoded = recode(b, rows)?;
    let recoded = b.swap_axes(recoded, axis, last)?;
    b.cast(recoded, to)
}

fn pack(b: &mut Builder, n: &Node) -> Result<Value> {
    let ([codes, bits], word) =
        (Digits::of_a_group(n)?, n.scalar_type("output_type")?.unwrap_or(U8));
    along_axis(b, n, word, |b, x| {
        let groups = codes.read(b, x, None)?;
        let stream = bits.spell(b, groups)?;
        Digits::of_a_word(word)?.read(b, stream, None)
    })
}

fn unpack(b: &mut Builder, n: &Node) -> Result<Value> {
    let ([codes, bits], word) =
        (Digits::of_a_group(n)?, Digits::of_a_word(b.scalar_type(n.input(0)?))?);
    let count = n.size(b, n.input(1)?)?;
    along_axis(b, n, U8, |b, x| {
        let (last, groups) = (b.rank(x) - 1, count.div_ceil(codes.count));
        let stream = word.spell(b, x)?;
        let stream = b.slice(stream, last, 0, &groups * bits.count)?;
        let groups = bits.read(b, stream, Some(groups))?;
        let all = codes.spell(b, groups)?;
        b.slice(all, last, 0, count)
    })
}
