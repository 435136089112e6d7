//! Input files, and messages that point into them.

use anyhow::{Context, Result};
use cranelift_codegen::ir::SourceLoc;
use powerlift_runner::{Setting, Source};
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

const SIZE_LIMIT: u64 = 512 << 20;

/// The most of a line that a message shows.
const EXCERPT_LENGTH: usize = 200;

pub struct Input {
    text: Text,
    pub source: Source,
}

struct Text {
    name: String,
    bytes: Vec<u8>,
    /// Found only for a message or a page.
    line_starts: OnceLock<Vec<usize>>,
}

/// A message about a line of a file.
#[derive(Debug)]
pub struct Diagnostic {
    pub severity: &'static str,
    place: String,
    message: String,
    line: usize,
    excerpt: String,
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

impl Input {
    /// Reads a file, and verifies it with `settings` on top of its own.
    pub fn read(path: &Path, settings: &[Setting]) -> Result<Self> {
        let text = Text::read(path)?;
        let source = Source::parse_with(&text.bytes, settings)
            .map_err(|error| text.error(error.line, error.message))?;
        Ok(Self { text, source })
    }

    pub fn name(&self) -> &str {
        &self.text.name
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, line: usize) -> &str {
        self.text.line(line)
    }

    pub fn line_count(&self) -> usize {
        self.text.line_starts().len()
    }

    pub fn error(&self, line: usize, message: impl Display) -> Diagnostic {
        self.text.error(line, message)
    }

    /// An error at `location` in the function of that index, or at its start.
    pub fn error_in(
        &self,
        function: usize,
        location: SourceLoc,
        message: impl Display,
    ) -> Diagnostic {
        self.error(
            line_of(location, self.source.function_lines[function]),
            message,
        )
    }
}

/// The line that a source location stands for, in a function that starts on `first_line`.
pub fn line_of(location: SourceLoc, first_line: usize) -> usize {
    match location.is_default() {
        true => first_line,
        false => location.bits() as usize,
    }
}

impl Text {
    fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if is_standard_stream(path) {
            ("<stdin>".to_owned(), read_limited(io::stdin()))
        } else {
            (
                path.display().to_string(),
                File::open(path).and_then(read_limited),
            )
        };
        let mut bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        // A carriage return on its own ends a line too, and with it a comment.
        if bytes.contains(&b'\r') {
            for at in 0..bytes.len() {
                if bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n') {
                    bytes[at] = b'\n';
                }
            }
        }
        Ok(Self {
            name,
            bytes,
            line_starts: OnceLock::new(),
        })
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let breaks = (1..).zip(&self.bytes).filter(|(_, byte)| **byte == b'\n');
            [0].into_iter()
                .chain(breaks.map(|(next, _)| next))
                .collect()
        })
    }

    fn line(&self, line: usize) -> &str {
        let start = self.line_starts().get(line - 1).copied();
        let rest = &self.bytes[start.unwrap_or(self.bytes.len())..];
        let text = rest.split(|&byte| byte == b'\n').next().unwrap_or(rest);
        let text = str::from_utf8(text).unwrap_or_default();
        text.trim_start_matches('\u{feff}').trim_end()
    }

    fn error(&self, line: usize, message: impl Display) -> Diagnostic {
        let text = self.line(line);
        let mut excerpt: String = text.chars().take(EXCERPT_LENGTH).collect();
        if excerpt.len() < text.len() {
            excerpt += "...";
        }
        Diagnostic {
            severity: "error",
            place: format!("{}:{line}", self.name),
            message: message.to_string(),
            line,
            excerpt: if text.contains('\0') {
                String::new()
            } else {
                excerpt
            },
        }
    }
}

fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
        let message = format!("it is past the limit of {} MiB", SIZE_LIMIT >> 20);
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, message) = (printable(&self.place), printable(&self.message));
        write!(f, "{place}: {}: {message}", self.severity)?;
        if !self.excerpt.is_empty() {
            write!(f, "\n{:>6} | {}", self.line, printable(&self.excerpt))?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

/// Keeps a file's text from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && !matches!(c, '\t' | '\n'),
        "\u{fffd}",
    )
}
