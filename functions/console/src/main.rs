//! Serves the console on a function URL.

use async_trait::async_trait;
use lambda_http::Error;
use stackhook_console::{Console, Settings};
use stackhook_domain::served::Served;
use stackhook_driver::ports::forge;
use stackhook_driver::ports::store::Lane;
use stackhook_forge::OAuth;
use stackhook_runtime::Parameter;
use stackhook_runtime::settings::{optional, or_default, required};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let aws = stackhook_runtime::start().await;
    let authority = match optional("STACKHOOK_FORGE_CA_PARAMETER") {
        Some(name) => Some(Parameter::new(&aws, name).read().await?),
        None => None,
    };
    let kind = required("STACKHOOK_FORGE")?;
    let forge = stackhook_forge::Settings {
        authority,
        proxy: optional("STACKHOOK_FORGE_PROXY"),
        ..stackhook_forge::Settings::new(kind, required::<String>("STACKHOOK_FORGE_URL")?)
    };
    let forge = OAuth::new(&forge, required("STACKHOOK_CONSOLE_CLIENT_ID")?)?;
    let settings = Settings {
        name: or_default("STACKHOOK_NAME")?,
        kind,
        forge_url: forge.web().to_owned(),
        served: Served::parse(&required::<String>("STACKHOOK_REPOSITORIES")?),
        address: optional("STACKHOOK_CONSOLE_ADDRESS"),
    };
    let secret =
        ClientSecret(Parameter::new(&aws, required("STACKHOOK_CONSOLE_SECRET_PARAMETER")?));
    let platform = stackhook_runtime::platform(&aws, &[Lane::Events])?;
    lambda_http::run(Console::new(platform, forge, secret, settings).router()).await
}

struct ClientSecret(Parameter);

#[async_trait]
impl stackhook_forge::Credentials for ClientSecret {
    async fn secret(&self) -> forge::Result<String> {
        self.0.read().await
    }
}
