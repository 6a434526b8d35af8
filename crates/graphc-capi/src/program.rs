//! Compiling, saving and loading programs.

use std::ffi::{c_char, c_void};

use crate::model::Model;
use crate::pointer::{create, destroy, items, required, string};
use crate::status::{Status, report};

/// Compiled functions that share their weights. Any number of threads may use it at once.
pub struct Program {
    pub(crate) compiled: graphc::Program,
}

/// Compiles every function of a model to machine code.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_program_compile(
    model: Option<&Model>,
    program: Option<&mut *mut Program>,
) -> Status {
    create(program, "program", || {
        let Model { source, options } = required(model, "model")?;
        Ok(Program { compiled: source.compile(options)? })
    })
}

/// Writes a .gcx file, whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_program_save(
    program: Option<&Program>,
    path: *const c_char,
) -> Status {
    // SAFETY: the caller gives a string.
    report(|| Ok(required(program, "program")?.compiled.save(unsafe { string(path, "path")? })?))
}

/// Maps a .gcx file, and compiles only if it is from another build or kind of CPU. The file's
/// machine code runs in this process: it must be as it was saved, and nothing may write into it
/// while the program lives. For any other .gcx file, use graphc_model_load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_program_load_trusted(
    path: *const c_char,
    threads: usize,
    program: Option<&mut *mut Program>,
) -> Status {
    create(program, "program", || {
        // SAFETY: the caller gives a string, and vouches for the file.
        let loaded = unsafe { graphc::Program::load_trusted(string(path, "path")?)? };
        Ok(Program { compiled: loaded.with_threads(threads) })
    })
}

/// As graphc_program_load_trusted, from a copy of a .gcx file's bytes. For bytes that you can't vouch
/// for, use graphc_model_from_saved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_program_from_trusted_bytes(
    bytes: *const c_void,
    size: usize,
    threads: usize,
    program: Option<&mut *mut Program>,
) -> Status {
    create(program, "program", || {
        // SAFETY: the caller gives `size` bytes, and vouches for them.
        let loaded =
            unsafe { graphc::Program::from_trusted_bytes(items(bytes.cast(), size, "bytes")?)? };
        Ok(Program { compiled: loaded.with_threads(threads) })
    })
}

/// Frees a program, which may be null. Its contexts live on.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_program_destroy(program: Option<Box<Program>>) {
    destroy(program);
}
