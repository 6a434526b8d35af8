/// Why a plan could not be loaded or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The sizes break one of the model's requirements.
    #[error("{0}")]
    Shape(String),
    /// The data made a node fail, as an index out of range does.
    #[error("{0}")]
    Data(String),
    /// The [`Watchdog`](crate::Watchdog) was told to stop the run.
    #[error("the run was cancelled")]
    Cancelled,
    /// The run went on for longer than this.
    #[error("the run is past its time limit of {0:?}")]
    TimedOut(std::time::Duration),
    /// The system refused memory.
    #[error("out of memory: {0} bytes were refused")]
    OutOfMemory(usize),
    /// The system refused something else, or a file changed under us.
    #[error("{0}")]
    System(String),
}
