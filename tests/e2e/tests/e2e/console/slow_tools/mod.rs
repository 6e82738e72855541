mod access;
mod people;
mod tour;

use anyhow::Result;
use stackhook_world::browser::{Browser, Screen};
use stackhook_world::gitea::PASSWORD;
use stackhook_world::harness::{Repo, World};
use tokio::sync::{Mutex, MutexGuard};

/// A browser beside a world keeps two cores busy, so these tests take turns.
async fn world() -> Result<(World, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    Ok((World::with_console().await?, turn))
}

/// The address of one of a repository's pages.
fn page(repo: &Repo, name: &str, query: &str) -> Result<String> {
    repo.world().console(&format!("/{name}/{}{query}", repo.path()))
}

/// A new browser, in which `login` follows a link to `url` and signs in through Gitea.
async fn signed_in(login: &str, url: &str) -> Result<Browser> {
    let browser = Browser::start().await?;
    browser.visit(url).await?;
    browser.press("Sign in with Gitea").await?;
    browser.fill("user_name", login).await?;
    browser.fill("password", &format!("{PASSWORD}\n")).await?;
    // Gitea asks for a person's consent only once. After that, this finds the console's heading.
    browser.click("#authorize-app, main h1").await?;
    browser.arrives_at(url).await?;
    // Those so far are Gitea's, and the 401 of the first page.
    browser.errors().await?;
    Ok(browser)
}

/// Checks that the page fits each screen. With `STACKHOOK_SCREENSHOTS`, keeps pictures there.
async fn look_at(browser: &Browser, name: &str) -> Result<()> {
    let folder = std::env::var_os("STACKHOOK_SCREENSHOTS").map(std::path::PathBuf::from);
    for (kind, screen) in
        [("phone", Screen::PHONE), ("dark", Screen::DARK), ("desktop", Screen::DESKTOP)]
    {
        browser.show_on(screen).await?;
        if let Some(folder) = &folder {
            std::fs::create_dir_all(folder)?;
            std::fs::write(folder.join(format!("{name}-{kind}.png")), browser.screenshot().await?)?;
        }
        let width = browser.evaluate("document.documentElement.scrollWidth").await?;
        assert_eq!(width, screen.width, "{name} is wider than the {kind} screen");
    }
    Ok(())
}

/// No script has failed, no request, and nothing went against the content policy.
async fn assert_no_errors(browser: &Browser) -> Result<()> {
    assert_eq!(browser.errors().await?, [""; 0]);
    Ok(())
}
