//! The keys of an entry.

use stackhook_domain::shape::{Kind, Shape, key};

use super::checks::{AUTO_EXPAND, IAM, NAMED_IAM};

pub(super) const CAPABILITIES: [(&str, &str); 3] =
    [(IAM, IAM), (NAMED_IAM, NAMED_IAM), (AUTO_EXPAND, AUTO_EXPAND)];

pub(super) const BLOCK: Shape = Shape::new(
    "`cloudformation`",
    &[
        key(
            "capabilities",
            Kind::List(&Kind::Choice(&CAPABILITIES)),
            "What the stack is allowed to create or expand.",
        ),
        key(
            "import_existing",
            Kind::Boolean,
            "Whether named resources that exist already are taken over.",
        ),
        key("keep_parameters", Kind::TEXTS, "The parameters that keep the live stack's value."),
        key(
            "name",
            Kind::Text,
            "The name in AWS. Default: the stack's name, with `-` for what AWS forbids.",
        ),
        key("notification_topics", Kind::TEXTS, "Up to 5 ARNs of SNS topics."),
        key(
            "parameter_files",
            Kind::List(&Kind::Either(&[Kind::Text, Kind::Shape(&PARAMETER_FILE)])),
            "Files with parameters and tags. A later one wins.",
        ),
        key(
            "parameters",
            Kind::Map(&Kind::TEXTS),
            "Values by name. They win over the files. A list is joined with commas.",
        ),
        key(
            "rollback_alarms",
            Kind::TEXTS,
            "Up to 5 CloudWatch alarms that roll a deployment back.",
        ),
        key(
            "rollback_monitoring",
            Kind::Text,
            "How long the alarms are watched after the last resource: `0m` to `3h`.",
        ),
        key("service_role", Kind::Text, "The ARN of the role that CloudFormation acts as."),
        key(
            "stack_policy",
            Kind::Either(&[Kind::Text, Kind::VALUES]),
            "The stack policy, or the path of a file with it.",
        ),
        key("tags", Kind::Map(&Kind::TEXTS), "Up to 50 tags. They win over the files."),
        key(
            "template",
            Kind::Text,
            "A YAML, JSON or `.j2` file, or an `s3://` or `https://` address.",
        )
        .required(),
        key("template_sha256", Kind::SHA256, "The SHA-256 that a remote template must have."),
        key("template_vars", Kind::VALUES, "Variables for `.j2` templates."),
        key(
            "termination_protection",
            Kind::Boolean,
            "Whether the stack is protected from deletion. Default: as it is.",
        ),
        key("timeout", Kind::Text, "How long a deployment may take: `1m` to `24h`."),
    ],
);

pub(super) const PARAMETER_FILE: Shape = Shape::new(
    "a parameter file",
    &[
        key("environment", Kind::Text, "The environment of a samconfig. Default: `default`."),
        key("path", Kind::Text, "The file.").required(),
    ],
);
