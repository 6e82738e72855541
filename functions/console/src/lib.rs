//! The web console: pages that are rendered here, for people who sign in through the forge.
//!
//! It reads the store and writes only commands, which dispatch judges. It calls the forge only as
//! the person who is signed in.

mod assets;
mod buttons;
mod failure;
mod frame;
mod guard;
mod pages;
mod parts;
mod seal;
mod session;
mod sign_in;
#[cfg(test)]
mod tests;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn;
use axum::routing::{get, post};
use stackhook_domain::name::Name;
use stackhook_domain::served::Served;
use stackhook_driver::Platform;
use stackhook_forge::{Credentials, Kind, SignIn};

use crate::failure::Failure;
use crate::seal::Secret;
use crate::visit::AccessCache;

/// The largest form has the marks of one page's lines.
const FORM_LIMIT: usize = 64 << 10;

/// The operator's choices for the console.
pub struct Settings {
    /// The installation's name in comments.
    pub name: Name,
    /// The kind of forge.
    pub kind: Kind,
    /// Its web root, with no slash at its end.
    pub forge_url: String,
    /// The repositories that stackhook serves.
    pub served: Served,
    /// Where people reach the console, if not at its function's own URL.
    pub address: Option<String>,
}

/// What outlives a request.
pub struct Console {
    platform: Platform,
    forge: Box<dyn SignIn>,
    secret: Secret,
    access: AccessCache,
    settings: Settings,
}

type Shared = Arc<Console>;

impl Console {
    /// A console for one OAuth application. Its client `secret` also seals the cookies.
    pub fn new(
        platform: Platform,
        forge: impl SignIn + 'static,
        secret: impl Credentials + 'static,
        settings: Settings,
    ) -> Self {
        let (forge, secret) = (Box::new(forge), Secret::new(Box::new(secret)));
        Self { platform, forge, secret, access: AccessCache::default(), settings }
    }

    /// All its routes. A repository's path comes last, since it can have any number of parts.
    pub fn router(self) -> Router {
        Router::new()
            .route("/", get(pages::repositories::show))
            .route("/stacks/{*repo}", get(pages::stacks::show))
            .route("/graph/{*repo}", get(pages::graph::show))
            .route("/runs/{*repo}", get(pages::runs::show))
            .route("/run/{*repo}", get(pages::run::show))
            .route("/instance/{*repo}", get(pages::instance::show))
            .route("/history/{*repo}", get(pages::history::show))
            .route("/operation/{*repo}", get(pages::operation::show))
            .route("/command/{*repo}", get(pages::command::show).post(buttons::press))
            .route("/sign-in", get(sign_in::start))
            .route(sign_in::CALLBACK, get(sign_in::finish))
            .route("/sign-out", post(sign_in::end))
            .route("/assets/{name}", get(assets::serve))
            .fallback(async || Failure::NotFound)
            .layer(DefaultBodyLimit::max(FORM_LIMIT))
            .layer(from_fn(guard::protect))
            .with_state(Arc::new(self))
    }
}
