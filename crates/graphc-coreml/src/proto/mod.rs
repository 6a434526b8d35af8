//! The parts of Core ML's protobuf messages that bear on a model's meaning.

mod description;
mod program;

pub(crate) use description::*;
pub(crate) use program::*;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Model {
    #[prost(message, optional, tag = "2")]
    pub description: Option<ModelDescription>,
    #[prost(
        oneof = "Kind",
        tags = "200, 201, 202, 300, 301, 302, 303, 400, 401, 402, 403, 500, 502"
    )]
    pub kind: Option<Kind>,
}

/// What a model is. All but the ML Program are here to be refused by name.
#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Kind {
    #[prost(message, tag = "200")]
    PipelineClassifier(Skipped),
    #[prost(message, tag = "201")]
    PipelineRegressor(Skipped),
    #[prost(message, tag = "202")]
    Pipeline(Skipped),
    #[prost(message, tag = "300")]
    GlmRegressor(Skipped),
    #[prost(message, tag = "301")]
    SupportVectorRegressor(Skipped),
    #[prost(message, tag = "302")]
    TreeEnsembleRegressor(Skipped),
    #[prost(message, tag = "303")]
    NeuralNetworkRegressor(Skipped),
    #[prost(message, tag = "400")]
    GlmClassifier(Skipped),
    #[prost(message, tag = "401")]
    SupportVectorClassifier(Skipped),
    #[prost(message, tag = "402")]
    TreeEnsembleClassifier(Skipped),
    #[prost(message, tag = "403")]
    NeuralNetworkClassifier(Skipped),
    #[prost(message, tag = "500")]
    NeuralNetwork(Skipped),
    #[prost(message, tag = "502")]
    MlProgram(Program),
}

/// A message of which only the presence matters.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Skipped {}
