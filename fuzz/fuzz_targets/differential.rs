//! Any generated program does on every CPU what it does on the references.

#![cfg_attr(fuzzing, no_main)]

powerlift_fuzz::fuzz_target!(powerlift_fuzz::targets::differential);
