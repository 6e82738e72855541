//! The keys of an entry.

use stackhook_domain::shape::{Kind, Shape, key};
use stackhook_order::COMMON_KEYS;

use crate::policy::Mode;

pub(super) const MODES: [(&str, Mode); 2] = [("inform", Mode::Inform), ("enforce", Mode::Enforce)];

pub(super) const BLOCK: Shape = Shape::new(
    "`kubernetes`",
    &[
        key("chart", Kind::Shape(&CHART), "A Helm chart in a repository of charts."),
        key("health_timeout", Kind::DURATION, "How long one wave may take. Default: `10m`."),
        key(
            "mode",
            Kind::Choice(&MODES),
            "Whether a policy's violations are only shown, or put right.",
        ),
        key("name", Kind::Text, "The instance's name in its namespace, and Helm's release name."),
        key(
            "namespace",
            Kind::Text,
            "For the inventory, and for objects that name none. Default: `default`.",
        ),
        key(
            "outputs",
            Kind::Map(&Kind::Shape(&OUTPUT)),
            "Fields of its objects that other stacks can use, by name.",
        ),
        key(
            "path",
            Kind::Text,
            "A manifest, or a folder with manifests, a kustomization or a chart.",
        ),
        key("policy", Kind::Text, "A file or a folder of Open Cluster Management's policies."),
        key("value_files", Kind::TEXTS, "Files with a chart's values. A later one wins."),
        key("values", Kind::VALUES, "A chart's values. They win over the files."),
    ],
)
.sharing(COMMON_KEYS)
.one_of(&["path", "chart", "policy"]);

pub(super) const CHART: Shape = Shape::new(
    "`chart`",
    &[
        key("repo", Kind::Text, "The repository's `https://` or `oci://` address.").required(),
        key("name", Kind::Text, "The chart's name.").required(),
        key("version", Kind::Text, "One exact version.").required(),
    ],
);

pub(super) const OUTPUT: Shape = Shape::new(
    "an output",
    &[
        key("kind", Kind::Text, "The object's kind. It cannot be a Secret.").required(),
        key("name", Kind::Text, "The object's name.").required(),
        key("namespace", Kind::Text, "Its namespace, if the name alone does not tell."),
        key("field", Kind::Text, "The field's path, with dots.").required(),
    ],
);
