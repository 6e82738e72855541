//! Gathers both sides of a change set from the emulator, and opens up nested stacks.

use std::collections::BTreeMap;

use super::change::{Action, Detail};
use super::diff::{Child, Comparison, Difference, MASK};
use super::drift::Drifted;
use super::emulator::{As, Emulator, Outcome, Refusal};
use super::evaluate::{Surroundings, Version};
use super::form::Form;
use super::locations::{DEEPEST_NESTING, object_at, restore};
use super::record::{ChangeSet, Origin, now, unique};
use super::template::Template;
use super::xml::Xml;
use crate::aws::wire::stack_name;

/// Plans one change set, and those of its nested stacks.
pub(super) struct Planner<'a> {
    pub emulator: &'a Emulator<'a>,
    pub root_id: &'a str,
    pub include_nested: bool,
    pub retagged: bool,
    pub reverts_drift: bool,
    pub hints: BTreeMap<(String, String), String>,
    /// The nested change sets made so far.
    pub nested: Vec<ChangeSet>,
    /// The drifted resources found so far, at any depth.
    pub repairs: Vec<Drifted>,
}

impl Planner<'_> {
    /// What the change set `id` does to a stack that has `before` deployed.
    pub(super) async fn plan(
        &mut self,
        id: &str,
        (before, mut around): (Version, Surroundings),
        after: &Version,
        depth: usize,
    ) -> Outcome<Difference> {
        if before.template.mentions("Fn::ImportValue") || after.template.mentions("Fn::ImportValue")
        {
            let exports = self
                .emulator
                .list(As::Administrator, Form::new("ListExports", []), "Exports")
                .await?;
            around.exports = pairs(&exports, "Name", "Value");
            around.is_root = depth == 0;
        }
        let drifted = if self.reverts_drift && !around.physical.is_empty() {
            Some(self.emulator.drifted(&around.stack_id).await?)
        } else {
            None
        };
        let comparison = Comparison {
            before: &before,
            after,
            around: &around,
            retagged: self.retagged,
            hints: &self.hints,
            drifted: drifted.as_ref(),
        };
        let mut difference = comparison.run();
        self.repairs.append(&mut difference.repairs);

        for mut child in std::mem::take(&mut difference.children) {
            let listed = difference.changes.remove(&child.entry.logical_id);
            let mut nested = String::new();
            if self.include_nested {
                let (set, differs) =
                    Box::pin(self.plan_child(id, &around.stack_id, &child, depth + 1)).await?;
                if listed.is_none() && !differs {
                    continue;
                }
                set.id().clone_into(&mut nested);
                self.nested.push(set);
            }
            // AWS lists a nested stack that it has not looked into, whether or not it changes.
            let automatic = Detail {
                attribute: "Properties",
                source: "Automatic",
                dynamic: true,
                ..Detail::default()
            };
            child.entry = listed.unwrap_or(child.entry);
            if child.entry.action == Action::Modify {
                child.entry.details.push(Detail { recreation: "Never".into(), ..automatic });
            }
            child.entry.nested = nested;
            difference.changes.insert(child.entry.logical_id.clone(), child.entry);
        }
        Ok(difference)
    }

    /// A nested stack's change set, and whether anything in it differs.
    async fn plan_child(
        &mut self,
        parent: &str,
        parent_stack: &str,
        child: &Child,
        depth: usize,
    ) -> Outcome<(ChangeSet, bool)> {
        let Child { entry, url, parameters: passed } = child;
        let object = object_at(url).filter(|_| depth <= DEEPEST_NESTING);
        let object =
            object.ok_or_else(|| Refusal::invalid("TemplateURL must be a supported URL."))?;
        let text = self.emulator.read_template(&object).await?;
        let template = Template::parse(&text)
            .map_err(|error| Refusal::invalid(format!("Template format error: {error}")))?;

        let prefix = parent_stack.split(":stack/").next().unwrap_or_default();
        let stack = match entry.physical_id.as_str() {
            "" => None,
            id => self.emulator.stack(id).await?,
        };
        let new_id = || {
            format!(
                "{prefix}:stack/{}-{}-{:X}/{}",
                stack_name(parent_stack),
                entry.logical_id,
                fastrand::u32(..),
                unique()
            )
        };
        let stack_id = stack.as_ref().map_or_else(new_id, |stack| stack.get("StackId").to_owned());
        let deployed = self.emulator.deployed(&stack_id, stack.as_ref()).await?;

        let mut parameters = template.defaults();
        let passed = passed
            .iter()
            .map(|(key, value)| Some((key, value.as_ref().or(deployed.0.parameters.get(key))?)));
        parameters.extend(passed.flatten().map(|(key, value)| (key.clone(), value.clone())));
        let after = Version { template, parameters };

        let name =
            format!("{}-{}", self.root_id.split('/').nth(1).unwrap_or_default(), entry.logical_id);
        let id = format!("{prefix}:changeSet/{name}/{}", unique());
        let difference = self.plan(&id, deployed, &after, depth).await?;
        let summary = Xml::fields(
            "",
            [
                ("ChangeSetId", &id),
                ("ChangeSetName", &name),
                ("StackId", &stack_id),
                ("StackName", stack_name(&stack_id)),
                ("CreationTime", &now()),
                ("Status", "CREATE_COMPLETE"),
                ("ExecutionStatus", "UNAVAILABLE"),
                ("StatusReason", "Only executable from the root change set."),
                ("IncludeNestedStacks", "true"),
                ("ParentChangeSetId", parent),
                ("RootChangeSetId", self.root_id),
            ],
        );
        let differs = difference.outputs_differ || !difference.changes.is_empty();
        let set = ChangeSet {
            summary: summary.with(shown_parameters(&after)),
            changes: difference.changes.into_values().collect(),
            reads: 0,
            origin: Origin::Nested { root: self.root_id.to_owned(), template: text },
        };
        Ok((set, differs))
    }
}

impl Emulator<'_> {
    /// What a stack has deployed; nothing, if there is no stack yet.
    pub(super) async fn deployed(
        &self,
        id: &str,
        stack: Option<&Xml>,
    ) -> Outcome<(Version, Surroundings)> {
        let mut around = Surroundings { stack_id: id.to_owned(), ..Surroundings::default() };
        let Some(stack) = stack else { return Ok((Version::default(), around)) };
        let resources = self.ask("DescribeStackResources", [("StackName", id)]).await?;
        around.physical =
            pairs(resources.members("StackResources"), "LogicalResourceId", "PhysicalResourceId");

        let mut parameters = pairs(stack.members("Parameters"), "ParameterKey", "ParameterValue");
        parameters.extend(pairs(stack.members("Parameters"), "ParameterKey", "ResolvedValue"));
        if parameters.values().any(|value| value == MASK) {
            self.unmask(id, &mut parameters).await?;
        }
        let template = self.processed_template([("StackName", id)]).await?;
        Ok((Version { template, parameters }, around))
    }

    /// A stack's or a change set's template, after its transforms.
    pub(super) async fn processed_template(&self, of: [(&str, &str); 1]) -> Outcome<Template> {
        Ok(Template::parse(&restore(self.ask("GetTemplate", of).await?.get("TemplateBody")))?)
    }

    /// Fills in `NoEcho` values, which the emulator shows only in a change set.
    async fn unmask(
        &self,
        stack_id: &str,
        parameters: &mut BTreeMap<String, String>,
    ) -> Outcome<()> {
        let name = format!("standin-{}", unique());
        let fields = [
            ("StackName", stack_id),
            ("ChangeSetName", &name),
            ("Capabilities.member.1", "CAPABILITY_NAMED_IAM"),
        ];
        let mut request = Form::new("CreateChangeSet", fields);
        for (key, number) in parameters.keys().zip(1..) {
            request.set(format!("Parameters.member.{number}.ParameterKey"), key);
            request.set(format!("Parameters.member.{number}.UsePreviousValue"), "true");
        }
        let created = self.call(As::Administrator, &request).await?;
        let described =
            self.ask("DescribeChangeSet", [("ChangeSetName", created.get("Id"))]).await?;
        self.ask("DeleteChangeSet", [("ChangeSetName", created.get("Id"))]).await?;
        let mut clear = pairs(described.members("Parameters"), "ParameterKey", "ParameterValue");
        clear.retain(|key, _| parameters.get(key).is_some_and(|value| value == MASK));
        parameters.extend(clear);
        Ok(())
    }
}

/// The `Parameters` of a change set's description.
pub(super) fn shown_parameters(version: &Version) -> Xml {
    let members = version.parameters.iter().map(|(key, value)| {
        let value = if version.template.is_secret(key) { MASK } else { value };
        Xml::node("member", [Xml::leaf("ParameterKey", key), Xml::leaf("ParameterValue", value)])
    });
    Xml::node("Parameters", members)
}

/// Two elements of each member that has both, as a map.
pub(super) fn pairs(members: &[Xml], key: &str, value: &str) -> BTreeMap<String, String> {
    members
        .iter()
        .filter_map(|member| {
            Some((member.child(key)?.text.clone(), member.child(value)?.text.clone()))
        })
        .collect()
}
