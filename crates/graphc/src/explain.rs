//! How a model was fused: as a drawing, and as the reason for each boundary between kernels.

use graphc_ir::Node;
use graphc_schedule::fused::{Boundary, Drawn, dot};
use graphc_tensor::{NDArrayDescriptor, NDArrayView};

use crate::compile::{Job, declare};
use crate::{CompileOptions, Error, Model, Result, Stage};

/// A node that is not fused with those that read it. The wording may change between releases.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfused {
    /// The function that it is in.
    pub function: String,
    /// Its operation, and where it comes from in the model.
    pub node: String,
    /// The types and shapes of what it stores.
    pub stored: String,
    /// The bytes of that, with a typical size for each dynamic dimension.
    pub bytes: u64,
    /// The nodes that load that, described like `node`.
    pub readers: Vec<String>,
    /// Why they don't compute it themselves.
    pub reason: &'static str,
}

impl Model {
    /// Each value that passes through memory from one step of a run to another, in order.
    /// `inputs` are as for [`dump`](Self::dump).
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model};
    /// let model = Model::parse("fn main(x: f32[n]) -> (y) { y = exp(pad(x, [[1, 1]])) }")?;
    /// let unfused = model.explain(&CompileOptions::default(), &[])?;
    /// assert_eq!(unfused[0].reason, "it is written piece by piece");
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn explain(
        &self,
        options: &CompileOptions,
        inputs: &[(&str, NDArrayView<'_>)],
    ) -> Result<Vec<Unfused>> {
        let functions = declare(self, options)?;
        let (graphs, key) = self.import_for(options, &functions, inputs)?;
        let job = Job { model: self, options, functions: &functions, key: &key };
        let fused = job.fuse(&graphs, ..)?;
        let all = functions.iter().zip(&fused).flat_map(|(function, fused)| {
            fused.boundaries().into_iter().map(|Boundary { node, readers, reason }| {
                let stored: Vec<_> = node.results.iter().map(ToString::to_string).collect();
                Unfused {
                    function: function.descriptor.name.clone(),
                    node: describe(node),
                    stored: stored.join(", "),
                    bytes: node.results.iter().map(typical_bytes).fold(0, u64::saturating_add),
                    readers: readers.into_iter().map(describe).collect(),
                    reason,
                }
            })
        });
        Ok(all.collect())
    }

    /// Like [`dump`](Self::dump), in Graphviz's DOT language, for the stages up to
    /// [`Stage::Fuse`]. That one has a box around each kernel.
    pub fn dot(
        &self,
        after: Stage,
        options: &CompileOptions,
        inputs: &[(&str, NDArrayView<'_>)],
    ) -> Result<String> {
        let functions = declare(self, options)?;
        let (graphs, key) = self.import_for(options, &functions, inputs)?;
        let job = Job { model: self, options, functions: &functions, key: &key };
        let names = functions.iter().map(|function| &*function.descriptor.name);
        let graphs = match (after, after.pass()) {
            (Stage::Import, _) => graphs,
            (_, Some(last)) => job.run(&graphs, ..=last)?,
            (Stage::Fuse, _) => {
                return Ok(dot(names.zip(job.fuse(&graphs, ..)?.iter().map(Drawn::from))));
            }
            _ => return Err(Error::Unsupported("the stages after `fuse` can't be drawn".into())),
        };
        Ok(dot(names.zip(graphs.iter().map(Drawn::from))))
    }
}

fn typical_bytes(stored: &NDArrayDescriptor) -> u64 {
    let count = stored.count().typical().unwrap_or(0).unsigned_abs();
    count.saturating_mul(stored.scalar_type().bits() as u64) / 8
}

fn describe(node: &Node) -> String {
    match &*node.origin {
        "" => node.op.name().into(),
        origin => format!("{} ({origin})", node.op.name()),
    }
}
