//! `verify`: judges an instance by its alarms and its health URL, for a while after the apply. Pure.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::plan::Outputs;
use stackhook_domain::reference::{Reference, Supplied, Values};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Verify;

use crate::ports::engine::Live;
use crate::ports::monitor::Alarm;

/// A URL that was healthy has failed after this many bad answers in a row.
const STRIKES: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// An instance that is deployed, and has yet to prove healthy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub live: Live,
    pub alarms: Vec<String>,
    pub url: Option<String>,
    pub roll_back: bool,
    /// When the apply began. An alarm that went off earlier may be what the apply is to cure.
    began: Timestamp,
    pub until: Timestamp,
    period: Duration,
    /// Bad answers in a row, once there has been a good one.
    strikes: Option<u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Healthy,
    /// Look again after this long.
    Pending(Duration),
    Unhealthy(String),
    /// Nothing is known against the deployment, but it cannot be verified.
    Blind(String),
}

impl Watch {
    /// `text` gives the value of an expression, or the reason why it has none.
    pub(super) fn new(
        verify: &Verify,
        live: &Live,
        text: impl Fn(&Expr) -> Result<String, String>,
        began: Timestamp,
        now: Timestamp,
    ) -> Result<Self, String> {
        let alarms = verify.alarms.iter().map(&text).collect::<Result<BTreeSet<_>, _>>()?;
        Ok(Self {
            live: live.clone(),
            alarms: alarms.into_iter().collect(),
            url: verify.url.as_ref().map(&text).transpose()?,
            roll_back: verify.roll_back,
            began,
            until: now + verify.period,
            period: verify.period,
            strikes: None,
        })
    }

    /// Takes in one look at the alarms, and at the URL if there is one.
    pub(super) fn judge(
        &mut self,
        alarms: &[Alarm],
        answer: Result<(), String>,
        now: Timestamp,
    ) -> Verdict {
        let over = now >= self.until;
        // CloudWatch's times may be whole seconds.
        let is_ours = |since: &Timestamp| since.seconds() >= self.began.seconds();
        for (name, alarm) in self.alarms.iter().zip(alarms) {
            match alarm {
                Alarm::Unreadable(cause) => return Verdict::Blind(cause.clone()),
                Alarm::Firing { since, reason } if is_ours(since) => {
                    return Verdict::Unhealthy(format!("The alarm {name} went off: {reason}"));
                }
                Alarm::Firing { reason, .. } if over => {
                    return Verdict::Unhealthy(format!("The alarm {name} is still on: {reason}"));
                }
                Alarm::Firing { .. } | Alarm::Quiet => {}
            }
        }
        let url = self.url.as_deref().unwrap_or_default();
        let pause = (self.period / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match (answer, self.strikes) {
            (Ok(()), _) if over => return Verdict::Healthy,
            (Ok(()), _) => self.strikes = Some(0),
            (Err(cause), None) if over => {
                return Verdict::Unhealthy(format!("{url} never became healthy: {cause}"));
            }
            (Err(cause), Some(strikes)) if strikes + 1 >= STRIKES => {
                return Verdict::Unhealthy(format!(
                    "{url} failed {STRIKES} times in a row: {cause}"
                ));
            }
            (Err(_), strikes) => self.strikes = strikes.map(|strikes| strikes + 1),
        }
        Verdict::Pending(pause.min(self.until.since(now)).max(SHORTEST_PAUSE))
    }

    /// What the comment says meanwhile. It changes once a minute at most.
    pub(super) fn note(&self, now: Timestamp) -> String {
        let minutes = self.until.since(now).as_secs().div_ceil(60).max(1);
        format!("deployed, and verified for up to {minutes} min more")
    }
}

/// The value of `expr` once the instance `own` has these `outputs`.
pub(crate) fn render(
    expr: &Expr,
    own: &InstanceId,
    outputs: &Outputs,
    values: &Values,
) -> Result<String, String> {
    expr.render(|reference| {
        let value = match (reference, values.0.get(reference)) {
            (Reference::Output { instance, key }, _) if instance == own => outputs.get(key),
            (_, Some(Supplied::Known(value))) => Some(value),
            _ => None,
        };
        value.ok_or_else(|| {
            format!("{reference} has no value. Check that the stack has that output.")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Timestamp(seconds * 1000)
    }

    /// The apply began at 10 and ended at 20; the watch ends at 120.
    fn watch() -> Watch {
        let verify = Verify {
            alarms: vec![Expr::literal("errors")],
            url: Some(Expr::literal("https://shop")),
            period: Duration::from_secs(100),
            roll_back: true,
        };
        Watch::new(&verify, &Live::default(), |expr| Ok(expr.to_string()), at(10), at(20)).unwrap()
    }

    /// Looks every ten seconds from 100 on. `+` is a good answer; the last one repeats.
    fn outcome(answers: &str) -> Verdict {
        let (mut watch, mut answers) =
            (watch(), answers.chars().chain(answers.chars().last().into_iter().cycle()));
        let mut verdicts = (10..20).map(|step| {
            let answer = if answers.next() == Some('+') { Ok(()) } else { Err("503".to_owned()) };
            watch.judge(&[Alarm::Quiet], answer, at(step * 10))
        });
        verdicts.find(|verdict| !matches!(verdict, Verdict::Pending(_))).unwrap()
    }

    #[test]
    fn a_url_may_start_late_or_stumble_but_must_end_healthy() {
        for answers in ["+", "--+", "+--+"] {
            assert_eq!(outcome(answers), Verdict::Healthy, "{answers}");
        }
        let unhealthy = |cause: &str| Verdict::Unhealthy(format!("https://shop {cause}: 503"));
        assert_eq!(outcome("---+"), unhealthy("never became healthy"));
        assert_eq!(outcome("++-"), unhealthy("failed 3 times in a row"));
    }

    #[test]
    fn an_alarm_from_before_the_apply_has_until_the_end_to_clear() {
        let firing = |since| [Alarm::Firing { since: at(since), reason: "5xx".into() }];
        assert!(matches!(watch().judge(&firing(5), Ok(()), at(30)), Verdict::Pending(_)));
        assert!(matches!(watch().judge(&firing(5), Ok(()), at(120)), Verdict::Unhealthy(_)));
        assert!(matches!(watch().judge(&firing(15), Ok(()), at(30)), Verdict::Unhealthy(_)));
    }
}
