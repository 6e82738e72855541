//! Lets the operations of one process share their calls.
//!
//! While a call is under way, what others ask for gathers and goes as the next one. A call never
//! starts before one of its members asked, so a read still sees every earlier write.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::{BoxFuture, Shared};
use stackhook_driver::ports::store::StoreError;

/// How long a slow call may hold up the next.
const PATIENCE: Duration = Duration::from_millis(50);

type Round<Answer> = Shared<BoxFuture<'static, Result<Answer, StoreError>>>;

pub(super) struct Gathering<Ask, Answer> {
    next: Mutex<Option<(Vec<Ask>, Round<Answer>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl<Ask: Send + 'static, Answer: Clone + Send + Sync + 'static> Gathering<Ask, Answer> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { next: Mutex::default(), turn: tokio::sync::Mutex::default() })
    }

    /// The answer of a `call` that is given `asks`, among others.
    pub(super) async fn ask<Call>(
        self: &Arc<Self>,
        asks: impl IntoIterator<Item = Ask>,
        call: impl FnOnce(Vec<Ask>) -> Call + Send + 'static,
    ) -> Result<Answer, StoreError>
    where
        Call: Future<Output = Result<Answer, StoreError>> + Send,
    {
        let round = {
            let mut next = self.next();
            let (gathered, round) = next.get_or_insert_with(|| {
                let gathering = Arc::clone(self);
                // As a task it starts once the rest of the batch has asked, and needs no member.
                let task = tokio::spawn(async move {
                    let _turn = tokio::time::timeout(PATIENCE, gathering.turn.lock()).await;
                    let gathered = gathering.next().take().map(|(gathered, _)| gathered);
                    call(gathered.unwrap_or_default()).await
                });
                let round = task.map(|ended| ended.map_err(|why| StoreError(why.to_string()))?);
                (Vec::new(), round.boxed().shared())
            });
            gathered.extend(asks);
            round.clone()
        };
        round.await
    }

    fn next(&self) -> MutexGuard<'_, Option<(Vec<Ask>, Round<Answer>)>> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::{pending, try_join_all};

    use super::*;

    async fn echo(asks: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        Ok(asks)
    }

    #[tokio::test]
    async fn those_who_ask_together_share_a_call() {
        let gathering = Gathering::new();
        let answers = try_join_all((0..3).map(|n| gathering.ask([n], echo))).await.unwrap();
        assert_eq!(answers, [[0, 1, 2]; 3]);
        assert_eq!(gathering.ask([3], echo).await.unwrap(), [3]);
    }

    #[tokio::test]
    async fn a_call_that_has_begun_takes_no_one_in_and_holds_no_one_up() {
        let (gathering, (begin, begun)) = (Gathering::new(), tokio::sync::oneshot::channel());
        let hangs = gathering.ask([0], |_| {
            begin.send(()).unwrap();
            pending()
        });
        let later = begun.then(|_| gathering.ask([1], echo));
        tokio::select! {
            _ = hangs => unreachable!(),
            answer = later => assert_eq!(answer.unwrap(), [1]),
        }
    }

    #[tokio::test]
    async fn a_round_outlives_the_one_who_opened_it() {
        let gathering = Gathering::new();
        assert!(gathering.ask([0], echo).now_or_never().is_none());
        assert_eq!(gathering.ask([1], echo).await.unwrap(), [0, 1]);
    }
}
