//! Reads the forge, starts operations and reports.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use lambda_runtime::Error;
use stackhook_domain::served::Served;
use stackhook_domain::workspace::Home;
use stackhook_driver::console::Site;
use stackhook_driver::ports::forge::{self, Forge};
use stackhook_driver::ports::store::Lane;
use stackhook_driver::{DispatchSettings, Dispatcher};
use stackhook_runtime::settings::{optional, or_default, required};
use stackhook_runtime::{Parameter, SdkConfig};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let aws = stackhook_runtime::start().await;
    let settings = DispatchSettings {
        name: or_default("STACKHOOK_NAME")?,
        home: Home { account: required("STACKHOOK_ACCOUNT")?, region: required("AWS_REGION")? },
        served: Served::parse(&required::<String>("STACKHOOK_REPOSITORIES")?)
            .granting(or_default("STACKHOOK_TARGET_ACCOUNTS")?),
        own_stack: required("STACKHOOK_STACK")?,
        max_applies: required::<NonZeroUsize>("STACKHOOK_MAX_APPLIES")?.get(),
        max_plans: required::<NonZeroUsize>("STACKHOOK_MAX_PLANS")?.get(),
    };
    let forge = connect(&aws).await.inspect_err(|error| {
        tracing::error!(metric = "ForgeRefused", "the forge cannot be reached: {error}");
    })?;
    let platform = stackhook_runtime::platform(&aws, &[Lane::Events, Lane::Plans, Lane::Applies])?;
    let dispatch = Dispatcher::new(platform, forge.into(), stackhook_engines::models(), settings)
        .compiling(|modules| stackhook_policy::Rego::default().check(modules))
        .telling(stackhook_runtime::channels(&aws)?)
        .linking(optional("STACKHOOK_CONSOLE_ADDRESS").as_deref().map(Site::new));
    stackhook_runtime::serve(async |message, deadline| dispatch.handle(message, deadline).await)
        .await
}

async fn connect(aws: &SdkConfig) -> Result<Box<dyn Forge>, Error> {
    let authority = match optional("STACKHOOK_FORGE_CA_PARAMETER") {
        Some(name) => Some(Parameter::new(aws, name).read().await?),
        None => None,
    };
    let settings = stackhook_forge::Settings {
        kind: required("STACKHOOK_FORGE")?,
        url: required("STACKHOOK_FORGE_URL")?,
        app_id: optional("STACKHOOK_GITHUB_APP_ID"),
        authority,
        installation: or_default("STACKHOOK_NAME")?,
        proxy: optional("STACKHOOK_FORGE_PROXY"),
    };
    let token = Token(Parameter::new(aws, required("STACKHOOK_FORGE_TOKEN_PARAMETER")?));
    Ok(stackhook_forge::connect(&settings, token)?)
}

struct Token(Parameter);

#[async_trait]
impl stackhook_forge::Credentials for Token {
    async fn secret(&self) -> forge::Result<String> {
        self.0.read().await
    }
}
