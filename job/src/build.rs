//! A stack's `build`: runs its commands, and hands back what they made.

use std::fs::File;

use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_order::{Applied, BuildStep, Ending, Report};

use crate::frame::Frame;
use crate::tool::{Doing, Error, Result};

pub(crate) async fn run(frame: &Frame<'_>) -> Result<Report> {
    let cx = frame.cx;
    let step: BuildStep = cx.settings()?;
    let has_files = std::fs::read_dir(cx.folder()).is_ok_and(|mut files| files.next().is_some());
    match frame.shell("run", &step.run).await {
        Err(Error::Failed(cause)) if !has_files => {
            let hint = "A build gets only the files that the stack's `watch` names.";
            return Err(Error::Failed(format!("{cause}\n{hint}")));
        }
        other => other?,
    }

    let archive = cx.scratch().join("outputs.tar");
    let mut tar = tar::Builder::new(File::create(&archive).doing("make an archive")?);
    tar.sparse(false);
    for output in &step.outputs {
        let path = cx.root().join(output);
        let packed = if path.is_dir() {
            tar.append_dir_all(output, path)
        } else if path.is_file() {
            tar.append_path_with_name(path, output)
        } else {
            return Err(Error::Failed(format!(
                "The build did not make `{output}`. Correct `run` or `outputs`."
            )));
        };
        packed.doing(&format!("pack `{output}`"))?;
    }
    let size = tar.into_inner().and_then(|file| file.metadata()).doing("pack the outputs")?.len();
    if size > MAX_SOURCE_BYTES {
        let (size, limit) = (size >> 20, MAX_SOURCE_BYTES >> 20);
        return Err(Error::Failed(format!(
            "The build's outputs take {size} MB, and the limit is {limit} MB. Narrow `outputs`."
        )));
    }
    cx.store.upload(&frame.mailbox.outputs(), &archive).await?;
    Ok(frame.ended(Ending::Applied(Applied::default())))
}
