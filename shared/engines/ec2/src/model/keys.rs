//! The keys of an entry.

use stackhook_domain::shape::{Kind, Shape, key};

use super::refresh::{PROTECTED, STANDBY};
use super::release::{BUNDLE_TYPES, FILE_EXISTS};

pub(super) const KINDS: [&str; 2] = ["codedeploy", "instance_refresh"];

const PERCENTAGE: Kind = Kind::Pattern("^[0-9]+%?$");
const WAIT: Kind = Kind::Pattern("^(0|( *[0-9]+ *[smhd])+)$");

pub(super) const BLOCK: Shape = Shape::new(
    "`ec2`",
    &[
        key(
            "codedeploy",
            Kind::Shape(&CODEDEPLOY),
            "Deploys a bundle to the machines of a CodeDeploy group.",
        ),
        key(
            "instance_refresh",
            Kind::Shape(&INSTANCE_REFRESH),
            "Replaces the machines of an Auto Scaling group.",
        ),
    ],
)
.one_of(&KINDS);

pub(super) const CODEDEPLOY: Shape = Shape::new(
    "`codedeploy`",
    &[
        key("application", Kind::Text, "The CodeDeploy application."),
        key(
            "bucket",
            Kind::Text,
            "Where the bundle goes. Default: stackhook's bucket for the target.",
        ),
        key(
            "bundle_type",
            Kind::Choice(&BUNDLE_TYPES),
            "The archive's type, if its ending does not tell.",
        ),
        key(
            "deployment_config",
            Kind::Text,
            "Such as `CodeDeployDefault.AllAtOnce`. Default: the group's.",
        ),
        key("deployment_file", Kind::Text, "GitLab's `CI_AWS_EC2_DEPLOYMENT_FILE`."),
        key("deployment_group", Kind::Text, "The deployment group, which must exist."),
        key(
            "file_exists",
            Kind::Choice(&FILE_EXISTS),
            "What happens to files that CodeDeploy did not install.",
        ),
        key(
            "ignore_stop_failures",
            Kind::Boolean,
            "Whether it gets past a broken `ApplicationStop` script.",
        ),
        key("push_file", Kind::Text, "GitLab's `CI_AWS_S3_PUSH_FILE`."),
        key(
            "revision",
            Kind::Text,
            "In place of `source`: the `s3://` address of an archive that CI built.",
        ),
        key("revision_version", Kind::Text, "That object's version."),
        key(
            "rollback",
            Kind::Boolean,
            "Whether a failure goes back. Default: the group's setting.",
        ),
        key("source", Kind::Text, "The folder to bundle, with `appspec.yml` at its top."),
    ],
);

pub(super) const INSTANCE_REFRESH: Shape = Shape::new(
    "`instance_refresh`",
    &[
        key("alarms", Kind::TEXTS, "CloudWatch alarms that fail the refresh."),
        key("bake", WAIT, "The wait at the end."),
        key("checkpoint_delay", WAIT, "The pause at each checkpoint."),
        key("checkpoints", Kind::List(&PERCENTAGE), "Percentages to pause at, ending in 100."),
        key("group", Kind::Text, "The Auto Scaling group, which must exist.").required(),
        key("launch_template", Kind::Text, "The launch template's id or name.").required(),
        key(
            "max_healthy",
            PERCENTAGE,
            "The most that may run, from 100 to 200 percent of the desired capacity.",
        ),
        key(
            "min_healthy",
            PERCENTAGE,
            "The least that must run, in percent of the desired capacity.",
        ),
        key(
            "protected_instances",
            Kind::Choice(&PROTECTED),
            "What happens to instances that are protected from scale-in.",
        ),
        key("rollback", Kind::Boolean, "Whether a failure or a cancel goes back. Default: `true`."),
        key("standby_instances", Kind::Choice(&STANDBY), "What happens to instances on standby."),
        key("version", Kind::Text, "The number of the launch template's version.").required(),
        key("warmup", WAIT, "The wait after each new instance."),
    ],
);
