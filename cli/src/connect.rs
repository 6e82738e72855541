//! `stackhook connect`

use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use stackhook_driver::ports::forge::ForgeError;
use stackhook_driver::probe;
use stackhook_forge::Settings;
use stackhook_forge::setup::{Hook, Owner, Setup};

use crate::installation::{Choice, block_on};
use crate::output::{self, printable};
use crate::setup::{
    ADMIN_TOKEN, Link, Secret, Survey, Webhook, as_person, describe, from_environment,
    new_webhook_secret,
};

const FORGE_TOKEN: &str = "STACKHOOK_FORGE_TOKEN";
/// The most that a parameter holds.
const LARGEST_SECRET: usize = 8 * 1024;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Read stackhook's token, or its GitHub App's private key, from this file; `-` asks, or reads
    /// standard input [default: $STACKHOOK_FORGE_TOKEN, else the stored one, else `-`]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Store the forge's private certificate authority from this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Put the hook on the repository's organisation or group, for all of its repositories
    #[arg(long)]
    org: bool,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    block_on(async {
        let link = Link::find(dir, &options.choice).await?;
        link.installed.ensure_serves(&link.repo)?;
        let (settings, own) = store_credentials(&link, options).await?;
        match Webhook::of(&link.installed)? {
            Some(webhook) => {
                let secret = ensure_secret(&webhook).await?;
                // Until the function takes the secret, a hook that had it would lose its events.
                webhook.ping(&secret).await.context("the hook is left as it was")?;
                let wiring = Wiring { link: &link, url: &webhook.url, secret: &secret, own: &own };
                wiring.connect(&settings, options.org).await?;
            }
            None => say("The installation polls, so it needs no hook.")?,
        }
        probe::catch_up(&link.installed.platform()?, &link.repo).await?;
        say(&format!("{} is connected. {} checks the rest.", link.repo, link.command("doctor")))?;
        Ok(ExitCode::SUCCESS)
    })
}

fn say(line: &str) -> Result<()> {
    output::print(&(printable(line) + "\n"))
}

/// Stores nothing until the forge has taken the token.
async fn store_credentials(link: &Link, options: &Options) -> Result<(Settings, Setup)> {
    let authority = Secret::named_by(&link.installed, "ForgeCaParameter");
    let new_authority = options.ca_file.as_deref().map(|path| read_file(path, "--ca-file"));
    let new_authority = new_authority.transpose()?;
    let settings = link.settings(match (&authority, &new_authority) {
        (None, None) => None,
        (None, Some(_)) => bail!("--ca-file needs the installation's parameter ForgeCaParameter"),
        (Some(_), Some(new)) => Some(new.clone()),
        (Some(stored), None) => Some(stored.read().await?.with_context(|| {
            format!("{} is missing; give the forge's authority with --ca-file", stored.name)
        })?),
    })?;

    let place = Secret::required(&link.installed, "ForgeTokenParameter")?;
    let stored = place.read().await?;
    let token = match (&options.token_file, from_environment(FORGE_TOKEN), &stored) {
        (Some(path), ..) if path != Path::new("-") => read_file(path, "--token-file")?,
        (None, Some(token), _) => token.trim().to_owned(),
        (None, None, Some(stored)) => stored.clone(),
        _ => ask_for_token(link)?,
    };
    let is_new = stored.as_deref().map(str::trim) != Some(token.trim());
    let own = Setup::new(&settings, token.clone())?;
    let lacking = link.shortcomings(&own).await.with_context(|| match is_new {
        true => "nothing was stored".to_owned(),
        false => format!("the token in {} does not work; replace it with --token-file", place.name),
    })?;
    let lacking: Vec<_> = lacking.iter().map(describe).collect();
    ensure!(
        lacking.is_empty() || !is_new || stored.is_none(),
        "the stored token stays: {}",
        lacking.join(", and ")
    );

    if let Some((place, pem)) = authority.zip(new_authority) {
        place.replace(&pem).await?;
        say(&format!("Stored the certificate authority in {}.", place.name))?;
    }
    if is_new {
        place.replace(&token).await?;
        say(&format!("Stored the token in {}.", place.name))?;
    } else {
        say(&format!("Kept the token in {}; --token-file replaces it.", place.name))?;
    }
    lacking.iter().for_each(|line| output::note(line));
    Ok((settings, own))
}

fn ask_for_token(link: &Link) -> Result<String> {
    let token = if !stdin().is_terminal() {
        read_text(stdin()).context("cannot read the token from standard input")?
    } else if link.is_app() {
        bail!("give the App's private key with --token-file FILE");
    } else {
        ask(&format!("Token of stackhook's account on {}: ", link.installed.parameter("ForgeUrl")))?
    };
    ensure!(
        !token.is_empty(),
        "no token was given; use --token-file FILE, set {FORGE_TOKEN}, or pipe it in"
    );
    Ok(token)
}

fn ask(prompt: &str) -> Result<String> {
    Ok(rpassword::prompt_password(prompt).context("cannot ask for it")?.trim().to_owned())
}

/// The error does not quote the path, which may be a secret that was put in its place.
fn read_file(path: &Path, flag: &str) -> Result<String> {
    let text = std::fs::File::open(path).map_err(Into::into).and_then(read_text);
    text.with_context(|| format!("cannot read the file that {flag} names"))
}

fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(LARGEST_SECRET as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LARGEST_SECRET, "it is over the limit of 8 KB");
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8; save it as that")?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}

/// A secret that is stored stays, since other repositories' hooks sign with it.
async fn ensure_secret(webhook: &Webhook) -> Result<String> {
    let name = &webhook.secrets.name;
    if webhook.secrets.read().await?.is_none()
        && webhook.secrets.create(&new_webhook_secret()?).await?
    {
        say(&format!("Stored a new webhook secret in {name}."))?;
    }
    let secret = webhook.secret().await?;
    secret.with_context(|| format!("{name} is blank; delete it, and connect again"))
}

/// A hook that is to be.
struct Wiring<'a> {
    link: &'a Link,
    url: &'a str,
    secret: &'a str,
    own: &'a Setup,
}

impl Wiring<'_> {
    async fn connect(&self, settings: &Settings, on_org: bool) -> Result<()> {
        let given = from_environment(ADMIN_TOKEN).map(|token| as_person(settings, token));
        let given = given.transpose()?;
        let is_refusal =
            |error: &ForgeError| matches!(error, ForgeError::Refused(_) | ForgeError::NotFound(_));
        let done = match self.register(given.as_ref().unwrap_or(self.own), on_org).await {
            Err(error) if is_refusal(&error) && given.is_none() && stdin().is_terminal() => {
                output::note("stackhook's own token may not manage hooks, and need not");
                let token = ask("An administrator's token, which is not stored: ")?;
                self.register(&as_person(settings, token)?, on_org).await
            }
            other => other,
        };
        say(&done.map_err(|error| {
            let advice = match (is_refusal(&error), on_org) {
                (false, _) => "the secrets are stored, so run this again".to_owned(),
                (true, false) => {
                    format!("set {ADMIN_TOKEN} to a token of the repository's administrator")
                }
                (true, true) => format!(
                    "set {ADMIN_TOKEN} to a token of the organisation's owner, or leave out --org"
                ),
            };
            anyhow!(error).context(format!("cannot register the hook; {advice}"))
        })?)
    }

    /// Says what it did.
    async fn register(&self, keeper: &Setup, on_org: bool) -> Result<String, ForgeError> {
        let Survey { hooks, hidden } = self.link.survey(self.own, keeper, self.url).await;
        let repo = Owner::Repo(self.link.repo.clone());
        // A hook that covers the repository from above is mended, not doubled.
        let above = hooks.iter().map(|hook| hook.owner.clone()).find(|owner| match owner {
            Owner::Repo(_) => false,
            Owner::Organisation(_) => true,
            Owner::App => !on_org,
        });
        let wanted = Setup::owners(&self.link.repo).into_iter().nth(usize::from(on_org));
        let owner = above.or(wanted).unwrap_or(repo.clone());
        if let Some((_, error)) = hidden.into_iter().find(|(whose, _)| *whose == owner) {
            return Err(error);
        }
        let (existing, others): (Vec<Hook>, _) =
            hooks.into_iter().partition(|it| it.owner == owner);
        let client = if owner == Owner::App { self.own } else { keeper };
        client.register(&owner, &existing, self.url, self.secret).await?;
        // No call turns an App's hook on or gives it events, so it may not be enough by itself.
        for spare in others.iter().filter(|hook| hook.owner == repo && owner != Owner::App) {
            keeper.remove(spare).await?;
        }
        let verb = if existing.is_empty() { "Registered" } else { "Updated" };
        Ok(format!("{verb} the hook of {owner}."))
    }
}
