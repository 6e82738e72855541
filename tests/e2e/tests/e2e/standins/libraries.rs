//! The real PyGithub and python-gitlab play the users, over TLS and under a base path.

use anyhow::Result;
use serde_json::json;
use stackhook_world::standin::{Kind, Options, StandIn};
use stackhook_world::tools::{Tool, checkout};
use tempfile::TempDir;

use super::{check_openapi, isolated, legacy, output_of};

async fn play(script: &str, options: Options) -> Result<StandIn> {
    let forge =
        StandIn::start(Options { tls: true, base_path: "/git".into(), record: true, ..options })
            .await?;
    let home = TempDir::new()?;
    std::fs::write(home.path().join("access.json"), json!(forge.access()).to_string())?;
    std::fs::write(home.path().join("authority.pem"), forge.access().ca_pem.as_deref().unwrap())?;
    let script = checkout().join("tests/e2e/tests/e2e/standins").join(script);
    output_of(isolated(Tool::Clients.program("python")?, home.path()).arg(script))?;
    Ok(forge)
}

#[tokio::test]
async fn pygithub_works_and_its_traffic_fits_the_openapi_description() -> Result<()> {
    check_openapi(
        &play("use_pygithub.py", Options { app: true, ..Options::new(Kind::GitHub) }).await?,
    )
}

#[tokio::test]
async fn python_gitlab_works() -> Result<()> {
    play("use_python_gitlab.py", Options { paid: true, ..Options::new(Kind::GitLab) })
        .await
        .map(drop)
}

#[tokio::test]
async fn python_gitlab_works_on_13_12() -> Result<()> {
    play("use_python_gitlab.py", legacy()).await.map(drop)
}
