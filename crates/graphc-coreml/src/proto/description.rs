//! What a model says of its inputs outside its program: the sizes that a flexible one may take.

use graphc_tensor::file::protobuf;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ModelDescription {
    /// The inputs of a model with one function.
    #[prost(message, repeated, tag = "1")]
    pub input: Vec<FeatureDescription>,
    #[prost(message, repeated, tag = "20")]
    pub functions: Vec<FunctionDescription>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct FunctionDescription {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub input: Vec<FeatureDescription>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct FeatureDescription {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub r#type: Option<FeatureType>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FeatureType {
    #[prost(message, optional, tag = "4")]
    pub image: Option<ImageFeatureType>,
    #[prost(message, optional, tag = "5")]
    pub array: Option<ArrayFeatureType>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ArrayFeatureType {
    #[prost(message, optional, tag = "21")]
    pub enumerated: Option<EnumeratedShapes>,
    #[prost(message, optional, tag = "31")]
    pub range: Option<ShapeRange>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct EnumeratedShapes {
    #[prost(message, repeated, tag = "1")]
    pub shapes: Vec<ArrayShape>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ArrayShape {
    #[prost(int64, repeated, tag = "1")]
    pub sizes: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ShapeRange {
    #[prost(message, repeated, tag = "1")]
    pub sizes: Vec<SizeRange>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct SizeRange {
    #[prost(int64, tag = "1")]
    pub lower_bound: i64,
    /// Negative if there is none.
    #[prost(int64, tag = "2")]
    pub upper_bound: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ImageFeatureType {
    #[prost(message, optional, tag = "21")]
    pub enumerated: Option<EnumeratedImageSizes>,
    #[prost(message, optional, tag = "31")]
    pub range: Option<ImageSizeRange>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct EnumeratedImageSizes {
    #[prost(message, repeated, tag = "1")]
    pub sizes: Vec<ImageSize>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ImageSize {
    #[prost(int64, tag = "1")]
    pub width: i64,
    #[prost(int64, tag = "2")]
    pub height: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ImageSizeRange {
    #[prost(message, optional, tag = "1")]
    pub width: Option<SizeRange>,
    #[prost(message, optional, tag = "2")]
    pub height: Option<SizeRange>,
}
