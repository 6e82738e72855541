//! Where the forge is, and how to reach it.

use std::fmt;
use std::str::FromStr;

use reqwest::{Certificate, Proxy};
use stackhook_domain::name::Name;
use url::Url;

/// Which API a forge speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Gitea.
    Gitea,
    /// github.com, Enterprise Cloud or Enterprise Server.
    GitHub,
    /// gitlab.com, or self-managed from 13.12 on.
    GitLab,
}

impl FromStr for Kind {
    type Err = SettingsError;

    fn from_str(name: &str) -> Result<Self, SettingsError> {
        match name.trim().to_ascii_lowercase().as_str() {
            "gitea" => Ok(Self::Gitea),
            "github" => Ok(Self::GitHub),
            "gitlab" => Ok(Self::GitLab),
            _ => Err(SettingsError::Kind(name.to_owned())),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gitea => "Gitea",
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
        })
    }
}

/// What the operator said about the forge. An empty text counts as none.
// Not `Debug`: the proxy's address may hold a password.
#[derive(Clone)]
pub struct Settings {
    /// Its API.
    pub kind: Kind,
    /// The address of its web pages, which may have a path.
    pub url: String,
    /// The id of the GitHub App whose key the credentials are.
    pub app_id: Option<String>,
    /// Certificate authorities to trust besides the system's, as PEM.
    pub authority: Option<String>,
    /// The HTTP proxy that every call goes through.
    pub proxy: Option<String>,
    /// Whose commands a poll looks for.
    pub installation: Name,
}

/// A setting that cannot work. No message repeats an address, since one may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    /// The forge's kind is unknown.
    #[error("`{0}` is not a kind of forge; use gitea, github or gitlab")]
    Kind(String),
    /// The forge's address is unusable.
    #[error(
        "the forge's URL must be the address of its web pages, such as \
         https://git.example.com/gitlab, with no user name, password or query"
    )]
    Url,
    /// The App's id is unusable.
    #[error("a GitHub App's id has only letters, digits and dots, and needs the forge github")]
    App,
    /// The authority is unusable.
    #[error("the forge's certificate authority must be PEM, from -----BEGIN CERTIFICATE-----")]
    Authority,
    /// The proxy's address is unusable.
    #[error("the forge's proxy must be a URL such as http://proxy.example.com:3128")]
    Proxy,
    /// TLS could not be set up.
    #[error("TLS could not be set up ({0}); check the forge's certificate authority")]
    Tls(String),
}

impl Settings {
    /// A forge that is reached directly, with a token.
    pub fn new(kind: Kind, url: impl Into<String>) -> Self {
        Self {
            kind,
            url: url.into(),
            app_id: None,
            authority: None,
            proxy: None,
            installation: Name::default(),
        }
    }

    /// The root of the API, with no slash at its end.
    pub(crate) fn api(&self) -> Result<String, SettingsError> {
        let url = web_url(&self.url).ok_or(SettingsError::Url)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(SettingsError::Url);
        }
        let host = url.host_str().unwrap_or_default();
        let site = host.trim_start_matches("www.").trim_start_matches("api.");
        let suffix = match self.kind {
            Kind::GitHub if site == "github.com" || site.ends_with(".ghe.com") => {
                return Ok(format!("https://api.{site}"));
            }
            Kind::Gitea => "/api/v1",
            Kind::GitHub => "/api/v3",
            Kind::GitLab => "/api/v4",
        };
        let path = url.path().trim_end_matches('/').trim_end_matches(suffix);
        Ok(format!("{}{path}{suffix}", url.origin().ascii_serialization()))
    }

    /// The root of the web pages, with no slash at its end.
    pub(crate) fn web(&self) -> Result<String, SettingsError> {
        let api = self.api()?;
        Ok(match api.rsplit_once("/api/v") {
            Some((web, _)) => web.to_owned(),
            None => api.replacen("://api.", "://", 1),
        })
    }

    pub(crate) fn app(&self) -> Result<Option<String>, SettingsError> {
        let Some(id) = given(&self.app_id) else { return Ok(None) };
        let plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        if plain && self.kind == Kind::GitHub {
            Ok(Some(id.to_owned()))
        } else {
            Err(SettingsError::App)
        }
    }

    pub(crate) fn authorities(&self) -> Result<Vec<Certificate>, SettingsError> {
        let Some(pem) = given(&self.authority) else { return Ok(Vec::new()) };
        let lines: Vec<_> = pem.lines().map(str::trim).collect();
        let bundle = Certificate::from_pem_bundle(lines.join("\n").as_bytes());
        bundle.ok().filter(|bundle| !bundle.is_empty()).ok_or(SettingsError::Authority)
    }

    pub(crate) fn proxy(&self) -> Result<Option<Proxy>, SettingsError> {
        let proxy = |url| web_url(url).and_then(|url| Proxy::all(url).ok());
        given(&self.proxy).map(|url| proxy(url).ok_or(SettingsError::Proxy)).transpose()
    }
}

fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(crate::text::trimmed).filter(|text| !text.is_empty())
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_api_from_what_people_paste() {
        for (kind, url, api) in [
            (Kind::GitHub, "https://github.com/", "https://api.github.com"),
            (Kind::GitHub, "https://api.github.com", "https://api.github.com"),
            (Kind::GitHub, "https://acme.ghe.com", "https://api.acme.ghe.com"),
            (Kind::GitHub, "https://notgithub.com", "https://notgithub.com/api/v3"),
            (Kind::GitLab, " https://Git.test:8443/lab/\n", "https://git.test:8443/lab/api/v4"),
            (Kind::GitLab, "https://git.test/api/v4/", "https://git.test/api/v4"),
            (Kind::Gitea, "http://git.test", "http://git.test/api/v1"),
        ] {
            assert_eq!(Settings::new(kind, url).api().as_deref(), Ok(api));
        }
    }

    #[test]
    fn refuses_settings_that_cannot_work() {
        let good = || Settings::new(Kind::GitLab, "https://git.test");
        let url = |url| Settings::new(Kind::GitLab, url);
        for (settings, error) in [
            (url("git.test"), SettingsError::Url),
            (url("ssh://git.test"), SettingsError::Url),
            (url("https://me:secret@git.test"), SettingsError::Url),
            (Settings { app_id: Some("12".into()), ..good() }, SettingsError::App),
            (
                Settings { authority: Some("/etc/ca.pem".into()), ..good() },
                SettingsError::Authority,
            ),
            (Settings { proxy: Some("proxy:3128".into()), ..good() }, SettingsError::Proxy),
        ] {
            assert_eq!(crate::connect(&settings, String::new()).err(), Some(error));
        }
    }
}
