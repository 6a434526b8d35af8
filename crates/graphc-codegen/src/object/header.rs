//! An object's declarations, in C and in Rust.
//!
//! A model's names reach them in two ways only: as words of letters and digits after a prefix of ours,
//! and as comments that can't end early.

use std::fmt::Write;

use graphc_tensor::ScalarType;

use super::signature::{Array, Signature};
use crate::Platform;

/// A type in both languages.
#[derive(Clone)]
struct Type {
    c: String,
    rust: String,
}

#[derive(Clone)]
struct Parameter {
    name: String,
    ty: Type,
    meaning: String,
}

struct Declaration {
    /// What follows the prefix.
    name: String,
    summary: String,
    parameters: Vec<Parameter>,
    result: Type,
}

impl Type {
    fn new(c: &str, rust: &str) -> Self {
        Self { c: c.into(), rust: rust.into() }
    }

    fn int() -> Self {
        Self::new("int ", "core::ffi::c_int")
    }

    fn opaque() -> Self {
        Self::new("void *", "*mut core::ffi::c_void")
    }

    /// A type that C lacks is passed as its bits.
    fn pointer(element: ScalarType, is_written: bool) -> Self {
        let (c, rust) = match (element, element.bits().max(8)) {
            (ScalarType::F32, _) => ("float".into(), "f32".into()),
            (ScalarType::F64, _) => ("double".into(), "f64".into()),
            (ScalarType::Bool, _) => ("bool".into(), "bool".into()),
            (_, bits) if element.is_integer() && element.is_signed() && element.bits() >= 8 => {
                (format!("int{bits}_t"), format!("i{bits}"))
            }
            (_, bits) => (format!("uint{bits}_t"), format!("u{bits}")),
        };
        match is_written {
            true => Self { c: format!("{c} *"), rust: format!("*mut {rust}") },
            false => Self { c: format!("const {c} *"), rust: format!("*const {rust}") },
        }
    }
}

fn parameter(name: impl Into<String>, ty: Type, meaning: impl Into<String>) -> Parameter {
    Parameter { name: name.into(), ty, meaning: meaning.into() }
}

fn dimensions(signature: &Signature) -> Vec<Parameter> {
    let named = signature.dimensions.iter().zip(signature.dimension_words());
    let parameters = named.map(|(dimension, word)| {
        let (name, (least, most)) = (dimension.symbol.name(), dimension.symbol.bounds());
        let meaning = format!("the dimension `{name}`, from {least} to {most}");
        parameter(format!("dim_{word}"), Type::new("int64_t ", "i64"), meaning)
    });
    parameters.collect()
}

fn arrays(signature: &Signature) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for (array, word) in signature.arrays.iter().zip(signature.array_words()) {
        let (name, descriptor) = (&array.first().name, &array.first().descriptor);
        let room =
            format!(", with room for the shape that {}_{word}_shape gives", signature.prefix);
        let (role, meaning) = match array {
            Array::Input(_) => ("in", format!("the input `{name}`, {descriptor}")),
            Array::Output(port) if port.is_supplied => {
                ("out", format!("the output `{name}`, {descriptor}"))
            }
            Array::Output(_) => ("out", format!("the output `{name}`, {descriptor}{room}")),
            Array::State(ports) if ports[1].descriptor.shape() == descriptor.shape() => {
                ("state", format!("the state `{name}`, {descriptor}, which is updated"))
            }
            Array::State(ports) => (
                "state",
                format!(
                    "the state `{name}`, {descriptor}, which becomes {}{room}",
                    ports[1].descriptor
                ),
            ),
        };
        let ty = Type::pointer(descriptor.scalar_type(), array.result().is_some());
        parameters.push(parameter(format!("{role}_{word}"), ty, meaning));
        if array.reports_shape() {
            let meaning = format!(
                "gets its sizes, which follow from the data: {} of them",
                descriptor.rank()
            );
            parameters.push(parameter(
                format!("shape_{word}"),
                Type::pointer(ScalarType::I64, true),
                meaning,
            ));
        }
    }
    parameters
}

fn declarations(signature: &Signature) -> Vec<Declaration> {
    let (prefix, dimensions, size) =
        (&signature.prefix, dimensions(signature), Type::new("size_t ", "usize"));
    let declare = |name: &str, summary: String, others: &[Parameter], result: Type| Declaration {
        name: name.into(),
        summary,
        parameters: [&dimensions, others].concat(),
        result,
    };
    let run = |sizer: &str| {
        let meaning =
            format!("the bytes that {prefix}_{sizer} asks for, aligned to 64, with any contents");
        [arrays(signature), vec![parameter("workspace", Type::opaque(), meaning)]].concat()
    };
    let threads = [
        parameter("threads", Type::int(), "the most tasks that run at once, counting the caller"),
        parameter(
            "parallel_for",
            Type::new(&format!("{prefix}_parallel_for "), "ParallelFor"),
            "runs the tasks",
        ),
        parameter("pool", Type::opaque(), "passed on to parallel_for"),
    ];
    let mut all = vec![
        Declaration {
            name: "is_supported".into(),
            summary:
                "1 if this CPU has the instructions that all other functions here need, and else 0."
                    .into(),
            parameters: Vec::new(),
            result: Type::int(),
        },
        declare(
            "workspace_size",
            format!("The bytes that {prefix}_run needs, or 0 if it would refuse the dimensions."),
            &[],
            size.clone(),
        ),
        declare(
            "run",
            "Runs the model on this thread, and returns a status.".into(),
            &run("workspace_size"),
            Type::int(),
        ),
        declare(
            "parallel_workspace_size",
            format!("The bytes that {prefix}_run_parallel needs, or 0."),
            &threads[..1],
            size,
        ),
        declare(
            "run_parallel",
            "Runs the model on the caller's threads, with the same results, and returns a status."
                .into(),
            &[&run("parallel_workspace_size"), &threads[..]].concat(),
            Type::int(),
        ),
    ];
    for (array, word) in signature.arrays.iter().zip(signature.array_words()) {
        let Some(port) = array.result() else { continue };
        let which = if port.is_supplied { "the shape" } else { "the largest shape" };
        let summary = format!(
            "Finds {which} that `{}` has after a run, and returns a status.",
            array.first().name
        );
        let meaning = format!("gets the sizes of {}", port.descriptor);
        let shape = parameter("shape", Type::pointer(ScalarType::I64, true), meaning);
        all.push(declare(&format!("{word}_shape"), summary, &[shape], Type::int()));
    }
    all
}

const RULES: &[&str] = &[
    "Arrays are row-major, and none that is written overlaps another. A state starts as zeros.",
    "f16 and bf16 are passed as their bits, and types under a byte are packed from the low bits up.",
    "No function allocates, locks or keeps anything, so calls with their own workspaces may run at once.",
    "After a failure the states are as they were, and the outputs hold anything.",
];

const PARALLEL_FOR: &str =
    "Calls task(job, i) for each i under count, on any threads, and returns when all have.";

pub(super) fn in_c(signature: &Signature, platform: &Platform, statuses: &[String]) -> String {
    let prefix = &signature.prefix;
    let comment = |lines: Vec<String>| {
        let lines =
            lines.iter().map(|line| format!(" * {}", harmless(line)).trim_end().to_owned() + "\n");
        format!("/*\n{} */\n", String::from_iter(lines))
    };
    let mut opening = vec![
        format!("A model that graphc {} has compiled for {platform}.", env!("CARGO_PKG_VERSION")),
        String::new(),
    ];
    opening.extend(RULES.iter().map(|rule| rule.to_string()));
    opening.extend([String::new(), "Statuses:".into(), "  0  success".into()]);
    opening.extend((1..).zip(statuses).map(|(status, message)| format!("{status:3}  {message}")));

    let mut text = comment(opening);
    let _ = write!(
        text,
        "#ifndef GRAPHC_OBJECT_{prefix}_H\n#define GRAPHC_OBJECT_{prefix}_H\n\n\
         #include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n/* {PARALLEL_FOR} */\n\
         typedef void (*{prefix}_parallel_for)(void *pool, int count, void (*task)(void *job, int i), void *job);\n"
    );
    for Declaration { name, summary, parameters, result } in declarations(signature) {
        let meanings = parameters.iter().map(|x| format!("  {}: {}", x.name, x.meaning));
        let list: Vec<_> = parameters.iter().map(|x| format!("{}{}", x.ty.c, x.name)).collect();
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        let comment = comment([summary].into_iter().chain(meanings).collect());
        let _ = writeln!(text, "\n{comment}{}{prefix}_{name}({list});", result.c);
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

pub(super) fn in_rust(signature: &Signature, statuses: &[String]) -> String {
    let (prefix, pointer, int) = (&signature.prefix, Type::opaque().rust, Type::int().rust);
    let mut text = String::from_iter(RULES.iter().map(|rule| format!("// {rule}\n")));
    let _ = write!(
        text,
        "\n/// What each status means.\npub const STATUSES: &[&str] = &{:#?};\n\n/// {PARALLEL_FOR}\n\
         pub type ParallelFor = unsafe extern \"C\" fn(pool: {pointer}, count: {int}, \
         task: unsafe extern \"C\" fn({pointer}, {int}), job: {pointer});\n\nunsafe extern \"C\" {{",
        [&["success".into()], statuses].concat()
    );
    for Declaration { name, summary, parameters, result } in declarations(signature) {
        let _ = writeln!(text, "\n    /// {}", harmless(&summary));
        for Parameter { name, meaning, .. } in &parameters {
            let _ = writeln!(text, "    /// - `{name}`: {}", harmless(meaning));
        }
        let list: Vec<_> =
            parameters.iter().map(|x| format!("{}: {}", x.name, x.ty.rust)).collect();
        let _ =
            writeln!(text, "    pub fn {prefix}_{name}({}) -> {};", list.join(", "), result.rust);
    }
    text + "}\n"
}

/// `text` as printable ASCII on one line, with nothing that opens or ends a comment, and no trigraph.
fn harmless(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        match (line.chars().next_back(), c) {
            (Some('*'), '/') | (Some('/'), '*') | (Some('?'), '?') => line.extend([' ', c]),
            (_, ' '..='~') if c != '\\' => line.push(c),
            _ => _ = write!(line, "<U+{:04X}>", u32::from(c)),
        }
    }
    line
}
