//! Why there is no page, as a page.

use std::fmt::Display;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use stackhook_driver::console::escape;
use stackhook_driver::ports::forge::ForgeError;
use stackhook_forge::Kind;

use crate::frame::Frame;
use crate::parts::Link;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// `next` is the page that they asked for.
    SignedOut {
        forge: Kind,
        next: String,
    },
    NotSignedIn(String),
    /// The same for what does not exist and for what they may not see.
    NotFound,
    /// Something in a repository that they can read is not there.
    Gone(&'static str),
    Forbidden(String),
    Invalid(String),
    TooLarge,
    /// The cause is in the log only, since anyone may be asking.
    Unavailable(&'static str),
}

impl Failure {
    pub(crate) fn internal(cause: impl Display) -> Self {
        tracing::error!(error = %cause, "a page cannot be made");
        Self::Unavailable("Try again in a moment. The console's log has the cause.")
    }

    pub(crate) fn not_set_up(cause: impl Display) -> Self {
        tracing::error!(error = %cause, "the console has no client secret");
        Self::Unavailable(
            "The console cannot read its client secret. The operator stores it in the parameter \
             that ConsoleSecretParameter names; the console's log has the cause.",
        )
    }

    pub(crate) fn forge(cause: &ForgeError) -> Self {
        tracing::warn!(error = %cause, "the forge does not answer");
        Self::Unavailable(
            "The forge does not say what you may see, so nothing is shown. Try again in a moment.",
        )
    }
}

impl From<stackhook_driver::Error> for Failure {
    fn from(error: stackhook_driver::Error) -> Self {
        Self::internal(error)
    }
}

#[derive(Template)]
#[template(path = "message.html")]
struct Message<'a> {
    title: &'a str,
    text: &'a str,
    onward: Link,
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, title, text) = match &self {
            Self::SignedOut { .. } => (
                StatusCode::UNAUTHORIZED,
                "Sign in",
                "See what is deployed where, in the repositories that you can read.",
            ),
            Self::NotSignedIn(why) => (StatusCode::BAD_REQUEST, "You are not signed in", &**why),
            Self::NotFound => (
                StatusCode::NOT_FOUND,
                "Not found",
                "There is no such page, or it is about a repository that you cannot read.",
            ),
            Self::Gone(what) => (StatusCode::NOT_FOUND, "Not found", *what),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, "Not allowed", &**why),
            Self::Invalid(why) => (StatusCode::BAD_REQUEST, "Nothing was done", &**why),
            Self::TooLarge => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "Too much to show",
                "This page would be larger than Lambda can send. Narrow it, or use the command line.",
            ),
            Self::Unavailable(what) => (StatusCode::SERVICE_UNAVAILABLE, "Not available", *what),
        };
        let onward = match &self {
            Self::SignedOut { forge, next } => Link::new(
                &format!("Sign in with {forge}"),
                format!("/sign-in?next={}", escape(next)),
            ),
            Self::NotSignedIn(_) => Link::new("Try again", "/sign-in".to_owned()),
            _ => Link::new("Go to your repositories", "/".to_owned()),
        };
        match Frame::new(title).around(&Message { title, text, onward }) {
            Ok(page) => (status, page).into_response(),
            Err(_) => (status, text.to_owned()).into_response(),
        }
    }
}
