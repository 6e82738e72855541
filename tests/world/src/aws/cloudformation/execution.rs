//! `ExecuteChangeSet`, and the failures that AWS meets only while executing.

use std::time::{Duration, Instant};

use super::change::Change;
use super::emulator::{As, Outcome, Refusal};
use super::exchange::Exchange;
use super::form::Form;
use super::record::{Root, Running, unique};
use super::stack_policy;
use super::stacks::check_rollback_is_off;
use super::status::{IN_REVIEW, is_busy};
use super::xml::Xml;

/// Starts the token that marks the events of an operation whose caller gave none.
pub(super) const OWN_TOKEN: &str = "standin-";

/// Why an update rolls back.
enum Obstacle {
    Resource(Box<Change>, String),
    Stack(String),
}

impl Exchange<'_> {
    pub(super) async fn execute_change_set(&mut self) -> Outcome {
        let stack = self.stack().await?;
        let (Some(stack), Some(set)) = (stack, self.named_change_set()?) else {
            return self.pass_on_with_stack().await;
        };
        self.check_token_is_new()?;
        let id = set.id().to_owned();
        let pending = set.is_pending(self.rules.pending_reads);
        let Some(root) = set.root().filter(|_| set.execution() == "AVAILABLE" && !pending) else {
            let status = match (pending, set.summary.get("Status")) {
                (true, _) => "status of [CREATE_IN_PROGRESS]".to_owned(),
                (_, "FAILED") => "status of [FAILED]".to_owned(),
                _ => format!("execution status of [{}]", set.execution()),
            };
            let message = format!("ChangeSet [{id}] cannot be executed in its current {status}");
            return Err(Refusal::new("InvalidChangeSetStatus", message));
        };
        check_rollback_is_off(&stack, &self.request)?;

        let token = match self.request.get("ClientRequestToken") {
            "" => format!("{OWN_TOKEN}{}", unique()),
            token => token.to_owned(),
        };
        let start = self.start_call(&id, root, &token);
        let obstacle = self.obstacle(&set.changes, root).await?;
        let (changes, mut settings) = (set.changes.clone(), root.settings.clone());
        settings.shown.set("ChangeSetId", &id);

        // Only a plain execution can go to the emulator as the caller made it.
        let repairs = root.repairs.clone();
        let takes_time = !self.rules.deployment_time.is_zero();
        let deferred = self.rules.hold
            || takes_time
            || obstacle.is_some()
            || root.needs_update_stack
            || !repairs.is_empty();
        if deferred {
            self.authorise().await?;
        } else {
            self.forward(&start).await?;
            self.record.imposed = None;
        }
        self.spend_token();
        self.record.set_execution(&id, "EXECUTE_IN_PROGRESS");
        self.record.operations.insert(token.clone(), changes);
        let held = deferred.then_some(start);
        self.record.running =
            Some(Running { token: token.clone(), change_set: id.clone(), settings, held, repairs });
        self.drop_change_sets(&id).await?;

        if deferred {
            let status = if stack.get("StackStatus") == IN_REVIEW {
                "CREATE_IN_PROGRESS"
            } else {
                "UPDATE_IN_PROGRESS"
            };
            self.record.impose(status, "User Initiated", &token);
            match obstacle {
                Some(obstacle) => self.fail(obstacle, &token),
                None if self.rules.hold => {}
                None if takes_time => {
                    self.record.due = Some(Instant::now() + self.rules.deployment_time);
                }
                None => self.start_held().await?,
            }
        }
        self.record.stale = Some((self.rules.stale_reads, stack));
        Ok(Xml::default())
    }

    /// The call that has the emulator carry out a change set.
    fn start_call(&self, id: &str, root: &Root, token: &str) -> Form {
        let mut call = Form::new("ExecuteChangeSet", [("ChangeSetName", id)]);
        if root.needs_update_stack {
            call = Form::new("UpdateStack", []);
            for name in [
                "TemplateBody",
                "TemplateURL",
                "UsePreviousTemplate",
                "Parameters",
                "Tags",
                "Capabilities",
            ] {
                call.copy(&root.request, name);
            }
            // A change set runs macros without being told that it may.
            let next = call.strings("Capabilities").len() + 1;
            if next == 1 {
                call.remove("Capabilities");
            }
            call.set(format!("Capabilities.member.{next}"), "CAPABILITY_AUTO_EXPAND");
        }
        call.copy(&self.request, "DisableRollback");
        call.copy(&self.request, "RetainExceptOnCreate");
        call.set("StackName", &self.name);
        call.set("ClientRequestToken", token);
        call
    }

    /// Ends an execution whose time is up, before the caller looks.
    pub(super) async fn finish_due(&mut self) -> Outcome<()> {
        if self.record.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.start_held().await?;
            let is_running = |stack: Xml| is_busy(stack.get("StackStatus"));
            while self.emulator.stack(&self.name).await?.is_some_and(is_running) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }

    /// Lets the emulator carry out the execution that was accepted earlier.
    pub(super) async fn start_held(&mut self) -> Outcome<()> {
        let Some(start) = self.record.running.as_mut().and_then(|running| running.held.take())
        else {
            return Ok(());
        };
        let token = start.get("ClientRequestToken");
        let repairs = self.record.running.as_ref().map(|running| running.repairs.clone());
        for drifted in repairs.unwrap_or_default() {
            let resource = [&*drifted.logical_id, &drifted.kind, &drifted.physical_id];
            if let Err(refusal) = self.emulator.repair(&drifted).await {
                self.record.add_event(resource, "UPDATE_FAILED", &refusal.message, token);
                self.record.roll_back(false, &refusal.message, token);
                return Ok(());
            }
            self.record.add_event(resource, "UPDATE_COMPLETE", "", token);
        }
        match self.emulator.call(As::Administrator, &start).await {
            Ok(_) => self.record.imposed = None,
            Err(refusal) if refusal.message.starts_with("No updates") => {
                self.record.impose("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "", token);
                self.record.impose("UPDATE_COMPLETE", "", token);
            }
            Err(refusal) => self.record.roll_back(false, &refusal.message, token),
        }
        Ok(())
    }

    async fn obstacle(&self, changes: &[Change], root: &Root) -> Outcome<Option<Obstacle>> {
        for (export, verb) in &root.disturbed_exports {
            if let Some(importers) = self.importers(export).await {
                return Ok(Some(Obstacle::Stack(format!(
                    "Export {export} cannot be {verb} as it is in use by {importers}"
                ))));
            }
        }
        let policy = self.emulator.ask("GetStackPolicy", [("StackName", &self.name)]).await?;
        let policy = serde_json::from_str(policy.get("StackPolicyBody")).ok();
        Ok(changes.iter().find_map(|change| {
            let reason = policy.as_ref().and_then(|policy| stack_policy::denial(policy, change)).or_else(|| {
                let name = change.custom_name().filter(|_| change.replaces_own_name())?;
                Some(format!(
                    "CloudFormation cannot update a stack when a custom-named resource requires replacing. \
                     Rename {name} and update the stack again."
                ))
            })?;
            Some(Obstacle::Resource(Box::new(change.clone()), reason))
        }))
    }

    /// The stacks that import an export. The emulator answers with an error if there are none.
    pub(super) async fn importers(&self, export: &str) -> Option<String> {
        let listed = self.emulator.ask("ListImports", [("ExportName", export)]).await.ok()?;
        Some(
            listed
                .members("Imports")
                .iter()
                .map(|stack| stack.text.as_str())
                .collect::<Vec<_>>()
                .join(", "),
        )
    }

    fn fail(&mut self, obstacle: Obstacle, token: &str) {
        let reason = match obstacle {
            Obstacle::Stack(reason) => reason,
            Obstacle::Resource(change, reason) => {
                let resource = [change.logical_id.as_str(), &change.kind, &change.physical_id];
                self.record.add_event(resource, "UPDATE_FAILED", &reason, token);
                format!("The following resource(s) failed to update: [{}]. ", change.logical_id)
            }
        };
        self.record.roll_back(false, &reason, token);
    }
}
