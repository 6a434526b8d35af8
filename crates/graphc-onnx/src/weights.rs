//! Where a model's tensors lie: in its own file, or in files beside it.

use std::collections::BTreeMap;
use std::path::Path;

use graphc_ir::{Constant, Error, Result, ensure};
use graphc_tensor::Blob;
use graphc_tensor::file::protobuf::Payload;
use graphc_tensor::file::{check_start, model_folder};

use crate::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto};

/// The files of one model.
pub(crate) struct Weights {
    pub source: Blob,
    pub files: BTreeMap<String, Blob>,
}

type Open<'a> = &'a dyn Fn(&str) -> Result<Blob>;

impl Weights {
    /// Opens each file that a tensor names, and packs the tensors that list their elements one by
    /// one, so that no import has to.
    pub fn gather(
        source: Blob,
        graph: &mut GraphProto,
        functions: &mut [FunctionProto],
        open: Open,
    ) -> Result<Self> {
        let mut weights = Self { source, files: BTreeMap::new() };
        weights.gather_graph(graph, open)?;
        for function in functions {
            weights.gather_nodes(&mut function.node, open)?;
            weights.gather_attributes(&mut function.attribute_proto, open)?;
        }
        Ok(weights)
    }

    /// A lazy handle to a tensor's elements.
    pub fn constant(&self, tensor: &TensorProto) -> Result<Constant> {
        let packed = match tensor.is_external() {
            true => tensor.packed_with(self.external_part(tensor)?),
            false => tensor.packed(&self.source),
        };
        let (scalar_type, shape, data) = packed.map_err(|why| Error::invalid(why.to_string()))?;
        Constant::new(scalar_type, shape, data)
    }

    fn gather_graph(&mut self, graph: &mut GraphProto, open: Open) -> Result<()> {
        graph.initializer.iter_mut().try_for_each(|tensor| self.gather_tensor(tensor, open))?;
        self.gather_nodes(&mut graph.node, open)
    }

    fn gather_nodes(&mut self, nodes: &mut [NodeProto], open: Open) -> Result<()> {
        nodes.iter_mut().try_for_each(|node| self.gather_attributes(&mut node.attribute, open))
    }

    fn gather_attributes(&mut self, attributes: &mut [AttributeProto], open: Open) -> Result<()> {
        for attribute in attributes {
            attribute.t.iter_mut().try_for_each(|tensor| self.gather_tensor(tensor, open))?;
            attribute.g.iter_mut().try_for_each(|graph| self.gather_graph(graph, open))?;
        }
        Ok(())
    }

    /// A tensor that is malformed stays as it is, for the import to report.
    fn gather_tensor(&mut self, tensor: &mut TensorProto, open: Open) -> Result<()> {
        if tensor.is_external() {
            let location = external_entry(tensor, "location").unwrap_or_default();
            if byte_count(tensor) != Some(0) && !self.files.contains_key(location) {
                self.files.insert(location.into(), open(location)?);
            }
        } else if tensor.raw_data.is_empty()
            && let Ok((_, _, data)) = tensor.packed(&self.source)
            && let Some(bytes) = data.in_memory()
        {
            *tensor = TensorProto {
                name: std::mem::take(&mut tensor.name),
                dims: std::mem::take(&mut tensor.dims),
                data_type: tensor.data_type,
                raw_data: Payload::Held(bytes.clone()),
                ..TensorProto::default()
            };
        }
        Ok(())
    }

    /// As in ONNX Runtime, a length of 0 stands for that of the tensor. One with no elements needs
    /// no file.
    fn external_part(&self, tensor: &TensorProto) -> Result<Blob> {
        let implied = byte_count(tensor);
        if implied == Some(0) {
            return Ok(Blob::default());
        }
        let location = external_entry(tensor, "location").unwrap_or_default();
        let number = |key| {
            let parse = |text: &str| {
                let fault = |_| Error::invalid(format!("the {key} `{text}` is not a byte count"));
                text.parse::<usize>().map_err(fault)
            };
            external_entry(tensor, key).map(parse).transpose()
        };
        let start = number("offset")?.unwrap_or(0);
        let length = number("length")?.filter(|&length| length > 0).or(implied);
        let end = start.saturating_add(length.unwrap_or(0));
        let file = &self.files[location];
        file.slice(start..end).ok_or_else(|| {
            let size = file.len();
            Error::invalid(format!("`{location}` has {size} bytes, and the data ends at {end}"))
        })
    }
}

/// Opens a file that the model names, which must be [inside](model_folder::inside) its folder.
pub(crate) fn open_external(folder: &Path, location: &str) -> Result<Blob> {
    let path = model_folder::inside(folder, &model_folder::path_of(location)).ok_or_else(|| {
        Error::invalid(format!(
            "the external data `{location}` is refused, since it is not inside the model's folder"
        ))
    })?;
    let unreadable =
        |error| Error::invalid(format!("can't read the external data {}: {error}", path.display()));
    let is_file = path.metadata().map_err(unreadable)?.is_file();
    ensure!(is_file, "the external data {} is not a file", path.display());
    let data = Blob::open_one_of_many(&path).map_err(unreadable)?;
    check_start(&data).map_err(|fault| Error::invalid(fault.at(&path).to_string()))?;
    Ok(data)
}

/// The size of the data that a tensor's type and shape call for, if they are valid.
fn byte_count(tensor: &TensorProto) -> Option<usize> {
    tensor.scalar_type().ok()?.byte_count(tensor.shape().ok()?.count())
}

fn external_entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    let entry = tensor.external_data.iter().find(|entry| entry.key == key);
    entry.map(|entry| entry.value.as_str())
}
