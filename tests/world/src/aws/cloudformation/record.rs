//! What the stand-in remembers about a stack, beyond what the emulator does.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Instant;

use super::change::Change;
use super::drift::Drifted;
use super::emulator::Alias;
use super::form::Form;
use super::resource_types::NESTED_STACK;
use super::status;
use super::xml::Xml;
use crate::aws::wire::stack_name;

/// Everything about the stack that has a name now.
#[derive(Default)]
pub(super) struct Record {
    pub id: String,
    pub alias: Option<Alias>,
    /// A status that the emulator does not know of, and its reason.
    pub imposed: Option<(String, String)>,
    /// When the last operation began that the emulator does not know of.
    pub updated_at: String,
    pub settings: Settings,
    pub running: Option<Running>,
    pub change_sets: Vec<ChangeSet>,
    /// The client request tokens that have been used.
    pub tokens: BTreeSet<String>,
    /// What each executed change set set out to do, by its token.
    pub operations: BTreeMap<String, Vec<Change>>,
    /// Events that the emulator does not know of, oldest first.
    pub events: Vec<Xml>,
    /// How many more reads get this old description.
    pub stale: Option<(u32, Xml)>,
    /// When the held execution has taken its time.
    pub due: Option<Instant>,
    /// How often each drift detection has been read.
    pub detection_reads: BTreeMap<String, u32>,
    /// The ids of the deleted stacks that had this name.
    pub predecessors: Vec<String>,
}

/// What the emulator forgets of the request that deployed a stack.
#[derive(Clone, Default)]
pub(super) struct Settings {
    /// Elements for the stack's description.
    pub shown: Xml,
    /// The Parameter Store names behind SSM-typed parameters.
    pub ssm_names: BTreeMap<String, String>,
}

/// An operation that has not been seen to end.
pub(super) struct Running {
    pub token: String,
    pub change_set: String,
    /// They become the stack's if it succeeds.
    pub settings: Settings,
    /// The call that starts it in the emulator, while a test holds it back.
    pub held: Option<Form>,
    /// What is put back before that call.
    pub repairs: Vec<Drifted>,
}

pub(super) struct ChangeSet {
    /// Its description, without the changes.
    pub summary: Xml,
    pub changes: Vec<Change>,
    pub reads: u32,
    pub origin: Origin,
}

pub(super) enum Origin {
    Root(Box<Root>),
    /// Made for a nested stack by the change set `root`. The emulator has no such change set.
    Nested {
        root: String,
        template: String,
    },
}

pub(super) struct Root {
    /// When it has taken its time to be made.
    pub ready: Instant,
    /// The request as the emulator got it.
    pub request: Form,
    pub settings: Settings,
    /// The emulator saw no change, so it will not execute it.
    pub needs_update_stack: bool,
    pub repairs: Vec<Drifted>,
    pub disturbed_exports: Vec<(String, &'static str)>,
    /// What `DescribeEvents` tells of early validation.
    pub validation_errors: Vec<Xml>,
}

impl ChangeSet {
    pub(super) fn id(&self) -> &str {
        self.summary.get("ChangeSetId")
    }

    pub(super) fn execution(&self) -> &str {
        self.summary.get("ExecutionStatus")
    }

    pub(super) fn root(&self) -> Option<&Root> {
        match &self.origin {
            Origin::Root(root) => Some(root),
            Origin::Nested { .. } => None,
        }
    }

    pub(super) fn is_pending(&self, pending_reads: u32) -> bool {
        self.root().is_some_and(|root| self.reads < pending_reads || Instant::now() < root.ready)
    }

    pub(super) fn root_id(&self) -> &str {
        match &self.origin {
            Origin::Root(_) => self.id(),
            Origin::Nested { root, .. } => root,
        }
    }
}

impl Settings {
    /// These settings with those that a request gives; what it omits stays.
    pub(super) fn updated_by(&self, request: &Form) -> Self {
        let mut shown = self.shown.clone();
        shown.take("ChangeSetId");
        for name in ["RoleARN", "TimeoutInMinutes"].into_iter().filter(|name| request.has(name)) {
            shown.set(name, request.get(name));
        }
        if request.has("NotificationARNs") {
            shown.put(Xml::strings("NotificationARNs", request.strings("NotificationARNs")));
        }
        if request.has("RollbackConfiguration") {
            let triggers = request.members("RollbackConfiguration.RollbackTriggers").into_iter();
            let triggers = triggers.map(|it| {
                Xml::fields("member", [("Arn", it.get("Arn")), ("Type", it.get("Type"))])
            });
            let minutes = request.get("RollbackConfiguration.MonitoringTimeInMinutes");
            let configuration =
                Xml::fields("RollbackConfiguration", [("MonitoringTimeInMinutes", minutes)]);
            shown.put(configuration.with(Xml::node("RollbackTriggers", triggers)));
        }
        Self { shown, ssm_names: self.ssm_names.clone() }
    }

    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.shown.members("NotificationARNs").iter().map(|topic| topic.text.as_str()).collect()
    }

    /// The emulator shows only the value of an SSM-typed parameter; AWS shows its name as well.
    pub(super) fn name_ssm_parameters(&self, described: &mut Xml) {
        for parameter in described.members_mut("Parameters") {
            if let Some(name) = self.ssm_names.get(parameter.get("ParameterKey")) {
                parameter.put(Xml::leaf("ResolvedValue", parameter.get("ParameterValue")));
                parameter.set("ParameterValue", name);
            }
        }
    }
}

impl Record {
    /// Takes in the emulator's description of the stack, and returns the one that AWS would give.
    pub(super) fn observe(&mut self, mut stack: Xml) -> Xml {
        self.identify(stack.get("StackId"));
        self.impose_on(&mut stack);
        self.settle(stack.get("StackStatus"));
        if self.updated_at.as_str() > stack.get("LastUpdatedTime") {
            stack.set("LastUpdatedTime", &self.updated_at);
        }
        let settings = self.running.as_ref().map_or(&self.settings, |running| &running.settings);
        settings.shown.children.iter().for_each(|setting| stack.put(setting.clone()));
        settings.name_ssm_parameters(&mut stack);
        stack
    }

    /// Starts afresh if the name now belongs to another stack.
    pub(super) fn identify(&mut self, id: &str) {
        if self.id != id {
            let mut predecessors = take(&mut self.predecessors);
            predecessors.extend(Some(take(&mut self.id)).filter(|id| !id.is_empty()));
            *self = Self { id: id.to_owned(), predecessors, ..Self::default() };
        }
    }

    pub(super) fn impose_on(&self, stack: &mut Xml) {
        if let Some((status, reason)) =
            self.imposed.as_ref().filter(|_| stack.get("StackId") == self.id)
        {
            stack.set("StackStatus", status);
            stack.set("StackStatusReason", reason);
        }
    }

    fn settle(&mut self, status: &str) {
        let Some(running) = self.running.take_if(|_| !status::is_busy(status)) else { return };
        let succeeded = status::is_success(status);
        self.set_execution(
            &running.change_set,
            if succeeded { "EXECUTE_COMPLETE" } else { "EXECUTE_FAILED" },
        );
        if succeeded || status::is_unrolled(status) {
            self.settings = running.settings;
        } else {
            self.settings.shown.set("RoleARN", running.settings.shown.get("RoleARN"));
        }
    }

    pub(super) fn set_execution(&mut self, id: &str, execution: &str) {
        if let Some(set) = self.change_sets.iter_mut().find(|set| set.id() == id) {
            set.summary.set("ExecutionStatus", execution);
        }
    }

    /// The stack has changed by other means than the change sets that wait.
    pub(super) fn outdate_change_sets(&mut self) {
        for set in self.change_sets.iter_mut().filter(|set| set.execution() == "AVAILABLE") {
            set.summary.set("ExecutionStatus", "OBSOLETE");
        }
    }

    pub(super) fn change_set(&self, name_or_id: &str) -> Option<&ChangeSet> {
        let named = |set: &ChangeSet| {
            set.root().is_some() && set.summary.get("ChangeSetName") == name_or_id
        };
        self.change_sets.iter().find(|set| set.id() == name_or_id || named(set))
    }

    /// Moves the stack to a status behind the emulator's back, with the event that tells of it.
    pub(super) fn impose(&mut self, status: &str, reason: &str, token: &str) {
        if matches!(status, "CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS") {
            self.updated_at = now();
        }
        let id = self.id.clone();
        self.add_event([stack_name(&id), NESTED_STACK, &id], status, reason, token);
        self.imposed = Some((status.to_owned(), reason.to_owned()));
        self.settle(status);
    }

    /// Imposes a rollback from start to end.
    pub(super) fn roll_back(&mut self, of_create: bool, reason: &str, token: &str) {
        let prefix = if of_create { "" } else { "UPDATE_" };
        self.impose(&format!("{prefix}ROLLBACK_IN_PROGRESS"), reason, token);
        if !of_create {
            self.impose("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", "", token);
        }
        self.impose(&format!("{prefix}ROLLBACK_COMPLETE"), "", token);
    }

    pub(super) fn add_event(
        &mut self,
        resource: [&str; 3],
        status: &str,
        reason: &str,
        token: &str,
    ) {
        let [logical_id, kind, physical_id] = resource;
        self.events.push(Xml::fields(
            "member",
            [
                ("StackId", &self.id),
                ("StackName", stack_name(&self.id)),
                ("EventId", &unique()),
                ("LogicalResourceId", logical_id),
                ("PhysicalResourceId", physical_id),
                ("ResourceType", kind),
                ("ResourceStatus", status),
                ("ResourceStatusReason", reason),
                ("Timestamp", &now()),
                ("ClientRequestToken", token),
            ],
        ));
    }
}

/// The time in the emulator's format, which sorts as text.
pub(super) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

pub(super) fn unique() -> String {
    format!("{:032x}", fastrand::u128(..))
}
