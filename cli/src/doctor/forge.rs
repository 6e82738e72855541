//! The token, and the way from the forge to the events queue.

use std::time::Duration;

use anyhow::Result;
use stackhook_driver::ports::forge::ForgeError;
use stackhook_driver::{Platform, probe};
use stackhook_forge::Settings;
use stackhook_forge::setup::{Hook, Owner, Setup};

use super::{Finding, State, eventually};
use crate::setup::{ADMIN_TOKEN, Link, Secret, Survey, Webhook, as_person, from_environment};

const TOKEN: &str = "token";
const WEBHOOK: &str = "webhook";
const HOOK: &str = "hook";
const DELIVERY: &str = "delivery";
const OTHER_ROLE: &str = "Run this under an AWS role that may read it.";

/// A test hook is only seen to arrive if `dispatch_answers`.
pub(super) async fn examine(
    link: &Link,
    platform: &Platform,
    dispatch_answers: bool,
    patience: Duration,
) -> Result<Vec<Finding>> {
    let (mut findings, forge) = match reach(link).await? {
        Ok((settings, own)) => match token(link, &own).await {
            Ok(findings) => (findings, Some((settings, own))),
            Err(finding) => (vec![finding], None),
        },
        Err(finding) => (vec![finding], None),
    };
    let Some(webhook) = Webhook::of(&link.installed)? else {
        findings.push(Finding::ok(HOOK, "the installation polls, and needs none"));
        return Ok(findings);
    };
    let function = function(link, &webhook).await;
    let can_arrive = dispatch_answers && function.state != State::Fault;
    findings.push(function);
    let Some((settings, own)) = forge else {
        findings.push(Finding::unknown(HOOK, "the forge was not asked", "See to the token first."));
        return Ok(findings);
    };

    let admin = from_environment(ADMIN_TOKEN).map(|it| as_person(&settings, it)).transpose()?;
    let keeper = admin.as_ref().unwrap_or(&own);
    let survey = link.survey(&own, keeper, &webhook.url).await;
    let was_hooked = probe::was_hooked(platform, &link.repo).await.unwrap_or_default();
    let (finding, good) = registered(link, &survey, admin.is_some(), was_hooked);
    findings.push(finding);
    if let Some(hook) = good.filter(|_| can_arrive) {
        let tried = delivery(link, platform, keeper, hook, patience).await;
        findings.push(tried.unwrap_or_else(|error| {
            Finding::unknown(DELIVERY, format!("{error:#}"), "Run this again.")
        }));
    }
    Ok(findings)
}

/// A client with the stored token, or why there is none.
async fn reach(link: &Link) -> Result<Result<(Settings, Setup), Finding>> {
    let read = async |secret: &Secret, words: &str| match secret.read().await {
        Ok(Some(value)) => Ok(value),
        Ok(None) => {
            let fix = format!("Run {}.", link.command(words));
            Err(Finding::fault(TOKEN, format!("{} is missing", secret.name), fix))
        }
        Err(error) => Err(Finding::unknown(TOKEN, format!("{error:#}"), OTHER_ROLE)),
    };
    let store_authority = "connect --ca-file FILE";
    let authority = match Secret::named_by(&link.installed, "ForgeCaParameter") {
        Some(secret) => read(&secret, store_authority).await.map(Some),
        None => Ok(None),
    };
    let token = read(&Secret::required(&link.installed, "ForgeTokenParameter")?, "connect").await;
    let (settings, token) = match (authority, token) {
        (Ok(authority), Ok(token)) => (link.settings(authority)?, token),
        (Err(finding), _) | (_, Err(finding)) => return Ok(Err(finding)),
    };
    let own = Setup::new(&settings, token).map_err(|error| {
        let store = link.command(store_authority);
        Finding::fault(TOKEN, error.to_string(), format!("Correct the parameter, or run {store}."))
    });
    Ok(own.map(|own| (settings, own)))
}

/// An error if nothing more can be asked of the forge.
async fn token(link: &Link, own: &Setup) -> Result<Vec<Finding>, Finding> {
    let lacking = link.shortcomings(own).await.map_err(|error| match error.downcast_ref() {
        Some(ForgeError::Later { .. }) => {
            let fix = "Run this where the forge can be reached, or set STACKHOOK_FORGE_PROXY.";
            Finding::unknown(TOKEN, error.to_string(), fix)
        }
        _ => {
            let replace = link.command("connect --token-file FILE");
            Finding::fault(TOKEN, error.to_string(), format!("Mend that, or run {replace}."))
        }
    })?;
    if lacking.is_empty() {
        return Ok(vec![Finding::ok(TOKEN, "it can read files, comment and set statuses")]);
    }
    let faults = lacking.iter().map(|lack| {
        Finding::fault(
            TOKEN,
            format!("it cannot {}", lack.cannot),
            format!("Give it {}.", lack.needs),
        )
    });
    Ok(faults.collect())
}

async fn function(link: &Link, webhook: &Webhook) -> Finding {
    let stack = link.installed.stack_name();
    match webhook.secret().await {
        Err(error) => Finding::unknown(WEBHOOK, format!("{error:#}"), OTHER_ROLE),
        Ok(None) => Finding::fault(
            WEBHOOK,
            format!("{} has no secret, so every hook is refused", webhook.secrets.name),
            format!("Run {}.", link.command("connect")),
        ),
        Ok(Some(secret)) => match webhook.ping(&secret).await {
            Ok(()) => Finding::ok(WEBHOOK, "it takes a hook that is signed with the stored secret"),
            Err(error) => Finding::fault(
                WEBHOOK,
                format!("{error:#}"),
                format!(
                    "Read what {stack}-webhook says in the log group /stackhook/{stack}. The \
                     secret must be encrypted with the AWS-managed key."
                ),
            ),
        },
    }
}

/// Also gives a hook that is in order, if there is one.
fn registered<'a>(
    link: &Link,
    Survey { hooks, hidden }: &'a Survey,
    has_admin: bool,
    was_hooked: bool,
) -> (Finding, Option<&'a Hook>) {
    if let Some(hook) = hooks.iter().find(|hook| hook.active && hook.lacks.is_empty()) {
        let detail = format!("{} has one, with the events that it needs", hook.owner);
        return (Finding::ok(HOOK, detail), Some(hook));
    }
    let connect = format!("Run {}.", link.command("connect"));
    let as_admin = format!("Set {ADMIN_TOKEN} to an administrator's token, and run this again.");
    let sees_repo = !hidden.iter().any(|(owner, _)| matches!(owner, Owner::Repo(_)));
    let finding = match (hooks.first(), hidden.first()) {
        (Some(Hook { owner, active: false, .. }), _) => {
            Finding::fault(HOOK, format!("that of {owner} is turned off"), connect)
        }
        (Some(Hook { owner, lacks, .. }), _) => {
            let in_settings = "Subscribe to them in the App's settings.".to_owned();
            let fix = if *owner == Owner::App { in_settings } else { connect };
            Finding::fault(HOOK, format!("that of {owner} does not send {}", lacks.join(", ")), fix)
        }
        (None, Some((owner, cause))) if !sees_repo => {
            Finding::unknown(HOOK, format!("those of {owner} cannot be listed: {cause}"), as_admin)
        }
        (None, Some((owner, _))) if was_hooked && !has_admin => {
            let detail = format!(
                "{} has none of its own now, and those of {owner} cannot be listed; a hook told \
                 of the last push",
                link.repo
            );
            Finding::unknown(HOOK, detail, as_admin)
        }
        (None, above) => {
            let unseen = above.filter(|_| !has_admin).map(|(owner, _)| {
                format!(" If {owner} has one, set {ADMIN_TOKEN} to its owner's token instead.")
            });
            let detail = format!("{} has none for this installation", link.repo);
            Finding::fault(HOOK, detail, connect + &unseen.unwrap_or_default())
        }
    };
    (finding, None)
}

/// No forge shows a hook's secret, so the only proof of it is a hook that arrives.
async fn delivery(
    link: &Link,
    platform: &Platform,
    keeper: &Setup,
    hook: &Hook,
    patience: Duration,
) -> Result<Finding> {
    let connect = link.command("connect");
    let before = probe::pulse(platform, &link.repo).await?;
    if !keeper.test(hook).await? {
        let detail = format!("the forge has no test for the hook of {}", hook.owner);
        let fix = format!("If its recent deliveries on the forge show 401, run {connect}.");
        return Ok(Finding::unknown(DELIVERY, detail, fix));
    }
    let moved = async || Ok((probe::pulse(platform, &link.repo).await? != before).then_some(()));
    Ok(match eventually(patience, moved).await? {
        Some(()) => Finding::ok(DELIVERY, "a test push went from the forge to dispatch"),
        None => Finding::fault(
            DELIVERY,
            format!("a test push did not arrive within {} s", patience.as_secs()),
            format!(
                "Run {connect}, which gives the hook the stored secret. If this stays, read the \
                 hook's recent deliveries on the forge: it may not be allowed to call out, or the \
                 default branch may have had no push yet."
            ),
        ),
    })
}
