//! Steps applies and deletes.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    stackhook_worker::apply().await
}
