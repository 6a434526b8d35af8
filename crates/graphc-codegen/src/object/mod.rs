//! Compiles one function ahead of time: to an object file that needs no library, and its declarations.
//!
//! The kernels are those that the JIT would run. What the runtime does around them is compiled too, by
//! Cranelift: `entry` has the exported functions, `steps` the plan, `launch` the sharing between
//! threads, and `routines` and `math` what kernels and plans call. The weights are packed here, by
//! this machine, in the target's layouts.

mod clif;
mod entry;
mod frame;
mod header;
mod launch;
mod math;
mod routines;
mod signature;
mod steps;
mod support;

use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use graphc_ir::{Error, ErrorKind, Result};
use graphc_runtime::{ALIGNMENT, Artifact, Catalog, Plan, Setup, Step};
use graphc_schedule::fused::Fused;

pub use self::signature::{Array, Dimension, Port, Signature};
use crate::library::Library;
use crate::plan::Planner;
use crate::{Options, Platform};

/// The most nodes that a refusal names.
const MOST_NAMED: usize = 8;

/// A function that has been compiled, but whose weights are yet to be made.
pub struct Draft {
    /// The kernels of `setup`, which run on this machine.
    pub setup_code: Artifact,
    /// How to make the weights.
    pub setup: Setup,
    /// The target's kernels, and the one plan.
    artifact: Artifact,
    /// The [runtime's functions](graphc_runtime::math) that the kernels call.
    callees: Vec<&'static str>,
    platform: Platform,
}

/// An object file, and how to call it.
#[derive(Clone, Debug)]
pub struct Object {
    /// The file.
    pub bytes: Vec<u8>,
    /// Its declarations in C.
    pub header: String,
    /// Its declarations in Rust.
    pub rust: String,
}

impl Draft {
    /// Compiles the kernels and the plan of a function that has no states.
    pub fn new(function: Fused, options: &Options) -> Result<Self> {
        let (mut library, mut on_host) = (Library::new(options)?, Library::on_host(options)?);
        let existing = Catalog::new();
        let planner = Planner::new(&mut library, Some(&mut on_host), &existing);
        let (plans, setup) = crate::plan(&[function], planner)?;
        let (artifact, callees) = library.artifact(plans)?;
        let kernels = callees.iter().zip(&artifact.functions);
        let powers = kernels
            .filter(|(callees, _)| callees.contains("pow"))
            .map(|(_, kernel)| &*kernel.label);
        refuse_what_needs_the_runtime(&artifact.plans[0], powers)?;
        let names = graphc_runtime::math::NAMES.iter().copied();
        Ok(Self {
            setup_code: on_host.artifact(Vec::new())?.0,
            setup,
            callees: names.filter(|name| callees.iter().any(|own| own.contains(*name))).collect(),
            artifact,
            platform: options.platform.clone(),
        })
    }

    /// The plan, whose slots a [`Signature`] refers to.
    pub fn plan(&self) -> &Plan {
        &self.artifact.plans[0]
    }

    /// The object with these `weights`, which the set-up plan has made.
    pub fn finish(&self, signature: &Signature, weights: Vec<u8>) -> Result<Object> {
        let (backend, prefix) = (self.platform.object_backend()?, signature.prefix.as_str());
        let builder = ObjectBuilder::new(backend, prefix, default_libcall_names()).map_err(bug)?;
        let mut unit = Unit { module: ObjectModule::new(builder), prefix: prefix.into() };
        support::define(&mut unit, &self.platform)?;
        let contents = steps::Contents {
            launcher: launch::Launcher::define(&mut unit, &self.artifact)?,
            weights: unit.constant("weights", weights)?,
            math: math::define(&mut unit, &self.callees)?,
            routines: routines::Routines::define(&mut unit, self.plan())?,
        };
        let statuses = entry::define(&mut unit, signature, self.plan(), &contents)?;
        Ok(Object {
            bytes: unit.module.finish().emit().map_err(bug)?,
            header: header::in_c(signature, &self.platform, &statuses),
            rust: header::in_rust(signature, &statuses),
        })
    }
}

/// One message for all the nodes that only the library can run, with what to do about each kind.
/// `powers` are the labels of the kernels that call the runtime's `pow`.
fn refuse_what_needs_the_runtime<'a>(
    plan: &'a Plan,
    powers: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let mut obstacles: Vec<(&str, &str)> = Vec::new();
    let mut needs_heap = false;
    for step in &plan.steps {
        let node = match step {
            Step::Kernel(call) => &call.label,
            Step::Routine(call) => {
                obstacles.extend(routines::obstacle(call).map(|why| (why, &*call.origin)));
                &call.origin
            }
            _ => {
                needs_heap |= matches!(step, Step::Reserve { .. });
                continue;
            }
        };
        if std::mem::take(&mut needs_heap) {
            obstacles.push((UNBOUNDED, node));
        }
    }
    obstacles.extend(needs_heap.then_some((UNBOUNDED, "an output")));
    obstacles.extend(powers.map(|label| (POWER_WITHOUT_FMA, label)));
    obstacles.sort_by_key(|(why, _)| *why);
    obstacles.dedup();
    let describe = |group: &[(&str, &str)]| {
        let nodes: Vec<_> = group.iter().take(MOST_NAMED).map(|(_, node)| *node).collect();
        let more = if group.len() > MOST_NAMED { ", and more" } else { "" };
        format!("\n  {}{more}: {}", nodes.join(", "), group[0].0)
    };
    let lines: String = obstacles.chunk_by(|a, b| a.0 == b.0).map(describe).collect();
    match lines.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::unsupported(format!("the model can't be compiled ahead of time:{lines}")))
        }
    }
}

const UNBOUNDED: &str = "a size that follows from data has no bound under 64 MB; \
    pin or bound the inputs' dimensions, as with `--dim n=1..4096`, or save a .gcx file";
const POWER_WITHOUT_FMA: &str = "a power needs fused multiply-add; compile for AVX2";

/// The object that is being written. The name of each of its symbols starts with `prefix`.
struct Unit {
    module: ObjectModule,
    prefix: String,
}

impl Unit {
    /// Only exported symbols have a name that C can spell, so no other can clash with them.
    fn symbol(&self, name: &str, linkage: Linkage) -> String {
        let joint = if linkage == Linkage::Export { '_' } else { '.' };
        format!("{}{joint}{name}", self.prefix)
    }

    fn constant(&mut self, name: &str, bytes: Vec<u8>) -> Result<DataId> {
        let name = self.symbol(name, Linkage::Local);
        let id = self.module.declare_data(&name, Linkage::Local, false, false).map_err(bug)?;
        let mut data = DataDescription::new();
        data.define(bytes.into());
        data.set_align(ALIGNMENT as u64);
        self.module.define_data(id, &data).map_err(bug)?;
        Ok(id)
    }

    /// Adds machine code, which `prototype` describes to those who call it directly.
    fn machine_code(
        &mut self,
        name: &str,
        prototype: clif::Prototype,
        bytes: &[u8],
    ) -> Result<FuncId> {
        let id = self.declare(name, prototype)?;
        self.module.define_function_bytes(id, ALIGNMENT as u64, bytes, &[]).map_err(bug)?;
        Ok(id)
    }
}

fn bug(cause: impl std::fmt::Debug) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift refused an object: {cause:?}"))
}
