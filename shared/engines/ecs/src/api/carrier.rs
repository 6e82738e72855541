//! Carries JSON documents through the SDK, which still signs, retries and reads errors.

use std::sync::{Arc, Mutex, PoisonError};

use aws_sdk_ecs::config::interceptors::{
    AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_ecs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_types::body::SdkBody;
use serde_json::Value;
use stackhook_aws::Fault;

/// Sends `input` as the SDK's `operation`, and gives the answer's document.
///
/// `once` is for a call without a token, which the SDK must not repeat after a lost answer.
macro_rules! call {
    (once $api:expr, $operation:ident, $name:literal, $input:expr) => {{
        let no_retry = aws_sdk_ecs::config::retry::RetryConfig::disabled();
        let config = aws_sdk_ecs::Config::builder().retry_config(no_retry);
        call!(@send $api.client.$operation().customize().config_override(config), $name, $input)
    }};
    (@send $request:expr, $name:literal, $input:expr) => {{
        let carrier = $crate::api::carrier::Carrier::new(&$input);
        let sent = Box::pin($request.interceptor(carrier.clone()).send()).await;
        stackhook_aws::Sorted::sorted(sent, $name).and_then(|_| carrier.answer())
    }};
    ($api:expr, $operation:ident, $name:literal, $input:expr) => {
        call!(@send $api.client.$operation().customize(), $name, $input)
    };
}
pub(super) use call;

#[derive(Clone, Debug)]
pub(super) struct Carrier {
    input: Arc<str>,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Carrier {
    pub(super) fn new(input: &Value) -> Self {
        Self { input: input.to_string().into(), output: Arc::default() }
    }

    pub(super) fn answer(&self) -> Result<Value, Fault> {
        match self.output.lock().unwrap_or_else(PoisonError::into_inner).as_slice() {
            [] => Ok(Value::Null),
            bytes => serde_json::from_slice(bytes).map_err(super::unreadable),
        }
    }
}

impl Intercept for Carrier {
    fn name(&self) -> &'static str {
        "Carrier"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        request.headers_mut().try_insert("content-length", self.input.len().to_string())?;
        *request.body_mut() = SdkBody::from(&*self.input);
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let bytes = context.response().body().bytes().unwrap_or_default();
        *self.output.lock().unwrap_or_else(PoisonError::into_inner) = bytes.to_vec();
        Ok(())
    }
}
