//! A log in colour: a tool's own, or else by what a line says.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};
use askama::Template;
use askama::filters::HtmlSafe;
use stackhook_driver::history::Log;

use super::{Pager, pages};

/// Bytes of log on one page.
const PART: usize = 128 << 10;
const TAIL_LINES: usize = 16;
const TAIL_BYTES: usize = 8 << 10;
const COLOURS: [&str; 8] = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", ""];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Style {
    colour: &'static str,
    bold: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct Span {
    style: Style,
    text: String,
}

#[derive(Template)]
#[template(path = "parts/log.html")]
pub(crate) struct LogView {
    spans: Vec<Span>,
    pager: Pager,
}

impl HtmlSafe for LogView {}

/// What the tool has printed, and then the engine's events.
fn text(log: &Log) -> Vec<u8> {
    let mut text = log.tool.to_vec();
    for event in &log.events {
        text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        text.extend_from_slice(event.as_bytes());
    }
    text
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(TAIL_BYTES))
}

impl LogView {
    /// One part of the log, the last unless `number` says which. `None` if it is empty.
    pub(crate) fn part(
        log: &Log,
        number: Option<usize>,
        href: impl Fn(&str) -> String,
    ) -> Option<Self> {
        let text = text(log);
        let parts = pages(lines(&text), PART, |line| line.len());
        let (lines, pager) = Pager::turn(parts, number.unwrap_or(usize::MAX), href);
        (!lines.is_empty()).then(|| Self { spans: paint(&lines.concat()), pager })
    }

    /// Its last few lines.
    pub(crate) fn tail(log: &Log) -> Option<Self> {
        let text = text(log);
        let last = pages(lines(&text).rev().take(TAIL_LINES), TAIL_BYTES, |line| line.len());
        let mut lines = last.into_iter().next().filter(|lines| !lines.is_empty())?;
        lines.reverse();
        Some(Self { spans: paint(&lines.concat()), pager: Pager::default() })
    }
}

fn paint(text: &[u8]) -> Vec<Span> {
    let (mut parser, mut painter) = (Parser::<DefaultCharAccumulator>::new(), Painter::default());
    text.iter().for_each(|byte| parser.advance(&mut painter, *byte));
    painter.end_line();
    painter.done
}

/// Keeps text and colours. Every other control code, such as a link or a title, is dropped.
#[derive(Default)]
struct Painter {
    done: Vec<Span>,
    line: Vec<Span>,
    style: Style,
    /// A carriage return was seen, so more text replaces the line, as a progress bar's does.
    returned: bool,
}

fn append(spans: &mut Vec<Span>, style: Style, text: &str) {
    match spans.last_mut().filter(|last| last.style == style) {
        Some(last) => last.text.push_str(text),
        None => spans.push(Span { style, text: text.to_owned() }),
    }
}

impl Painter {
    fn end_line(&mut self) {
        if let [only] = self.line.as_mut_slice()
            && only.style == Style::default()
        {
            only.style.colour = tint(&only.text);
        }
        for Span { style, text } in self.line.drain(..) {
            append(&mut self.done, style, &text);
        }
        self.returned = false;
    }
}

impl Perform for Painter {
    fn print(&mut self, c: char) {
        if std::mem::take(&mut self.returned) {
            self.line.clear();
        }
        append(&mut self.line, self.style, c.encode_utf8(&mut [0; 4]));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.returned = true,
            b'\n' => {
                self.end_line();
                let style = self.done.last().map(|last| last.style).unwrap_or_default();
                append(&mut self.done, style, "\n");
            }
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        if action != b'm' || !intermediates.is_empty() {
            return;
        }
        let mut codes = params.iter().flatten().copied();
        while let Some(code) = codes.next() {
            match code {
                0 => self.style = Style::default(),
                1 => self.style.bold = true,
                22 => self.style.bold = false,
                30..=37 | 90..=97 => self.style.colour = colour(code % 10),
                38 => self.style.colour = extended(&mut codes),
                39 => self.style.colour = "",
                48 | 58 => _ = extended(&mut codes),
                _ => {}
            }
        }
    }
}

fn colour(number: u16) -> &'static str {
    COLOURS.get(usize::from(number)).copied().unwrap_or_default()
}

/// The nearest of the eight colours to one of 256, or to one in red, green and blue.
fn extended(codes: &mut impl Iterator<Item = u16>) -> &'static str {
    let mix = |parts: [u16; 3]| {
        let most = parts.into_iter().max().unwrap_or_default();
        let strong = |part: u16| u16::from(part > most / 2);
        let [red, green, blue] = parts.map(strong);
        colour(red + 2 * green + 4 * blue)
    };
    let mut next = || codes.next().unwrap_or_default();
    match next() {
        2 => mix([next(), next(), next()]),
        5 => match next() {
            basic @ 0..16 => colour(basic % 8),
            cube @ 16..232 => mix([(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6]),
            _ => colour(0),
        },
        _ => "",
    }
}

/// The colour of a line that has none.
fn tint(line: &str) -> &'static str {
    let start = line.trim_start();
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
    // Such as Terraform's "- Installing …". A line of a difference is indented.
    let is_list = line.strip_prefix("- ").is_some_and(|rest| !rest.starts_with(' '));
    if has(&["FAILED", "Error:", "error:"]) || (start.starts_with("- ") && !is_list) {
        "red"
    } else if has(&["ROLLBACK", "Warning:", "warning:"]) || start.starts_with("~ ") {
        "yellow"
    } else if has(&["_COMPLETE", "complete!"]) || start.starts_with("+ ") {
        "green"
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(text: &[u8]) -> String {
        let page = LogView { spans: paint(text), pager: Pager::default() }.to_string();
        page.split_once('>').unwrap().1.split_once("</pre>").unwrap().0.to_owned()
    }

    #[test]
    fn colours_become_classes_and_other_codes_nothing() {
        let painted = html(b"a\x1b[1;32mb\x1b[0m\x1b]8;;http://x\x07c\x1b[38;5;196md\x1b[2Ke");
        assert_eq!(painted, r#"a<span class="green bold">b</span>c<span class="red">de</span>"#);
        assert_eq!(
            html(b"10%\r99%\r\nQueue CREATE_FAILED"),
            "99%\n<span class=\"red\">Queue CREATE_FAILED</span>"
        );
        assert_eq!([tint("- Installing aws"), tint("  - size = 1")], ["", "red"]);
    }

    #[test]
    fn no_bytes_give_markup_of_their_own() {
        let pieces: [&[u8]; 12] = [
            b"\x1b[", b"38;", b"5;", b"2;", b"65535", b"m", b"<b>", b"\"", b"\r", b"\n", b"\xff",
            b"\xc3",
        ];
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: Vec<_> = (0..40).flat_map(|_| rng.choice(pieces).unwrap()).copied().collect();
            let html = html(&text);
            let ours = html.matches("<span class=\"").count() + html.matches("</span>").count();
            assert_eq!(html.matches('<').count(), ours, "seed {seed}: {html}");
        }
    }
}
