//! A flood of hooks at the webhook's address.

use std::time::Duration;

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit as _, Mac as _};
use serde_json::json;
use sha2::Sha256;
use stackhook_world::aws::CallFilter;
use stackhook_world::process::http_client;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cost::warm_world;
use super::print_against_aim;

const PER_SECOND: u32 = 100;
const SECONDS: u32 = 30;

pub async fn run() -> Result<()> {
    println!("\n{PER_SECOND} hooks a second for {SECONDS} s, each for another branch; once");
    let world = warm_world().await?;
    let (repo, proxy, http) = (world.repository("flood").await?, world.proxy()?, http_client()?);
    let webhook = world.description().webhook.clone().context("the world has no webhook")?;
    world.settle().await?;

    let (mark, start, mut posts) = (proxy.mark().await?, Instant::now(), JoinSet::new());
    for number in 0..PER_SECOND * SECONDS {
        let body = json!({
            "ref": format!("refs/heads/topic-{number}"),
            "after": format!("{:040x}", number + 1),
            "repository": { "full_name": repo.path() },
        });
        let body = body.to_string();
        let mac = Hmac::<Sha256>::new_from_slice(webhook.secret.as_bytes())?.chain_update(&body);
        let post = (http.post(&webhook.url).body(body))
            .header("content-type", "application/json")
            .header("x-gitea-event", "push")
            .header("x-gitea-signature", hex::encode(mac.finalize().into_bytes()));
        // Timed from when it is due, so a sender that falls behind hides no delay.
        let due = start + Duration::from_secs(1) * number / PER_SECOND;
        tokio::time::sleep_until(due).await;
        posts.spawn(async move {
            let queued = post.send().await.is_ok_and(|answer| answer.status() == 202);
            (due.elapsed(), queued)
        });
    }
    let mut answers = posts.join_all().await;
    answers.sort();
    world.settle().await?;
    let drained = start.elapsed();

    let calls = proxy.calls(CallFilter::all().since(mark)).await?;
    let calls: Vec<_> =
        calls.iter().filter(|it| it.function.as_deref() == Some("webhook")).collect();
    let sent = calls.iter().filter(|it| it.service == "sqs" && it.status == Some(200)).count();
    let lost = answers.len() - answers.iter().filter(|(_, queued)| *queued).count().min(sent);
    print_against_aim("lost", lost, "none", lost == 0);
    let [median, slowest] = [answers.len() / 2, answers.len() - 1].map(|place| answers[place].0);
    let quick = slowest < Duration::from_secs(1);
    print_against_aim("the slowest answer", format!("{slowest:.0?}"), "under 1 s", quick);
    println!("    the median: {median:.0?}. The queues were empty after {drained:.1?}");
    println!("    the webhook's calls: {sent} to SQS, {} for its secret", calls.len() - sent);
    Ok(())
}
