//! Between packed bytes and one byte for each element. The first element is in the lowest bits.

use graphc_ir::{Builder, Combine, Constant, MapFn, Result, Value};
use graphc_tensor::ScalarType::{I32, U8};
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};

pub(super) fn is_packed(ty: ScalarType) -> bool {
    ty.bits() < 8
}

fn byte_count(array: &NDArrayDescriptor) -> Dim {
    array.count().div_ceil(per_byte(array.scalar_type()))
}

/// Declares an input for `array`, and returns the vector of its bytes.
///
/// Only an input's shape gives a symbol its value, and the count of bytes may lack one, as that of
/// `u4[n, 0]` does. The input is then declared with a byte for each element, and cut short.
pub(super) fn input(b: &mut Builder, name: &str, array: &NDArrayDescriptor) -> Result<Value> {
    let (bytes, count) = (byte_count(array), [array.count()]);
    let kept = bytes.symbols();
    if array.shape().iter().flat_map(Dim::symbols).all(|symbol| kept.contains(&symbol)) {
        return b.input(name, NDArrayDescriptor::new(U8, [bytes]));
    }
    let shape = if count[0] == 0 { array.shape() } else { &count };
    let room = b.input(name, NDArrayDescriptor::new(U8, shape))?;
    let room = b.reshape(room, &count)?;
    b.slice(room, 0, 0, bytes)
}

/// The low bits that hold one element.
pub(super) fn mask(ty: ScalarType) -> i32 {
    (1 << ty.bits()) - 1
}

/// The patterns of the `array` that the vector `bytes` holds.
pub(super) fn unpack(b: &mut Builder, bytes: Value, array: &NDArrayDescriptor) -> Result<Value> {
    let ty = array.scalar_type();
    // Rows of whole bytes keep their axes, so that weights can be packed as they are stored.
    let rows = array.shape().split_last().filter(|(last, _)| *last % per_byte(ty) == 0);
    let shape = match rows {
        Some((last, leading)) => [leading, &[last / per_byte(ty), Dim::ONE]].concat(),
        None => vec![byte_count(array), Dim::ONE],
    };
    let column = b.reshape(bytes, &shape)?;
    let (column, shifts) = (b.cast(column, I32)?, shifts(b, ty)?);
    let shifted = b.map(MapFn::Shr, &[column, shifts])?;
    let patterns = b.map_with(MapFn::And, shifted, mask(ty))?;
    let patterns = b.cast(patterns, U8)?;
    if rows.is_some() {
        return b.reshape(patterns, array.shape());
    }
    let flat = b.reshape(patterns, &[b.descriptor(patterns).count()])?;
    let used = b.slice(flat, 0, 0, array.count())?;
    b.reshape(used, array.shape())
}

/// The vector of bytes that holds `patterns` of type `ty`. Spare bits at its end are zero.
pub(super) fn pack(b: &mut Builder, patterns: Value, ty: ScalarType) -> Result<Value> {
    let count = b.descriptor(patterns).count();
    let bytes = count.div_ceil(per_byte(ty));
    let flat = b.reshape(patterns, std::slice::from_ref(&count))?;
    let (spare, zero) = (&bytes * per_byte(ty) - count, b.scalar(U8, 0)?);
    let whole = b.pad(flat, &[(Dim::ZERO, spare)], zero)?;
    let rows = b.reshape(whole, &[bytes.clone(), per_byte(ty).into()])?;
    let (rows, shifts) = (b.cast(rows, I32)?, shifts(b, ty)?);
    let shifted = b.map(MapFn::Shl, &[rows, shifts])?;
    let joined = b.reduce(Combine::Sum, shifted, &[1])?;
    let joined = b.cast(joined, U8)?;
    b.reshape(joined, &[bytes])
}

fn per_byte(ty: ScalarType) -> usize {
    8 / ty.bits()
}

/// Where in a byte each of its elements starts.
fn shifts(b: &mut Builder, ty: ScalarType) -> Result<Value> {
    b.constant(Constant::from_numbers(I32, [per_byte(ty)], (0..8).step_by(ty.bits()))?)
}
