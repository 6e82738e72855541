//! The list of tools.

use stackhook_order::{BUILD, Ending, Purpose, Report};

use crate::frame::Frame;
use crate::kubernetes::Kubernetes;
use crate::pulumi::Pulumi;
use crate::terraform::Terraform;
use crate::tool::{Error, Result};

/// Runs the tool that the order names, with `frame.drive::<TheTool>()`.
pub(crate) async fn run(frame: &Frame<'_>) -> Result<Report> {
    match frame.cx.order.identity.engine() {
        BUILD => crate::build::run(frame).await,
        stackhook_kubernetes::KEY if frame.cx.order.purpose == Purpose::Survey => {
            Ok(frame.ended(Ending::Measured(crate::kubernetes::room(frame.cx).await?)))
        }
        stackhook_kubernetes::KEY => frame.drive::<Kubernetes>().await,
        stackhook_pulumi::KEY => frame.drive::<Pulumi>().await,
        stackhook_terraform::KEY => frame.drive::<Terraform>().await,
        other => Err(Error::Failed(format!("This job has no tool for the engine `{other}`."))),
    }
}
