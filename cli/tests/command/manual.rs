//! The manual's `console` blocks: each `$` line is run, and prints the lines below it.

use crate::{Shell, repository};
use regex_lite::Regex;
use std::sync::LazyLock;

/// The line without its spacing, and without the numbers of registers and labels.
fn gist(line: &str) -> String {
    static INCIDENTAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\s+|(%r|%vs|\.L\d+_)\d+").unwrap());
    INCIDENTAL.replace_all(line.trim(), "$1 ").into_owned()
}

/// Whether `actual` is `expected`, in which a line `...` stands for any lines.
fn matches(expected: &[&str], actual: &[String]) -> bool {
    match (expected, actual) {
        (["...", rest @ ..], _) => (0..=actual.len()).any(|skip| matches(rest, &actual[skip..])),
        ([line, expected @ ..], [first, actual @ ..]) => {
            gist(line) == gist(first) && matches(expected, actual)
        }
        _ => expected.is_empty() && actual.is_empty(),
    }
}

#[test]
fn the_manuals_commands_print_what_it_shows() {
    let pages = std::fs::read_dir(repository().join("docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path());
    let mut commands = 0;
    for page in pages.chain([repository().join("README.md")]) {
        let shell = Shell::new();
        shell.output(&format!(
            "ln -s '{}'/{{examples,isa,lower,tests}} .",
            repository().display()
        ));
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text
            .split("```console")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        for session in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let lines: Vec<_> = session.lines().collect();
            let printed = shell.run(&format!("exec 2>&1; {}", lines[0])).out;
            let actual: Vec<_> = printed.lines().map(str::to_owned).collect();
            assert!(
                matches(&lines[1..], &actual),
                "{}: {} printed:\n{printed}",
                page.display(),
                lines[0]
            );
            commands += 1;
        }
    }
    assert!(commands >= 5);
}
