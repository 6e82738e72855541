//! What CloudFormation would refuse in a template, whatever its parameters.

use stackhook_domain::problem::{Location, Problem, nearest, quoted};
use stackhook_domain::yaml::{Node, Pair};

use super::users::{Name, named_by_call};
use super::{Template, canonical};

const SECTIONS: [&str; 12] = [
    "AWSTemplateFormatVersion",
    "Conditions",
    "Constants",
    "Description",
    "Hooks",
    "Mappings",
    "Metadata",
    "Outputs",
    "Parameters",
    "Resources",
    "Rules",
    "Transform",
];

const SHORT_FORMS: [&str; 28] = [
    "!And",
    "!Base64",
    "!Cidr",
    "!Condition",
    "!Contains",
    "!EachMemberEquals",
    "!EachMemberIn",
    "!Equals",
    "!FindInMap",
    "!ForEach",
    "!GetAZs",
    "!GetAtt",
    "!GetStackOutput",
    "!If",
    "!ImportValue",
    "!Join",
    "!Length",
    "!Not",
    "!Or",
    "!Ref",
    "!RefAll",
    "!Select",
    "!Split",
    "!Sub",
    "!ToJsonString",
    "!Transform",
    "!ValueOf",
    "!ValueOfAll",
];

/// Each section, the most members that it may have, and the key that each of them needs.
const MEMBERS: [(&str, usize, &str); 3] =
    [("Parameters", 200, "Type"), ("Resources", 500, "Type"), ("Outputs", 200, "Value")];

/// Looking for a near name is slow, and a reader stops long before this many errors.
const MAX_PROBLEMS: usize = 50;

/// The errors in `root`, of which `template` was read.
pub(in crate::model) fn lint(root: &Node, template: &Template) -> Vec<Problem> {
    let has_resources = root.get("Resources").and_then(Node::as_map).is_some_and(|r| !r.is_empty());
    if !has_resources && !template.is_transformed() {
        let problem = root.error("this is not a CloudFormation template: it has no `Resources`");
        return vec![problem.with_help("A template declares at least one resource.")];
    }
    let mut linter = Linter { template, problems: Vec::new() };
    linter.tags(root);
    for (section, limit, needed) in MEMBERS {
        // A transform may add to, or give meaning to, anything but the parameters.
        if let Some(node) = root.get(section)
            && (section == "Parameters" || !template.is_transformed())
        {
            linter.members(section, node, limit, needed);
        }
    }
    if !template.is_transformed() {
        linter.problems.extend(root.unknown_keys("a template", &SECTIONS));
        linter.names(root);
    }
    linter.problems.truncate(MAX_PROBLEMS);
    linter.problems
}

struct Linter<'a> {
    template: &'a Template,
    problems: Vec<Problem>,
}

impl Linter<'_> {
    fn tags(&mut self, node: &Node) {
        if let Some(tag) = node.tag.as_deref()
            && !SHORT_FORMS.contains(&tag)
            && self.problems.len() < MAX_PROBLEMS
        {
            let help = match nearest(tag, SHORT_FORMS) {
                Some(near) => format!("Did you mean {}?", quoted(near)),
                None => "If another tool expands it, commit what that tool writes.".to_owned(),
            };
            let problem = node.error(format!("CloudFormation has no function {}", quoted(tag)));
            self.problems.push(problem.with_help(help));
        }
        children(node).for_each(|child| self.tags(child));
    }

    fn members(&mut self, section: &str, node: &Node, limit: usize, needed: &str) {
        let members = match node.pairs() {
            Ok(members) => members,
            Err(problem) => return self.problems.push(problem),
        };
        if let Some(extra) = members.get(limit) {
            let count = members.len();
            let message = format!("`{section}` has {count} members, over the limit of {limit}");
            return self.problems.push(extra.location.error(message).with_help("Split the stack."));
        }
        for Pair { key, location, value } in members {
            let name = quoted(key);
            if key.is_empty() || key.len() > 255 || !key.chars().all(|c| c.is_ascii_alphanumeric())
            {
                let problem = location.error(format!("{name} cannot be a name in `{section}`"));
                self.problems.push(problem.with_help("Use 1 to 255 of A-Z, a-z and 0-9."));
            } else if value.get(needed).is_none_or(Node::is_null) {
                let message = format!("{name} in `{section}` has no `{needed}`");
                self.problems.push(location.error(message).with_help("Check its indentation."));
            } else if let Some(default) = value.get("Default").filter(|_| section == "Parameters")
                && !default.is_null()
                && !canonical(default).is_string()
            {
                let problem = default.error(format!("the `Default` of {name} is not plain text"));
                self.problems
                    .push(problem.with_help("Write a list as `a,b`, and use no function."));
            }
        }
    }

    /// Every `Ref`, `Fn::GetAtt`, `Fn::Sub`, condition and `DependsOn` must name something.
    fn names(&mut self, root: &Node) {
        // A module brings resources whose names are not in this file.
        if self.template.resources.values().any(|resource| resource.kind.ends_with("::MODULE")) {
            return;
        }
        let section = |name| root.get(name).and_then(Node::as_map).unwrap_or_default();
        for Pair { value: member, .. } in section("Resources").iter().chain(section("Outputs")) {
            if let Some(condition) = member.get("Condition")
                && let Some(name) = condition.as_str()
            {
                self.require(Name::Condition(name), &condition.location);
            }
            for item in member.get("DependsOn").and_then(|on| on.items().ok()).unwrap_or_default() {
                if let Some(name) = item.as_str() {
                    self.require(Name::Value(name), &item.location);
                }
            }
            for part in ["Properties", "Value", "Export"].iter().filter_map(|key| member.get(key)) {
                self.calls(part);
            }
        }
    }

    fn calls(&mut self, node: &Node) {
        let function = match (node.tag.as_deref(), node.as_map()) {
            (Some(tag), _) => tag.trim_start_matches('!'),
            (None, Some([only])) => only.key.trim_start_matches("Fn::"),
            _ => "",
        };
        if matches!(function, "Ref" | "GetAtt" | "Sub" | "If") {
            for name in named_by_call(&canonical(node)) {
                self.require(name, &node.location);
            }
        }
        children(node).for_each(|child| self.calls(child));
    }

    fn require(&mut self, name: Name<'_>, at: &Location) {
        let Template { parameters, resources, conditions, .. } = self.template;
        let (what, name, known): (_, _, Vec<&String>) = match name {
            _ if self.problems.len() >= MAX_PROBLEMS => return,
            Name::Condition(name) if !conditions.contains_key(name) => {
                ("condition", name, conditions.keys().collect())
            }
            Name::Value(name)
                if !name.starts_with("AWS::")
                    && !parameters.contains_key(name)
                    && !resources.contains_key(name) =>
            {
                ("parameter or resource", name, parameters.keys().chain(resources.keys()).collect())
            }
            _ => return,
        };
        let problem = at.error(format!("the template has no {what} {}", quoted(name)));
        self.problems.push(problem.suggesting(name, known.into_iter().map(String::as_str)));
    }
}

fn children(node: &Node) -> impl Iterator<Item = &Node> {
    let members = node.as_map().unwrap_or_default().iter().map(|pair| &pair.value);
    node.as_list().unwrap_or_default().iter().chain(members)
}
