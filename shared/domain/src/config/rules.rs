//! The config's `rules`.

use super::{selector, targets};
use crate::pattern::Pattern;
use crate::problem::{Problem, Problems, is_invisible, quoted};
use crate::rules::{
    ApplyWhen, Confirm, DriftRule, People, Removed, Rule, RuleBook, Setting, Window,
};
use crate::shape::{Kind, Shape, key};
use crate::yaml::Node;

pub(super) const RULE: Shape = Shape::new(
    "a rule",
    &[
        key("stacks", Kind::TEXTS, "The stacks that it is for: names or globs. Default: all."),
        key("targets", selector::KIND, "The targets that it is for. Default: all."),
        key(
            "apply",
            Kind::Choice(&APPLY),
            "On merge or by a command before it; on merge only; only by a command after it.",
        ),
        key("approvals", Kind::COUNT, "How many approvals an apply needs."),
        key("approvers", Kind::TEXTS, "Whose approval counts: `anyone`, or users and teams."),
        key(
            "appliers",
            Kind::TEXTS,
            "Who may give commands that change a target: `anyone`, or users and teams.",
        ),
        key(
            "confirm",
            Kind::Choice(&CONFIRM),
            "Which actions wait for a command if no request showed them.",
        ),
        key("automerge", Kind::Boolean, "Whether a request is merged once all of it is applied."),
        key("drift", Kind::Choice(&DRIFT), "What a scan does."),
        key("ignore_drift", Kind::TEXTS, "What a scan leaves out: `Resource.Property` globs."),
        key(
            "window",
            Kind::Text,
            "When applies may start: `always`, or five cron fields and a time zone.",
        ),
        key("removed", Kind::Choice(&REMOVED), "What happens to an instance that left the config."),
    ],
);

const APPLY: [(&str, ApplyWhen); 3] =
    [("both", ApplyWhen::Both), ("on_merge", ApplyWhen::OnMerge), ("manual", ApplyWhen::Manual)];
const CONFIRM: [(&str, Confirm); 4] = [
    ("data_loss", Confirm::DataLoss),
    ("destructive", Confirm::Destructive),
    ("always", Confirm::Always),
    ("never", Confirm::Never),
];
const DRIFT: [(&str, DriftRule); 3] =
    [("report", DriftRule::Report), ("heal", DriftRule::Heal), ("off", DriftRule::Off)];
const REMOVED: [(&str, Removed); 2] = [("keep", Removed::Keep), ("delete", Removed::Delete)];

type Reader = fn(&Node) -> Result<Setting, Problem>;

const SETTINGS: [(&str, Reader); 10] = [
    ("apply", |node| node.choice(&APPLY).map(Setting::Apply)),
    ("approvals", |node| node.number().map(Setting::Approvals)),
    ("approvers", |node| people(node).map(Setting::Approvers)),
    ("appliers", |node| people(node).map(Setting::Appliers)),
    ("confirm", |node| node.choice(&CONFIRM).map(Setting::Confirm)),
    ("automerge", |node| node.boolean().map(Setting::Automerge)),
    ("drift", |node| node.choice(&DRIFT).map(Setting::Drift)),
    ("ignore_drift", |node| {
        let glob = |item| pattern(item).map(String::from);
        node.items()?.iter().map(glob).collect::<Result<_, _>>().map(Setting::IgnoreDrift)
    }),
    ("window", |node| window(node).map(Setting::Window)),
    ("removed", |node| node.choice(&REMOVED).map(Setting::Removed)),
];

/// A rule, and where it stands.
pub(crate) struct WrittenRule {
    pub(crate) rule: Rule,
    pub(crate) node: Node,
}

pub(crate) fn read(node: Option<&Node>, problems: &mut Problems) -> Vec<WrittenRule> {
    let items = node.and_then(|node| problems.take(node.items())).unwrap_or_default();
    let written =
        |node: &Node| Some(WrittenRule { rule: problems.take(rule(node))?, node: node.clone() });
    items.iter().filter_map(written).collect()
}

pub(crate) fn book(rules: &[WrittenRule]) -> RuleBook {
    RuleBook(rules.iter().map(|written| written.rule.clone()).collect())
}

fn rule(node: &Node) -> Result<Rule, Vec<Problem>> {
    node.pairs()?;
    let mut problems = Problems::default();
    problems.add(RULE.unknown_keys(node));
    let setting = |(key, read): &(&str, Reader)| problems.take(read(node.get(key)?));
    let settings: Vec<_> = SETTINGS.iter().filter_map(setting).collect();
    if settings.is_empty() && !problems.failed {
        // Usually a stray `-`, which turns the settings below into a rule for every stack.
        let problem = node.error("this rule sets nothing");
        problems
            .add(problem.with_help("Keep a rule's `stacks`, `targets` and values under one `-`."));
    }
    let stacks = node.get("stacks").and_then(|stacks| problems.take(patterns(stacks)));
    let targets = node.get("targets").and_then(|node| problems.take(targets::selector(node)));
    problems.or(Rule {
        stacks: stacks.unwrap_or_default(),
        targets: targets.unwrap_or_default(),
        settings,
    })
}

fn pattern(node: &Node) -> Result<Pattern, Problem> {
    Pattern::new(node.text()?).map_err(|cause| node.error(cause))
}

fn window(node: &Node) -> Result<Option<Window>, Problem> {
    let help = "Write it like `\"* 9-16 * * MON-THU Europe/Berlin\"`, which is open from 9:00 to \
                16:59, or write `always`.";
    match node.text().map_err(|problem| problem.with_help(help))? {
        "always" => Ok(None),
        text => Window::new(text).map(Some).map_err(|cause| node.error(cause).with_help(help)),
    }
}

pub(super) fn patterns(node: &Node) -> Result<Vec<Pattern>, Problem> {
    match node.items()? {
        [] => {
            Err(node.error("`stacks` is empty").with_help("Leave it out for a rule on all stacks."))
        }
        items => items.iter().map(pattern).collect(),
    }
}

pub(super) fn people(node: &Node) -> Result<Option<People>, Problem> {
    if node.as_str() == Some("anyone") {
        return Ok(None);
    }
    let mut people = People::default();
    for item in node.items()? {
        let name = item.text()?.trim().trim_start_matches('@');
        if name.split('/').any(str::is_empty)
            || name.contains([' ', ',', '@'])
            || name.contains(is_invisible)
        {
            let problem = item.error(format!("{} is neither a user nor a team", quoted(name)));
            return Err(problem.with_help("List logins and teams like `[ada, platform/admins]`."));
        }
        let kind = if name.contains('/') { &mut people.teams } else { &mut people.users };
        kind.push(name.to_owned());
    }
    if people == People::default() {
        let help = "Name users or teams, or write `anyone` for all who can write.";
        return Err(node.error("this list names nobody").with_help(help));
    }
    Ok(Some(people))
}

#[test]
fn every_key_of_a_rule_is_read() {
    let settings = SETTINGS.map(|(key, _)| key);
    assert_eq!(RULE.names(), [&["stacks", "targets"], &settings[..]].concat());
}
