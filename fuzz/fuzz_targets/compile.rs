//! Any verified function compiles without a panic, and twice to the same bytes.

#![cfg_attr(fuzzing, no_main)]

powerlift_fuzz::fuzz_target!(powerlift_fuzz::targets::compile);
