//! Fetches a template from a place that the operator allows.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, StatusCode, redirect};
use stackhook_aws::{Fault, Sorted, Target};
use url::Url;

use crate::decide::hosts::{Address, admit};
use crate::model::MAX_TEMPLATE_BYTES;

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_REDIRECTS: usize = 5;

pub(super) async fn fetch(
    target: &Arc<Target>,
    allowed: &[String],
    address: &str,
) -> Result<Vec<u8>, Fault> {
    let fetched = match admit(address, allowed).map_err(Fault::permanent)? {
        Address::S3 { bucket, key } => from_s3(target, bucket, key).await,
        Address::Https(url) => from_web(Client::builder(), url, allowed).await,
    };
    let explain = |text: &str| format!("The template {address} could not be fetched. {text}");
    fetched.map_err(|fault| fault.reworded(explain))
}

async fn from_s3(target: &Arc<Target>, bucket: &str, key: &str) -> Result<Vec<u8>, Fault> {
    let get = async |region: &str| {
        target.in_region(region).s3().get_object().bucket(bucket).key(key).send().await
    };
    let mut answer = get(target.region()).await;
    let refusal = answer.as_ref().err().and_then(|error| error.raw_response());
    let elsewhere = refusal.and_then(|refusal| refusal.headers().get("x-amz-bucket-region"));
    if let Some(region) = elsewhere.filter(|&r| r != target.region()).map(str::to_owned) {
        answer = get(&region).await;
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;
    use tokio_rustls::rustls::ServerConfig;
    use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
    use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

    use super::*;

    fn answer(path: &str, port: u16) -> String {
        let (status, location, body) = match path {
            "/template" => ("200 OK", String::new(), "Resources: {}".to_owned()),
            "/huge" => ("200 OK", String::new(), "#".repeat(MAX_TEMPLATE_BYTES + 1)),
            "/moved" => ("302 Found", "/template".to_owned(), String::new()),
            "/circle" => ("302 Found", "/circle".to_owned(), String::new()),
            "/away" => ("302 Found", format!("https://localhost:{port}/template"), String::new()),
            "/plain" => ("302 Found", format!("http://127.0.0.1:{port}/template"), String::new()),
            "/busy" => ("503 Service Unavailable", String::new(), String::new()),
            _ => ("404 Not Found", String::new(), String::new()),
        };
        let length = body.len();
        format!(
            "HTTP/1.1 {status}\r\nlocation: {location}\r\ncontent-length: {length}\r\n\
             connection: close\r\n\r\n{body}"
        )
    }

    /// Fetches `path` from a server of its own, which is the only one allowed.
    async fn fetched(path: &str) -> Result<Vec<u8>, Fault> {
        let names = ["127.0.0.1".to_owned(), "localhost".to_owned()];
        let own = rcgen::generate_simple_self_signed(names).unwrap();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            let acceptor = TlsAcceptor::from(Arc::new(config));
            while let Ok((stream, _)) = listener.accept().await {
                let mut stream = BufReader::new(acceptor.accept(stream).await.unwrap());
                let mut request = String::new();
                while stream.read_line(&mut request).await.unwrap() > "\r\n".len() {}
                let answer = answer(request.split(' ').nth(1).unwrap(), port);
                // The client hangs up on an answer that is too large.
                _ = stream.write_all(answer.as_bytes()).await;
                _ = stream.shutdown().await;
            }
        });
        let trusted = reqwest::Certificate::from_der(own.cert.der()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([trusted]);
        let host = format!("127.0.0.1:{port}");
        from_web(client, format!("https://{host}{path}").parse().unwrap(), &[host]).await
    }

    #[tokio::test]
    async fn redirects_are_followed_only_on_allowed_hosts() {
        assert_eq!(fetched("/moved").await.unwrap(), b"Resources: {}");
        for (path, cause) in [
            ("/away", "may not come from localhost"),
            ("/plain", "neither https://"),
            ("/circle", "more than 5 times"),
        ] {
            assert!(fetched(path).await.unwrap_err().says(cause), "{path}");
        }
    }

    #[tokio::test]
    async fn only_a_servers_trouble_is_tried_again() {
        assert!(matches!(fetched("/busy").await, Err(Fault::Passing(_))));
        assert!(fetched("/missing").await.unwrap_err().says("404"));
        assert!(fetched("/huge").await.unwrap_err().says("larger than 1 MB"));
    }
}
