//! `stackhook check`, `stacks` and `affected`, run as a user runs them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use stackhook_world::harness::{build_binaries, samples};
use tempfile::TempDir;

const ONE_STACK: &str = "version: 1\nstacks:\n  a:\n    cloudformation:\n      template: a.yaml\n";

const FUNCTION: &str = "
Resources:
  Function:
    Type: AWS::Lambda::Function
    Properties: { Code: code, Handler: main.handler, Runtime: python3.13, Role: role }
";

/// A folder of a user's, with a space and an accent in its name.
pub(crate) struct Folder(TempDir);

/// A program that sees nothing of this machine's settings.
fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", std::env::temp_dir());
    command
}

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::with_prefix("dépôt ").unwrap());
        files.iter().for_each(|(path, content)| folder.write(path, content));
        folder
    }

    /// `examples/tenants`, committed on `main`, with the branch `work` checked out.
    fn tenants() -> Self {
        let folder = Self::with(&[]);
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/tenants/.");
        assert!(
            isolated("cp").arg("-R").arg(example).arg(folder.path()).status().unwrap().success()
        );
        folder.git(&["init", "-b", "main"]);
        folder.commit();
        folder.git(&["checkout", "-b", "work"]);
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn edit(&self, path: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path().join(path)).unwrap();
        assert!(text.contains(old), "{old:?} is not in {path}");
        self.write(path, &text.replace(old, new));
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let mut git = isolated("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        stdout(git.current_dir(self.path()).args(arguments).output().unwrap())
    }

    fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "-m", "Change"]);
    }

    fn command(&self, dir: &str, arguments: &[&str]) -> Command {
        let mut command = isolated(build_binaries().unwrap().join("stackhook"));
        command.arg("-C").arg(self.path().join(dir)).args(arguments);
        command
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &[&str]) -> String {
        stdout(self.command("", arguments).output().unwrap())
    }

    /// What it says on standard error, having printed no result and exited with 1.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &[&str]) -> String {
        let output = self.command("", arguments).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.succeeds(&[arguments, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    fn affected(&self) -> Vec<String> {
        let rows = self.json(&["affected", "--base", "main"]);
        let told = |row: &Value| format!("{} {}", row["change"], row["name"]).replace('"', "");
        rows.as_array().unwrap().iter().map(told).collect()
    }
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn the_example_is_listed_as_its_readme_says() {
    let folder = Folder::tenants();
    assert_eq!(folder.succeeds(&["check"]), "ok: 4 instances, 0 warnings\n");
    let readme = fs::read_to_string(folder.path().join("README.md")).unwrap();
    assert!(readme.contains(&format!("stacks\n{}```", folder.succeeds(&["stacks"]))));
    let acme = json!({
        "name": "tenant/acme",
        "target": "default",
        "engine": "cloudformation",
        "depends_on": ["shared"],
        "files": ["templates/tenant.yaml", "tenants/acme.yaml"],
    });
    assert_eq!(folder.json(&["stacks"])[1], acme);
}

#[test]
fn check_shows_every_error_with_its_line() {
    let folder = Folder::tenants();
    folder.edit("stackhook.yaml", "outputs.DeadLetterQueueArn", "outputs.DeadLetterQueue");
    folder.edit("stackhook.yaml", "removed: delete", "removed: delte");
    insta::assert_snapshot!(folder.fails(&["check"]), @r"
    error: the stack `shared` has no output `DeadLetterQueue`
      --> stackhook.yaml:17:29
    17 |         DeadLetterQueueArn: ${{ stacks.shared.outputs.DeadLetterQueue }}
       |                             ^
       = Did you mean `DeadLetterQueueArn`? It declares `DeadLetterQueueArn`.

    error: unknown value `delte`
      --> stackhook.yaml:24:14
    24 |     removed: delte
       |              ^
       = Did you mean `delete`?

    error: found 2 errors
    ");

    let output = folder.command("", &["check", "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["valid"]), (Some(1), &json!(false)));
    assert_eq!(report["problems"][1]["line"], 24);
    assert!(folder.fails(&["stacks", "--json"]).contains("unknown value `delte`"));
}

#[test]
fn the_graph_is_mermaid_whatever_the_names() {
    let config = "
version: 1
targets: { dev: {}, prod: { region: us-east-1, after: dev } }
stacks:
  net: { targets: all, cloudformation: { template: a.yaml } }
  t: { targets: prod, for_each: t/*, depends_on: net, cloudformation: { template: a.yaml } }";
    let folder = Folder::with(&[
        ("stackhook.yaml", config),
        ("a.yaml", &samples::queue(1)),
        ("t/a\"]<b>", ""),
    ]);
    insta::assert_snapshot!(folder.succeeds(&["stacks", "--graph"]), @r#"
    flowchart LR
      subgraph t0 ["dev"]
        s0["net"]
      end
      subgraph t1 ["prod"]
        s1["net"]
        s2["t/a#34;#93;#60;b#62;"]
      end
      s1 --> s2
      t0 -.-> t1
    "#);
}

#[test]
fn affected_follows_the_work_tree_and_leaves_the_repository_alone() {
    let folder = Folder::tenants();
    assert!(folder.affected().is_empty());
    folder.edit("tenants/acme.yaml", "120", "121");
    folder.commit();
    folder.write("tenants/café noir.yaml", "Plan: free");
    folder.edit("stackhook.yaml", "      name: tenant-${{ each.key }}\n", "");
    fs::remove_file(folder.path().join("tenants/globex.yaml")).unwrap();

    let state = || [folder.git(&["status", "--porcelain"]), folder.git(&["count-objects"])];
    let before = state();
    assert_eq!(
        folder.affected(),
        ["changed tenant/acme", "added tenant/café noir", "removed tenant/globex"]
    );
    assert_eq!(state(), before);
}

#[test]
fn a_change_upstream_affects_those_that_use_its_outputs() {
    let folder = Folder::tenants();
    folder.edit("templates/shared.yaml", "604800", "86400");
    assert_eq!(folder.affected()[..2], ["changed shared", "downstream tenant/acme"]);
}

#[test]
fn affected_leaves_out_what_only_the_base_branch_changed() {
    let folder = Folder::tenants();
    folder.git(&["checkout", "main"]);
    folder.write("tenants/new.yaml", "Plan: free");
    folder.edit("tenants/acme.yaml", "120", "121");
    folder.edit("tenants/globex.yaml", "60", "61");
    folder.commit();
    folder.git(&["checkout", "work"]);
    assert!(folder.affected().is_empty());
    folder.edit("tenants/acme.yaml", "120", "122");
    assert_eq!(folder.affected(), ["behind tenant/acme"]);
}

#[test]
fn files_count_as_git_would_commit_them() {
    let folder = Folder::with(&[
        ("stackhook.yaml", ONE_STACK),
        ("a.yaml", FUNCTION),
        ("code/main.py", "one\ntwo\n"),
        (".gitignore", "*.pyc\n"),
        (".gitattributes", "* text=auto\n"),
    ]);
    folder.git(&["init", "-b", "main"]);
    assert_eq!(folder.json(&["stacks"])[0]["files"], json!(["a.yaml", "code/main.py"]));
    folder.commit();

    folder.write("code/main.pyc", "ignored");
    folder.write("code/main.py", "one\r\ntwo\r\n");
    assert!(folder.affected().is_empty());
    fs::set_permissions(folder.path().join("code/main.py"), fs::Permissions::from_mode(0o755))
        .unwrap();
    assert_eq!(folder.affected(), ["changed a"]);

    folder.write(".gitignore", "b.yaml");
    folder.write("b.yaml", FUNCTION);
    folder.edit("stackhook.yaml", "a.yaml", "b.yaml");
    assert!(folder.fails(&["check"]).contains("`b.yaml` is not in the repository"));
}

#[test]
fn links_and_large_sources_are_judged_alike_with_and_without_git() {
    for tracked in [false, true] {
        let folder = Folder::with(&[
            ("stackhook.yaml", ONE_STACK),
            ("real.yaml", FUNCTION),
            ("code/main.py", ""),
        ]);
        if tracked {
            folder.git(&["init"]);
        }
        symlink("real.yaml", folder.path().join("a.yaml")).unwrap();
        assert_eq!(
            folder.json(&["stacks"])[0]["files"],
            json!(["a.yaml", "code/main.py", "real.yaml"])
        );

        folder.write(
            "code/model.bin",
            "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        );
        assert!(folder.fails(&["check"]).contains("`code/model.bin` is a Git LFS pointer"));
        symlink("../../elsewhere", folder.path().join("code/out")).unwrap();
        assert!(
            folder
                .fails(&["check"])
                .contains("`code/out` is a symbolic link out of the repository")
        );
    }
    let folder =
        Folder::with(&[("stackhook.yaml", ONE_STACK), ("a.yaml", FUNCTION), ("code/main.py", "1")]);
    fs::File::create(folder.path().join("code/data")).unwrap().set_len(250 << 20).unwrap();
    assert!(folder.fails(&["check"]).contains("over the limit of 250 MB"));
}

#[test]
fn the_repository_is_found_from_any_folder_in_it() {
    let listed = |folder: &Folder, dir| stdout(folder.command(dir, &["check"]).output().unwrap());
    assert!(listed(&Folder::tenants(), "templates").contains("4 instances"));

    let queue = samples::queue(1);
    let files = [("inner/stackhook.yaml", ONE_STACK), ("inner/a.yaml", &queue), ("other", "")];
    let outer = Folder::with(&files);
    outer.git(&["init", "-b", "main"]);
    outer.commit();
    outer.edit("inner/a.yaml", "1", "2");
    assert!(
        stdout(outer.command("inner", &["affected", "--base", "main"]).output().unwrap())
            .contains("changed")
    );
    outer.git(&["rm", "-r", "--cached", "inner"]);
    outer.write(".gitignore", "inner/");
    assert!(listed(&outer, "inner").contains("1 instance,"));
}

#[test]
fn what_cannot_be_read_is_named() {
    assert!(Folder::with(&[]).fails(&["check"]).contains("there is no stackhook.yaml in"));
    assert!(
        Folder::with(&[("stackhook.yml", ONE_STACK)]).fails(&["stacks"]).contains("Rename it.")
    );
    assert!(
        Folder::with(&[]).fails(&["affected", "--base", "main"]).contains("not tracked by Git")
    );
    for base in ["--base=mian", "--base=--all"] {
        assert!(
            Folder::tenants().fails(&["affected", base]).contains("Git knows no branch or commit")
        );
    }
}

#[test]
fn colour_is_stackhooks_own_and_only_when_wanted() {
    let folder =
        Folder::with(&[("stackhook.yaml", "version: 1\nstacks: {}\n\"\\e[2J\": x # \u{1b}[2J")]);
    let told = |variables: &[(&str, &str)]| {
        let output =
            folder.command("", &["check"]).envs(variables.iter().copied()).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let coloured = told(&[("CLICOLOR_FORCE", "1")]);
    assert!(coloured.contains("\u{1b}[31m") && !coloured.contains("\u{1b}[2J"), "{coloured:?}");
    assert!(!told(&[]).contains('\u{1b}'));
    assert!(!told(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        Folder::tenants().command("", &["stacks"]).stdout(Stdio::from(writer)).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
