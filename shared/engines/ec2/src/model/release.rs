//! Reads `ec2.codedeploy`. The entry's own keys win over the files that it names.

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, FileRef, Files, Found, path};
use stackhook_domain::problem::{Problem, Problems, quoted};
use stackhook_domain::yaml::Node;

use super::fields::{Fields, name, public, s3_url, url_of, word};
use super::keys::CODEDEPLOY;
use super::spec::{Conduct, Release, Source, bundle_type};
use super::{appspec, gitlab};

pub(super) const FILE_EXISTS: [(&str, &str); 3] =
    [("disallow", "DISALLOW"), ("overwrite", "OVERWRITE"), ("retain", "RETAIN")];
pub(super) const BUNDLE_TYPES: [(&str, &str); 3] = [("zip", "zip"), ("tar", "tar"), ("tgz", "tgz")];
pub(super) const ROLLBACK_EVENTS: [&str; 3] =
    ["DEPLOYMENT_FAILURE", "DEPLOYMENT_STOP_ON_ALARM", "DEPLOYMENT_STOP_ON_REQUEST"];
pub(super) const MAX_NAME_CHARS: usize = 100;

/// A worker reads each file with a call of its own, and all of them in one step.
const MAX_FILES: usize = 20_000;

/// What has been said so far.
#[derive(Default)]
pub(super) struct Draft {
    pub application: Option<Expr>,
    pub group: Option<Expr>,
    pub folder: Option<Node<Expr>>,
    pub skips_hidden: bool,
    /// Where the folder goes, or else what is deployed.
    pub url: Option<Expr>,
    pub version: Option<Expr>,
    pub etag: Option<Expr>,
    pub bundle_type: Option<String>,
    pub config: Option<Expr>,
    pub description: Option<Expr>,
    pub conduct: Conduct,
}

pub(super) fn read(
    block: &Node<Expr>,
    entry: &Entry<'_>,
    files: &mut Files<'_>,
    problems: &mut Problems,
) -> Option<Release<Expr>> {
    let mut fields = Fields::of(block, CODEDEPLOY.place, &CODEDEPLOY.names(), problems)?;
    let mut draft = Draft::default();
    let [push, deployment] = ["push_file", "deployment_file"].map(|key| {
        let node = fields.node(key)?;
        Some(fields.problems.take(gitlab::open(node, entry, files)))
    });
    if let Some(document) = push {
        gitlab::push(&document?, &mut draft, fields.problems)?;
    }
    if let Some(document) = deployment {
        gitlab::deployment(&document?, &mut draft, fields.problems)?;
    }
    overlay(&mut fields, &mut draft);
    // A value that was refused is not reported as missing too.
    problems.clone().finish().ok()?;

    let needs = |key: &str| block.error(format!("`codedeploy` needs `{key}`"));
    let application = problems.take(draft.application.clone().ok_or_else(|| needs("application")));
    let group = problems.take(draft.group.clone().ok_or_else(|| needs("deployment_group")));
    let source = source(block, &draft, entry.folder, files, problems);
    let source = problems.take(source)?;
    let Draft { config, description, conduct, .. } = draft;
    Some(Release { application: application?, group: group?, source, config, description, conduct })
}

/// Puts `value` in place of what was said before.
pub(super) fn prefer<T>(slot: &mut Option<T>, value: Option<T>) {
    *slot = value.or(slot.take());
}

pub(super) fn named(node: &Node<Expr>) -> Result<Expr, Problem> {
    name(node, MAX_NAME_CHARS)
}

fn overlay(fields: &mut Fields<'_, '_>, draft: &mut Draft) {
    prefer(&mut draft.application, fields.optional("application", named));
    prefer(&mut draft.group, fields.optional("deployment_group", named));
    prefer(&mut draft.config, fields.optional("deployment_config", named));
    prefer(&mut draft.folder, fields.node("source").cloned());
    if let Some(url) = fields.optional("revision", s3_url) {
        for node in ["source", "bucket"].map(|key| fields.node(key)).into_iter().flatten() {
            let problem = node.error("with `revision`, nothing is bundled or pushed");
            fields.problems.add(problem.with_help("Remove one of the two."));
        }
        (draft.url, draft.folder) = (Some(url), None);
        (draft.version, draft.etag, draft.bundle_type) = (None, None, None);
    }
    if let Some(bucket) = fields.optional("bucket", bucket) {
        draft.url = Some(url_of(&bucket, &Expr::literal("stackhook/bundle.zip")));
    }
    prefer(&mut draft.version, fields.optional("revision_version", public));
    prefer(&mut draft.bundle_type, fields.optional("bundle_type", |it| word(it, &BUNDLE_TYPES)));

    let Conduct { file_exists, ignore_stop_failures, rollback } = &mut draft.conduct;
    prefer(file_exists, fields.optional("file_exists", |node| word(node, &FILE_EXISTS)));
    *ignore_stop_failures =
        fields.optional("ignore_stop_failures", Node::boolean).unwrap_or(*ignore_stop_failures);
    let events = |all| if all { ROLLBACK_EVENTS.map(str::to_owned).into() } else { Vec::new() };
    prefer(rollback, fields.optional("rollback", Node::boolean).map(events));
}

fn bucket(node: &Node<Expr>) -> Result<Expr, Problem> {
    let value = named(node)?;
    match value.as_literal().filter(|text| text.contains(['/', ':'])) {
        Some(text) => Err(node.error(format!("expected a bucket's name, found {}", quoted(text)))),
        None => Ok(value),
    }
}

fn source(
    block: &Node<Expr>,
    draft: &Draft,
    folder: &str,
    files: &mut Files<'_>,
    problems: &mut Problems,
) -> Checked<Source<Expr>> {
    let Draft { url, version, etag, bundle_type: given_type, .. } = draft;
    if let Some(node) = &draft.folder {
        if version.is_some() || etag.is_some() || given_type.as_ref().is_some_and(|it| it != "zip")
        {
            let problem = node.error("a folder is pushed as a zip, with no set version or ETag");
            return Err(problem.with_help("Remove the revision's version, ETag or type.").into());
        }
        let path = gather(node, folder, draft.skips_hidden, files, problems)?;
        return Ok(Source::Folder { path, like: url.clone() });
    }
    let Some(url) = url.as_ref().filter(|_| block.get("bucket").is_none()) else {
        let problem = block.error("`codedeploy` needs `source` or `revision`");
        return Err(problem.with_help("Name a folder to bundle, or an archive in S3.").into());
    };
    if given_type.is_none() && url.as_literal().is_some_and(|url| bundle_type(url).is_none()) {
        let problem = block.error("the revision's name does not tell what kind of archive it is");
        return Err(problem.with_help("Set `bundle_type` to `zip`, `tar` or `tgz`.").into());
    }
    let (version, etag, bundle_type) = (version.clone(), etag.clone(), given_type.clone());
    Ok(Source::Object { url: url.clone(), version, etag, bundle_type })
}

/// Checks the folder at `node`, sets its files aside, and gives its path.
fn gather(
    node: &Node<Expr>,
    base: &str,
    skips_hidden: bool,
    files: &mut Files<'_>,
    problems: &mut Problems,
) -> Checked<String> {
    let (relative, at) = (node.text()?, &node.location);
    let Found::Folder(folder) = files.find(base, relative, at).map_err(mention_builds)? else {
        let problem = node.error(format!("{} is a file, not a folder", quoted(relative)));
        return Err(problem.with_help("Name the folder that has `appspec.yml`.").into());
    };
    let mut members = files.list(&folder, at)?;
    members.retain(|name, _| !(skips_hidden && name.split('/').any(|part| part.starts_with('.'))));
    if members.len() > MAX_FILES {
        let (name, count) = (quoted(relative), members.len());
        let problem =
            node.error(format!("{name} has {count} files, over the limit of {MAX_FILES}"));
        return Err(problem
            .with_help("Have CI pack it, and name the archive as `revision`.")
            .into());
    }
    let path = path::join(base, relative).unwrap_or_default();
    for (name, member) in &members {
        files.keep(&FileRef { path: path::child(&path, name), file: member.file.clone() });
    }
    appspec::check(&members, at, files, problems)?;
    Ok(path)
}

/// A folder that is absent is most often what a build would make.
fn mention_builds(mut problems: Vec<Problem>) -> Vec<Problem> {
    for problem in problems.iter_mut().filter(|p| p.message.ends_with("is not in the repository")) {
        let help = problem.help.get_or_insert_default();
        help.push_str(
            " If CI builds it, name CI's archive as `revision`, or give the stack a `build`.",
        );
    }
    problems
}
