//! The pieces that pages are made of. Each is a template, so the text in it is escaped.

mod log;
mod paging;
mod plan;
mod state;

use askama::Template;
use askama::filters::HtmlSafe;
use stackhook_domain::report::text::one_line;
use stackhook_domain::time::Timestamp;

pub(crate) use self::log::LogView;
pub(crate) use self::paging::{Pager, pages};
pub(crate) use self::plan::{PLAN_BUDGET, PlanView, Shown};
pub(crate) use self::state::{Badge, Flag, Tone, cause, describe};

#[derive(Clone, Template)]
#[template(source = r#"<a href="{{ href }}">{{ text }}</a>"#, ext = "html")]
pub(crate) struct Link {
    pub text: String,
    pub href: String,
}

impl HtmlSafe for Link {}

impl Link {
    pub(crate) fn new(text: &str, href: String) -> Self {
        Self { text: one_line(text), href }
    }
}

/// A moment, by how long ago it was.
#[derive(Template)]
#[template(
    source = r#"<time datetime="{{ exact }}" title="{{ exact }}">{{ rough }}</time>"#,
    ext = "html"
)]
pub(crate) struct When {
    exact: String,
    rough: String,
}

impl HtmlSafe for When {}

impl When {
    pub(crate) fn new(time: Timestamp, now: Timestamp) -> Self {
        let second = i64::try_from(time.seconds()).unwrap_or_default();
        let exact = jiff::Timestamp::from_second(second).unwrap_or_default();
        let rough = match now.since(time).as_secs() / 60 {
            0 => "just now".to_owned(),
            minutes @ 1..60 => format!("{minutes} min ago"),
            minutes @ 60..2880 => format!("{} h ago", minutes / 60),
            minutes @ 2880..20_160 => format!("{} days ago", minutes / 1440),
            _ => exact.strftime("%Y-%m-%d").to_string(),
        };
        Self { exact: exact.to_string(), rough }
    }
}

/// One of stackhook's sentences, in which names stand in backticks.
#[derive(Template)]
#[template(
    source = "{% for (text, is_code) in pieces %}{% if *is_code %}<code>{{ text }}</code>\
              {% else %}{{ text }}{% endif %}{% endfor %}",
    ext = "html"
)]
pub(crate) struct Prose {
    pieces: Vec<(String, bool)>,
}

impl HtmlSafe for Prose {}

impl Prose {
    pub(crate) fn of(markdown: &str) -> Self {
        let lines = markdown.lines().filter(|line| !line.starts_with("```"));
        let text = lines.map(|line| line.trim_start_matches("- ")).collect::<Vec<_>>().join("\n");
        let pieces = text.split('`').enumerate().filter(|(_, piece)| !piece.is_empty());
        Self { pieces: pieces.map(|(at, piece)| (piece.to_owned(), at % 2 == 1)).collect() }
    }
}

/// `5,000`.
pub(crate) fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `1 stack`, `5,000 stacks`.
pub(crate) fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}
