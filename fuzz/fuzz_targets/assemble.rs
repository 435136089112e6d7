//! Instructions and label distances encode as an outside assembler's do, and every branch lands.

#![cfg_attr(fuzzing, no_main)]

powerlift_fuzz::fuzz_target!(powerlift_fuzz::targets::assemble);
