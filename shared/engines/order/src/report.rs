//! What a job tells its worker. It holds no secret. A plan job's is not to be trusted.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::drift::Drift;
use stackhook_domain::fleet::Room;
use stackhook_domain::plan::{Outputs, Plan};

use crate::Document;

/// How far a job has come. Each one replaces the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// It is at work, and people should be told this.
    Note(String),
    /// Here is the plan. A job that only reads is over; another waits for the verdict.
    Planned(Plan),
    /// The tool has ended, and the log is complete.
    Ended {
        /// How.
        ending: Ending,
        /// Whether the tool may have left its state locked.
        may_hold_lock: bool,
    },
}

impl Document for Report {
    const NAME: &str = "The job's report";
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The plan was carried out, be it a deletion.
    Applied(Applied),
    /// The drift check's result.
    Checked(Drift),
    /// What the cluster has free.
    Measured(Room),
    /// It obeyed [`Verdict::Stop`](crate::Verdict::Stop).
    Stopped,
    /// What happened, where, and what to do.
    Failed(String),
}

/// An instance that was observed to be as planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    /// Its outputs. The frame leaves out, with a warning, any that holds a secret.
    pub outputs: Outputs,
    /// A few kilobytes at most that later jobs get back. Never a secret.
    pub memo: Value,
    /// What the reader should know although it succeeded.
    pub warnings: Vec<String>,
}
