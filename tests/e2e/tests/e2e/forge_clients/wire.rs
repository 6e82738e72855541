//! Answers that no well-behaved forge gives, from a scripted server.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::tree::blob_hash;
use stackhook_driver::ports::forge::{Forge, ForgeError};
use stackhook_forge::{Kind, Settings, connect};
use tokio::net::TcpListener;

const TOKEN: &str = "s3cr3t-token";

struct Script {
    url: String,
    /// Each call's target, and whether it had the token.
    heard: Arc<Mutex<Vec<(String, bool)>>>,
}

impl Script {
    async fn start(
        answer: impl Fn(&str) -> Response + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let heard = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&heard);
        let router = Router::new().fallback(move |request: Request| {
            let target = request.uri().to_string();
            let has_token =
                request.headers().values().any(|it| it.as_bytes().ends_with(TOKEN.as_bytes()));
            log.lock().unwrap().push((target.clone(), has_token));
            std::future::ready(answer(&target))
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, heard })
    }

    fn client(&self) -> Box<dyn Forge> {
        connect(&Settings::new(Kind::GitHub, &self.url), TOKEN.to_owned()).unwrap()
    }

    fn heard(&self) -> Vec<(String, bool)> {
        self.heard.lock().unwrap().clone()
    }
}

fn redirect(to: &str) -> Response {
    (StatusCode::FOUND, [("location", to)]).into_response()
}

fn repo() -> Repo {
    Repo::at("acme/shop")
}

async fn blob(forge: &dyn Forge, content: &[u8]) -> Result<Arc<[u8]>, ForgeError> {
    forge.blob(&repo(), &Sha::new("c"), "file", &blob_hash(content)).await
}

#[tokio::test]
async fn the_token_stays_on_the_forges_own_origin() -> Result<()> {
    let other = Script::start(|_| "content".into_response()).await?;
    let away = other.url.clone();
    let home = Script::start(move |target| match target {
        "/api/v3/user/repos?per_page=100" => {
            let link = format!(r#"<{away}/a?page=9>; rel="last", <{away}/a?page=2>; rel="next""#);
            ([("link", link)], "[]").into_response()
        }
        "/api/v3/user/repos?page=2" => redirect("/moved"),
        "/moved" => r#"[{"full_name": "Acme/Shop", "unknown": 1}]"#.into_response(),
        _ => redirect(&format!("{away}/file?key=download-key")),
    })
    .await?;
    let forge = home.client();

    assert_eq!(forge.repositories().await?, [repo()]);
    let refused = forge.request(&repo(), 1).await;
    let explains = |text: &str| text.contains(&other.url) && !text.contains("download-key");
    assert!(matches!(&refused, Err(ForgeError::Refused(text)) if explains(text)), "{refused:?}");
    assert_eq!(other.heard(), []);

    assert_eq!(*blob(&*forge, b"content").await?, *b"content");
    assert_eq!(other.heard(), [("/file?key=download-key".into(), false)]);
    assert!(home.heard().iter().all(|(_, has_token)| *has_token));
    Ok(())
}

#[tokio::test]
async fn no_error_repeats_the_token() -> Result<()> {
    for status in [200, 401, 403, 422, 429, 500] {
        let body = format!(r#"{{"message": "no such token: {TOKEN}", "number": "{TOKEN}"}}"#);
        let status = StatusCode::from_u16(status)?;
        let forge = Script::start(move |_| (status, body.clone()).into_response()).await?;
        let text = forge.client().request(&repo(), 1).await.unwrap_err().to_string();
        assert!(text.contains("GET /repos/acme/shop/pulls/1") && !text.contains(TOKEN), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn a_page_in_place_of_the_api_is_never_taken_for_an_answer() -> Result<()> {
    let script = Script::start(|_| "<html>Sign in</html>".into_response()).await?;
    let (forge, commit) = (script.client(), Sha::new("c"));
    for (result, cause) in [
        (forge.repositories().await.map(drop), "kind and URL"),
        (forge.tree(&repo(), &commit, None).await.map(drop), "kind and URL"),
        (blob(&*forge, b"content").await.map(drop), "other bytes"),
        (forge.archive(&repo(), &commit, &["file"]).await.map(drop), "damaged"),
    ] {
        let explains = |text: &str| text.contains(cause);
        assert!(
            matches!(&result, Err(ForgeError::Later { cause, .. }) if explains(cause)),
            "{result:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_gitlab_project_without_merge_requests_is_polled_without_alarm() -> Result<()> {
    for enabled in [false, true] {
        let script = Script::start(move |target| match target {
            _ if target.contains("/merge_requests") => StatusCode::FORBIDDEN.into_response(),
            _ if target.contains("/events") => "[]".into_response(),
            _ => {
                format!(r#"{{"path_with_namespace": "a/b", "merge_requests_enabled": {enabled}}}"#)
                    .into_response()
            }
        })
        .await?;
        let forge = connect(&Settings::new(Kind::GitLab, &script.url), TOKEN.to_owned())?;
        assert_eq!(forge.activity(&repo(), None).await.is_err(), enabled);
    }
    Ok(())
}

#[tokio::test]
async fn endless_answers_end() -> Result<()> {
    let script = Script::start(|target| match target {
        _ if target.contains("/pulls/") => redirect(target),
        _ if target.contains("/user/repos") => {
            ([("link", r#"<?page=2>; rel="next""#)], "[]").into_response()
        }
        _ => {
            let chunk = Ok::<_, std::convert::Infallible>(vec![b' '; 1 << 20]);
            axum::body::Body::from_stream(futures::stream::repeat(chunk)).into_response()
        }
    })
    .await?;
    let forge = script.client();
    for (result, cause) in [
        (forge.request(&repo(), 1).await.map(drop), "in circles"),
        (forge.repositories().await.map(drop), "more than 2000 pages"),
        (forge.default_branch(&repo()).await.map(drop), "limit of 64 MB"),
    ] {
        assert!(
            result.as_ref().is_err_and(|error| error.to_string().contains(cause)),
            "{result:?}"
        );
    }
    Ok(())
}
