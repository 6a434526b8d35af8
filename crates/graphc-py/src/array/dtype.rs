//! Scalar types as NumPy's dtypes. Those that NumPy lacks come from `ml_dtypes`.

use graphc::ScalarType;
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::UnsupportedError;

const NAMES: &[(ScalarType, &str)] = &[
    (ScalarType::F32, "float32"),
    (ScalarType::F64, "float64"),
    (ScalarType::F16, "float16"),
    (ScalarType::I64, "int64"),
    (ScalarType::I32, "int32"),
    (ScalarType::I16, "int16"),
    (ScalarType::I8, "int8"),
    (ScalarType::U64, "uint64"),
    (ScalarType::U32, "uint32"),
    (ScalarType::U16, "uint16"),
    (ScalarType::U8, "uint8"),
    (ScalarType::Bool, "bool"),
    (ScalarType::BF16, "bfloat16"),
    (ScalarType::I4, "int4"),
    (ScalarType::U4, "uint4"),
    (ScalarType::I2, "int2"),
    (ScalarType::U2, "uint2"),
    (ScalarType::F8E4M3FN, "float8_e4m3fn"),
    (ScalarType::F8E4M3FNUZ, "float8_e4m3fnuz"),
    (ScalarType::F8E5M2, "float8_e5m2"),
    (ScalarType::F8E5M2FNUZ, "float8_e5m2fnuz"),
    (ScalarType::F8E8M0, "float8_e8m0fnu"),
    (ScalarType::F4E2M1, "float4_e2m1fn"),
];

fn all(py: Python<'_>) -> PyResult<impl Iterator<Item = (ScalarType, &Bound<'_, PyArrayDescr>)>> {
    static DTYPES: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let dtypes = DTYPES.get_or_try_init(py, || {
        // Importing it teaches NumPy its names.
        py.import("ml_dtypes")?;
        let named = |row: &(_, &str)| PyArrayDescr::new(py, row.1).map(Bound::unbind);
        NAMES.iter().map(named).collect::<PyResult<_>>()
    })?;
    Ok(NAMES.iter().zip(dtypes).map(move |(row, dtype)| (row.0, dtype.bind(py))))
}

pub fn dtype(py: Python<'_>, scalar_type: ScalarType) -> PyResult<Bound<'_, PyArrayDescr>> {
    let found = all(py)?.find(|row| row.0 == scalar_type).map(|row| row.1.clone());
    found.ok_or_else(|| UnsupportedError::new_err(format!("NumPy has no dtype for {scalar_type}")))
}

/// The type of these elements, in either byte order.
pub fn scalar_type(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Option<ScalarType>> {
    // C's `long` has a number of its own, and the size of `int` or of `long long`.
    let is_twin = |other: &Bound<'_, PyArrayDescr>| {
        matches!(dtype.kind(), b'i' | b'u')
            && dtype.itemsize() >= 4
            && (dtype.kind(), dtype.itemsize()) == (other.kind(), other.itemsize())
    };
    let found = all(dtype.py())?.find(|row| row.1.num() == dtype.num() || is_twin(row.1));
    Ok(found.map(|row| row.0))
}
