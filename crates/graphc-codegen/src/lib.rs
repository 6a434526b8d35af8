//! Turns the fused graphs of graphc into machine code and a plan.
