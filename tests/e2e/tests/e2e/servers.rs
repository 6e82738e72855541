//! The local world's servers start, stay on loopback and leave nothing behind.

use anyhow::Result;
use stackhook_world::gitea::Gitea;
use stackhook_world::ministack::{MiniStack, MiniStackOptions, require_loopback};
use stackhook_world::process::http_client;

#[tokio::test]
async fn dropped_servers_leave_no_listener_or_file() -> Result<()> {
    let (aws, gitea) =
        tokio::try_join!(MiniStack::start(MiniStackOptions::default()), Gitea::start())?;
    aws_sdk_sqs::Client::new(&aws.sdk_config().await).list_queues().send().await?;
    let traces = [
        (aws.url().to_owned(), aws.log().to_owned()),
        (gitea.access().url.clone(), gitea.log().to_owned()),
    ];

    drop((aws, gitea));

    for (url, log) in traces {
        assert!(http_client()?.get(&url).send().await.is_err(), "{url} still answers");
        assert!(!log.exists());
    }
    Ok(())
}

#[test]
fn only_loopback_passes_for_an_endpoint() {
    assert!(require_loopback("http://127.0.0.1:4566").is_ok());
    for endpoint in ["", "127.0.0.1", "http://aws.invalid", "http://127.0.0.1.invalid"] {
        assert!(require_loopback(endpoint).is_err(), "{endpoint} passed");
    }
}
