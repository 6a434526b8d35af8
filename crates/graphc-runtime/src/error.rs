/// Why a plan could not be loaded or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The sizes break one of the model's requirements.
    #[error("{0}")]
    Shape(String),
    /// The data made a node fail, as an index out of range does.
    #[error("{0}")]
    Data(String),
    /// The system refused memory.
    #[error("out of memory: {0} bytes were refused")]
    OutOfMemory(usize),
    /// The system refused something else, or a file changed under us.
    #[error("{0}")]
    System(String),
}
