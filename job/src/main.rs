//! The static binary that runs inside a job.

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match stackhook_job::serve().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // All that the build's own log gets: the job's log and report are in the bucket.
            eprintln!("stackhook-job: {error}");
            ExitCode::FAILURE
        }
    }
}
