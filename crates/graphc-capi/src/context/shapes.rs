//! Setting shapes, and describing arguments.

use std::ffi::c_char;

use graphc::{NDArrayDescriptor, OutputShape, Shape};

use super::{Context, check_count};
use crate::pointer::{items, required, string};
use crate::status::{Failure, Result, Status, report};
use crate::tensor::{Tensor, to_axes};

/// Overwrites `tensor` with the description of an input, a state or an output, with null data.
/// Sizes that are not known yet are GRAPHC_DYNAMIC. If all are known, it also has the strides that
/// need no copy, and their allocation size. Its name lasts as long as the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_get_tensor(
    context: Option<&Context>,
    name: *const c_char,
    tensor: Option<&mut Tensor>,
) -> Status {
    report(|| {
        // SAFETY: the caller gives a string.
        let (context, name) = (required(context, "context")?, unsafe { string(name, "name")? });
        let descriptor = context.inner.descriptor(name)?;
        *required(tensor, "tensor")? = Tensor::describing(context.own_name(name)?, &descriptor)?;
        Ok(())
    })
}

/// Sets the strides and the interleave with which the argument of this tensor's name and shape
/// needs no copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_fill_strides(
    context: Option<&Context>,
    tensor: Option<&mut Tensor>,
) -> Status {
    report(|| {
        let function = &required(context, "context")?.function;
        let (tensor, all) = (required(tensor, "tensor")?, function.descriptor());
        // SAFETY: the caller gives a string.
        let name = unsafe { tensor.name()? };
        let strides = function.fill_strides(name, tensor.dimensions()?)?;
        let read = all.input_descriptor(name).or(all.state_descriptor(name));
        let descriptor = read.or(all.output_descriptor(name));
        tensor.set_strides(&strides, descriptor.and_then(NDArrayDescriptor::interleave_layout))
    })
}

/// Binds the dynamic dimensions to the names and shapes in `shapes`, and sets memory aside. An
/// input that is left out takes its sizes from the others. A state that is named starts again as
/// zeros of that shape.
///
/// Unless `outputs` is null, it is overwritten with the description of an array for each output.
/// Where a size depends on data, that has its upper bound, or GRAPHC_DYNAMIC if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_set_dynamic_shapes(
    context: Option<&mut Context>,
    shapes: *const Tensor,
    shape_count: usize,
    outputs: *mut Tensor,
    output_count: usize,
) -> Status {
    report(|| {
        let context = required(context, "context")?;
        if !outputs.is_null() {
            check_count(
                "output",
                context.function.descriptor().output_names().len(),
                output_count,
            )?;
        }
        // SAFETY: the caller gives that many tensors.
        let shapes = unsafe { items(shapes, shape_count, "shapes")? }.iter().map(|tensor| {
            // SAFETY: the caller gives a string.
            let name = unsafe { tensor.name()? };
            let dimensions = tensor.dimensions().map_err(|failure| failure.in_tensor(name))?;
            Ok((name, Shape::from(dimensions.as_ref())))
        });
        let results = context.inner.set_dynamic_shapes(shapes.collect::<Result<Vec<_>>>()?)?;
        if !outputs.is_null() {
            let named = context.function.descriptor().output_names().zip(&results);
            for (position, (name, shape)) in named.enumerate() {
                let tensor = context.array_for_output(name, shape)?;
                // SAFETY: the caller gives room for each output.
                unsafe { outputs.add(position).write(tensor) };
            }
        }
        Ok(())
    })
}

/// Overwrites the rank and the shape of `tensor` with those of the output at a position. Sizes that
/// depend on data are known after a run. This allocates nothing.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_get_output_shape(
    context: Option<&Context>,
    position: usize,
    tensor: Option<&mut Tensor>,
) -> Status {
    report(|| {
        let sizes = required(context, "context")?.inner.output_dimensions(position);
        let unknown = || format!("there is no output {position}, or its shape is not known yet");
        let sizes = sizes.ok_or_else(|| Failure::argument(unknown()))?;
        let tensor = required(tensor, "tensor")?;
        tensor.shape = to_axes(sizes.iter().map(|&size| size as isize))?;
        tensor.rank = sizes.len() as u32;
        Ok(())
    })
}

impl Context {
    fn array_for_output(&self, name: &str, shape: &OutputShape) -> Result<Tensor> {
        let declared = self.function.descriptor().output_descriptor(name).cloned();
        let mut descriptor = declared.map_or_else(|| self.inner.descriptor(name), Ok)?;
        if let Some(shape) = shape.capacity() {
            descriptor = NDArrayDescriptor::new(descriptor.scalar_type(), shape.dimensions())
                .with_layout(descriptor.layout());
        }
        Tensor::describing(self.own_name(name)?, &descriptor)
    }
}
