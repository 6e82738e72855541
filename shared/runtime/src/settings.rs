//! Settings, from the environment that the template gives each function.

use std::fmt::{self, Display};
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

/// A setting is missing, or makes no sense.
#[derive(PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(String);

/// `main` prints its error in this form.
impl fmt::Debug for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The setting `name`, unless it is missing or empty.
pub fn optional(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The setting `name`, which the function cannot do without.
pub fn required<T: FromStr<Err: Display>>(name: &str) -> Result<T, SettingError> {
    parse(name, optional(name))
}

/// The setting `name`, or its default if it is missing or empty.
pub fn or_default<T: FromStr<Err: Display> + Default>(name: &str) -> Result<T, SettingError> {
    optional(name).map_or_else(|| Ok(T::default()), |value| parse(name, Some(value)))
}

/// A setting that is a number of minutes, one or more.
pub fn minutes(name: &str) -> Result<Duration, SettingError> {
    Ok(Duration::from_secs(60) * required::<NonZeroU32>(name)?.get())
}

/// The members of a setting with commas between them.
pub fn list(name: &str) -> Vec<String> {
    let value = optional(name).unwrap_or_default();
    value.split(',').map(str::trim).filter(|member| !member.is_empty()).map(Into::into).collect()
}

fn parse<T: FromStr<Err: Display>>(name: &str, value: Option<String>) -> Result<T, SettingError> {
    let Some(value) = value else {
        let advice = "deploy this function from infra/template.yaml";
        return Err(SettingError(format!("{name} is not set: {advice}")));
    };
    value.parse().map_err(|why| {
        SettingError(format!("{name} is `{value}` ({why}): correct the installation's parameter"))
    })
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::*;

    #[test]
    fn an_error_names_the_setting_and_what_to_do() {
        let read = |value: Option<&str>| {
            parse::<NonZeroUsize>("MAX", value.map(Into::into)).map_err(|error| error.to_string())
        };
        assert_eq!(read(Some("8")).map(NonZeroUsize::get), Ok(8));
        assert!(read(None).unwrap_err().starts_with("MAX is not set: deploy"));
        for wrong in ["0", "-1", "many"] {
            assert!(read(Some(wrong)).unwrap_err().starts_with(&format!("MAX is `{wrong}` (")));
        }
    }
}
