//! Repositories, branches and files.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::{Repo as RepoId, Sha, Thread};
use stackhook_domain::tree::{Entry, Mode, Tree, blob_hash};
use stackhook_driver::ports::forge::{ForgeError, State, Status};
use stackhook_world::harness::{Admin, ForgeKind, MAIN, Repo};

use crate::forge_clients::rig::{Rig, plan_status};

const ODD_PATH: &str = "étage 1/a+b #?%25.yaml";
const UNKNOWN: &str = "1234567890123456789012345678901234567890";

pub async fn repositories_and_branches(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("branches").await?;
    let (archived, archived_id) = rig.repository("archived").await?;
    let (method, path) = match rig.world.forge().kind {
        ForgeKind::Gitlab => (Method::POST, "archive"),
        _ => (Method::PATCH, ""),
    };
    rig.world
        .api()
        .call(Admin, method, &archived.api_path(path), json!({ "archived": true }))
        .await?;
    let listed = forge.repositories().await?;
    assert!(listed.contains(&id) && !listed.contains(&archived_id), "{listed:?}");
    assert_eq!(forge.default_branch(&id).await?, MAIN);

    let branch = "release/1.0+é#x";
    let root = Sha::new(repo.head(MAIN).await?);
    let head = Sha::new(repo.push(branch, &[("a", "a")]).await?);
    assert_eq!(forge.branch_head(&id, branch).await?, Some(head.clone()));
    for missing in ["release", "../../other", ".."] {
        assert_eq!(forge.branch_head(&id, missing).await?, None, "{missing}");
    }
    let unseen = forge.branch_head(&RepoId::at("acme/unseen"), MAIN).await;
    assert!(matches!(unseen, Err(ForgeError::NotFound(_))), "{unseen:?}");

    let other = Sha::new(repo.push(MAIN, &[("b", "b")]).await?);
    assert_eq!(forge.branch_head(&id, MAIN).await?, Some(other.clone()));
    for (commit, contained) in
        [(&root, true), (&head, true), (&other, false), (&Sha::new(UNKNOWN), false)]
    {
        assert_eq!(forge.contains(&id, &head, commit).await?, contained, "{commit}");
    }
    assert!(!forge.contains(&id, &root, &head).await?);

    assert_eq!(forge.commit_people(&id, &head).await?, ["author"]);
    let stranger = ["-c", "user.email=nobody@example.org", "commit", "--allow-empty", "-m", "x"];
    repo.git(&stranger).await?;
    repo.git(&["push", "origin", MAIN]).await?;
    let people = forge.commit_people(&id, &Sha::new(repo.head(MAIN).await?)).await?;
    assert!(people.is_empty(), "{people:?}");
    Ok(())
}

pub async fn trees_blobs_and_archives_are_gits_own(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("trees").await?;
    let long = format!("{}/file", "long-name/".repeat(15).trim_end_matches('/'));
    let binary: Vec<u8> = (0..=255).chain(*b"\r\n\xef\xbb\xbf").collect();
    let first = repo.edit(MAIN, |folder| {
        let files = [
            (ODD_PATH, "odd"),
            (&long, "long"),
            ("a/b/c", "c"),
            ("a.b", ""),
            ("bin/run", "run"),
            ("bin/x", "x"),
        ];
        repo.write(folder, &files)?;
        fs::write(folder.join("a/binary"), &binary)?;
        fs::set_permissions(folder.join("bin/run"), fs::Permissions::from_mode(0o755))?;
        Ok(symlink("b/c", folder.join("a/link"))?)
    });
    let first = Sha::new(first.await?);
    let tree = forge.tree(&id, &first, None).await?;
    assert_is_gits(&repo, &first, &tree).await?;

    let files: [(&str, &[u8]); 5] = [
        (ODD_PATH, b"odd"),
        (&long, b"long"),
        ("a.b", b""),
        ("a/binary", &binary),
        ("a/link", b"b/c"),
    ];
    for (path, content) in files {
        assert_eq!(*forge.blob(&id, &first, path, &blob_hash(content)).await?, *content, "{path}");
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| *path).chain(["missing"]).collect();
    let archived = forge.archive(&id, &first, &paths).await?;
    let archived: BTreeSet<&[u8]> = archived.iter().map(AsRef::as_ref).collect();
    assert_eq!(archived, files.iter().map(|(_, content)| *content).collect());

    let second = repo.edit(MAIN, |folder| {
        fs::remove_dir_all(folder.join("a/b"))?;
        fs::remove_file(folder.join("a.b"))?;
        fs::set_permissions(folder.join("bin/x"), fs::Permissions::from_mode(0o755))?;
        repo.write(folder, &[("a/b", "now a file"), ("a.b/c", "now a folder"), (ODD_PATH, "new")])
    });
    second.await?;
    repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{UNKNOWN},a/module")])
        .await?;
    repo.git(&["commit", "--message", "Add a submodule"]).await?;
    repo.git(&["push", "origin", MAIN]).await?;
    let third = Sha::new(repo.head(MAIN).await?);
    let newer = forge.tree(&id, &third, Some(&tree)).await?;
    assert_is_gits(&repo, &third, &newer).await?;
    assert_eq!(forge.tree(&id, &first, Some(&newer)).await?, tree);
    let foreign = Tree { hash: Some(Sha::new(UNKNOWN)), ..tree };
    assert_eq!(forge.tree(&id, &third, Some(&foreign)).await?, newer);

    let unknown = forge.tree(&id, &Sha::new(UNKNOWN), None).await;
    assert!(matches!(unknown, Err(ForgeError::NotFound(_))), "{unknown:?}");
    Ok(())
}

pub async fn a_plan_costs_the_same_among_5000_files_as_among_50(rig: &Rig) -> Result<()> {
    let (few, many) = (calls_of_a_plan(rig, 50).await?, calls_of_a_plan(rig, 5000).await?);
    assert!(many.len() <= 15, "{many:#?}");
    assert_eq!(few.len(), many.len(), "{few:#?}\n{many:#?}");
    Ok(())
}

async fn calls_of_a_plan(rig: &Rig, tenants: usize) -> Result<Vec<String>> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("budget").await?;
    let paths: Vec<_> = (0..tenants).map(|number| format!("tenants/{number}.yaml")).collect();
    // Equal contents, to spare Git the objects.
    let files: Vec<_> = paths.iter().map(|path| (path.as_str(), "Size: 1")).collect();
    let base = Sha::new(repo.push(MAIN, &files).await?);
    let (like, first_read) = rig.counting(forge.tree(&id, &base, None)).await?;
    let like = like?;
    assert!(first_read.len() <= 6, "{first_read:#?}");
    assert_is_gits(&repo, &base, &like).await?;

    let proposed = repo.propose(&[("tenants/7.yaml", "Size: 2")]).await?;
    let content = format!("Size: {tenants}");
    proposed.push(&[("tenants/7.yaml", &content)]).await?;
    let (number, thread) = (proposed.number, Thread::Request(proposed.number));
    // Learns who stackhook is.
    forge.comments(&id, thread, None).await?;

    let plan = async {
        let request = forge.request(&id, number).await?;
        let head = &request.head;
        let pending = plan_status(head, number, State::Pending, "Planning");
        let receipt = forge.set_status(&id, &pending).await?;
        let tip = forge.branch_head(&id, MAIN).await?.context("no branch")?;
        forge.merge_base(&id, &request, &tip).await?;
        let tree = forge.tree(&id, head, Some(&like)).await?;
        forge.blob(&id, head, "tenants/7.yaml", &blob_hash(content.as_bytes())).await?;
        forge.comments(&id, thread, None).await?;
        forge.comments(&id, thread, None).await?;
        forge.create_comment(&id, thread, "The plan").await?;
        let done = Status { state: State::Success, receipt: receipt.as_deref(), ..pending };
        forge.set_status(&id, &done).await?;
        anyhow::Ok((request.head, tree))
    };
    let (planned, calls) = rig.counting(plan).await?;
    let (head, tree) = planned?;
    assert_is_gits(&repo, &head, &tree).await?;
    Ok(calls)
}

/// Compares every file and folder with what Git lists.
async fn assert_is_gits(repo: &Repo, commit: &Sha, tree: &Tree) -> Result<()> {
    fn walk(tree: &Tree, prefix: &str, lines: &mut BTreeSet<String>) {
        for (name, entry) in &tree.entries {
            let (kind, hash) = match entry {
                Entry::Folder(folder) => {
                    walk(folder, &format!("{prefix}{name}/"), lines);
                    ("040000 tree", folder.hash.as_ref().unwrap())
                }
                Entry::File(file) => match file.mode {
                    Mode::Plain => ("100644 blob", &file.hash),
                    Mode::Executable => ("100755 blob", &file.hash),
                    Mode::Symlink => ("120000 blob", &file.hash),
                    Mode::Submodule => ("160000 commit", &file.hash),
                },
            };
            lines.insert(format!("{kind} {hash}\t{prefix}{name}"));
        }
    }
    let mut ours = BTreeSet::new();
    walk(tree, "", &mut ours);
    let listed = repo.git(&["ls-tree", "-r", "-t", "-z", commit.as_str()]).await?;
    let gits = listed.split_terminator('\0').map(str::to_owned).collect();
    let different: Vec<_> = ours.symmetric_difference(&gits).collect();
    assert!(different.is_empty(), "{different:#?}");
    Ok(())
}
