//! Scalar types as NumPy's dtypes. Those that NumPy lacks come from `ml_dtypes`.

use graphc::ScalarType;
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::UnsupportedError;

const NUMPY: &[(ScalarType, &str)] = &[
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
];

const ML_DTYPES: &[(ScalarType, &str)] = &[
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

type Row = (ScalarType, Py<PyArrayDescr>);

/// Looks among NumPy's own types first, since importing `ml_dtypes` may take a second.
fn find(py: Python<'_>, is_wanted: impl Fn(&Row) -> bool) -> PyResult<Option<&'static Row>> {
    static ROWS: [PyOnceLock<Vec<Row>>; 2] = [const { PyOnceLock::new() }; 2];
    for (rows, (module, names)) in ROWS.iter().zip([("numpy", NUMPY), ("ml_dtypes", ML_DTYPES)]) {
        let rows = rows.get_or_try_init(py, || {
            // Importing a module teaches NumPy its names.
            py.import(module)?;
            let row = |&(scalar_type, name): &(_, &str)| {
                Ok((scalar_type, PyArrayDescr::new(py, name)?.unbind()))
            };
            names.iter().map(row).collect::<PyResult<_>>()
        })?;
        if let Some(found) = rows.iter().find(|row| is_wanted(row)) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

pub fn dtype(py: Python<'_>, scalar_type: ScalarType) -> PyResult<Bound<'_, PyArrayDescr>> {
    let found = find(py, |row| row.0 == scalar_type)?.map(|row| row.1.bind(py).clone());
    found.ok_or_else(|| UnsupportedError::new_err(format!("NumPy has no dtype for {scalar_type}")))
}

/// The type of these elements, in either byte order.
pub fn scalar_type(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Option<ScalarType>> {
    let is_same = |row: &Row| {
        let other = row.1.bind(dtype.py());
        // C's `long` has a number of its own, and the size of `int` or of `long long`.
        let is_twin = || {
            matches!(dtype.kind(), b'i' | b'u')
                && dtype.itemsize() >= 4
                && (dtype.kind(), dtype.itemsize()) == (other.kind(), other.itemsize())
        };
        other.num() == dtype.num() || is_twin()
    };
    Ok(find(dtype.py(), is_same)?.map(|row| row.0))
}
