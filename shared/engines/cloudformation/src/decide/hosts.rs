//! Where remote templates may come from.

use url::Url;

/// A remote template's place, once the operator's list has allowed it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Address<'a> {
    S3 { bucket: &'a str, key: &'a str },
    Https(Url),
}

/// Checks `address` against `allowed`, whose entries are `host`, `host:port` or `s3://bucket`.
pub(crate) fn admit<'a>(address: &'a str, allowed: &[String]) -> Result<Address<'a>, String> {
    let (place, admitted) = if let Some(rest) = address.strip_prefix("s3://") {
        let (bucket, key) = (rest.split_once('/').filter(|(_, key)| !key.is_empty()))
            .ok_or_else(|| format!("`{address}` names no object. Write s3://BUCKET/KEY."))?;
        (format!("s3://{bucket}"), Address::S3 { bucket, key })
    } else {
        let url =
            Url::parse(address).map_err(|why| format!("`{address}` is no address: {why}."))?;
        let host = (url.host_str().filter(|_| url.scheme() == "https"))
            .ok_or_else(|| format!("`{address}` starts with neither https:// nor s3://."))?;
        let place = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        (place, Address::Https(url))
    };
    let is_it = |entry: &String| {
        let entry = entry.trim().trim_start_matches("https://").trim_end_matches('/');
        entry.trim_end_matches(":443").eq_ignore_ascii_case(&place)
    };
    if allowed.iter().any(is_it) {
        return Ok(admitted);
    }
    Err(format!(
        "Templates may not come from {place}. Keep the template in the repository, or ask \
         stackhook's operator to add {place} to the installation's template hosts. With no \
         installation, pass --template-host."
    ))
}
