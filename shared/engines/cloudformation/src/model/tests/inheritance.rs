//! Stacks that the SAM CLI deployed.

use super::*;

/// The SAM CLI's name for the folder `code` of [`repo`].
const CODE: &str = "s3://sam/app/14939cf19a3b41d18a1c1b9bd05e697a";

const TEMPLATE: &str = "\
Transform: AWS::Serverless-2016-10-31
Globals: {Function: {CodeUri: code}}
Resources:
  Api: {Type: AWS::Serverless::Function, Properties: {Role: role}}
  Queue: {Type: AWS::SQS::Queue}
";

fn repo(main: &str) -> Repo {
    Repo::of(TEMPLATE, "").with("code/main.py", main).with("code/lib/a.py", "a")
}

fn inheritance(repo: &Repo) -> Inheritance {
    let live = format!(
        "Resources:\n  Api: {{Properties: {{CodeUri: '{CODE}'}}, Metadata: {{SamResourceId: Api}}}}\n  \
         Gone: {{Metadata: {{SamResourceId: Gone}}}}\n"
    );
    let package = repo.package();
    let (mut inheritance, claims) = Inheritance::of(&live, &package.openings);
    for claim in claims {
        let files = claim.files().into_iter();
        let contents: Vec<_> = files.map(|(_, file)| repo.blobs[&file.hash].clone()).collect();
        inheritance.examine(claim, &contents);
    }
    inheritance
}

fn package_with(repo: &Repo, inheritance: &Inheritance) -> Package {
    repo.package_to(&Destination { inheritance, ..destination("apply/", &BTreeSet::new()) })
}

#[test]
fn the_same_code_stays_where_it_is_and_resources_keep_their_marks() {
    let package = package_with(&repo("main"), &inheritance(&repo("main")));

    assert!(package.body.contains(CODE), "{}", package.body);
    assert_eq!(package.body.matches("SamResourceId").count(), 1, "{}", package.body);
    assert_eq!((package.artifacts.len(), package.has_code), (0, false));
    assert_eq!(package_with(&repo("main"), &package.inherited).body, package.body);
}

#[test]
fn other_code_is_uploaded_whether_it_differs_at_adoption_or_later() {
    for inheritance in [inheritance(&repo("other")), inheritance(&repo("main"))] {
        let package = package_with(&repo("other"), &inheritance);

        assert!(!package.body.contains("s3://sam/"), "{}", package.body);
        assert_eq!((package.artifacts.len(), package.has_code), (1, true));
        assert!(!package_with(&repo("main"), &package.inherited).body.contains(CODE));
    }
}
