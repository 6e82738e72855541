//! The values that an instance takes from outside its sources, and the digest over both. Pure.

use std::collections::BTreeSet;

use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::reference::{Reference, Supplied, Values};
use stackhook_domain::workspace::{Instance, Workspace};

use crate::instance::Instances;

/// The values of `instance`'s references. `output` says what is known of an upstream's output.
pub(super) fn values(
    workspace: &Workspace,
    instance: &Instance,
    commit: &Sha,
    request: Option<u64>,
    output: impl Fn(&Instance, &str) -> Supplied,
) -> Values {
    supplied(workspace, &instance.references, commit, request, output)
}

/// Like [`values`], for any `references`.
pub(super) fn supplied(
    workspace: &Workspace,
    references: &BTreeSet<Reference>,
    commit: &Sha,
    request: Option<u64>,
    output: impl Fn(&Instance, &str) -> Supplied,
) -> Values {
    let supply = |reference: &Reference| match reference {
        Reference::Output { instance, key } => Some(
            workspace.get(instance).map_or(Supplied::Unknown, |upstream| output(upstream, key)),
        ),
        Reference::CommitSha => Some(Supplied::Known(commit.to_string())),
        Reference::RequestNumber => {
            Some(Supplied::Known(request.map(|number| number.to_string()).unwrap_or_default()))
        }
        _ => None,
    };
    Values(references.iter().filter_map(|r| Some((r.clone(), supply(r)?))).collect())
}

/// Stored values with today's outputs. An output that is gone keeps its stored value.
pub(crate) fn restated(
    stored: &Values,
    output: impl Fn(&InstanceId, &str) -> Option<String>,
) -> Values {
    let mut values = stored.clone();
    for (reference, supplied) in &mut values.0 {
        if let Reference::Output { instance, key } = reference
            && let Some(value) = output(instance, key)
        {
            *supplied = Supplied::Known(value);
        }
    }
    values
}

/// The upstreams whose outputs `instance` refers to.
pub(super) fn referred(instance: &Instance) -> impl Iterator<Item = &InstanceId> {
    instance.references.iter().filter_map(|reference| match reference {
        Reference::Output { instance, .. } => Some(instance),
        _ => None,
    })
}

/// An output as `repo` has deployed it. Naming another repository's stack, perhaps in an account
/// that this one may not reach, does not give its outputs away.
pub(super) fn deployed(
    records: &Instances,
    repo: &Repo,
    upstream: &Instance,
    key: &str,
) -> Supplied {
    let record = records.get(&upstream.identity);
    let is_ours = record.owner.as_ref().is_some_and(|owner| owner.repo == *repo);
    record.output(key).filter(|_| is_ours).cloned().map_or(Supplied::Unknown, Supplied::Known)
}

/// Why `values` cannot be applied, if one of them is not known.
pub(super) fn missing(values: &Values) -> Option<String> {
    values.0.iter().find_map(|pair| match pair {
        (_, Supplied::Known(_)) => None,
        (Reference::Output { instance, key }, _) => Some(format!(
            "It needs the output {key} of {}, which that stack does not have as it is deployed. \
             Check that the stack is applied and that the output's condition holds.",
            instance.label()
        )),
        _ => None,
    })
}

/// The input digest: the sources, and the outputs that they use.
///
/// An output counts by where its stack lives, so renaming an entry deploys nothing.
pub(super) fn digest(workspace: &Workspace, instance: &Instance, values: &Values) -> Digest {
    digest_at(instance.source, values, |id| Some(&workspace.get(id)?.identity))
}

/// The input digest for sources that need not be a workspace's. `place` says where an upstream is.
pub(super) fn digest_at<'a>(
    source: Digest,
    values: &Values,
    place: impl Fn(&InstanceId) -> Option<&'a Identity>,
) -> Digest {
    let mut outputs = Vec::new();
    for (reference, supplied) in &values.0 {
        if let Reference::Output { instance, key } = reference {
            let upstream = place(instance).map_or("", Identity::as_str);
            let (certainty, value) = match supplied {
                Supplied::Known(value) => ("known", value.as_str()),
                Supplied::MayChange(value) => ("may change", value.as_str()),
                Supplied::Unknown => ("unknown", ""),
            };
            outputs.push([upstream, key, certainty, value]);
        }
    }
    outputs.sort_unstable();
    let start = Hasher::new("input 1").field(source);
    outputs.iter().flatten().fold(start, Hasher::field).finish()
}
