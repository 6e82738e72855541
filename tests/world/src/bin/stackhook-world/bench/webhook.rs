//! The webhook binary's start time and memory, under a minimal Lambda runtime API.

use std::fs;
use std::io::{Cursor, Write as _};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::routing::{get, post};
use serde_json::Value;
use stackhook_world::aws::StandaloneAws;
use stackhook_world::harness::build_binaries;
use stackhook_world::installation::store_secret;
use stackhook_world::ministack::{KEY, REGION};
use stackhook_world::tools::checkout;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use super::usage::peak_memory;
use super::{median_by, print_against_aim};

const STARTS: usize = 21;

struct Start {
    /// Until it asks for its first event. It has read its secret by then.
    ready: Duration,
    /// Until it has verified that event, queued it and answered.
    answered: Duration,
    peak_kilobytes: u64,
}

pub async fn run() -> Result<()> {
    println!("\nThe webhook binary, cold; the median of {STARTS} starts");
    let account = StandaloneAws::start().await?;
    let (mut webhook, event) = (command(&account).await?, sample_push()?);
    let mut starts = Vec::new();
    for _ in 0..STARTS {
        let start = tokio::time::timeout(Duration::from_secs(60), start(&mut webhook, &event, 202));
        starts.push(start.await.context("the webhook did not answer")??);
    }
    let peak = starts.iter().map(|start| start.peak_kilobytes).max().unwrap_or_default();
    let Start { ready, answered, .. } = median_by(starts, |start| start.ready);

    let milliseconds = |time: Duration| format!("{:.1} ms", time.as_secs_f64() * 1e3);
    let quick = ready < Duration::from_millis(30);
    print_against_aim("start, with reading its secret", milliseconds(ready), "under 30 ms", quick);
    println!("  {:<48} {:>9}", "start to first hook queued and answered", milliseconds(answered));
    let megabytes = peak as f64 / 1024.0;
    print_against_aim("peak memory", format!("{megabytes:.1} MB"), "under 32 MB", megabytes < 32.0);
    let archive = archived(&build_binaries()?.join("stackhook-webhook"))? as f64 / 1e6;
    print_against_aim("archive", format!("{archive:.1} MB"), "under 5 MB", archive < 5.0);
    Ok(())
}

/// The time until a cold webhook has refused a body past its limit, and its peak kilobytes.
pub(super) async fn oversize_hook() -> Result<(Duration, u64)> {
    let (account, mut event) = (StandaloneAws::start().await?, sample_push()?);
    event["body"] = "x".repeat((4 << 20) + 1).into();
    let start = start(&mut command(&account).await?, &event, 413).await?;
    Ok((start.answered, start.peak_kilobytes))
}

fn sample_push() -> Result<Value> {
    Ok(fs::read_to_string(checkout().join("events/webhook/gitea/push.json"))?.parse()?)
}

async fn command(account: &StandaloneAws) -> Result<Command> {
    let aws = account.emulator.sdk_config().await;
    let parameter = store_secret(&aws, "webhook-secret", "example-secret").await?;
    let queue = aws_sdk_sqs::Client::new(&aws).create_queue().queue_name("events").send().await?;

    let mut webhook = Command::new(build_binaries()?.join("stackhook-webhook"));
    webhook
        .env_clear()
        .envs([("AWS_ENDPOINT_URL", account.emulator.url()), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("AWS_REGION", REGION), ("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
        .envs([("AWS_LAMBDA_FUNCTION_NAME", "webhook"), ("AWS_LAMBDA_FUNCTION_VERSION", "1")])
        .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256")
        .envs([("STACKHOOK_FORGE", "gitea"), ("STACKHOOK_REPOSITORIES", "**")])
        .env("STACKHOOK_NAME", "stackhook")
        .env("STACKHOOK_WEBHOOK_SECRET_PARAMETER", parameter)
        .env("STACKHOOK_EVENTS_QUEUE", queue.queue_url().context("the queue has no URL")?)
        .stdout(Stdio::null())
        .kill_on_drop(true);
    Ok(webhook)
}

async fn start(webhook: &mut Command, event: &Value, status: u16) -> Result<Start> {
    let event = Arc::new(Mutex::new(Some(event.to_string())));
    let (asked, mut asks) = mpsc::unbounded_channel();
    let (answered, mut answers) = mpsc::unbounded_channel();
    let next = async move || {
        let _ = asked.send(Instant::now());
        let Some(event) = event.lock().await.take() else { return std::future::pending().await };
        let deadline = (jiff::Timestamp::now().as_millisecond() + 10_000).to_string();
        let id = ("lambda-runtime-aws-request-id", "1".to_owned());
        ([id, ("lambda-runtime-deadline-ms", deadline)], event)
    };
    let respond = async move |body: String| drop(answered.send((Instant::now(), body)));
    let api = Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/2018-06-01/runtime/invocation/1/{outcome}", post(respond));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    webhook.env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, api).into_future());

    let started = Instant::now();
    let mut process = webhook.spawn()?;
    let ready = asks.recv().await.context("no request for an event")? - started;
    let (answered_at, answer) = answers.recv().await.context("no answer")?;
    let expected = serde_json::from_str::<Value>(&answer)?["statusCode"] == status;
    ensure!(expected, "the webhook answered {answer}");

    let peak_kilobytes = peak_memory(process.id().context("the webhook has ended")?)?;
    process.kill().await?;
    Ok(Start { ready, answered: answered_at - started, peak_kilobytes })
}

/// The size of a function's archive.
fn archived(binary: &Path) -> Result<usize> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("bootstrap", zip::write::SimpleFileOptions::default())?;
    archive.write_all(&fs::read(binary)?)?;
    Ok(archive.finish()?.into_inner().len())
}
