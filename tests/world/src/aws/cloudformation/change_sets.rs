//! Reading and deleting change sets. Those made past the proxy are left to the emulator.

use super::create_change_set::set_status;
use super::emulator::{Outcome, Refusal};
use super::exchange::Exchange;
use super::locations::restore;
use super::record::{ChangeSet, Origin};
use super::xml::Xml;

const LISTED: [&str; 10] = [
    "ChangeSetId",
    "ChangeSetName",
    "StackId",
    "StackName",
    "Status",
    "StatusReason",
    "ExecutionStatus",
    "CreationTime",
    "Description",
    "IncludeNestedStacks",
];

impl Exchange<'_> {
    /// The change set that the request names.
    pub(super) fn named_change_set(&self) -> Outcome<Option<&ChangeSet>> {
        let name = self.request.get("ChangeSetName");
        if !name.starts_with("arn:") && !self.request.has("StackName") {
            return Err(Refusal::invalid(
                "StackName must be specified if ChangeSetName is not specified as an ARN.",
            ));
        }
        Ok(self.record.change_set(name))
    }

    /// Forwards the request, naming the stack: AWS finds it from a change set's id, and the emulator's IAM does not.
    pub(super) async fn pass_on_with_stack(&mut self) -> Outcome {
        let mut request = self.request.clone();
        if !self.name.is_empty() {
            request.set("StackName", &self.name);
        }
        self.forward(&request).await
    }

    pub(super) async fn describe_change_set(&mut self) -> Outcome {
        self.record.stale = None;
        if self.record.running.is_some()
            && let Some(stack) = self.emulator.stack(&self.name).await?
        {
            self.record.observe(stack);
        }
        let Some(id) = self.named_change_set()?.map(|set| set.id().to_owned()) else {
            return self.pass_on_with_stack().await;
        };
        self.authorise().await?;
        let set = self.record.change_sets.iter_mut().find(|set| set.id() == id);
        let set = set.ok_or_else(|| Refusal::no_change_set(&id))?;
        let mut summary = set.summary.clone();
        if set.is_pending(self.rules.pending_reads) {
            let status = if set.reads == 0 { "CREATE_PENDING" } else { "CREATE_IN_PROGRESS" };
            set.reads += 1;
            set_status(&mut summary, status, "UNAVAILABLE", "");
            return Ok(summary);
        }
        set.reads = u32::MAX;

        let with_values = self.request.flag("IncludePropertyValues");
        if with_values {
            summary.set("StatusReason", "");
        }
        let shown = set.changes.iter().filter(|change| {
            !with_values
                || (change.shows_with_values()
                    && !self.rules.drop_with_values.contains(&change.logical_id))
        });
        Ok(summary.with(Xml::node("Changes", shown.map(|change| change.to_xml(with_values)))))
    }

    pub(super) async fn delete_change_set(&mut self) -> Outcome {
        if self.record.running.is_some() {
            self.stack().await?;
        }
        let Some(set) = self.named_change_set()? else { return self.pass_on_with_stack().await };
        if set.root().is_none() {
            return Err(Refusal::invalid(
                "Nested change sets can be deleted only through their root change set.",
            ));
        }
        if set.execution() == "EXECUTE_IN_PROGRESS" {
            let message = "Cannot delete ChangeSet in execution status EXECUTE_IN_PROGRESS";
            return Err(Refusal::new("InvalidChangeSetStatus", message));
        }
        let id = set.id().to_owned();
        let result = self.pass_on_with_stack().await?;
        self.record.change_sets.retain(|set| set.root_id() != id);
        Ok(result)
    }

    /// Deletes the stack's change sets, except one and those nested in it.
    pub(super) async fn drop_change_sets(&mut self, except: &str) -> Outcome<()> {
        let dropped: Vec<_> =
            self.record.change_sets.extract_if(.., |set| set.root_id() != except).collect();
        for set in dropped.iter().filter(|set| set.root().is_some()) {
            self.emulator.ask("DeleteChangeSet", [("ChangeSetName", set.id())]).await?;
        }
        Ok(())
    }

    pub(super) async fn list_change_sets(&mut self) -> Outcome {
        self.existing_stack().await?;
        let mut listed = self.pass_on_with_stack().await?.take("Summaries");
        for summary in &mut listed {
            if let Some(set) = self.record.change_set(summary.get("ChangeSetId")) {
                LISTED.into_iter().for_each(|name| summary.set(name, set.summary.get(name)));
            }
        }
        // One that has been executed can still be described, and is no longer listed.
        listed.retain(|summary| {
            !matches!(summary.get("ExecutionStatus"), "EXECUTE_COMPLETE" | "EXECUTE_FAILED")
        });
        Ok(Xml::node("", [Xml::node("Summaries", listed)]))
    }

    pub(super) async fn describe_events(&mut self) -> Outcome {
        if !self.request.has("ChangeSetName") {
            return self.pass_on().await;
        }
        let set = self
            .named_change_set()?
            .ok_or_else(|| Refusal::no_change_set(self.request.get("ChangeSetName")))?;
        let events = set.root().map(|root| root.validation_errors.clone()).unwrap_or_default();
        self.authorise().await?;
        Ok(Xml::node("", [Xml::node("OperationEvents", events)]))
    }

    pub(super) async fn get_template(&mut self) -> Outcome {
        let mut result = if !self.request.has("ChangeSetName") {
            self.existing_stack().await?;
            self.pass_on().await?
        } else if let Some(Origin::Nested { template, .. }) =
            self.named_change_set()?.map(|set| &set.origin)
        {
            let result = Xml::fields("", [("TemplateBody", template)]);
            self.authorise().await?;
            result
        } else {
            self.pass_on_with_stack().await?
        };
        result.set("TemplateBody", &restore(result.get("TemplateBody")));
        Ok(result)
    }
}
