//! The engine's table of fields against AWS's API model, and its calls against its roles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::read_to_string;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use serde_json::Value;
use stackhook_world::aws::installed_api_models;
use stackhook_world::tools::checkout;

const ENGINE: &str = "shared/engines/ecs/src";

/// The type of the shape `name` as the table writes it. Adds the structures that it reaches.
fn describe(shapes: &Value, name: &Value, table: &mut BTreeMap<String, Vec<String>>) -> String {
    let name = name.as_str().unwrap();
    let shape = &shapes[name];
    match (shape["type"].as_str().unwrap(), shape["enum"].as_array()) {
        _ if shape["document"] == true => "json".to_owned(),
        ("structure", _) => {
            let fields = shape["members"].as_object().unwrap().iter().map(|(field, member)| {
                let required = shape["required"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it == field));
                format!(
                    "{field}{}:{}",
                    if required { "!" } else { "" },
                    describe(shapes, &member["shape"], table)
                )
            });
            let fields = fields.collect();
            table.insert(format!("{name}:"), fields);
            name.to_owned()
        }
        ("list", _) => format!("[{}]", describe(shapes, &shape["member"]["shape"], table)),
        ("map", _) => format!("{{{}}}", describe(shapes, &shape["value"]["shape"], table)),
        (_, Some(words)) => {
            format!("({})", words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|"))
        }
        ("string", _) => "text".to_owned(),
        ("integer", _) => "int".to_owned(),
        ("boolean", _) => "bool".to_owned(),
        ("double", _) => "number".to_owned(),
        (other, _) => panic!("the engine has no type for {other}"),
    }
}

#[test]
fn the_table_of_fields_is_the_api_model() -> Result<()> {
    let file = File::open(installed_api_models()?.join("ecs/2014-11-13/service-2.json.gz"))?;
    let model: Value = serde_json::from_str(&read_to_string(GzDecoder::new(file))?)?;
    let mut expected = BTreeMap::new();
    for request in ["RegisterTaskDefinitionRequest", "CreateServiceRequest"] {
        describe(&model["shapes"], &request.into(), &mut expected);
    }

    let table =
        fs::read_to_string(checkout().join(ENGINE).join("model/shapes.txt"))?.replace("\n ", "");
    let mut lines = table.lines();
    for (name, fields) in expected {
        assert_eq!(lines.next(), Some(&*format!("{name} {}", fields.join(" "))));
    }
    assert_eq!(lines.next(), None);
    Ok(())
}

/// The world's apply role is an administrator, so no other test would miss a right.
#[test]
fn the_apply_role_may_make_each_call_that_changes_something_and_no_other() -> Result<()> {
    let mut called = BTreeSet::new();
    for file in ["api/services.rs", "api/tasks.rs"] {
        let source = fs::read_to_string(checkout().join(ENGINE).join(file))?;
        let names = source.split("call!(").skip(1).filter_map(|call| call.split('"').nth(1));
        let changes =
            names.filter(|name| !name.starts_with("Describe") && !name.starts_with("List"));
        called.extend(changes.map(str::to_owned));
    }
    let template = fs::read_to_string(checkout().join("infra/target.yaml"))?;
    let (_, role) = template.split_once("\n  ApplyRole:").context("no apply role")?;
    let allowed = role.lines().filter_map(|line| line.trim().strip_prefix("- ecs:"));

    assert!(called.contains("UpdateService"));
    assert_eq!(allowed.map(str::to_owned).collect::<BTreeSet<_>>(), called);
    Ok(())
}
