//! `stackhook check`

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use stackhook_domain::ids::Sha;
use stackhook_domain::model::{MAX_LFS_POINTER_BYTES, MAX_SOURCE_BYTES, is_lfs_pointer};
use stackhook_domain::problem::{Problem, condense, quoted};
use stackhook_domain::report::text::count;
use stackhook_domain::workspace::Instance;

use crate::offline::{Defaults, Offline, refuse};
use crate::output;

/// Review environments are checked with this number, which is long enough to find names that will not fit.
const A_REQUEST: u64 = 10_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    defaults: Defaults,
}

#[derive(Serialize)]
struct Report<'a> {
    valid: bool,
    problems: &'a [Problem],
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let (instances, problems) = examine(dir, &options.defaults)?;
    let valid = !problems.iter().any(Problem::is_error);
    if options.json {
        output::json(&Report { valid, problems: &problems })?;
    } else if valid {
        output::problems(&problems);
        let warnings = count(problems.len(), "warning");
        output::print(&format!("ok: {}, {warnings}\n", count(instances, "instance")))?;
    } else {
        return Err(refuse(&problems));
    }
    Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// How many instances the config has, and every problem.
pub(crate) fn examine(dir: &Path, defaults: &Defaults) -> Result<(usize, Vec<Problem>)> {
    let offline = Offline::open(dir, defaults)?;
    Ok(match offline.current()? {
        Ok(workspace) => {
            let mut errors = source_problems(&Vec::from_iter(workspace.instances()), &offline)?;
            errors.extend(crate::policy::problems(&workspace));
            if workspace.has_reviews {
                let tree = &offline.work_tree.tree;
                let copies =
                    offline.resolve(|resolver| resolver.resolve_review(tree, A_REQUEST))?;
                let problems = copies.and_then(Result::err).unwrap_or_default();
                errors.extend(problems.into_iter().filter(Problem::is_error));
            }
            (workspace.instances().len(), [errors, workspace.all_warnings()].concat())
        }
        Err(problems) => (0, problems),
    })
}

/// Resolving does not load code, so its size and any LFS pointers in it would show only in a plan.
pub(crate) fn source_problems(instances: &[&Instance], offline: &Offline) -> Result<Vec<Problem>> {
    let files = instances.iter().flat_map(|instance| &instance.files);
    let by_hash: BTreeMap<_, _> = files.map(|(path, file)| (&file.hash, path)).collect();
    let blobs: Vec<_> =
        by_hash.into_iter().map(|(hash, path)| (path.clone(), hash.clone())).collect();
    let (mut sizes, mut unread) = (BTreeMap::new(), Vec::new());
    for blob in &blobs {
        match offline.known(blob) {
            Some(content) => _ = sizes.insert(&blob.1, content.len() as u64),
            None => unread.push(blob.clone()),
        }
    }
    sizes.extend(unread.iter().map(|(_, hash)| hash).zip(offline.work_tree.sizes(&unread)?));
    let size = |hash: &Sha| sizes.get(hash).copied().unwrap_or_default();
    let small: Vec<_> =
        blobs.iter().filter(|(_, hash)| size(hash) <= MAX_LFS_POINTER_BYTES).cloned().collect();
    let contents = small.iter().zip(offline.read(&small)?);
    let pointers: BTreeSet<&Sha> = contents
        .filter(|(_, content)| is_lfs_pointer(content))
        .map(|((_, hash), _)| hash)
        .collect();

    let mut problems = Vec::new();
    for instance in instances {
        if instance.files.values().map(|file| size(&file.hash)).sum::<u64>() > MAX_SOURCE_BYTES {
            let message = format!(
                "the sources of {} are over the limit of 250 MB",
                quoted(instance.id.label())
            );
            problems.push(instance.location.error(message));
        }
        for (path, _) in instance.files.iter().filter(|(_, file)| pointers.contains(&file.hash)) {
            let problem = instance.location.error(format!("{} is a Git LFS pointer", quoted(path)));
            problems.push(problem.with_help("Commit the file itself: LFS is not read."));
        }
    }
    Ok(condense(problems))
}
