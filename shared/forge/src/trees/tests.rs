use std::sync::atomic::{AtomicUsize, Ordering};

use futures::executor::block_on;
use stackhook_domain::tree::blob_hash;

use super::*;

/// Lists a tree, and refuses deep listings of more than `cap` lines.
struct Shelf {
    tree: Tree,
    cap: usize,
    listings: AtomicUsize,
}

#[async_trait]
impl Listings for Shelf {
    fn per_call(&self, _: Depth) -> usize {
        10
    }

    async fn list(&self, folder: &Folder, depth: Depth) -> Result<Option<Vec<Listed>>> {
        self.listings.fetch_add(1, Ordering::Relaxed);
        let names = folder.prefix.split_terminator('/');
        let tree = names.fold(&self.tree, |tree, name| folder_in(Some(tree), name).unwrap());
        let lines = lines(tree, "", depth);
        Ok((depth == Depth::Shallow || lines.len() <= self.cap).then_some(lines))
    }
}

fn lines(tree: &Tree, prefix: &str, depth: Depth) -> Vec<Listed> {
    let mut all = Vec::new();
    for (name, entry) in &tree.entries {
        let path = format!("{prefix}{name}");
        let (mode, sha) = match entry {
            Entry::File(file) => ("100644", file.hash.clone()),
            Entry::Folder(folder) => {
                if depth == Depth::Deep {
                    all.extend(lines(folder, &format!("{path}/"), depth));
                }
                ("040000", folder.hash.clone().unwrap())
            }
        };
        all.push(Listed { path, mode: mode.to_owned(), sha });
    }
    all
}

fn file(content: &str) -> File {
    File { mode: Mode::Plain, hash: blob_hash(content.as_bytes()) }
}

fn shelf(tree: &Tree, cap: usize) -> Shelf {
    Shelf { tree: Guess::new(tree.clone()).tree().clone(), cap, listings: AtomicUsize::new(0) }
}

fn random_changes(random: &mut fastrand::Rng, count: usize) -> Vec<Change> {
    let change = |_| {
        let names = (0..random.usize(1..5)).map(|_| ["a", "a.b", "a0", "é"][random.usize(..4)]);
        let path = names.collect::<Vec<_>>().join("/");
        (path, (random.u8(..4) > 0).then(|| file(&random.u8(..3).to_string())))
    };
    (0..count).map(change).collect()
}

#[test]
fn any_earlier_tree_and_any_guess_lead_to_the_true_tree() {
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let old = Guess::patched(&Tree::default(), random_changes(random, 60));
        let changes = random_changes(random, 4);
        let shelf = shelf(Guess::patched(old.tree(), changes.clone()).tree(), random.usize(..60));
        let right = Guess::patched(old.tree(), changes);
        let wrong = Guess::patched(old.tree(), random_changes(random, 3));
        let like = Some(old.tree());
        for (like, guess) in [(None, None), (like, None), (like, Some(wrong)), (like, Some(right))]
        {
            shelf.listings.store(0, Ordering::Relaxed);
            let tree = block_on(read(&shelf, &Sha::new("c"), like, guess)).unwrap();
            assert_eq!(tree.entries, shelf.tree.entries, "seed {seed}");
        }
        assert_eq!(shelf.listings.into_inner(), 1, "a right guess, with seed {seed}");
    }
}

#[test]
fn a_path_too_deep_is_refused() {
    let tree = Tree::from_files([("a/".repeat(MOST_LEVELS + 1) + "file", file(""))]);
    let error = block_on(read(&shelf(&tree, usize::MAX), &Sha::new("c"), None, None)).unwrap_err();
    assert!(error.to_string().contains("more than 128 folders deep"), "{error}");
}
