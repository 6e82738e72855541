//! Calls about drift.

use stackhook_aws::{Fault, Sorted};

use super::{Api, millis, word};
use crate::decide::drift::{Finding, Mismatch};

/// How far a drift detection is.
pub(crate) enum Detection {
    Running,
    /// It is over. Even if it failed, it has results for the resources that it could check.
    Ended {
        began: Option<i64>,
    },
}

impl Api {
    /// Starts a detection, and gives its id. It has no token, but a second one does no harm.
    pub(crate) async fn detect_drift(&self, stack: &str) -> Result<String, Fault> {
        let answer = self.client().detect_stack_drift().stack_name(stack).send().await;
        Ok(word(answer.sorted("DetectStackDrift")?.stack_drift_detection_id))
    }

    pub(crate) async fn detection(&self, id: &str) -> Result<Detection, Fault> {
        let request = self.client().describe_stack_drift_detection_status();
        let answer = request.stack_drift_detection_id(id).send().await;
        let answer = answer.sorted("DescribeStackDriftDetectionStatus")?;
        Ok(if word(answer.detection_status).ends_with("IN_PROGRESS") {
            Detection::Running
        } else {
            Detection::Ended { began: millis(answer.timestamp) }
        })
    }

    /// The latest finding for each resource that was ever checked.
    pub(crate) async fn findings(&self, stack: &str) -> Result<Vec<Finding>, Fault> {
        let request = self.client().describe_stack_resource_drifts().stack_name(stack);
        let mut pages = request.into_paginator().send();
        let mut findings = Vec::new();
        while let Some(page) = pages.next().await {
            let drifts = page.sorted("DescribeStackResourceDrifts")?.stack_resource_drifts;
            findings.extend(drifts.into_iter().flatten().map(|drift| {
                let mismatches = drift.property_differences.into_iter().flatten().map(|one| {
                    let kind = word(one.difference_type);
                    Mismatch {
                        pointer: word(one.property_path),
                        expected: one.expected_value.filter(|_| kind != "ADD"),
                        actual: one.actual_value.filter(|_| kind != "REMOVE"),
                    }
                });
                Finding {
                    name: word(drift.logical_resource_id),
                    status: word(drift.stack_resource_drift_status),
                    at: millis(drift.timestamp),
                    mismatches: mismatches.collect(),
                }
            }));
        }
        Ok(findings)
    }
}
