//! Fetches a template from a place that the operator allows.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, StatusCode, redirect};
use stackhook_aws::{Access, Fault, Sorted};
use url::Url;

use crate::decide::hosts::{Address, admit};
use crate::model::MAX_TEMPLATE_BYTES;

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_REDIRECTS: usize = 5;

pub(super) async fn fetch(access: &Access, address: &str) -> Result<Vec<u8>, Fault> {
    let allowed = &access.settings().template_hosts;
    let fetched = match admit(address, allowed).map_err(Fault::permanent)? {
        Address::S3 { bucket, key } => from_s3(access, bucket, key).await,
        Address::Https(url) => from_web(Client::builder(), url, allowed).await,
    };
    let explain = |text: &str| format!("The template {address} could not be fetched. {text}");
    fetched.map_err(|fault| fault.reworded(explain))
}

async fn from_s3(access: &Access, bucket: &str, key: &str) -> Result<Vec<u8>, Fault> {
    let get = async |region: &str| {
        let target = access.region(region).await?;
        Ok::<_, Fault>(target.s3().get_object().bucket(bucket).key(key).send().await)
    };
    let mut answer = get(access.home_region()).await?;
    let refusal = answer.as_ref().err().and_then(|error| error.raw_response());
    let elsewhere = refusal.and_then(|refusal| refusal.headers().get("x-amz-bucket-region"));
    if let Some(region) = elsewhere.filter(|&r| r != access.home_region()).map(str::to_owned) {
        answer = get(&region).await?;
    }
    let (mut body, mut content) = (answer.sorted("GetObject")?.body, Vec::new());
    while let Some(chunk) = body.try_next().await.map_err(|why| Fault::Passing(why.to_string()))? {
        append(&mut content, &chunk)?;
    }
    Ok(content)
}

/// Follows redirects itself, so that each place is checked before it is contacted.
async fn from_web(
    client: ClientBuilder,
    mut url: Url,
    allowed: &[String],
) -> Result<Vec<u8>, Fault> {
    let client = client.redirect(redirect::Policy::none()).timeout(TIMEOUT).user_agent("stackhook");
    let client = client.build().map_err(|why| Fault::permanent(why.to_string()))?;
    for _ in 0..=MOST_REDIRECTS {
        let mut response = client.get(url.clone()).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            let mut content = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
                append(&mut content, &chunk)?;
            }
            return Ok(content);
        }
        let answered = format!("The server answered {status}.");
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Fault::Passing(answered));
        }
        let next = redirection(&response).ok_or(Fault::permanent(answered))?;
        url = match admit(next.as_str(), allowed) {
            Ok(Address::Https(next)) => next,
            Ok(Address::S3 { .. }) => {
                return Err(Fault::permanent("It redirects away from https."));
            }
            Err(why) => return Err(Fault::permanent(format!("It redirects elsewhere. {why}"))),
        };
    }
    Err(Fault::permanent(format!("It redirects more than {MOST_REDIRECTS} times.")))
}

fn redirection(response: &Response) -> Option<Url> {
    let location =
        response.headers().get("location").filter(|_| response.status().is_redirection());
    response.url().join(location?.to_str().ok()?).ok()
}

fn append(content: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Fault> {
    if content.len() + chunk.len() > MAX_TEMPLATE_BYTES {
        return Err(Fault::permanent("It is larger than 1 MB, the limit for a template."));
    }
    content.extend_from_slice(chunk);
    Ok(())
}

fn unreachable(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let chain = std::iter::successors(Some(first), |error| error.source());
    let text = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if text.contains("certificate") { Fault::permanent(text) } else { Fault::Passing(text) }
}
