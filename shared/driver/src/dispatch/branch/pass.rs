//! One pass over a branch's record: its steps, in their order.

use std::time::Duration;

use async_trait::async_trait;
use stackhook_domain::plan::Effect;
use stackhook_domain::policy;

use super::{Branch, Run};
use crate::dispatch::context::Timers;
use crate::error::Result;
use crate::operation::Ending;
use crate::record::{Leased, Next, Stepper};

/// How long the record of a branch that never deployed anything is kept.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Branch;

    async fn pass(&self, record: &mut Leased<Branch>) -> Result<Next> {
        let (cx, mut timers) = (&self.cx, Timers::default());
        let state = &mut record.state;
        state.note_operations();
        for (identity, ending) in state.crew.collect(cx).await? {
            if let Ending::Applied { plan, .. } = &ending {
                let breach =
                    policy::breach(&plan.rulings).filter(|_| plan.effect != Effect::Delete);
                state.note_breach(&identity, breach);
            }
            if state.is_shipping(&identity) {
                state.conclude_parcel(&identity, ending, cx.now());
                continue;
            }
            if let Ending::Applied { .. } = ending {
                state.halt_after(&identity, cx.now());
            }
            state.conclude(&identity, ending);
        }
        self.survey(state).await?;
        self.look(state, &mut timers).await?;
        state.surveys.assign(cx).await?;
        self.receive_merges(state, &mut timers).await?;
        self.recheck(state, &mut timers).await?;
        self.undo_unhealthy(state, &mut timers).await?;
        self.run_errands(state, &mut timers).await?;
        self.take_shipments(state).await?;
        self.undo_parcels(state, &mut timers).await?;
        self.resume_deferred(state).await?;
        self.advance(state, &mut timers).await?;
        if self.obey(state).await? {
            self.advance(state, &mut timers).await?;
        }
        if self.prepare_reports(state) {
            record.save().await?;
        }
        let state = &mut record.state;
        state.crew.launch(cx).await?;
        state.surveys.launch(cx).await?;
        self.publish(state, &mut timers).await?;
        self.tidy(state).await?;
        self.announce(state).await?;
        state.deferrals().for_each(|wait| timers.await_end_of(wait, cx.now()));
        timers.expect_message(!state.crew.is_idle() || !state.surveys.is_idle());
        let in_use = state.basis.is_some() || !state.broken.is_empty();
        Ok(timers.next(cx.now(), if in_use { Next::Idle } else { Next::Over(KEPT) }))
    }

    fn failures(state: &mut Branch) -> &mut u32 {
        &mut state.failures
    }
}
