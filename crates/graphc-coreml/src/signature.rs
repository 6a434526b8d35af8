//! What a model declares of each function's inputs, states and outputs.

use graphc_ir::{Error, Result, ensure};
use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use crate::data_type::{DataType, STRING};
use crate::proto::{FeatureType, Function, ModelDescription, NamedType, SizeRange};

/// The arguments of a function, in the order of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The function's name.
    pub name: String,
    /// The inputs, without the states.
    pub inputs: Vec<DeclaredValue>,
    /// The states.
    pub states: Vec<DeclaredValue>,
    /// The outputs. The imported graph knows more of their flexible sizes.
    pub outputs: Vec<DeclaredValue>,
}

/// An input, a state or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredValue {
    /// The name.
    pub name: String,
    /// The type and the shape, unless either is open or unsupported. A flexible dimension is called
    /// after its place: axis 2 of `x` is `x_2`.
    pub descriptor: Option<NDArrayDescriptor>,
}

impl Signature {
    pub(crate) fn of(name: &str, function: &Function, model: &ModelDescription) -> Result<Self> {
        let no_body = || Error::invalid(format!("`{name}` has no body for {}", function.opset));
        let body = function.body().ok_or_else(no_body)?;
        let own = model.functions.iter().find(|described| described.name == name);
        let features = own.map_or(&model.input, |own| &own.input).iter();
        let features: FxHashMap<_, _> =
            features.filter_map(|x| Some((&x.name, x.r#type.as_ref()?))).collect();
        let (mut inputs, mut states) = (Vec::new(), Vec::new());
        for input in &function.inputs {
            let group = if input.r#type.state.is_some() { &mut states } else { &mut inputs };
            group.push(declare(input, features.get(&input.name).copied())?);
        }
        let results = body.operations.iter().flat_map(|operation| &operation.outputs);
        let values: FxHashMap<_, _> =
            function.inputs.iter().chain(results).map(|value| (&value.name, value)).collect();
        let output = |output: &String| match values.get(output) {
            Some(value) => declare(value, None),
            None => Err(Error::invalid(format!("nothing gives the output `{output}` of `{name}`"))),
        };
        let outputs = body.outputs.iter().map(output).collect::<Result<_>>()?;
        Ok(Self { name: name.into(), inputs, states, outputs })
    }
}

fn declare(value: &NamedType, feature: Option<&FeatureType>) -> Result<DeclaredValue> {
    let NamedType { name, r#type: declared } = value;
    // A classifier's label is a number here, and its dictionary a vector.
    let (scalar_type, sizes) = match declared.content() {
        Some(label) if label.data_type == STRING => (Some(ScalarType::I64), label.sizes()),
        Some(tensor) => {
            (DataType::numbered(tensor.data_type).ok().map(|ty| ty.scalar_type), tensor.sizes())
        }
        None => (declared.dictionary.as_ref().map(|_| ScalarType::F32), Some(vec![None])),
    };
    let Some((scalar_type, sizes)) = scalar_type.zip(sizes) else {
        return Ok(DeclaredValue { name: name.clone(), descriptor: None });
    };
    let dim = |(axis, size): (usize, &Option<usize>)| {
        let range = || feature.and_then(|feature| range(feature, axis, sizes.len()));
        let (least, most) = match size {
            Some(size) => return Ok(Dim::from(size)),
            None => range().map_or((0, -1), |range| (range.lower_bound, range.upper_bound)),
        };
        let most = if most < 0 { MAX_ELEMENTS } else { most.min(MAX_ELEMENTS) };
        ensure!(
            (0..=most).contains(&least),
            "axis {axis} of `{name}` ranges from {least} to {most}"
        );
        Ok(Symbol::bounded(&format!("{name}_{axis}"), least, most).into())
    };
    let shape = sizes.iter().enumerate().map(dim).collect::<Result<Vec<_>>>()?;
    let descriptor = Some(NDArrayDescriptor::new(scalar_type, shape));
    Ok(DeclaredValue { name: name.clone(), descriptor })
}

/// The sizes that an axis may take. Enumerated ones stand for all from the least to the greatest.
fn range(feature: &FeatureType, axis: usize, rank: usize) -> Option<SizeRange> {
    let enumerated: Vec<i64> = if let Some(image) = &feature.image {
        let from_end = rank - 1 - axis;
        if let Some(range) = &image.range {
            return *[range.width, range.height].get(from_end)?;
        }
        let sizes = image.enumerated.as_ref()?.sizes.iter();
        sizes.filter_map(|size| [size.width, size.height].get(from_end).copied()).collect()
    } else {
        let array = feature.array.as_ref()?;
        if let Some(range) = &array.range {
            return range.sizes.get(axis).copied();
        }
        let shapes = array.enumerated.as_ref()?.shapes.iter();
        shapes.filter_map(|shape| shape.sizes.get(axis).copied()).collect()
    };
    Some(SizeRange {
        lower_bound: *enumerated.iter().min()?,
        upper_bound: *enumerated.iter().max()?,
    })
}
