//! What may be done to a stack in each status.

/// Every status that a test may put a stack in.
pub(super) const SETTABLE: [&str; 21] = [
    "CREATE_IN_PROGRESS",
    "CREATE_COMPLETE",
    "CREATE_FAILED",
    "ROLLBACK_IN_PROGRESS",
    "ROLLBACK_COMPLETE",
    "ROLLBACK_FAILED",
    "UPDATE_IN_PROGRESS",
    "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
    "UPDATE_COMPLETE",
    "UPDATE_FAILED",
    "UPDATE_ROLLBACK_IN_PROGRESS",
    "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS",
    "UPDATE_ROLLBACK_COMPLETE",
    "UPDATE_ROLLBACK_FAILED",
    "DELETE_IN_PROGRESS",
    "DELETE_FAILED",
    "IMPORT_IN_PROGRESS",
    "IMPORT_COMPLETE",
    "IMPORT_ROLLBACK_IN_PROGRESS",
    "IMPORT_ROLLBACK_COMPLETE",
    "IMPORT_ROLLBACK_FAILED",
];

pub(super) const IN_REVIEW: &str = "REVIEW_IN_PROGRESS";

/// Whether an operation is under way. A stack in review never moves by itself.
pub(super) fn is_busy(status: &str) -> bool {
    status.ends_with("_IN_PROGRESS") && status != IN_REVIEW
}

pub(super) fn is_success(status: &str) -> bool {
    matches!(status, "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE")
}

/// An operation failed with rollback switched off.
pub(super) fn is_unrolled(status: &str) -> bool {
    matches!(status, "CREATE_FAILED" | "UPDATE_FAILED")
}

pub(super) fn allows_update(status: &str) -> bool {
    is_success(status)
        || is_unrolled(status)
        || matches!(status, "UPDATE_ROLLBACK_COMPLETE" | "IMPORT_ROLLBACK_COMPLETE")
}

pub(super) fn allows_delete(status: &str) -> bool {
    !is_busy(status) || matches!(status, "CREATE_IN_PROGRESS" | "DELETE_IN_PROGRESS")
}

pub(super) fn allows_drift_detection(status: &str) -> bool {
    (allows_update(status) && !is_unrolled(status)) || status == "UPDATE_ROLLBACK_FAILED"
}

/// Where a busy stack ends if nothing goes wrong.
pub(super) fn ending(status: &str) -> String {
    status.replace("_COMPLETE_CLEANUP", "").replace("IN_PROGRESS", "COMPLETE")
}
