//! How long calls may take, how they are repeated, and how their failures read.

use std::error::Error;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use stackhook_driver::ports::store::StoreError;

/// How many calls one method makes at a time.
pub(super) const CONCURRENCY: usize = 16;
/// The time for one attempt at a small call.
pub(super) const SMALL_CALL: Duration = Duration::from_secs(5);

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// `config`, with retries and time-outs that end any call well before its function ends.
pub(super) fn bounded(config: &SdkConfig, attempt: Duration) -> SdkConfig {
    let retries =
        RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(FIRST_PAUSE);
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_attempt_timeout(attempt)
        .operation_timeout(attempt * 3);
    config.to_builder().retry_config(retries).timeout_config(timeouts.build()).build()
}

/// Pauses between repeats that the SDK does not make by itself.
pub(super) struct Backoff {
    attempts: u32,
    give_up: tokio::time::Instant,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { attempts: 1, give_up: tokio::time::Instant::now() + SMALL_CALL * 3 }
    }

    /// Waits for the next attempt, or gives up with `error`.
    pub(super) async fn pause(&mut self, error: StoreError) -> Result<(), StoreError> {
        if self.attempts >= ATTEMPTS || tokio::time::Instant::now() >= self.give_up {
            return Err(error);
        }
        tokio::time::sleep((FIRST_PAUSE * (1 << self.attempts)).mul_f64(fastrand::f64())).await;
        self.attempts += 1;
        Ok(())
    }
}

/// Says what could not be done, and AWS's reason or else the network's.
pub(super) fn failure(doing: &str, error: &(impl Error + ProvideErrorMetadata)) -> StoreError {
    let cause = match error.code() {
        Some(code) => format!("{code}: {}", error.message().unwrap_or("no reason was given")),
        None => {
            let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
        }
    };
    StoreError(format!("cannot {doing}: {cause}"))
}
