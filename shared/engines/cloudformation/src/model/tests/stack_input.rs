use serde_json::{Value, json};

use super::{Repo, declaring};
use crate::model::TemplateSource;

fn repo(mut input: Value, keys: &str) -> Repo {
    input["StackName"] = json!("from-file");
    input["Parameters"] = json!([{ "ParameterKey": "Size", "ParameterValue": "1" }]);
    Repo::entry(&format!("template: aws/create.json\n{keys}"))
        .with("aws/create.json", format!("{input:#}"))
        .with("aws/app.yaml", declaring("Size: {Type: String}"))
}

#[test]
fn the_input_of_create_stack_can_stand_for_a_template() {
    let template = declaring("Size: {Type: String}");
    for body in [&template, "file://app.yaml"] {
        let tags = json!([{ "Key": "team", "Value": "web" }]);
        let input =
            json!({ "TemplateBody": body, "Tags": tags, "TimeoutInMinutes": 5, "RoleARN": "" });
        let repo = repo(input, "");
        assert_eq!(repo.instance().identity.name(), "from-file");
        assert_eq!((repo.parameters(), repo.package().body), ("Size=1".into(), template.clone()));
        assert_eq!(repo.spec().tags["team"].to_string(), "web");
        assert_eq!(repo.spec().timeout.unwrap().as_secs(), 300);
    }
    let remote = repo(json!({ "TemplateURL": "https://example.com/app.yaml" }), "");
    assert!(matches!(remote.spec().template, TemplateSource::Remote { .. }));
}

#[test]
fn the_entry_wins_over_the_input_and_no_field_is_ignored() {
    let own =
        repo(json!({ "TemplateBody": "file://app.yaml" }), "name: own\nparameters: {Size: 2}");
    assert_eq!((own.instance().identity.name(), &*own.parameters()), ("own", "Size=2"));
    repo(json!({ "TemplateBody": "file://app.yaml", "DisableRollback": true }), "")
        .refused("cannot honour `DisableRollback`");
}
