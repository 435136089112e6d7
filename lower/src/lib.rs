//! Powerlift's instruction selector.
