//! One located tree for configs, templates and parameter files, whether YAML or JSON.
//!
//! Scalars stay the text that was typed, so `012345678901` and `1.10` are never retyped.

mod builder;
mod events;
mod indent;
mod json;
pub mod lookalike;
mod node;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use node::{Literal, Node, Pair, Value};

use crate::problem::{Location, Problem, Severity, quoted};

/// The largest config, template or parameter file, in bytes.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// The largest file of many documents, in bytes.
pub const MAX_STREAM_BYTES: usize = 32 << 20;

/// The deepest nesting of lists and maps.
pub const MAX_DEPTH: usize = 128;

/// The most that a document may weigh with its aliases written out, in bytes.
pub const MAX_EXPANDED_BYTES: usize = 10 << 20;

/// Reads a YAML or JSON file. A repeated key is an error, and so is a [`lookalike`] character
/// where it changes the meaning.
pub fn parse(path: &str, bytes: &[u8]) -> Result<Node, Problem> {
    let (root, warnings) = read(path, bytes, Manner::Strict)?;
    match warnings.into_iter().next() {
        Some(warning) => Err(Problem { severity: Severity::Error, ..warning }),
        None => Ok(root),
    }
}

/// Like [`parse`], for files that other tools already accept: the last of a repeated key wins,
/// with a warning, and continued lines need no indentation.
pub fn parse_tolerant(path: &str, bytes: &[u8]) -> Result<(Node, Vec<Problem>), Problem> {
    read(path, bytes, Manner::Tolerant)
}

/// Like [`parse_tolerant`], for a file of many documents, which may have [`MAX_STREAM_BYTES`].
/// Empty documents are left out.
pub fn parse_stream(path: &str, bytes: &[u8]) -> Result<(Vec<Node>, Vec<Problem>), Problem> {
    let (root, warnings) = read(path, bytes, Manner::Stream)?;
    let documents = root.as_list().unwrap_or_default().iter();
    Ok((documents.filter(|document| !document.is_null()).cloned().collect(), warnings))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Strict,
    Tolerant,
    /// Tolerant, and the root is the list of the documents.
    Stream,
}

fn read(path: &str, bytes: &[u8], manner: Manner) -> Result<(Node, Vec<Problem>), Problem> {
    let limit = if manner == Manner::Stream { MAX_STREAM_BYTES } else { MAX_FILE_BYTES };
    let text: Arc<str> = decode_within(path, bytes, limit)?.into();
    let start = Location::start_of(path, text.clone());
    if text.trim_start().starts_with(['{', '[']) {
        match json::validate(&text, &start) {
            Ok(()) if manner == Manner::Stream => {
                let (only, warnings) = json::read(&text, &start)?;
                let value = Value::List([only].into());
                return Ok((Node { location: start, tag: None, value }, warnings));
            }
            Ok(()) => return json::read(&text, &start),
            Err(problem) if path.to_ascii_lowercase().ends_with(".json") => return Err(problem),
            Err(_) => {}
        }
    }
    events::read(&text, &start, manner)
}

/// A file's text, without a byte order mark and with `\n` between lines.
///
/// Refuses what is over [`MAX_FILE_BYTES`] or is not UTF-8 text.
pub fn decode(path: &str, bytes: &[u8]) -> Result<String, Problem> {
    decode_within(path, bytes, MAX_FILE_BYTES)
}

fn decode_within(path: &str, bytes: &[u8], limit: usize) -> Result<String, Problem> {
    let refuse = |offset: usize, cause: &str, help: &str| {
        let before = bytes.iter().take(offset);
        let line = before.filter(|byte| **byte == b'\n').count() + 1;
        let at = Location::start_of(path, "").at(line, 1);
        Err(at.error(format!("{} {cause}", quoted(path))).with_help(help))
    };
    if bytes.len() > limit {
        let cause = format!("has {} bytes, over the limit of {} MB", bytes.len(), limit >> 20);
        return refuse(0, &cause, "Split it into smaller files.");
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..] = bytes {
        return refuse(0, "is saved as UTF-16", "Save it as UTF-8.");
    }
    let text = match std::str::from_utf8(bytes) {
        Ok(text) => text.trim_start_matches('\u{feff}'),
        Err(error) => return refuse(error.valid_up_to(), "is not UTF-8", "Save it as UTF-8."),
    };
    // The YAML scanner would take a NUL for the end of the file, and drop the rest unseen.
    if let Some(offset) = bytes.iter().position(|byte| *byte == 0) {
        return refuse(offset, "holds a NUL byte", "Save it as UTF-8 text.");
    }
    if !text.contains('\r') {
        return Ok(text.to_owned());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
