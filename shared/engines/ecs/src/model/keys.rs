//! The keys of an entry.

use stackhook_domain::shape::{Kind, Shape, key};

use super::settings::MAX_LOG_LINES;

pub(super) const BLOCK: Shape = Shape::new(
    "`ecs`",
    &[
        key(
            "before_deploy",
            Kind::Shape(&BEFORE_DEPLOY),
            "A one-off task that must succeed before the service changes.",
        ),
        key("cluster", Kind::Text, "The cluster's name or ARN.").required(),
        key(
            "images",
            Kind::NAMED_TEXTS,
            "Images by container name. They win over the task definition.",
        ),
        key(
            "log_lines",
            Kind::Number(0, MAX_LOG_LINES as i64),
            "How much of a failed container's log the comment shows. Default: 20.",
        ),
        key("service", Kind::Text, "The service's name. Default: the stack's name."),
        key(
            "service_definition",
            Kind::Text,
            "The file with the input of `CreateService`. Without it, the service must exist.",
        ),
        key("task_definition", Kind::Text, "The file with the input of `RegisterTaskDefinition`.")
            .required(),
        key(
            "timeout",
            Kind::DURATION,
            "How long a rollout may take before it goes back. Default: `30m`.",
        ),
    ],
);

pub(super) const BEFORE_DEPLOY: Shape = Shape::new(
    "`before_deploy`",
    &[
        key("command", Kind::TEXTS, "The command, as a list.").required(),
        key(
            "container",
            Kind::Text,
            "The container that runs it. Default: the only essential one.",
        ),
        key("env", Kind::NAMED_TEXTS, "More variables."),
        key("timeout", Kind::DURATION, "When the task is stopped. Default: `30m`."),
    ],
);
