//! One config file.

use std::sync::Arc;

use super::FILE_NAME;
use super::policies::{self, Written};
use super::rules::{self, RULE, WrittenRule};
use super::stack::{STACK, Stack};
use super::targets::{TARGET, Targets};
use crate::digest::Digest;
use crate::model::Checked;
use crate::problem::{Problem, Problems, quoted};
use crate::shape::{Kind, Shape, key};
use crate::yaml::{Node, Value};

const VERSION: &str = "1";
pub(crate) const ROOT: Shape = Shape::new(
    "the config",
    &[
        key("version", Kind::Number(1, 1), "The version of the config's format.").required(),
        key("include", Kind::TEXTS, "More files with `stacks`: paths or globs."),
        key(
            "targets",
            Kind::Map(&Kind::Shape(&TARGET)),
            "Where to deploy, by name. With none there is one, `default`.",
        ),
        key("stacks", Kind::Map(&Kind::Stack(&STACK)), "What to deploy, by name."),
        key(
            "rules",
            Kind::List(&Kind::Shape(&RULE)),
            "Who may apply, and when. A later rule overrides an earlier one.",
        ),
        key(
            "policies",
            Kind::Map(&policies::KIND),
            "What plans and clusters must satisfy, by name.",
        ),
        key(
            "atlantis_comments",
            Kind::Boolean,
            "Whether `atlantis plan` and `atlantis apply` work as comments.",
        ),
    ],
);
const ROOT_ONLY_KEYS: [&str; 5] = ["include", "targets", "rules", "policies", "atlantis_comments"];
const NO_STACKS: &str = "To have no stacks on purpose, write `stacks: {}`.";

/// What one file says, as far as it could be read.
pub(super) struct Document {
    node: Node,
    pub(super) include: Vec<Node>,
    pub(super) targets: Arc<Targets>,
    pub(super) stacks: Vec<Arc<Stack>>,
    pub(super) rules: Arc<[WrittenRule]>,
    pub(super) policies: Arc<Written>,
    pub(super) atlantis_comments: bool,
    /// False if its stacks could not be listed.
    pub(super) complete: bool,
    pub(super) problems: Vec<Problem>,
}

impl Document {
    /// `origin` stands for the file's path and exact text.
    pub(super) fn read(node: Node, origin: Digest, engines: &[&'static str]) -> Checked<Self> {
        if node.is_null() {
            return Err(node.error("this config file is empty").with_help(NO_STACKS).into());
        }
        node.pairs()?;
        if let Some(version) = node.get("version")
            && version.text()? != VERSION
        {
            let problem = version.error(format!("unknown version {}", quoted(version.text()?)));
            return Err(problem.with_help("This stackhook reads `version: 1`.").into());
        }

        let mut problems = Problems::default();
        problems.add(ROOT.unknown_keys(&node));
        let mut complete = !problems.failed;
        refuse_tags(&node, &mut problems);
        let mut stacks = Vec::new();
        if let Some(entries) = node.get("stacks") {
            let pairs = match entries.is_null() {
                true => Err(entries.error("`stacks` has no value").with_help(NO_STACKS)),
                false => entries.pairs(),
            };
            complete &= pairs.is_ok();
            for pair in problems.take(pairs).unwrap_or_default() {
                stacks.push(Arc::new(Stack::read(pair, origin, engines, &mut problems)));
            }
        }
        let include = node.get("include").and_then(|include| problems.take(include.items()));
        let targets = Targets::read(node.get("targets"), &mut problems);
        let mut policies = Written::read(node.get("policies"), &targets, &mut problems);
        let implied =
            policies.stacks.iter().map(|pair| Stack::read(pair, origin, engines, &mut problems));
        stacks.extend(implied.map(Arc::new));
        let mut rules = std::mem::take(&mut policies.rules);
        rules.extend(rules::read(node.get("rules"), &mut problems));
        let atlantis = node.get("atlantis_comments").and_then(|it| problems.take(it.boolean()));
        Ok(Self {
            atlantis_comments: atlantis.unwrap_or_default(),
            include: include.unwrap_or_default().to_vec(),
            targets: Arc::new(targets),
            rules: rules.into(),
            policies: Arc::new(policies),
            stacks,
            complete,
            problems: problems.list,
            node,
        })
    }

    /// What is wrong with it as the root file.
    pub(super) fn root_problems(&self) -> Vec<Problem> {
        let unversioned = self.node.get("version").is_none().then(|| {
            self.node.error("the config has no `version`").with_help("Start it with `version: 1`.")
        });
        let no_stacks = self.lacks_stacks().filter(|_| self.include.is_empty());
        unversioned.into_iter().chain(no_stacks).collect()
    }

    /// What is wrong with it as an included file.
    pub(super) fn included_problems(&self) -> Vec<Problem> {
        let pairs = self.node.as_map().unwrap_or_default().iter();
        let misplaced = pairs.filter(|pair| ROOT_ONLY_KEYS.contains(&&*pair.key)).map(|pair| {
            let problem =
                pair.location.error(format!("an included file cannot have `{}`", pair.key));
            problem.with_help(format!("Move it to the root `{FILE_NAME}`."))
        });
        misplaced.chain(self.lacks_stacks()).collect()
    }

    fn lacks_stacks(&self) -> Option<Problem> {
        (self.complete && self.node.get("stacks").is_none())
            .then(|| self.node.error("this config file has no `stacks`").with_help(NO_STACKS))
    }
}

fn refuse_tags(node: &Node, problems: &mut Problems) {
    if let Some(tag) = &node.tag {
        let problem = node.error(format!("the tag {} means nothing in a config", quoted(tag)));
        problems.add(
            problem.with_help("Use a `${{ … }}` reference, or quote text that starts with `!`."),
        );
    }
    match &node.value {
        Value::List(items) => items.iter().for_each(|item| refuse_tags(item, problems)),
        Value::Map(pairs) => pairs.iter().for_each(|pair| refuse_tags(&pair.value, problems)),
        Value::Null | Value::Scalar { .. } => {}
    }
}
