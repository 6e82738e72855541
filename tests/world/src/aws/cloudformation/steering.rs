//! What tests do to a stack that no API call could.

use super::emulator::{Outcome, Refusal};
use super::exchange::Exchange;
use super::status;
use super::xml::Xml;

/// The reason on the resource that a test's failed status is blamed on.
const BLAME: &str = "Internal Failure";

impl Exchange<'_> {
    /// Puts the stack in a status. A held execution moves on to that status, and changes nothing.
    pub(super) async fn set_status(&mut self, status: &str) -> Outcome<()> {
        if !status::SETTABLE.contains(&status) {
            return Err(Refusal::invalid(format!(
                "{status} is not one of {}",
                status::SETTABLE.join(", ")
            )));
        }
        self.existing_stack().await?;
        self.record.stale = None;
        self.record.outdate_change_sets();
        let token = self.running_token();
        if status.ends_with("_FAILED") || status.ends_with("ROLLBACK_COMPLETE") {
            return self.impose_failure(status, &token).await;
        }
        self.record.impose(status, "", &token);
        Ok(())
    }

    /// Imposes a status that follows a failure, after an event that blames a resource for it.
    pub(super) async fn impose_failure(&mut self, status: &str, token: &str) -> Outcome<()> {
        let (event, verb) = match status.split('_').next() {
            Some("DELETE") => ("DELETE_FAILED", "delete"),
            Some("CREATE" | "ROLLBACK") => ("CREATE_FAILED", "create"),
            _ => ("UPDATE_FAILED", "update"),
        };
        let resources =
            self.emulator.ask("DescribeStackResources", [("StackName", &self.name)]).await?;
        let changed = self.record.operations.get(token).and_then(|changes| changes.first());
        let changed = changed.map(|change| {
            [&change.logical_id, &change.kind, &change.physical_id].map(String::clone)
        });
        let fields = |it: &Xml| {
            ["LogicalResourceId", "ResourceType", "PhysicalResourceId"]
                .map(|name| it.get(name).to_owned())
        };
        let mut reason = BLAME.to_owned();
        if let Some([logical_id, kind, physical_id]) =
            changed.or(resources.members("StackResources").first().map(fields))
        {
            self.record.add_event([&logical_id, &kind, &physical_id], event, BLAME, token);
            reason = format!("The following resource(s) failed to {verb}: [{logical_id}]. ");
        }
        self.record.impose(status, &reason, token);
        Ok(())
    }

    /// Lets a held execution run, or ends an imposed status that is in progress.
    pub(super) async fn release(&mut self) -> Outcome<()> {
        let Some((status, _)) =
            self.record.imposed.clone().filter(|(status, _)| status::is_busy(status))
        else {
            return Ok(());
        };
        self.record.stale = None;
        let ending = status::ending(&status);
        if ending == "DELETE_COMPLETE" {
            self.emulator.ask("DeleteStack", [("StackName", &self.name)]).await?;
            self.record.imposed = None;
            self.record.running = None;
            return self.drop_change_sets("").await;
        }
        if status::is_success(&ending)
            && self.record.running.as_ref().is_some_and(|running| running.held.is_some())
        {
            return self.start_held().await;
        }
        let token = self.running_token();
        self.record.impose(&ending, "", &token);
        Ok(())
    }

    fn running_token(&self) -> String {
        self.record.running.as_ref().map(|running| running.token.clone()).unwrap_or_default()
    }
}
