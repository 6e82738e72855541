//! A plan, with every action and difference.

use askama::Template;
use askama::filters::HtmlSafe;
use stackhook_domain::plan::{Action, Data, Difference, Effect, Plan, Value, Verb};
use stackhook_domain::policy::Standing;
use stackhook_domain::report::text::{cut, one_line};
use stackhook_domain::report::{consequence, verb};

use super::{Badge, Pager, Tone, pages};

/// Bytes of plans on one page. Escaped, they are at most six times as many.
pub(crate) const PLAN_BUDGET: usize = 400_000;
/// What the markup of one line weighs.
const LINE: usize = 100;
const LONGEST_VALUE: usize = 40_000;

/// A value, or a word in its place.
pub(crate) struct Shown {
    pub text: String,
    pub class: &'static str,
}

impl From<&Value> for Shown {
    fn from(value: &Value) -> Self {
        let word = |text: &str| Self { text: text.to_owned(), class: "word" };
        match value {
            Value::Absent => word("not set"),
            Value::Hidden => word("secret"),
            Value::Unknown => word("known after the apply"),
            Value::Text(text) if text.is_empty() => word("empty"),
            Value::Text(text) => Self { text: cut(text, LONGEST_VALUE), class: "value" },
        }
    }
}

enum Line {
    Action { tone: Tone, verb: &'static str, name: String, kind: String, cost: Option<Badge> },
    Heading { text: &'static str },
    Difference { path: String, before: Option<Shown>, after: Shown, replaces: bool },
    Note { badge: Badge, text: String },
}

impl Line {
    fn action(action: &Action) -> Self {
        let tone = match action.verb {
            Verb::Create | Verb::Import => Tone::Good,
            Verb::Update => Tone::Busy,
            Verb::MayReplace | Verb::Replace => Tone::Wait,
            Verb::Delete => Tone::Bad,
        };
        let risk = if action.data == Some(Data::Lost) { Tone::Bad } else { Tone::Note };
        let cost = consequence(action).strip_prefix(": ").map(|word| Badge { tone: risk, word });
        let (name, kind) = (one_line(&action.name), one_line(&action.resource_type));
        Self::Action { tone, verb: verb(action.verb), name, kind, cost }
    }

    fn difference(Difference { path, before, after, replaces }: &Difference) -> Self {
        let before = (*before != Value::Absent).then(|| before.into());
        Self::Difference { path: one_line(path), before, after: after.into(), replaces: *replaces }
    }

    fn weight(&self) -> usize {
        LINE + match self {
            Self::Action { name, kind, .. } => name.len() + kind.len(),
            Self::Heading { .. } => 0,
            Self::Difference { path, before, after, .. } => {
                path.len() + before.as_ref().map_or(0, |it| it.text.len()) + after.text.len()
            }
            Self::Note { text, .. } => text.len(),
        }
    }
}

#[derive(Template)]
#[template(path = "parts/plan.html")]
pub(crate) struct PlanView {
    lines: Vec<Line>,
    pager: Pager,
}

impl HtmlSafe for PlanView {}

impl PlanView {
    /// All of `plan` if that fits on a page, and whether it does.
    pub(crate) fn of(plan: &Plan) -> (Self, bool) {
        let mut pages = pages(lines(plan), PLAN_BUDGET, Line::weight).into_iter();
        let view = Self { lines: pages.next().unwrap_or_default(), pager: Pager::default() };
        (view, pages.next().is_none())
    }

    pub(crate) fn page(plan: &Plan, number: usize, href: impl Fn(&str) -> String) -> Self {
        let (lines, pager) =
            Pager::turn(pages(lines(plan), PLAN_BUDGET, Line::weight), number, href);
        Self { lines, pager }
    }

    pub(crate) fn weight(&self) -> usize {
        self.lines.iter().map(Line::weight).sum()
    }
}

/// What must not be missed comes first, and so is on the first page.
fn lines(plan: &Plan) -> Vec<Line> {
    let note = |badge: Badge, text: &str| Line::Note { badge, text: text.to_owned() };
    let whole = match plan.effect {
        Effect::Delete => Some("The stack is deleted, with all that is in it."),
        Effect::Recreate => Some("The stack is deleted, and created again."),
        _ => None,
    };
    let mut lines = Vec::from_iter(whole.map(|text| note((Tone::Bad, "risk").into(), text)));
    for ruling in &plan.rulings {
        let said = |text: &String| format!("{}: {text}", ruling.policy);
        let denials = ruling.denials.iter().filter(|_| ruling.standing != Standing::Compliant);
        lines.extend(denials.map(|text| note(ruling.standing.into(), &said(text))));
        let warn = |text| note((Tone::Idle, "policy").into(), &said(text));
        lines.extend(ruling.warnings.iter().map(warn));
    }
    lines.extend(plan.warnings.iter().map(|text| note((Tone::Idle, "note").into(), text)));
    let mut actions: Vec<_> = plan.actions.iter().collect();
    actions.sort_by_key(|it| (it.data != Some(Data::Lost), std::cmp::Reverse(it.verb)));
    for action in actions {
        lines.push(Line::action(action));
        lines.extend(action.differences.iter().map(Line::difference));
    }
    for (text, differences) in [("Settings", &plan.settings), ("Outputs", &plan.outputs)] {
        lines.extend((!differences.is_empty()).then_some(Line::Heading { text }));
        lines.extend(differences.iter().map(Line::difference));
    }
    lines
}
