//! What the tools that keep a state file share.

mod holder;
mod mirror;
mod objects;

use std::fs;
use std::path::Path;

use stackhook_domain::reference::Supplied;
use stackhook_order::layout;
use stackhook_stateful::Sources;

pub(crate) use holder::Holders;
pub(crate) use mirror::Mirror;

use crate::context::Context;
use crate::log::plain;
use crate::tool::{Doing, Error, Result};

/// Puts a copy wherever the repository has a symbolic link.
pub(crate) fn copy_links(cx: &Context, sources: &Sources) -> Result<()> {
    for (place, file) in &sources.copies {
        let (from, to) = (cx.root().join(file), cx.root().join(place));
        let copied = make_parent(&to).and_then(|()| fs::copy(from, &to));
        copied.doing(&format!("copy {file} to {place}"))?;
    }
    Ok(())
}

/// Writes a file, and the folders that lead to it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let written = make_parent(path).and_then(|()| fs::write(path, content));
    written.doing(&format!("write {}", path.display()))
}

fn make_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// What a command printed, without colour.
pub(crate) fn text(printed: &[u8]) -> String {
    plain(&String::from_utf8_lossy(printed))
}

/// Whether an input has no value yet. No tool takes an unknown, and no mock may reach a target.
pub(crate) fn lacks_inputs(cx: &Context) -> bool {
    cx.order().values.0.values().any(|value| *value == Supplied::Unknown)
}

/// The names of the states that earlier jobs could not save.
pub(crate) async fn rescued(cx: &Context) -> Result<Vec<String>> {
    cx.list_state(layout::RESCUED).await
}

/// Stops an apply that would fork the state.
pub(crate) fn unrestored(cx: &Context, why: &str) -> Error {
    let stack = cx.order().instance.label();
    Error::Failed(format!(
        "An earlier job could not save its state, which was rescued. It cannot be put back: {why}\n\
         Get it with `stackhook state pull {stack} --rescued`, put the stored state right, run \
         `stackhook state dismiss {stack}`, and apply again."
    ))
}

/// Keeps `file`, a state that is stored nowhere else, and gives the error to end with.
pub(crate) async fn rescue(cx: &Context, file: &Path, why: &str) -> Error {
    Error::Failed(match cx.rescue(file).await {
        Ok(address) => format!(
            "The state could not be saved, and was rescued as {address}. The next apply puts it \
             back first.\n{why}"
        ),
        Err(error) => format!(
            "The state could be neither saved nor rescued, so it lacks what this apply did: import \
             what the log shows as created. {error}\n{why}"
        ),
    })
}

/// What a plan says while a rescued state waits.
pub(crate) const STALE: &str = "An earlier job could not save its state, which was rescued. This \
                                plan does not know what that job did. An apply puts it back first.";
