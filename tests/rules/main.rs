//! The run lines of the files beside this one, on every CPU at both levels.

mod selection;

use std::{fs, panic};

#[test]
fn every_file_passes_on_every_cpu() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension() == Some("clif".as_ref()));
    assert!(!paths.is_empty());
    paths.retain(|path| {
        println!("{}", path.display());
        let text = fs::read_to_string(path).unwrap();
        let check = || {
            selection::assert_selects(&text);
            powerlift_runner::assert_runs(&text);
        };
        panic::catch_unwind(check).is_err()
    });
    assert!(paths.is_empty(), "these failed: {paths:?}");
}
