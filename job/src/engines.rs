//! The list of tools.

use stackhook_order::{BUILD, Report};

use crate::frame::Frame;
use crate::tool::{Error, Result};

/// Runs the tool that the order names, with `frame.drive::<TheTool>()`.
pub(crate) async fn run(frame: &Frame<'_>) -> Result<Report> {
    match frame.cx.order.identity.engine() {
        BUILD => crate::build::run(frame).await,
        other => Err(Error::Failed(format!("This job has no tool for the engine `{other}`."))),
    }
}
