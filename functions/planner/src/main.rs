//! Steps plans and drift checks, through a role that cannot change a target.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    stackhook_worker::plan().await
}
