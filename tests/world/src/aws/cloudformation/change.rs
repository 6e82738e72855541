//! One resource's entry in a change set, and how `DescribeChangeSet` words it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evaluate::plain;
use super::resource_types::name_property;
use super::template::at;
use super::xml::Xml;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Add,
    Modify,
    Remove,
    Import,
    /// The template has caught up with the resource.
    SyncWithActual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Replacement {
    False,
    Conditional,
    True,
}

#[derive(Clone)]
pub(super) struct Change {
    pub action: Action,
    pub logical_id: String,
    pub kind: String,
    pub physical_id: String,
    pub details: Vec<Detail>,
    /// The resource as evaluated on each side, with secrets masked. Null where it is absent.
    pub before: Value,
    pub after: Value,
    /// The change set of a nested stack.
    pub nested: String,
    /// Its `ResourceDriftStatus`. Empty unless the change set is drift-aware.
    pub drift: &'static str,
}

/// One cause of the change to one property or attribute.
#[derive(Clone, Default)]
pub(super) struct Detail {
    pub attribute: &'static str,
    pub property: String,
    pub recreation: String,
    /// Only the apply will tell whether it changes.
    pub dynamic: bool,
    pub source: &'static str,
    pub cause: String,
    /// JSON pointers to the values that differ.
    pub paths: Vec<String>,
}

impl Change {
    pub(super) fn replacement(&self) -> Replacement {
        let of = |detail: &Detail| match (detail.recreation.as_str(), detail.dynamic) {
            ("Never", _) => Replacement::False,
            ("Always", false) => Replacement::True,
            _ => Replacement::Conditional,
        };
        self.details.iter().map(of).max().unwrap_or(Replacement::False)
    }

    /// The name that the new template gives it.
    pub(super) fn custom_name(&self) -> Option<&str> {
        at(at(&self.after, "Properties"), name_property(&self.kind)?).as_str()
    }

    /// Whether its replacement would need the name that it has itself.
    pub(super) fn replaces_own_name(&self) -> bool {
        let renamed = self
            .details
            .iter()
            .any(|detail| Some(detail.property.as_str()) == name_property(&self.kind));
        self.replacement() == Replacement::True && self.custom_name().is_some() && !renamed
    }

    /// AWS leaves a resource out of the answer with values when it sees no value differ.
    pub(super) fn shows_with_values(&self) -> bool {
        let shows = |detail: &Detail| !detail.paths.is_empty() || detail.attribute == "Tags";
        self.action != Action::Modify || !self.nested.is_empty() || self.details.iter().any(shows)
    }

    fn policy_action(&self) -> String {
        let policy = |resource, attribute, default| match at(resource, attribute)
            .as_str()
            .unwrap_or(default)
        {
            "RetainExceptOnCreate" => "Retain",
            policy => policy,
        };
        let in_cluster = !at(at(&self.before, "Properties"), "DBClusterIdentifier").is_null();
        let snapshots = self.kind == "AWS::RDS::DBCluster"
            || (self.kind == "AWS::RDS::DBInstance" && !in_cluster);
        match (self.action, self.replacement()) {
            (Action::Remove, _) => policy(
                &self.before,
                "DeletionPolicy",
                if snapshots { "Snapshot" } else { "Delete" },
            )
            .to_owned(),
            (_, Replacement::True) => {
                format!("ReplaceAnd{}", policy(&self.after, "UpdateReplacePolicy", "Delete"))
            }
            _ => String::new(),
        }
    }

    pub(super) fn to_xml(&self, with_values: bool) -> Xml {
        let mut change = Xml::fields(
            "ResourceChange",
            [
                ("Action", &format!("{:?}", self.action)),
                ("LogicalResourceId", &self.logical_id),
                ("PhysicalResourceId", &self.physical_id),
                ("ResourceType", &self.kind),
                ("PolicyAction", &self.policy_action()),
                ("ChangeSetId", &self.nested),
                ("ResourceDriftStatus", self.drift),
            ],
        );
        if self.action == Action::Modify {
            change.set("Replacement", &format!("{:?}", self.replacement()));
        }
        change.put(Xml::strings(
            "Scope",
            self.details.iter().map(|detail| detail.attribute).collect::<BTreeSet<_>>(),
        ));
        let details = self.details.iter().flat_map(|detail| match &detail.paths[..] {
            paths @ [_, ..] if with_values => {
                paths.iter().map(|path| self.detail_xml(detail, Some(path))).collect()
            }
            _ => vec![self.detail_xml(detail, None)],
        });
        change.put(Xml::node("Details", details));
        for (name, side) in [("BeforeContext", &self.before), ("AfterContext", &self.after)] {
            if let Some(resource) = side.as_object().filter(|_| with_values) {
                let shown = resource
                    .iter()
                    .filter(|(key, _)| !["Type", "Condition", "DependsOn"].contains(&key.as_str()));
                change.set(
                    name,
                    &shown
                        .map(|(key, value)| (key.clone(), value.clone()))
                        .collect::<Value>()
                        .to_string(),
                );
            }
        }
        Xml::node("member", [Xml::leaf("Type", "Resource"), change])
    }

    fn detail_xml(&self, detail: &Detail, path: Option<&str>) -> Xml {
        let mut target = Xml::fields(
            "Target",
            [
                ("Attribute", detail.attribute),
                ("Name", &detail.property),
                ("RequiresRecreation", &detail.recreation),
            ],
        );
        if let Some(path) = path {
            let (before, after) = (self.before.pointer(path), self.after.pointer(path));
            let kind = match (before, after) {
                (None, _) => "Add",
                (_, None) => "Remove",
                _ => "Modify",
            };
            target.set("Path", path);
            if !self.drift.is_empty() {
                target.set("BeforeValueFrom", "ACTUAL_STATE");
                target.set("AfterValueFrom", "TEMPLATE");
            }
            target.set("AttributeChangeType", kind);
            target.children.extend(before.map(|value| Xml::leaf("BeforeValue", plain(value))));
            target.children.extend(after.map(|value| Xml::leaf("AfterValue", plain(value))));
        }
        let evaluation = if detail.dynamic { "Dynamic" } else { "Static" };
        let cause = [
            ("Evaluation", evaluation),
            ("ChangeSource", detail.source),
            ("CausingEntity", &detail.cause),
        ];
        Xml::fields("member", cause).with(target)
    }
}
