//! Calls on a stack itself.

use super::emulator::{Outcome, Refusal};
use super::exchange::Exchange;
use super::form::Form;
use super::record::{Running, now};
use super::status;
use super::xml::Xml;

impl Exchange<'_> {
    pub(super) async fn describe_stack(&mut self) -> Outcome {
        let id = self.request.get("StackName").to_owned();
        let stack = if self.record.predecessors.contains(&id) {
            self.authorise().await?;
            let fields =
                [("StackId", id.as_str()), ("StackName", &self.name), ("CreationTime", &now())];
            Xml::fields("member", fields).with(Xml::leaf("StackStatus", "DELETE_COMPLETE"))
        } else {
            let stack =
                self.pass_on().await?.take("Stacks").pop().ok_or_else(|| Refusal::no_stack(&id))?;
            let stack = self.record.observe(stack);
            match &mut self.record.stale {
                Some((reads @ 1.., old)) => {
                    *reads -= 1;
                    old.clone()
                }
                _ => stack,
            }
        };
        Ok(Xml::node("", [Xml::node("Stacks", [stack])]))
    }

    pub(super) async fn create_stack(&mut self) -> Outcome {
        if self.stack().await?.is_some() {
            self.check_token_is_new()?;
            return Err(Refusal::new(
                "AlreadyExistsException",
                format!("Stack [{}] already exists", self.name),
            ));
        }
        let (request, _, settings) = self.submission(None).await?;
        let created = self.forward(&request).await?;
        self.record.identify(created.get("StackId"));
        self.record.settings = settings;
        self.spend_token();
        Ok(created)
    }

    pub(super) async fn update_stack(&mut self) -> Outcome {
        let stack = self.existing_stack().await?;
        self.check_token_is_new()?;
        if !status::allows_update(stack.get("StackStatus")) {
            return Err(cannot_update(&stack));
        }
        check_rollback_is_off(&stack, &self.request)?;
        let (request, _, settings) = self.submission(Some(&stack)).await?;
        let updated = self.forward(&request).await?;
        let token = self.begin();
        self.record.running = Some(Running {
            token,
            change_set: String::new(),
            settings,
            held: None,
            repairs: Vec::new(),
        });
        self.record.outdate_change_sets();
        Ok(updated)
    }

    /// The emulator has begun the request's operation, so its word on the stack counts again.
    fn begin(&mut self) -> String {
        self.record.imposed = None;
        self.record.stale = None;
        self.spend_token()
    }

    pub(super) async fn delete_stack(&mut self) -> Outcome {
        let stack =
            self.stack().await?.filter(|stack| stack.get("StackStatus") != "DELETE_COMPLETE");
        let Some(stack) = stack else { return self.pass_on().await };
        let status = stack.get("StackStatus");
        self.check_token_is_new()?;
        let insists = !self.request.strings("RetainResources").is_empty()
            || self.request.get("DeletionMode") == "FORCE_DELETE_STACK";
        self.check_deletable(&stack, insists)?;
        if status == "DELETE_IN_PROGRESS" {
            return self.authorise().await.map(|()| Xml::default());
        }
        for export in
            stack.members("Outputs").iter().filter_map(|output| output.child("ExportName"))
        {
            if let Some(importers) = self.importers(&export.text).await {
                let token = self.begin_imposed_delete().await?;
                let reason = format!(
                    "Delete canceled. Cannot delete export {} as it is in use by {importers}.",
                    export.text
                );
                self.record.impose(status, &reason, &token);
                return Ok(Xml::default());
            }
        }
        if self.rules.fail_deletes && !insists {
            let token = self.begin_imposed_delete().await?;
            self.impose_failure("DELETE_FAILED", &token).await?;
            return Ok(Xml::default());
        }

        let mut request = self.request.clone();
        if self.record.imposed.is_some() {
            // The emulator never saw the delete fail, and would refuse these.
            request.remove("RetainResources");
            request.remove("DeletionMode");
        }
        self.forward(&request).await?;
        self.begin();
        self.record.running = None;
        self.drop_change_sets("").await?;
        Ok(Xml::default())
    }

    fn check_deletable(&self, stack: &Xml, insists: bool) -> Outcome<()> {
        let status = stack.get("StackStatus");
        let fault = if stack.get("EnableTerminationProtection") == "true" {
            "cannot be deleted while TerminationProtection is enabled".to_owned()
        } else if !status::allows_delete(status) {
            format!("cannot be deleted while in status {status}")
        } else if insists && status != "DELETE_FAILED" {
            "can retain resources or be deleted by force only in the DELETE_FAILED state".to_owned()
        } else {
            return Ok(());
        };
        Err(Refusal::invalid(format!("Stack [{}] {fault}", self.name)))
    }

    async fn begin_imposed_delete(&mut self) -> Outcome<String> {
        self.authorise().await?;
        let token = self.begin();
        self.record.impose("DELETE_IN_PROGRESS", "User Initiated", &token);
        Ok(token)
    }

    /// `CancelUpdateStack`, `ContinueUpdateRollback` and `RollbackStack`.
    pub(super) async fn roll_back(&mut self) -> Outcome {
        let stack = self.existing_stack().await?;
        self.check_token_is_new()?;
        let status = stack.get("StackStatus");
        let allowed = match self.request.get("Action") {
            "CancelUpdateStack" => status == "UPDATE_IN_PROGRESS",
            "ContinueUpdateRollback" => status == "UPDATE_ROLLBACK_FAILED",
            _ => status::is_unrolled(status),
        };
        if !allowed {
            let action = self.request.get("Action");
            return Err(Refusal::invalid(format!(
                "{action} cannot be called from current stack status"
            )));
        }
        if self.record.imposed.is_none() {
            let result = self.pass_on().await?;
            self.begin();
            return Ok(result);
        }
        self.authorise().await?;
        let token = self.begin();
        self.record.roll_back(status == "CREATE_FAILED", "User Initiated", &token);
        Ok(Xml::fields("", [("StackId", &self.record.id)]))
    }

    pub(super) async fn detect_drift(&mut self) -> Outcome {
        let stack = self.existing_stack().await?;
        let status = stack.get("StackStatus");
        if !status::allows_drift_detection(status) {
            let message = format!(
                "Drift detection cannot be run on stack [{}] in status [{status}]",
                self.name
            );
            return Err(Refusal::invalid(message));
        }
        self.pass_on().await
    }

    pub(super) async fn describe_detection(&mut self) -> Outcome {
        let mut detection = self.pass_on().await?;
        let reads = self
            .record
            .detection_reads
            .entry(detection.get("StackDriftDetectionId").to_owned())
            .or_default();
        if *reads < self.rules.pending_reads {
            *reads += 1;
            detection.set("DetectionStatus", "DETECTION_IN_PROGRESS");
            for name in ["StackDriftStatus", "DriftedStackResourceCount", "DetectionStatusReason"] {
                detection.take(name);
            }
        }
        Ok(detection)
    }
}

pub(super) fn cannot_update(stack: &Xml) -> Refusal {
    let (id, status) = (stack.get("StackId"), stack.get("StackStatus"));
    Refusal::invalid(format!("Stack:{id} is in {status} state and can not be updated."))
}

/// A stack that failed without rolling back takes only updates that would not roll back either.
pub(super) fn check_rollback_is_off(stack: &Xml, request: &Form) -> Outcome<()> {
    let status = stack.get("StackStatus");
    if status::is_unrolled(status) && !request.flag("DisableRollback") {
        return Err(Refusal::invalid(format!(
            "This stack is currently in a non-terminal [{status}] state. To update the stack from this state, \
             please use the disable-rollback parameter with update-stack API. To rollback to the last known good \
             state, use the rollback-stack API"
        )));
    }
    Ok(())
}
