//! The checker accepts the allocation of any control flow and constraints.

#![cfg_attr(fuzzing, no_main)]

powerlift_fuzz::fuzz_target!(powerlift_fuzz::targets::regalloc);
