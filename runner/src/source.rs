//! CLIF files: functions, `set` lines, and `run` and `print` comments.

use crate::passage::{self, Parsed, count_breaks};
use crate::{RunLine, defined_name};
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel, SetError};
use rayon::prelude::*;
use std::collections::HashMap;
use std::str::FromStr;

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SourceError {
    /// The line, counted from 1.
    pub line: usize,
    /// The cause.
    pub message: String,
}

impl SourceError {
    /// An error on that line.
    pub fn new(line: usize, message: impl ToString) -> Self {
        Self {
            line: line.max(1),
            message: message.to_string(),
        }
    }
}

/// One of Cranelift's settings, written `name=value`, or `name` for `name=true`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
}

impl FromStr for Setting {
    type Err = !;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').unwrap_or((text, "true"));
        Ok(Self::new(name, value))
    }
}

impl Setting {
    /// The setting `name=value`.
    pub fn new(name: &str, value: &str) -> Self {
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
        }
    }

    /// Gives the setting its value in `settings`.
    pub fn apply(&self, settings: &mut dyn Configurable) -> Result<(), SetError> {
        settings.set(&self.name, &self.value)
    }
}

/// A parsed and verified file.
///
/// Its `test` and `target` lines are ignored, and a signature without a convention is `fast`.
#[derive(Debug)]
pub struct Source {
    /// The functions, in which each instruction's source location is its line.
    pub functions: Vec<Function>,
    /// The line on which each function starts.
    pub function_lines: Vec<usize>,
    /// What the `set` lines say, each with its line. All are valid.
    pub settings: Vec<(usize, Setting)>,
    /// The `run` and `print` lines.
    pub run_lines: Vec<RunLine>,
}

impl Source {
    /// Reads UTF-8 text, with or without a byte-order mark and carriage returns.
    pub fn parse(bytes: &[u8]) -> Result<Self, SourceError> {
        Self::parse_with(bytes, &[])
    }

    /// As [`parse`](Self::parse), but verifies with `overrides` on top of the file's settings.
    pub fn parse_with(bytes: &[u8], overrides: &[Setting]) -> Result<Self, SourceError> {
        let text = decode(bytes)?;
        let mut source = Self {
            functions: Vec::new(),
            function_lines: Vec::new(),
            settings: Vec::new(),
            run_lines: Vec::new(),
        };
        let body = source.take_header(text)?;
        let header_lines = count_breaks(&text.as_bytes()[..text.len() - body.len()]);
        let flags = (source.flags_with(overrides)).map_err(|error| SourceError::new(1, error))?;
        // Some checks need an ISA, and what they ask of it is the same on both targets.
        let isa = (powerlift::isa::for_arch(powerlift::Arch::Aarch64).finish(flags))
            .map_err(|error| SourceError::new(1, error))?;
        let passages = passage::split(body, header_lines);
        let outcomes: Vec<_> = passages
            .par_iter()
            .map(|passage| passage.parse(&*isa))
            .collect();
        let mut first_lines = HashMap::new();
        for outcome in outcomes {
            for Parsed {
                function,
                line,
                commands,
            } in outcome?
            {
                if let Some(first) = first_lines.insert(defined_name(&function), line) {
                    let message = format!("{} is already defined on line {first}", function.name);
                    return Err(SourceError::new(line, message));
                }
                let index = source.functions.len();
                let attach = |(line, command)| RunLine {
                    line,
                    function: index,
                    command,
                };
                source.run_lines.extend(commands.into_iter().map(attach));
                source.functions.push(function);
                source.function_lines.push(line);
            }
        }
        if source.functions.is_empty() {
            return Err(SourceError::new(1, "the file holds no function"));
        }
        Ok(source)
    }

    /// The file's settings, with `opt_level` in place of its own.
    pub fn flags(&self, opt_level: Option<OptLevel>) -> Flags {
        let level = opt_level.map(|level| Setting::new("opt_level", &level.to_string()));
        (self.flags_with(level.as_slice())).expect("the file's settings are checked when parsed")
    }

    fn flags_with(&self, overrides: &[Setting]) -> Result<Flags, SetError> {
        let mut builder = settings::builder();
        for setting in (self.settings.iter().map(|(_, setting)| setting)).chain(overrides) {
            setting.apply(&mut builder)?;
        }
        Ok(Flags::new(builder))
    }

    /// Collects the settings, and returns the text after the header.
    fn take_header<'a>(&mut self, text: &'a str) -> Result<&'a str, SourceError> {
        let mut body = text;
        for (line, content) in (1..).zip(text.split_inclusive('\n')) {
            let (code, _comment) = content.split_once(';').unwrap_or((content, ""));
            let mut words = code.split_whitespace();
            match words.next() {
                None | Some("test" | "target" | "feature") => {}
                Some("set") => {
                    for word in words {
                        let Ok(setting) = word.parse::<Setting>();
                        setting.apply(&mut settings::builder()).map_err(|error| {
                            SourceError::new(line, format!("cannot set {word}: {error}"))
                        })?;
                        self.settings.push((line, setting));
                    }
                }
                Some(_) => break,
            }
            body = &body[content.len()..];
        }
        Ok(body)
    }
}

fn decode(bytes: &[u8]) -> Result<&str, SourceError> {
    let not_text = |position: usize, cause| {
        let line = count_breaks(&bytes[..position]) + 1;
        SourceError::new(line, format!("the file is not UTF-8 text: it has {cause}"))
    };
    let text =
        str::from_utf8(bytes).map_err(|error| not_text(error.valid_up_to(), "an invalid byte"))?;
    if let Some(position) = text.find('\0') {
        return Err(not_text(position, "a null byte"));
    }
    Ok(text.trim_prefix('\u{feff}'))
}
