//! CLIF files: functions, `set` lines, and `run` and `print` comments.

use crate::{RunLine, defined_name};
use cranelift_codegen::ir::{Function, SourceLoc, entities::AnyEntity};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel, SetError};
use cranelift_reader::{Details, ParseError, ParseOptions};
use std::collections::HashMap;
use std::str::FromStr;

/// The reader makes room for every entity below the highest number, so `v4000000000` takes 32 GB.
/// A number may exceed the size of its file by this much.
const ENTITY_NUMBER_SLACK: usize = 1 << 20;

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
    type Err = std::convert::Infallible;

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
        let last_line = body.lines().count();
        // The reader reports the end of the text as line 0.
        let locate = |error: ParseError| match error.location.line_number {
            0 => SourceError::new(last_line, error.message),
            line => SourceError::new(line, error.message),
        };
        let file = cranelift_reader::parse_test(&body, ParseOptions::default()).map_err(locate)?;
        if file.functions.is_empty() {
            return Err(SourceError::new(1, "the file holds no function"));
        }

        let flags = (source.flags_with(overrides)).map_err(|error| SourceError::new(1, error))?;
        // Some checks need an ISA, and what they ask of it is the same on both targets.
        let isa = (powerlift::isa::for_arch(powerlift::Arch::Aarch64).finish(flags))
            .map_err(|error| SourceError::new(1, error))?;
        let line_starts: Vec<_> = body.lines().map(|line| line.as_ptr()).collect();
        let mut first_lines = HashMap::new();
        for (index, (mut function, details)) in file.functions.into_iter().enumerate() {
            let line = details.location.line_number;
            if let Some(first) = first_lines.insert(defined_name(&function), line) {
                let message = format!("{} is already defined on line {first}", function.name);
                return Err(SourceError::new(line, message));
            }
            verify(&function, &details, &*isa)?;
            locate_instructions(&mut function, &details);
            for comment in &details.comments {
                let line = line_starts.partition_point(|&start| start <= comment.text.as_ptr());
                let run_line = RunLine::parse(comment.text, line, index, &function.signature)?;
                source.run_lines.extend(run_line);
            }
            source.functions.push(function);
            source.function_lines.push(line);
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

    /// Collects the settings, and returns the text with the header's lines left blank.
    fn take_header(&mut self, text: &str) -> Result<String, SourceError> {
        let mut body = String::with_capacity(text.len() + 1);
        let mut in_header = true;
        for (line, content) in (1..).zip(text.lines()) {
            let (code, _comment) = content.split_once(';').unwrap_or((content, ""));
            let mut words = code.split_whitespace();
            match words.next() {
                Some("test" | "target" | "feature") if in_header => {}
                Some("set") if in_header => {
                    for word in words {
                        let Ok(setting) = word.parse::<Setting>();
                        setting.apply(&mut settings::builder()).map_err(|error| {
                            SourceError::new(line, format!("cannot set {word}: {error}"))
                        })?;
                        self.settings.push((line, setting));
                    }
                }
                first => {
                    in_header &= first.is_none();
                    check_entity_numbers(code, text.len() + ENTITY_NUMBER_SLACK)
                        .map_err(|message| SourceError::new(line, message))?;
                    body.push_str(content);
                }
            }
            body.push('\n');
        }
        Ok(body)
    }
}

fn decode(bytes: &[u8]) -> Result<&str, SourceError> {
    let not_text = |position: usize, cause| {
        let line = bytes[..position].iter().filter(|&&b| b == b'\n').count() + 1;
        SourceError::new(line, format!("the file is not UTF-8 text: it has {cause}"))
    };
    let text =
        str::from_utf8(bytes).map_err(|error| not_text(error.valid_up_to(), "an invalid byte"))?;
    if let Some(position) = text.find('\0') {
        return Err(not_text(position, "a null byte"));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn check_entity_numbers(code: &str, limit: usize) -> Result<(), String> {
    const KINDS: [&str; 9] = [
        "v",
        "ss",
        "dss",
        "dt",
        "gv",
        "sig",
        "fn",
        "region",
        "userextname",
    ];
    for word in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '%' && c != '_') {
        let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if word[kind.len()..].parse().is_ok_and(|n: usize| n > limit) && KINDS.contains(&kind) {
            return Err(format!("{word} is past this file's limit of {kind}{limit}"));
        }
    }
    Ok(())
}

fn verify(
    function: &Function,
    details: &Details<'_>,
    isa: &dyn TargetIsa,
) -> Result<(), SourceError> {
    let start = details.location;
    if function.layout.entry_block().is_none() {
        let message = format!("{} has no blocks", function.name);
        return Err(SourceError::new(start.line_number, message));
    }
    cranelift_codegen::verify_function(function, isa).map_err(|errors| {
        let error = &errors.0[0];
        let place = details.map.location(error.location).unwrap_or(start);
        SourceError::new(place.line_number, &error.message)
    })
}

fn locate_instructions(function: &mut Function, details: &Details<'_>) {
    let layout = &function.layout;
    let insts: Vec<_> = layout
        .blocks()
        .flat_map(|b| layout.block_insts(b))
        .collect();
    for inst in insts {
        let place = details.map.location(AnyEntity::Inst(inst));
        let line = place.unwrap_or(details.location).line_number;
        function.set_srcloc(inst, SourceLoc::new(line as u32));
    }
}
