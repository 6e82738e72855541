//! Git's smart HTTP protocol, with a token as the password.

use std::io::Read;

use anyhow::Context;
use flate2::read::GzDecoder;

use super::core::{ANONYMOUS, Forge, Level};
use super::http::{Call, Outcome, Reply};

/// Answers a fetch or a push. Gives nothing if the path is not Git's.
pub(super) fn serve(forge: &mut Forge, call: &Call) -> Option<Reply> {
    let (path, service) = match call.path.strip_suffix("/info/refs") {
        Some(path) => (path, call.text("service")?),
        None => call.path.rsplit_once('/')?,
    };
    let service = service.strip_prefix("git-")?;
    if !matches!(service, "upload-pack" | "receive-pack") {
        return None;
    }
    let path = path.trim_start_matches('/');
    let outcome = exchange(forge, call, path.strip_suffix(".git").unwrap_or(path), service);
    Some(outcome.unwrap_or_else(|refusal| refusal))
}

fn exchange(forge: &mut Forge, call: &Call, path: &str, service: &str) -> Outcome {
    let pushing = service == "receive-pack";
    let challenge = || {
        Reply::bytes(401, "text/plain", "Invalid username or token.")
            .with("www-authenticate", "Basic realm=\"Git\"")
    };
    let user = match call.credential() {
        Some(token) => forge.user_of(&token).ok_or_else(challenge)?,
        None => ANONYMOUS,
    };
    let repo = match forge.find_repo(path).filter(|&repo| forge.can_see(user, repo)) {
        Some(repo) if !pushing || forge.level(user, repo) >= Level::Write => repo,
        _ if user == ANONYMOUS => return Err(challenge()),
        Some(_) => return Err(Reply::bytes(403, "text/plain", "You may not push here.")),
        None => return Err(Reply::bytes(404, "text/plain", "Repository not found.")),
    };

    let git = &forge.repos[&repo].git;
    let mut command = git.command();
    let protected = forge.repos[&repo].protected.keys();
    for branch in protected.filter(|branch| !forge.may_push(user, repo, branch)) {
        command.args(["-c", &format!("receive.hideRefs=refs/heads/{branch}")]);
    }
    let protocol = call.header("git-protocol").filter(|_| !pushing).unwrap_or_default();
    command.env("GIT_PROTOCOL", protocol).args([service, "--stateless-rpc", "."]);

    if !call.is_write() {
        let mut body = Vec::new();
        if !protocol.contains("version=2") {
            let line = format!("# service=git-{service}\n");
            body.extend(format!("{:04x}{line}0000", line.len() + 4).bytes());
        }
        body.extend(super::git::run(command.arg("--advertise-refs"), &[])?);
        return Ok(Reply::bytes(200, &format!("application/x-git-{service}-advertisement"), body));
    }
    let mut unpacked = Vec::new();
    let input: &[u8] = if call.header("content-encoding") == Some("gzip") {
        GzDecoder::new(&*call.body).read_to_end(&mut unpacked).context("unpacking the body")?;
        &unpacked
    } else {
        &call.body
    };
    let output = super::git::run(&mut command, input)?;
    if pushing {
        forge.notice_push(repo, user)?;
    }
    Ok(Reply::bytes(200, &format!("application/x-git-{service}-result"), output))
}
