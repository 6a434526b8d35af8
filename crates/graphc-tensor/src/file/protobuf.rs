//! Decodes protocol buffers from a file, leaving their weights in it.
//!
//! A message that is derived with `#[prost(prost_path = "graphc_tensor::file::protobuf")]` finds
//! `prost` here, with two kinds of field read in another way:
//!
//! - A `string` need not be UTF-8, as in proto2. A byte that is not becomes an escape such as
//!   `\xe9`, so that different names stay different.
//! - A single `bytes` field is a [`Payload`], whose bytes are skipped.

use std::fmt::Write;
use std::io;

#[doc(hidden)]
pub use prost::{DecodeError, Message, alloc, bytes};

use self::bytes::{Buf, Bytes};
use crate::Blob;

/// How much is read at a time. What is read of a weight before it is skipped is wasted, so this is
/// a few pages.
const WINDOW_BYTES: usize = 16 << 10;

/// Decodes all of `source`. The outer error is the file's, and the inner one the message's.
pub fn decode<M: Message + Default>(source: &Blob) -> io::Result<Result<M, DecodeError>> {
    let mut reader = Reader { source, window: Bytes::new(), position: 0, outcome: Ok(()) };
    reader.refill();
    let message = M::decode(&mut reader);
    reader.outcome.map(|()| message)
}

/// The content of a `bytes` field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// It was put into the message.
    Held(Bytes),
    /// It lies in what the message was decoded from.
    Skipped {
        /// How far before the end of that it starts. A decoder knows only what remains.
        before_end: usize,
        /// How many bytes it has.
        len: usize,
    },
}

impl Payload {
    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Held(bytes) => bytes.is_empty(),
            Self::Skipped { len, .. } => *len == 0,
        }
    }

    /// Leaves no bytes.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The bytes, as a part of `source`.
    ///
    /// # Panics
    /// If the message was not decoded from all of `source`.
    pub fn within(&self, source: &Blob) -> Blob {
        match *self {
            Self::Held(ref bytes) => bytes.clone().into(),
            Self::Skipped { before_end, len } => {
                let start = source.len() - before_end;
                source.slice(start..start + len).expect("the decoder has checked the length")
            }
        }
    }

    fn held(&self) -> &Bytes {
        match self {
            Self::Held(bytes) => bytes,
            Self::Skipped { .. } => panic!("a decoded message lacks its payloads"),
        }
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Held(Bytes::new())
    }
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Held(bytes.into())
    }
}

/// The derived encoder asks this way whether a field is empty.
impl PartialEq<&[u8]> for Payload {
    fn eq(&self, other: &&[u8]) -> bool {
        matches!(self, Self::Held(bytes) if bytes == other)
    }
}

/// A window that slides over a blob. It is empty only at the end.
struct Reader<'a> {
    source: &'a Blob,
    /// Starts at `position`.
    window: Bytes,
    position: usize,
    /// The first failure, after which the window holds zeros: no field starts with one.
    outcome: io::Result<()>,
}

impl Reader<'_> {
    #[cold]
    fn refill(&mut self) {
        let mut window = vec![0; self.remaining().min(WINDOW_BYTES)];
        if self.outcome.is_ok() {
            self.outcome = self.source.read_into(self.position, &mut window);
        }
        if self.outcome.is_err() {
            window.fill(0);
        }
        self.window = window.into();
    }
}

impl Buf for Reader<'_> {
    #[inline]
    fn remaining(&self) -> usize {
        self.source.len() - self.position
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.window
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.position += count;
        if count < self.window.len() { self.window.advance(count) } else { self.refill() }
    }
}

/// The text of a `string` field.
fn escape(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut text = String::new();
        for chunk in error.as_bytes().utf8_chunks() {
            text += chunk.valid();
            chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
        }
        text
    })
}

/// The bytes that a `string` field had in its file, which a name of another file needs.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escaped = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match escaped.filter(|byte| !byte.is_ascii()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend(b"\\x".iter().copied().chain(piece.bytes())),
        }
    }
    bytes
}

/// What derived messages call.
#[doc(hidden)]
pub mod encoding {
    pub use prost::encoding::*;

    pub mod string {
        use prost::DecodeError;
        use prost::bytes::Buf;
        pub use prost::encoding::string::*;
        use prost::encoding::{DecodeContext, WireType, bytes};

        pub fn merge(
            wire_type: WireType,
            value: &mut String,
            source: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            let mut raw = Vec::new();
            bytes::merge(wire_type, &mut raw, source, context)?;
            *value = super::super::escape(raw);
            Ok(())
        }

        pub fn merge_repeated(
            wire_type: WireType,
            values: &mut Vec<String>,
            source: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            merge(wire_type, values.push_mut(String::new()), source, context)
        }
    }

    pub mod bytes {
        use prost::DecodeError;
        use prost::bytes::{Buf, BufMut};
        pub use prost::encoding::bytes::*;
        use prost::encoding::{DecodeContext, WireType, check_wire_type, decode_varint};

        use super::super::Payload;

        pub fn merge(
            wire_type: WireType,
            value: &mut Payload,
            source: &mut impl Buf,
            _: DecodeContext,
        ) -> Result<(), DecodeError> {
            check_wire_type(WireType::LengthDelimited, wire_type)?;
            let (len, before_end) = (decode_varint(source)?, source.remaining());
            if len > before_end as u64 {
                #[expect(deprecated, reason = "prost has no other way to make its error")]
                return Err(DecodeError::new("buffer underflow"));
            }
            source.advance(len as usize);
            *value = Payload::Skipped { before_end, len: len as usize };
            Ok(())
        }

        pub fn encode(tag: u32, value: &Payload, out: &mut impl BufMut) {
            prost::encoding::bytes::encode(tag, value.held(), out);
        }

        pub fn encoded_len(tag: u32, value: &Payload) -> usize {
            prost::encoding::bytes::encoded_len(tag, value.held())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, PartialEq, Message)]
    #[prost(prost_path = "crate::file::protobuf")]
    struct Tree {
        #[prost(bytes = "bytes", tag = "1")]
        data: Payload,
        #[prost(string, tag = "2")]
        name: String,
        #[prost(message, repeated, tag = "3")]
        branches: Vec<Tree>,
    }

    #[test]
    fn fields_of_every_length_are_found_across_windows() {
        let lengths = [1, 7, WINDOW_BYTES - 20, WINDOW_BYTES, 3 * WINDOW_BYTES + 1, 2];
        let branch = |len: usize| Tree {
            data: vec![len as u8; len].into(),
            name: "n".repeat(len),
            branches: Vec::new(),
        };
        let tree = Tree { branches: lengths.map(branch).into(), ..Tree::default() };
        let source = Blob::from(tree.encode_to_vec());
        let decoded = decode::<Tree>(&source).unwrap().unwrap();
        assert_eq!(decoded.branches.len(), lengths.len());
        for (found, len) in decoded.branches.iter().zip(lengths) {
            assert_eq!(found.name, "n".repeat(len));
            assert_eq!(*found.data.within(&source), vec![len as u8; len]);
        }
        assert!(decode::<Tree>(&vec![1 << 3 | 2, 3, 0, 0].into()).unwrap().is_err());
    }

    #[test]
    fn bytes_that_are_not_utf8_are_escaped_and_can_be_had_back() {
        let name = b"caf\xe9 \xc3\xa9 \xff\\x41\\x";
        let source = Blob::from([&[2 << 3 | 2, name.len() as u8], &name[..]].concat());
        let decoded = decode::<Tree>(&source).unwrap().unwrap();
        assert_eq!(decoded.name, r"caf\xe9 é \xff\x41\x");
        assert_eq!(unescape(&decoded.name), name);
    }
}
