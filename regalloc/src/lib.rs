//! Powerlift's register allocator and its checker.
