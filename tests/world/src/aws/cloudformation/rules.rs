//! How the stand-in treats the stacks under a name prefix.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The ways in which CloudFormation may behave, for a test to choose from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackRules {
    /// The most members on a page of any list.
    pub page_size: usize,
    /// Each page of a list comes after an empty one.
    pub empty_pages: bool,
    /// How often `DescribeStacks` shows the stack as it was before an `ExecuteChangeSet`.
    /// Reading the stack's events or its change set ends this early.
    pub stale_reads: u32,
    /// How often a new change set or drift detection reads as not yet finished.
    pub pending_reads: u32,
    /// Logical ids that `IncludePropertyValues` leaves out of a change set.
    pub drop_with_values: Vec<String>,
    /// A change set that opens up a nested stack fails there.
    pub fail_nested_plans: bool,
    /// Executed change sets stay in progress until they are released, cancelled or given a status.
    pub hold: bool,
    /// `DeleteStack` ends in `DELETE_FAILED`, unless it retains resources or forces the deletion.
    pub fail_deletes: bool,
    /// How long a change set takes to be made.
    pub change_set_time: Duration,
    /// How long it takes to be executed.
    pub deployment_time: Duration,
}

impl Default for StackRules {
    fn default() -> Self {
        Self {
            page_size: 25,
            empty_pages: false,
            stale_reads: 1,
            pending_reads: 0,
            drop_with_values: Vec::new(),
            fail_nested_plans: false,
            hold: false,
            fail_deletes: false,
            change_set_time: Duration::ZERO,
            deployment_time: Duration::ZERO,
        }
    }
}
