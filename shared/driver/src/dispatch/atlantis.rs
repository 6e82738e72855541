//! Atlantis's comments, which count only where the config asks for them.

use std::sync::Arc;

use stackhook_domain::command::atlantis::Order;
use stackhook_domain::command::{Command, Mistake};
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::Sha;
use stackhook_domain::workspace::Workspace;

use super::branch;
use super::context::Context;
use super::library::Reading;
use crate::error::{Error, Result};
use crate::ports::forge::ForgeError;

/// Which configs a thread's commands are about.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    /// `None` is the default branch.
    pub branch: Option<&'a str>,
    /// Of a request that is planned: its head, its branch's head, their merge base, and its fleet.
    pub proposed: Option<(&'a [Sha; 3], &'a Fleet)>,
}

/// What `order` means here; `None` if the comment is left to Atlantis itself.
pub(super) async fn translate(
    cx: &Context<'_>,
    scope: Scope<'_>,
    order: std::result::Result<Order, Mistake>,
) -> Result<Option<std::result::Result<Command, Mistake>>> {
    let (proposed, current) = (proposed(cx, scope).await?, current(cx, scope).await?);
    if !proposed.iter().chain(&current).any(|workspace| workspace.atlantis_comments) {
        return Ok(None);
    }
    // What a request removes is only in the branch's config.
    let removed = current.iter().flat_map(|workspace| workspace.instances());
    let removed =
        removed.filter(|old| proposed.as_ref().is_none_or(|it| it.get(&old.id).is_none()));
    let instances = proposed.iter().flat_map(|workspace| workspace.instances()).chain(removed);
    let modules: Vec<_> =
        instances.filter_map(|it| Some((&it.id, it.root_module.as_ref()?))).collect();
    Ok(Some(order.and_then(|order| order.command(&modules))))
}

async fn proposed(cx: &Context<'_>, scope: Scope<'_>) -> Result<Option<Arc<Workspace>>> {
    let Some(([head, tip, base], fleet)) = scope.proposed else { return Ok(None) };
    if_readable(cx.library.merged(cx.repo(), [base, head, tip], fleet).await)
}

async fn current(cx: &Context<'_>, scope: Scope<'_>) -> Result<Option<Arc<Workspace>>> {
    let name = match scope.branch {
        Some(name) => name.to_owned(),
        None => cx.forge.default_branch(cx.repo()).await?,
    };
    let Some(basis) = branch::basis(cx.platform, cx.repo(), &name).await? else { return Ok(None) };
    if_readable(cx.library.merged(cx.repo(), [&basis.commit; 3], &basis.fleet).await)
}

fn if_readable(reading: Result<Reading>) -> Result<Option<Arc<Workspace>>> {
    match reading {
        Err(Error::Forge(ForgeError::NotFound(_) | ForgeError::Rejected(_))) => Ok(None),
        reading => Ok(reading?.workspace()),
    }
}
