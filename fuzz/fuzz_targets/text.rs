//! Any text yields code or an error.

#![cfg_attr(fuzzing, no_main)]

powerlift_fuzz::fuzz_target!(powerlift_fuzz::targets::text);
