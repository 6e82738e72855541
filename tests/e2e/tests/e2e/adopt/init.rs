//! The command itself. What it makes of each tool's files is tested in its crate.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use stackhook_world::harness::samples::queue;

use crate::offline::Folder;

const SAMCONFIG: &str =
    "[default.deploy.parameters]\nstack_name = \"orders\"\nkms_key_id = \"k\"\n";

fn project() -> Folder {
    Folder::with(&[("my app/samconfig.toml", SAMCONFIG), ("my app/template.yaml", &queue(30))])
}

fn read(folder: &Folder, path: &str) -> String {
    fs::read_to_string(folder.path().join(path)).unwrap()
}

#[test]
fn what_it_writes_passes_check_with_or_without_git() {
    for has_git in [false, true] {
        let folder = project();
        if has_git {
            folder.git(&["init"]);
            folder.write(".gitignore", "out/\n");
            folder.write("out/packaged.yaml", &queue(30));
        }

        let said = folder.succeeds(&["init"]);

        assert!(
            said.contains("Wrote stackhook.yaml, stackhook.schema.json: 1 stack, 1 TODO."),
            "{said}"
        );
        assert_eq!(folder.succeeds(&["check"]), "ok: 1 instance, 0 warnings\n");
        let config = read(&folder, "stackhook.yaml");
        assert!(config.starts_with("# yaml-language-server: $schema=stackhook.schema.json\n"));
        assert!(config.contains("# TODO my app/samconfig.toml:3: SAM's `kms_key_id`"), "{config}");
        assert_eq!(read(&folder, "stackhook.schema.json"), folder.succeeds(&["schema"]));
    }
}

#[test]
fn it_overwrites_nothing() {
    let folder = project();
    folder.git(&["init"]);
    folder.write("stackhook.schema.json", "mine");
    folder.write(".gitignore", "stackhook.yaml\n");
    symlink("elsewhere", folder.path().join("stackhook.yaml")).unwrap();
    assert!(folder.fails(&["init"]).contains("stackhook.yaml exists"));
    assert!(!folder.path().join("elsewhere").exists());

    fs::remove_file(folder.path().join("stackhook.yaml")).unwrap();
    folder.write(".gitignore", "");
    folder.succeeds(&["init"]);
    let config = read(&folder, "stackhook.yaml");
    folder.write("stackhook.yaml", "edited");

    assert!(folder.fails(&["init"]).contains("--dry-run"));
    assert_eq!(folder.succeeds(&["init", "--dry-run"]), config);
    assert_eq!(
        [read(&folder, "stackhook.yaml"), read(&folder, "stackhook.schema.json")],
        ["edited", "mine"]
    );
}

#[test]
fn it_takes_sceptres_variables_and_reports_as_json() {
    let folder = Folder::with(&[
        ("config/config.yaml", "project_code: {{ var.code }}\nregion: {{ var.region }}\n"),
        (
            "config/dev/queue.yaml",
            "template: {path: queue.yaml}\nhooks: {before_create: [!cmd touch ran]}\n",
        ),
        ("templates/queue.yaml", &queue(30)),
        ("vars.yaml", "code: other\nregion: eu-west-1\n"),
    ]);
    let vars = folder.path().join("vars.yaml");

    let report = folder.json(&["init", "--var", "code=shop", "--var-file", vars.to_str().unwrap()]);

    let stack = json!({
        "name": "dev/queue", "engine": "cloudformation", "source": "config/dev/queue.yaml",
        "state": "unconfirmed",
    });
    assert_eq!((&report["valid"], &report["stacks"]), (&json!(true), &json!([stack])));
    assert_eq!(report["problems"][0]["line"], 2);
    assert!(read(&folder, "stackhook.yaml").contains("name: shop-dev-queue"));
    assert!(!folder.path().join("ran").exists());
}
