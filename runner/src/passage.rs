//! The text of one function and the comments that follow it, which can be read on its own.

use crate::SourceError;
use crate::run_line::command_in;
use cranelift_codegen::ir::{Function, SourceLoc, entities::AnyEntity};
use cranelift_codegen::isa::TargetIsa;
use cranelift_reader::{Details, Location, ParseOptions, RunCommand};
use powerlift::catch_panic;

/// The reader makes room for every entity below the highest number, so `v4000000000` takes 32 GB.
/// A number may exceed the size of its passage by a share of this, and always by the least.
const ENTITY_NUMBER_SLACK: usize = 1 << 22;
const LEAST_SLACK: usize = 10_000;

pub(crate) struct Passage<'a> {
    text: &'a str,
    /// How many lines of the file come before it.
    lines_before: usize,
    entity_limit: usize,
}

/// A verified function, and the commands that follow it, each with its line.
pub(crate) struct Parsed {
    pub(crate) function: Function,
    pub(crate) line: usize,
    pub(crate) commands: Vec<(usize, RunCommand)>,
}

/// Cuts `body` before each line that starts a function.
pub(crate) fn split(body: &str, mut lines_before: usize) -> Vec<Passage<'_>> {
    let starts_line = |&at: &usize| body[..at].trim_end_matches([' ', '\t']).ends_with('\n');
    let starts = body.match_indices("function").map(|(at, _)| at);
    let ends: Vec<_> = starts.filter(starts_line).chain([body.len()]).collect();
    let (slack, mut start) = (LEAST_SLACK.max(ENTITY_NUMBER_SLACK / ends.len()), 0);
    let passage = |end: usize| {
        let text = &body[std::mem::replace(&mut start, end)..end];
        let passage = Passage {
            text,
            lines_before,
            entity_limit: text.len() + slack,
        };
        lines_before += count_breaks(text.as_bytes());
        passage
    };
    ends.into_iter().map(passage).collect()
}

pub(crate) fn count_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// The most digits in a row.
fn longest_number(text: &str) -> u32 {
    let step = |(longest, run): (u32, u32), byte: u8| {
        let run = (run + 1) * u32::from(byte.is_ascii_digit());
        (longest.max(run), run)
    };
    text.bytes().fold((0, 0), step).0
}

impl Passage<'_> {
    pub(crate) fn parse(&self, isa: &dyn TargetIsa) -> Result<Vec<Parsed>, SourceError> {
        self.check_entity_numbers()?;
        // Cranelift's reader and verifier panic on some bad input, and do not say on which line.
        catch_panic(|| self.parse_unguarded(isa)).unwrap_or_else(|cause| {
            let message = format!("cannot read the function that starts here: {cause}");
            Err(SourceError::new(self.lines_before + 1, message))
        })
    }

    fn parse_unguarded(&self, isa: &dyn TargetIsa) -> Result<Vec<Parsed>, SourceError> {
        let text = format!("{}\n", self.text.trim_end());
        let file =
            cranelift_reader::parse_test(&text, ParseOptions::default()).map_err(|error| {
                // The reader reports the end of the text as line 0.
                let line = match error.location.line_number {
                    0 => self.line_at(self.text.trim_end().len()),
                    _ => self.line_of(error.location),
                };
                SourceError::new(line, error.message)
            })?;
        let (mut counted, mut comment_line) = (0, self.lines_before + 1);
        let complete = |(mut function, details): (Function, Details<'_>)| {
            self.verify(&function, &details, isa)?;
            self.locate_instructions(&mut function, &details);
            let mut commands = Vec::new();
            for comment in &details.comments {
                let place = text.substr_range(comment.text);
                let offset = place.expect("the reader borrows comments").start;
                comment_line += count_breaks(&text.as_bytes()[counted..offset]);
                counted = offset;
                let command = command_in(comment.text, comment_line, &function.signature)?;
                commands.extend(command.map(|command| (comment_line, command)));
            }
            Ok(Parsed {
                function,
                line: self.line_of(details.location),
                commands,
            })
        };
        file.functions.into_iter().map(complete).collect()
    }

    fn line_of(&self, location: Location) -> usize {
        self.lines_before + location.line_number
    }

    fn line_at(&self, offset: usize) -> usize {
        self.lines_before + count_breaks(&self.text.as_bytes()[..offset]) + 1
    }

    fn check_entity_numbers(&self) -> Result<(), SourceError> {
        const KINDS: [&str; 10] = [
            "v",
            "block",
            "ss",
            "dss",
            "dt",
            "gv",
            "sig",
            "fn",
            "region",
            "userextname",
        ];
        let limit = self.entity_limit;
        for (content, line) in self.text.lines().zip(self.lines_before + 1..) {
            if longest_number(content) <= limit.ilog10() {
                continue;
            }
            let (code, _comment) = content.split_once(';').unwrap_or((content, ""));
            for word in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '%' && c != '_') {
                let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
                if word[kind.len()..].parse().is_ok_and(|n: usize| n > limit)
                    && KINDS.contains(&kind)
                {
                    let message = format!("{word} is past this function's limit of {kind}{limit}");
                    return Err(SourceError::new(line, message));
                }
            }
        }
        Ok(())
    }

    fn verify(
        &self,
        function: &Function,
        details: &Details<'_>,
        isa: &dyn TargetIsa,
    ) -> Result<(), SourceError> {
        let start = details.location;
        if function.layout.entry_block().is_none() {
            let message = format!("{} has no blocks", function.name);
            return Err(SourceError::new(self.line_of(start), message));
        }
        cranelift_codegen::verify_function(function, isa).map_err(|errors| {
            let error = &errors.0[0];
            let place = details.map.location(error.location).unwrap_or(start);
            SourceError::new(self.line_of(place), &error.message)
        })
    }

    fn locate_instructions(&self, function: &mut Function, details: &Details<'_>) {
        let layout = &function.layout;
        let insts: Vec<_> = layout
            .blocks()
            .flat_map(|b| layout.block_insts(b))
            .collect();
        for inst in insts {
            let place = details.map.location(AnyEntity::Inst(inst));
            let line = self.line_of(place.unwrap_or(details.location));
            function.set_srcloc(inst, SourceLoc::new(line as u32));
        }
    }
}
