//! The one list of passes, in their order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeBounds;

use graphc_ir::{Error, ErrorKind, Graph, Result};
use graphc_schedule::Target;
use graphc_tensor::Dim;

use crate::{ArgumentLayouts, Packings};

/// A rewrite of a whole graph. The order of the variants is the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// [`watch()`](crate::watch()), if the settings ask for it.
    Watch,
    /// [`shapes()`](crate::shapes()).
    Shapes,
    /// [`simplify()`](crate::simplify()). It is the last pass that knows no target, and leaves the
    /// function as its callers see it.
    Simplify,
    /// [`narrow()`](crate::narrow()), and another round of simplification.
    Narrow,
    /// [`widen_accumulators()`](crate::widen_accumulators()).
    Accumulators,
    /// [`expand_fourier()`](crate::expand_fourier()), if the settings ask for it.
    Fourier,
    /// [`integer_products()`](crate::integer_products()), for a target with dot products of integers.
    IntegerProducts,
    /// [`reform_convolutions()`](crate::reform_convolutions()).
    Convolutions,
    /// [`lift_denormals()`](crate::lift_denormals()), for a target that is slow with denormals.
    Denormals,
    /// [`winograd()`](crate::winograd()), unless the settings forbid it.
    Winograd,
    /// [`layout()`](crate::layout()), which leaves a graph that is ready for fusion.
    Layout,
}

/// What the passes must know beside the graph.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The CPU to prepare the graph for.
    pub target: Target,
    /// What takes the place of the inputs' dimensions with these names.
    pub dims: BTreeMap<String, Dim>,
    /// The layouts that the caller insists on.
    pub layouts: ArgumentLayouts,
    /// How other variants of the function have packed its weights. [`Pass::Layout`] adds to them.
    pub packings: RefCell<Packings>,
    /// Whether a run fails at the first node that gives NaN or infinity.
    pub watch_non_finite: bool,
    /// Whether kernels treat denormal numbers as zero.
    pub flush_denormals: bool,
    /// Whether no convolution may take Winograd's form.
    pub direct_convolutions: bool,
    /// Whether Fourier transforms become products, for code that runs without the library's routines.
    pub expands_fourier: bool,
}

impl Settings {
    /// The defaults, with row-major arguments.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            dims: BTreeMap::new(),
            layouts: ArgumentLayouts::default(),
            packings: RefCell::default(),
            watch_non_finite: false,
            flush_denormals: false,
            direct_convolutions: false,
            expands_fourier: false,
        }
    }
}

impl Pass {
    const ALL: [Self; 11] = [
        Self::Watch,
        Self::Shapes,
        Self::Simplify,
        Self::Narrow,
        Self::Accumulators,
        Self::Fourier,
        Self::IntegerProducts,
        Self::Convolutions,
        Self::Denormals,
        Self::Winograd,
        Self::Layout,
    ];

    /// The next graph, or `None` if the pass has nothing to do.
    fn apply(self, graph: &Graph, settings: &Settings) -> Result<Option<Graph>> {
        let Settings { target, flush_denormals, direct_convolutions, .. } = *settings;
        match self {
            Self::Watch if settings.watch_non_finite => crate::watch(graph).map(Some),
            Self::Shapes => crate::shapes(graph, &settings.dims).map(Some),
            Self::Simplify => crate::simplify(graph).map(Some),
            Self::Narrow if crate::has_storage_types(graph) => {
                crate::simplify(&crate::narrow(graph)?).map(Some)
            }
            Self::Accumulators => crate::widen_accumulators(graph),
            Self::Fourier if settings.expands_fourier => crate::expand_fourier(graph),
            Self::IntegerProducts if target.has_integer_dots() => crate::integer_products(graph),
            Self::Convolutions => crate::reform_convolutions(graph),
            // Products in `bf16` take denormals as zero.
            Self::Denormals if target.slow_denormals && !flush_denormals && !target.bf16_dots => {
                crate::lift_denormals(graph)
            }
            // The transforms would magnify the rounding to `bf16`.
            Self::Winograd if !direct_convolutions && !target.bf16_dots => {
                crate::winograd(graph, target)
            }
            Self::Layout => {
                crate::layout(graph, target, &settings.layouts, &mut settings.packings.borrow_mut())
                    .map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// Runs a range of the passes, such as `..=Pass::Simplify`. A debug build verifies each result.
pub fn run(graph: &Graph, passes: impl RangeBounds<Pass>, settings: &Settings) -> Result<Graph> {
    let mut newest = None;
    for pass in Pass::ALL.into_iter().filter(|pass| passes.contains(pass)) {
        let Some(next) = pass.apply(newest.as_ref().unwrap_or(graph), settings)? else { continue };
        if cfg!(debug_assertions) {
            let blame = |error| format!("a bug in graphc: after the pass {pass:?}, {error}");
            graphc_ir::verify(&next).map_err(|why| Error::new(ErrorKind::Internal, blame(why)))?;
        }
        newest = Some(next);
    }
    Ok(newest.unwrap_or_else(|| graph.clone()))
}
