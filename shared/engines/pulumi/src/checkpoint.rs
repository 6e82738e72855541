//! Between the file of Pulumi's local backend, and what `pulumi stack export` prints.

use serde_json::{Map, Value, json};

/// The backend's folder must have this at `.pulumi/meta.yaml`, or it is read in an older layout.
pub const META: &str = "version: 1\n";

/// The local backend's file for a stack with the state `export`, or with none yet.
pub fn from_export(project: &str, stack: &str, export: Option<&[u8]>) -> Result<Vec<u8>, String> {
    let mut file: Map<String, Value> = match export {
        Some(export) => serde_json::from_slice(export).map_err(|error| error.to_string())?,
        None => Map::new(),
    };
    let latest = file.remove("deployment");
    let stack = format!("organization/{project}/{stack}");
    file.insert("checkpoint".to_owned(), json!({"stack": stack, "latest": latest}));
    file.entry("version").or_insert(3.into());
    Ok(Value::Object(file).to_string().into_bytes())
}

/// The state in the local backend's file. `None` if it has none, or is being written.
pub fn to_export(checkpoint: &[u8]) -> Option<Vec<u8>> {
    let mut file: Map<String, Value> = serde_json::from_slice(checkpoint).ok()?;
    let latest = file.remove("checkpoint")?.get_mut("latest")?.take();
    file.insert("deployment".to_owned(), Some(latest).filter(Value::is_object)?);
    serde_json::to_vec_pretty(&file).ok()
}
