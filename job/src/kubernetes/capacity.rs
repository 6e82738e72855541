//! Measures a cluster for `placement`.

use stackhook_domain::fleet::Room;
use stackhook_kubernetes::capacity::Capacity;

use super::api::{Api, core};
use crate::context::Context;
use crate::tool::{Error, Result};

/// What the target's cluster has free.
pub(crate) async fn room(cx: &Context) -> Result<Room> {
    let unknown = || Error::failed("The target's cluster or its token is not known yet.");
    let api = Api::connect(cx, cx.kubeconfig().ok_or_else(unknown)?).await?;
    let (nodes, pods) = (core("nodes", false), core("pods", true));
    let mut capacity = Capacity::default();
    let allowed = api.visit(cx, (&nodes, "Node"), "", None, |it| capacity.add_node(&it)).await?
        && api.visit(cx, (&pods, "Pod"), "", None, |it| capacity.add_pod(&it)).await?;
    if !allowed {
        return Err(Error::failed(
            "The plan job may not measure the cluster. Let its account `list` nodes and pods.",
        ));
    }
    let room = capacity.room();
    cx.log(&format!("It has {room}"));
    Ok(room)
}
