//! The graph passes of graphc: shapes, simplification, layout and fusion.
