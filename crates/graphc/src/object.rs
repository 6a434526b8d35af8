//! Compiling ahead of time, for programs that can't or needn't carry the compiler.

use std::fmt;
use std::io::Write;
use std::path::Path;

use graphc_codegen::object::{self, Array, Dimension, Draft, Signature};
use graphc_ir::{Graph, RandomKey, State};
use graphc_passes::Pass;
use graphc_runtime::{Executable, Formula, Plan, Pool};
use graphc_tensor::file::write_atomically;

use crate::compile::{Interface, Job, Key, Port, declare};
use crate::options::thread_count;
use crate::{CompileOptions, Error, Model, Result};

/// One function as an object file, which needs no library, JIT or heap. `docs/objects.md` has its manual.
#[derive(Clone)]
pub struct Object(object::Object);

impl Object {
    /// The ELF, Mach-O or COFF file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The header for C99 and C++, which documents each argument and status.
    pub fn header(&self) -> &str {
        &self.0.header
    }

    /// The same declarations in Rust, for `include!`.
    pub fn rust_declarations(&self) -> &str {
        &self.0.rust
    }

    /// Writes the object to `path`, and its header beside it with the extension `h`. Each is written
    /// whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, header) = (path.as_ref(), path.as_ref().with_extension("h"));
        if path == header {
            return Err(Error::Invalid(format!(
                "{}: that is the name of the header",
                path.display()
            )));
        }
        write_atomically(path, |file| Ok(file.write_all(self.bytes())?))?;
        Ok(write_atomically(&header, |file| Ok(file.write_all(self.header().as_bytes())?))?)
    }
}

impl Model {
    /// Compiles one function to an object whose own functions' names start with `prefix`. That is the
    /// [chosen](CompileOptions::only_function) function, or the only one, or `main`.
    ///
    /// The object is for CPUs that have all that this one has, unless the options name a
    /// [target](CompileOptions::target) or an [instruction set](CompileOptions::isa). Its arrays are
    /// row-major.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model};
    /// let model = Model::parse("fn main(x: f32[4]) -> (y) { y = softmax(x) }")?;
    /// let options = CompileOptions::default().target("aarch64-apple-ios");
    /// let object = model.compile_object("net", &options)?;
    /// assert!(object.header().contains("int net_run(const float *in_x, float *out_y, void *workspace);"));
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn compile_object(&self, prefix: &str, options: &CompileOptions) -> Result<Object> {
        let is_identifier = prefix.starts_with(|c: char| c.is_ascii_alphabetic())
            && prefix.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_identifier {
            let rule = "an object's name is a letter and then letters, digits and underscores";
            return Err(Error::Invalid(format!("{rule}, and can't be `{prefix}`")));
        }
        if options.layouts.values().any(|layout| !layout.is_row_major()) {
            return Err(Error::Unsupported("an object's arrays are row-major".into()));
        }
        let mut options = options.clone().row_major_inputs(true).preferred_output_layouts(false);
        options.ahead_of_time.get_or_insert_default();
        if options.function.is_none() && self.functions().len() != 1 {
            options = options.only_function("main");
        }
        self.unless_changed(self.object(prefix, &options))
    }

    fn object(&self, prefix: &str, options: &CompileOptions) -> Result<Object> {
        // No variant can follow a guess that proves wrong.
        let (backend, key) = (options.backend()?, Key { is_cautious: true, ..Key::default() });
        let job = Job { model: self, options, functions: &declare(self, options)?, key: &key };
        let mut graphs = job.import()?.map_err(|guard| {
            let way_out = match guard.values.is_empty() {
                true => "pin the inputs' dimensions, as with `--dim n=4`".into(),
                false => format!(
                    "export it with a constant for {}",
                    Vec::from_iter(guard.values).join(" and ")
                ),
            };
            Error::Unsupported(format!(
                "the model can't be compiled ahead of time: {}; {way_out}",
                guard.reason
            ))
        })?;
        let states = graphs[0].take_states();
        let simple = job.run(&graphs, ..=Pass::Simplify)?;
        let mut draft = Draft::new(job.fuse(&simple, Pass::Narrow..)?.remove(0), &backend)?;
        let signature = signature(prefix, (&simple[0], &states), draft.plan())?;

        let (code, pool) =
            (std::mem::take(&mut draft.setup_code), Pool::new(thread_count(options.threads)));
        // SAFETY: both are from one compilation, for this machine.
        let made = unsafe { Executable::set_up(code, &draft.setup, &pool) };
        let weights = made.map_err(Error::of_runtime)?.weights().to_vec();
        Ok(Object(draft.finish(&signature, weights)?))
    }
}

/// `graph` has its `states` as ordinary inputs and outputs.
fn signature(prefix: &str, (graph, states): (&Graph, &[State]), plan: &Plan) -> Result<Signature> {
    let interface = Interface::new(graph, plan, &Key::default())?;
    let mut dimensions: Vec<Dimension> = Vec::new();
    for port in &interface.inputs {
        for (dim, variable) in port.descriptor.shape().iter().zip(&port.variables) {
            if let Some((symbol, variable)) = dim.as_symbol().zip(*variable)
                && dimensions.iter().all(|known| known.symbol != *symbol)
            {
                dimensions.push(Dimension { symbol: symbol.clone(), slot: variable.slot });
            }
        }
    }
    let convert = |Port { name, descriptor, slot, is_supplied, sizes, span, .. }: Port| {
        object::Port { name, descriptor, slot, is_supplied, sizes, count: span }
    };
    let [mut inputs, mut outputs] = [interface.inputs, interface.outputs]
        .map(|ports| Vec::from_iter(ports.into_iter().map(convert).map(Some)));
    if let Some((position, slot)) = graph.random_key().zip(interface.random_key) {
        let descriptor = RandomKey::descriptor();
        let count = Formula::Constant(descriptor.count().as_constant().unwrap_or_default());
        let (name, sizes) = ("random_key".into(), vec![count.clone()]);
        inputs.insert(
            position,
            Some(object::Port { name, descriptor, slot, is_supplied: true, sizes, count }),
        );
    }
    let pair = |state: &State| {
        Some(Array::State([inputs[state.input].take()?, outputs[state.output].take()?].into()))
    };
    let states: Vec<_> = states.iter().filter_map(pair).collect();
    let (inputs, outputs) = (inputs.into_iter().flatten(), outputs.into_iter().flatten());
    Ok(Signature {
        prefix: prefix.into(),
        dimensions,
        arrays: inputs.map(Array::Input).chain(outputs.map(Array::Output)).chain(states).collect(),
        sizes: interface.sizes,
        slot_count: plan.slot_count as usize + interface.extra_slots,
    })
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({} bytes)", self.bytes().len())
    }
}
