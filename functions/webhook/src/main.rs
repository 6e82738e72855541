//! Verifies a forge's webhook and queues a hint.
//!
//! This is the only code that strangers can reach, so it links neither the driver nor the store.

mod endpoint;
mod settings;

use lambda_runtime::{Error, LambdaEvent, service_fn};
use stackhook_hooks::UrlRequest;

use crate::endpoint::Endpoint;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).init();
    let endpoint = &Endpoint::start().await?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<UrlRequest>| async move {
        let response = endpoint.answer(event.payload).await;
        tracing::info!(status = response.status_code, "{}", response.body);
        Ok::<_, Error>(response)
    }))
    .await
}
