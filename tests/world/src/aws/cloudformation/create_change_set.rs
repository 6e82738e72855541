//! `CreateChangeSet`. The emulator validates and transforms; the changes are worked out here.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;
use hyper::Method;
use serde_json::json;

use super::change::{Action, Change};
use super::diff::Difference;
use super::emulator::{Alias, As, Outcome, Refusal};
use super::evaluate::{UNKNOWN, Version};
use super::exchange::{Exchange, check_name};
use super::form::Form;
use super::planning::{Planner, pairs, shown_parameters};
use super::record::{ChangeSet, Origin, Root, Settings, now, unique};
use super::stacks::cannot_update;
use super::status::{self, IN_REVIEW};
use super::template::Template;
use super::xml::Xml;

const NO_CHANGES: &str = "The submitted information didn't contain changes. Submit different information to create a change set.";
const NESTED_FAILURE: &str =
    "Template error: Fn::Select cannot select nonexistent value at index 1";
const FAILED_VALIDATION: &str = "The following hook(s)/validation failed: \
    [AWS::EarlyValidation::ResourceExistenceCheck]. To troubleshoot Early Validation errors, \
    use the DescribeEvents API for detailed failure information.";

impl Exchange<'_> {
    pub(super) async fn create_change_set(&mut self) -> Outcome {
        check_name(
            "ChangeSetName",
            self.request.get("ChangeSetName"),
            "[a-zA-Z]",
            char::is_ascii_alphabetic,
        )?;
        check_name("StackName", &self.name, "[a-zA-Z]", char::is_ascii_alphabetic)?;
        let stack =
            self.stack().await?.filter(|stack| stack.get("StackStatus") != "DELETE_COMPLETE");
        if let Some(earlier) = self.earlier_answer()? {
            return self.authorise().await.map(|()| earlier);
        }
        let in_review = stack.as_ref().is_some_and(|stack| stack.get("StackStatus") == IN_REVIEW);
        let stack = stack.filter(|_| !in_review);
        self.check_status(stack.as_ref())?;

        let (mut request, template, settings) = self.submission(stack.as_ref()).await?;
        if request.flag("ImportExistingResources") {
            // The emulator would take the bucket that it imports for a name in use.
            request.set("DisableValidation", "true");
        }
        for transform in
            template.transforms().into_iter().filter_map(|name| name.strip_prefix("AWS::"))
        {
            let region = &self.emulator.region;
            self.authorise_on(&format!(
                "arn:aws:cloudformation:{region}:aws:transform/{transform}"
            ))
            .await?;
        }
        let created = self.forward(&request).await;
        if in_review {
            self.keep_stack_id().await?;
        }
        let mut created = created?;
        if !in_review {
            self.record.identify(created.get("StackId"));
        }
        created.set("StackId", &self.record.id);

        let set = self.plan(created.get("Id"), stack.as_ref(), request, template, settings).await?;
        self.record.change_sets.push(set);
        Ok(created)
    }

    /// The answer to the request that this one repeats.
    fn earlier_answer(&self) -> Outcome<Option<Xml>> {
        let (name, token) = (self.request.get("ChangeSetName"), self.request.get("ClientToken"));
        let Some(set) = self.record.change_set(name) else { return Ok(None) };
        if token.is_empty()
            || set.root().is_none_or(|root| root.request.get("ClientToken") != token)
        {
            return Err(Refusal::new(
                "AlreadyExistsException",
                format!("ChangeSet {name} already exists"),
            ));
        }
        Ok(Some(Xml::fields("", [("Id", set.id()), ("StackId", &self.record.id)])))
    }

    fn check_status(&self, stack: Option<&Xml>) -> Outcome<()> {
        match (self.request.get("ChangeSetType"), stack) {
            ("CREATE" | "IMPORT", None) => Ok(()),
            ("CREATE", Some(_)) => Err(Refusal::invalid(format!(
                "Stack [{}] already exists and cannot be created again with the changeSet [{}].",
                self.name,
                self.request.get("ChangeSetName")
            ))),
            (_, None) => Err(Refusal::no_stack(&self.name)),
            (_, Some(stack)) if status::allows_update(stack.get("StackStatus")) => Ok(()),
            (_, Some(stack)) => Err(cannot_update(stack)),
        }
    }

    /// Makes up for the emulator, which has just replaced the stack in review, or dropped it if it refused.
    async fn keep_stack_id(&mut self) -> Outcome<()> {
        self.emulator.alias = None;
        let emulated = match self.emulator.stack(&self.name).await? {
            Some(stack) => stack.get("StackId").to_owned(),
            None => {
                let body = r#"{"Resources":{"Handle":{"Type":"AWS::CloudFormation::WaitConditionHandle"}}}"#;
                let fields = [
                    ("ChangeSetName", "standin"),
                    ("ChangeSetType", "CREATE"),
                    ("TemplateBody", body),
                ];
                let mut request = Form::new("CreateChangeSet", fields);
                request.set("StackName", &self.name);
                let created = self.emulator.call(As::Administrator, &request).await?;
                self.emulator
                    .ask("DeleteChangeSet", [("ChangeSetName", created.get("Id"))])
                    .await?;
                created.get("StackId").to_owned()
            }
        };
        let end = |id: &str| id.rsplit('/').next().unwrap_or(id).to_owned();
        self.record.alias = Some(Alias { shown: end(&self.record.id), emulated: end(&emulated) });
        self.emulator.alias = self.record.alias.clone();
        Ok(())
    }

    async fn plan(
        &mut self,
        id: &str,
        stack: Option<&Xml>,
        request: Form,
        mut template: Template,
        settings: Settings,
    ) -> Outcome<ChangeSet> {
        let mut summary = self.emulator.ask("DescribeChangeSet", [("ChangeSetName", id)]).await?;
        let emulated: Vec<_> = summary
            .take("Changes")
            .iter()
            .filter_map(|it| it.child("ResourceChange").cloned())
            .collect();
        let saw_no_change = summary.get("StatusReason") == NO_CHANGES;
        if !template.transforms().is_empty() || template.mentions("Fn::Transform") {
            template = self.emulator.processed_template([("ChangeSetName", id)]).await?;
        }
        let after = Version {
            template,
            parameters: pairs(summary.members("Parameters"), "ParameterKey", "ParameterValue"),
        };

        let tags = |of: &Xml| pairs(of.members("Tags"), "Key", "Value");
        let retagged =
            request.has("Tags") && stack.is_some_and(|stack| tags(stack) != tags(&summary));
        let include_nested = request.flag("IncludeNestedStacks");
        let (emulator, hints) = (&self.emulator, hints(&emulated));
        let mut planner = Planner {
            emulator,
            root_id: id,
            include_nested,
            retagged,
            reverts_drift: request.get("DeploymentMode") == "REVERT_DRIFT",
            hints,
            nested: Vec::new(),
            repairs: Vec::new(),
        };
        let planned =
            planner.plan(id, emulator.deployed(&self.record.id, stack).await?, &after, 0).await;
        let (mut difference, unplanned) = match planned {
            Ok(difference) => (difference, None),
            Err(refusal) => (
                Difference::default(),
                Some(format!("A nested change set failed: {}", refusal.message)),
            ),
        };
        let Planner { mut nested, repairs, .. } = planner;
        let unplanned = match nested.pop_if(|_| self.rules.fail_nested_plans) {
            Some(mut failed) => {
                set_status(&mut failed.summary, "FAILED", "UNAVAILABLE", NESTED_FAILURE);
                let id = failed.id().to_owned();
                self.record.change_sets.push(failed);
                Some(format!(
                    "Nested change set {id} was not successfully created: Currently in FAILED."
                ))
            }
            None => unplanned,
        };
        mark_imports(&mut difference.changes, &emulated);
        let validation_errors = self.names_taken(difference.changes.values()).await?;

        let other_topics = settings.topics() != self.record.settings.topics();
        let other_stack = stack.is_none() || retagged || other_topics;
        let differs = other_stack || !difference.changes.is_empty() || difference.outputs_differ;
        let failure = if summary.get("Status") == "FAILED" && !saw_no_change {
            Some(summary.get("StatusReason").to_owned())
        } else if let Some(name) = &difference.missing_export {
            Some(format!("No export named {name} found."))
        } else if !validation_errors.is_empty() {
            Some(FAILED_VALIDATION.to_owned())
        } else {
            unplanned.or_else(|| (!differs).then(|| NO_CHANGES.to_owned()))
        };
        match failure {
            Some(reason) => {
                difference.changes.clear();
                set_status(&mut summary, "FAILED", "UNAVAILABLE", &reason);
            }
            None => {
                self.record.change_sets.extend(nested);
                if saw_no_change {
                    set_status(&mut summary, "CREATE_COMPLETE", "AVAILABLE", "");
                }
            }
        }

        summary.put(shown_parameters(&after));
        summary.set("DeploymentMode", request.get("DeploymentMode"));
        summary.set("IncludeNestedStacks", &include_nested.to_string());
        settings.name_ssm_parameters(&mut summary);
        for name in ["NotificationARNs", "RollbackConfiguration"] {
            summary.children.extend(settings.shown.child(name).cloned());
        }
        let Difference { changes, disturbed_exports, .. } = difference;
        let root = Root {
            ready: Instant::now() + self.rules.change_set_time,
            request,
            settings,
            needs_update_stack: saw_no_change,
            repairs,
            disturbed_exports,
            validation_errors,
        };
        Ok(ChangeSet {
            summary,
            changes: changes.into_values().collect(),
            reads: 0,
            origin: Origin::Root(Box::new(root)),
        })
    }

    /// Early validation: an event for each new resource whose name is in use.
    async fn names_taken(&self, changes: impl Iterator<Item = &Change>) -> Outcome<Vec<Xml>> {
        let mut events = Vec::new();
        for change in changes {
            let name = change
                .custom_name()
                .filter(|name| change.action == Action::Add && *name != UNKNOWN);
            let Some(name) = name else { continue };
            if !self.request.flag("DisableValidation") && self.exists(&change.kind, name).await? {
                let reason = format!(
                    "Resource of type '{}' with identifier '{name}' already exists.",
                    change.kind
                );
                events.push(Xml::fields(
                    "member",
                    [
                        ("EventId", &unique()),
                        ("StackId", &self.record.id),
                        ("OperationType", "CREATE_CHANGESET"),
                        ("EventType", "VALIDATION_ERROR"),
                        ("LogicalResourceId", &change.logical_id),
                        ("ResourceType", &change.kind),
                        ("Timestamp", &now()),
                        ("ValidationFailureMode", "FAIL"),
                        ("ValidationName", "NAME_CONFLICT_VALIDATION"),
                        ("ValidationStatus", "FAILED"),
                        ("ValidationStatusReason", &reason),
                        ("ValidationPath", &format!("/Resources/{}", change.logical_id)),
                    ],
                ));
            }
        }
        Ok(events)
    }

    async fn exists(&self, kind: &str, name: &str) -> Outcome<bool> {
        let (service, target, member) = match kind {
            "AWS::S3::Bucket" => {
                return Ok(self
                    .emulator
                    .s3(As::Administrator, Method::HEAD, name, Bytes::new())
                    .await?
                    .status
                    .is_success());
            }
            "AWS::DynamoDB::Table" => ("dynamodb", "DynamoDB_20120810.DescribeTable", "TableName"),
            "AWS::SQS::Queue" => ("sqs", "AmazonSQS.GetQueueUrl", "QueueName"),
            "AWS::SSM::Parameter" => ("ssm", "AmazonSSM.GetParameter", "Name"),
            _ => return Ok(false),
        };
        self.emulator.succeeds(service, target, json!({ member: name })).await
    }
}

pub(super) fn set_status(summary: &mut Xml, status: &str, execution: &str, reason: &str) {
    summary.set("Status", status);
    summary.set("ExecutionStatus", execution);
    summary.set("StatusReason", reason);
}

fn hints(emulated: &[Xml]) -> BTreeMap<(String, String), String> {
    let targets = emulated.iter().flat_map(|change| {
        change
            .members("Details")
            .iter()
            .filter_map(|detail| Some((change.get("ResourceType"), detail.child("Target")?)))
    });
    targets
        .map(|(kind, target)| {
            ((kind.into(), target.get("Name").into()), target.get("RequiresRecreation").into())
        })
        .collect()
}

/// Only the emulator knows which of the new resources it will import.
fn mark_imports(changes: &mut BTreeMap<String, Change>, emulated: &[Xml]) {
    for import in emulated.iter().filter(|change| change.get("Action") == "Import") {
        if let Some(change) = changes.get_mut(import.get("LogicalResourceId")) {
            change.action = Action::Import;
            change.physical_id = import.get("PhysicalResourceId").to_owned();
        }
    }
}
