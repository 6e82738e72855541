//! The files of GitLab's EC2 template: the input of `aws deploy push`, and of `CreateDeployment`.

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files};
use stackhook_domain::problem::{Problems, quoted};
use stackhook_domain::yaml::Node;

use super::fields::{Fields, public, s3_url, url_of, word};
use super::release::{BUNDLE_TYPES, Draft, ROLLBACK_EVENTS, named, prefer};

const PUSH_KEYS: [&str; 5] =
    ["applicationName", "description", "ignoreHiddenFiles", "s3Location", "source"];
const DEPLOYMENT_KEYS: [&str; 9] = [
    "applicationName",
    "autoRollbackConfiguration",
    "deploymentConfigName",
    "deploymentGroupName",
    "description",
    "fileExistsBehavior",
    "ignoreApplicationStopFailures",
    "revision",
    "updateOutdatedInstancesOnly",
];
const LOCATION_KEYS: [&str; 5] = ["bucket", "bundleType", "eTag", "key", "version"];

/// The file that `node` names, with its references expanded.
pub(super) fn open(
    node: &Node<Expr>,
    entry: &Entry<'_>,
    files: &mut Files<'_>,
) -> Checked<Node<Expr>> {
    let file = files.file(entry.folder, node.text()?, &node.location)?;
    let document = files.yaml(&file, &node.location)?;
    entry.expander.expand(&document, files)
}

/// Reads `CI_AWS_S3_PUSH_FILE`.
pub(super) fn push(file: &Node<Expr>, draft: &mut Draft, problems: &mut Problems) -> Option<()> {
    let mut fields = Fields::of(file, "a push file", &PUSH_KEYS, problems)?;
    draft.application = fields.optional("applicationName", named);
    draft.description = fields.optional("description", public);
    draft.skips_hidden = fields.optional("ignoreHiddenFiles", Node::boolean).unwrap_or(false);
    draft.folder = fields.required("source", |node| Ok(node.clone()));
    draft.url = fields.required("s3Location", s3_url);
    Some(())
}

/// Reads `CI_AWS_EC2_DEPLOYMENT_FILE`.
pub(super) fn deployment(
    file: &Node<Expr>,
    draft: &mut Draft,
    problems: &mut Problems,
) -> Option<()> {
    let mut fields = Fields::of(file, "a deployment file", &DEPLOYMENT_KEYS, problems)?;
    prefer(&mut draft.application, fields.optional("applicationName", named));
    prefer(&mut draft.description, fields.optional("description", public));
    draft.group = fields.optional("deploymentGroupName", named);
    draft.config = fields.optional("deploymentConfigName", named);
    let behaviours = ["DISALLOW", "OVERWRITE", "RETAIN"].map(|it| (it, it));
    draft.conduct.file_exists = fields.optional("fileExistsBehavior", |it| word(it, &behaviours));
    draft.conduct.ignore_stop_failures =
        fields.optional("ignoreApplicationStopFailures", Node::boolean).unwrap_or(false);
    fields.optional("updateOutdatedInstancesOnly", |node| match node.boolean()? {
        true => {
            Err(node.error("stackhook deploys to every instance").with_help("Remove this key."))
        }
        false => Ok(()),
    });
    if let Some(node) = fields.node("autoRollbackConfiguration") {
        draft.conduct.rollback = Some(rollback(node, fields.problems)?);
    }
    fields.node("revision").map_or(Some(()), |node| revision(node, draft, problems))
}

fn rollback(node: &Node<Expr>, problems: &mut Problems) -> Option<Vec<String>> {
    let mut fields = Fields::of(node, "the rollback settings", &["enabled", "events"], problems)?;
    if !fields.optional("enabled", Node::boolean).unwrap_or(false) {
        return Some(Vec::new());
    }
    let known = ROLLBACK_EVENTS.map(|event| (event, event));
    fields.required("events", |list| list.items()?.iter().map(|it| word(it, &known)).collect())
}

fn revision(node: &Node<Expr>, draft: &mut Draft, problems: &mut Problems) -> Option<()> {
    let mut fields = Fields::of(node, "a revision", &["revisionType", "s3Location"], problems)?;
    fields.optional("revisionType", |kind| kind.choice(&[("S3", ())]));
    let location = fields.required("s3Location", Ok)?;
    let mut fields = Fields::of(location, "`s3Location`", &LOCATION_KEYS, problems)?;
    let (bucket, key) = (fields.required("bucket", named), fields.required("key", public));
    let given = |value: &Expr| value.as_literal() != Some("");
    draft.version = fields.optional("version", public).filter(given);
    draft.etag = fields.optional("eTag", public).filter(given);
    draft.bundle_type = fields.optional("bundleType", |it| word(it, &BUNDLE_TYPES));
    let url = url_of(&bucket?, &key?);
    if let Some(pushed) = draft.url.replace(url.clone()).filter(|pushed| *pushed != url) {
        let (url, pushed) = (quoted(&url.to_string()), quoted(&pushed.to_string()));
        let problem = location.error(format!("this deploys {url}, but the push file has {pushed}"));
        problems.add(problem.with_help("Name the same object in both."));
    }
    Some(())
}
