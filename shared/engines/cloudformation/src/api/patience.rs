//! Repeats a call that was throttled.
//!
//! The SDK stops retrying once many calls fail. The driver would then repeat the whole step, and
//! spend the rate limit on answers that it has had already.

use std::time::{Duration, Instant};

use aws_sdk_cloudformation::error::ProvideErrorMetadata;

/// After this the driver backs off, which costs no function's time.
const PATIENCE: Duration = Duration::from_secs(10);
/// The rate is the whole account's, so a crowd that is refused must not keep knocking.
const FIRST_PAUSE: Duration = Duration::from_millis(600);
const LONGEST_PAUSE: Duration = Duration::from_millis(2400);

/// A throttled call was not carried out, so any call may be repeated.
pub(super) async fn patiently<T, E: ProvideErrorMetadata, Call: Future<Output = Result<T, E>>>(
    call: impl Fn() -> Call,
) -> Result<T, E> {
    let (since, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match call().await {
            Err(error) if error.code() == Some("Throttling") && since.elapsed() < PATIENCE => {}
            answer => return answer,
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
