//! A compiled model, and the variants that it compiles later.

mod cache;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use graphc_ir::{Graph, Guard};
use graphc_passes::Pass;
use graphc_runtime::{Pool, forks};

use crate::compile::{Declaration, Job, Key, Variant, VariantCache, declare};
use crate::model::Source;
use crate::options::thread_count;
use crate::saved::{self, Archive};
use crate::sequence::Sequence;
use crate::{CompileOptions, Error, Function, FunctionDescriptor, Model, NameKind, Result};

/// Compiled functions that share their weights. It is immutable, `Send`, `Sync` and cheap to clone.
///
/// ```
/// # use graphc::{CompileOptions, Model, NDArray};
/// let model = Model::parse(
///     "w: f32[2, 2] = [[0, 1], [2, 0]]
///      fn forward(x: f32[2]) -> (y) { y = x @ w }
///      fn backward(y: f32[2]) -> (x) { x = w @ y }",
/// )?;
/// let program = model.compile(&CompileOptions::default())?;
/// let ones = NDArray::full(1.0_f32, [2])?;
/// let outputs = program.function("backward")?.run([("y", ones.view())])?;
/// assert_eq!(outputs["x"].as_slice::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), graphc::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    pub(crate) shared: Arc<Shared>,
    pub(crate) pool: Arc<Pool>,
    /// The runs of its functions outside a context. Its seed takes the place of the options'.
    pub(crate) sequence: Arc<Sequence>,
}

pub(crate) struct Shared {
    pub origin: Origin,
    pub options: CompileOptions,
    pub declarations: Vec<Declaration>,
    /// For each function, the variant that assumes nothing of a call. It is empty if the model is
    /// guarded.
    pub general: Vec<Arc<Variant>>,
    /// Whether importing again with a [`Key`] can give another graph. Such a model has one
    /// function.
    pub has_variants: bool,
    descriptors: Vec<FunctionDescriptor>,
    cache: Mutex<VariantCache>,
    compilations: AtomicUsize,
    /// Held while a variant is compiled, in the process that has had this many [`forks`].
    compiling: Mutex<()>,
    forks: usize,
}

/// Where the model comes from when it is needed again.
pub(crate) enum Origin {
    Model(Model),
    /// A trusted file, whose model is not decoded until then.
    Archive(Archive, OnceLock<Model>),
}

impl Model {
    /// Compiles every function to machine code, and packs the weights.
    ///
    /// Where the graph of an ONNX model depends on its arguments, compiling waits for the first
    /// call.
    pub fn compile(&self, options: &CompileOptions) -> Result<Program> {
        Program::compile(self, options)
    }
}

impl Program {
    /// The same program with threads of its own, counted as by [`CompileOptions::threads`].
    #[must_use]
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { pool: Pool::new(thread_count(threads)).into(), ..self.clone() }
    }

    /// The same program, as if it had just been compiled with this [seed](CompileOptions::seed).
    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        Self { sequence: Sequence::new(Some(seed)).into(), ..self.clone() }
    }

    /// The threads that share a large kernel, counting the caller.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// What each function takes and gives, with the layouts that need no copy.
    pub fn functions(&self) -> &[FunctionDescriptor] {
        &self.shared.descriptors
    }

    /// The model that was compiled. That of a trusted file is decoded now.
    pub fn model(&self) -> Result<&Model> {
        self.shared.origin.model()
    }

    /// The function with this name.
    pub fn function(&self, name: &str) -> Result<Function> {
        let names = || self.functions().iter().map(FunctionDescriptor::name);
        let index = names().position(|own| own == name);
        let index = index.ok_or_else(|| Error::unknown(NameKind::Function, name, names()))?;
        Ok(Function::new(self.clone(), index))
    }

    /// How often machine code has been generated for this program. Other sizes need none; other
    /// values of an input that decides an ONNX model's graph, such as a list of axes, do.
    pub fn compilations(&self) -> usize {
        self.shared.compilations.load(Ordering::Relaxed)
    }

    /// The bytes of weights that each variant has made for itself, the general ones first.
    #[doc(hidden)]
    pub fn own_weight_bytes(&self) -> Vec<usize> {
        self.shared.variants().iter().map(|variant| variant.executable.weights().len()).collect()
    }

    fn compile(model: &Model, options: &CompileOptions) -> Result<Self> {
        if options.ahead_of_time.is_some() {
            return Err(Error::Invalid(
                "only an object or a dump has a target or CPU features".into(),
            ));
        }
        options.isa.check()?;
        let pool = Pool::new(thread_count(options.threads));
        let (functions, key) = (declare(model, options)?, Key::default());
        let job = Job { model, options, functions: &functions, key: &key };
        let has_variants = matches!(model.source()?, Source::Foreign(_)) && functions.len() == 1;
        let compiled = job.import().and_then(|imported| match imported {
            Ok(graphs) => Ok((job.compile(graphs, &[], &pool)?, None)),
            Err(guard) => Ok((Vec::new(), Some(guard))),
        });
        let (general, guard) = match compiled {
            Err(error @ Error::Invalid(_)) if has_variants => {
                (Vec::new(), Some(blame_names(&job, error)?))
            }
            compiled => compiled?,
        };
        let origin = Origin::Model(model.clone());
        let mut shared = Shared::new(origin, options.clone(), functions, general, has_variants);
        match guard {
            Some(guard) => shared.cache = VariantCache::of_guard(guard).into(),
            None => shared.compilations = 1.into(),
        }
        Ok(Self::new(shared, pool))
    }

    fn new(shared: Shared, pool: Pool) -> Self {
        let sequence = Sequence::new(shared.options.seed).into();
        Self { shared: shared.into(), pool: pool.into(), sequence }
    }

    /// Whether the variant for `key` exists, or the model can be imported with the facts of `example`.
    pub(crate) fn is_worth_compiling(
        &self,
        key: &Key,
        example: impl FnOnce() -> Result<Key>,
    ) -> bool {
        let Shared { cache, origin, options, declarations: functions, .. } = &*self.shared;
        let import = |key: &Key| Job { model: origin.model()?, options, functions, key }.import();
        let exists = cache.lock().unwrap_or_else(PoisonError::into_inner).get(key).is_some();
        exists || !matches!(example().and_then(|example| import(&example)), Err(Error::Invalid(_)))
    }

    /// The variant for `key`, compiled now if need be, or what else the key must hold.
    pub(crate) fn variant(&self, key: &Key) -> Result<std::result::Result<Arc<Variant>, Guard>> {
        let shared = &*self.shared;
        let cache = || shared.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = cache().get(key) {
            return Ok(outcome);
        }
        // Threads compile in turn, so that each finds the weights that the last has made. After a
        // `fork` the lock may belong to a thread that is gone.
        let _turn = (shared.forks == forks()).then(|| shared.compiling.lock());
        if let Some(outcome) = cache().get(key) {
            return Ok(outcome);
        }
        // The cache is not locked meanwhile, so that other threads run the variants that exist.
        let (model, functions) = (shared.origin.model()?, &shared.declarations);
        let job = Job { model, options: &shared.options, functions, key };
        let outcome = match job.import()? {
            Ok(graphs) => {
                Ok(Arc::new(job.compile(graphs, &shared.variants(), &self.pool)?.remove(0)))
            }
            Err(guard) => Err(guard),
        };
        shared.compilations.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
        cache().insert(key, &outcome);
        Ok(outcome)
    }
}

/// For a model that has failed to compile: the guard with which it does, if its only fault is that
/// axes of different sizes share a name, and else the error to report.
fn blame_names(job: &Job<'_>, error: Error) -> Result<Guard> {
    let function = &job.functions[0];
    if let Some(clash) = function.contradiction(job.model, job.options) {
        return Err(clash);
    }
    let key = Key { split: function.shared_names(), ..Key::default() };
    let job = Job { key: &key, ..*job };
    let is_valid = |graphs: Vec<Graph>| job.run(&graphs, ..=Pass::Shapes).is_ok();
    match !key.split.is_empty() && job.import().is_ok_and(|graphs| graphs.is_ok_and(is_valid)) {
        true => Ok(Guard { shapes: true, reason: error.to_string(), ..Guard::default() }),
        false => Err(error),
    }
}

impl Shared {
    /// The variants that exist, the general ones first.
    fn variants(&self) -> Vec<Arc<Variant>> {
        let cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        self.general.iter().chain(cache.variants()).cloned().collect()
    }

    pub fn new(
        origin: Origin,
        options: CompileOptions,
        declarations: Vec<Declaration>,
        general: Vec<Variant>,
        has_variants: bool,
    ) -> Self {
        let describe = |(index, declaration): (usize, &Declaration)| match general.get(index) {
            Some(variant) => variant.interface.describe(&declaration.descriptor),
            None => declaration.descriptor.clone(),
        };
        Self {
            descriptors: declarations.iter().enumerate().map(describe).collect(),
            general: general.into_iter().map(Arc::new).collect(),
            cache: Mutex::default(),
            compilations: 0.into(),
            compiling: Mutex::default(),
            forks: forks(),
            origin,
            options,
            declarations,
            has_variants,
        }
    }
}

impl Origin {
    pub fn model(&self) -> Result<&Model> {
        match self {
            Self::Model(model) => Ok(model),
            Self::Archive(archive, decoded) => match decoded.get() {
                Some(model) => Ok(model),
                None => saved::decode_model(archive).map(|model| decoded.get_or_init(|| model)),
            },
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("functions", &self.functions()).finish_non_exhaustive()
    }
}
