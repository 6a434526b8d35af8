//! Works out small results at compile time.

use crate::{Builder, Op, Result, Value};

/// The results of `op` as constants or [`Op::Sizes`], if they can be known now and are small.
pub(crate) fn fold(
    _builder: &mut Builder,
    _op: &Op,
    _operands: &[Value],
    _results: &[graphc_tensor::NDArrayDescriptor],
) -> Result<Option<Vec<Value>>> {
    Ok(None)
}
