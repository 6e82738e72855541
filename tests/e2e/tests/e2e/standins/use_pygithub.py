"""Uses the GitHub stand-in through PyGithub. Reads access.json and authority.pem."""

import hashlib
import hmac
import json
import queue
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jwt
from github import Auth, Github, GithubException, GithubIntegration, InputGitTreeElement

ACCESS = json.loads(Path("access.json").read_text())
AUTHORITY = str(Path("authority.pem").resolve())
SETTINGS = {
    "base_url": ACCESS["api"],
    "verify": AUTHORITY,
    "retry": None,
    "seconds_between_requests": 0,
    "seconds_between_writes": 0,
    "per_page": 2,
}


def login(name):
    return Github(auth=Auth.Token(ACCESS["tokens"][name]), **SETTINGS)


def refusal(action):
    try:
        action()
    except GithubException as error:
        return error.status
    return None


def git(*arguments):
    command = ["git", "-c", f"http.sslCAInfo={AUTHORITY}", *arguments]
    return subprocess.check_output(command, text=True).strip()


def propose(repo, branch, body=""):
    repo.create_git_ref(f"refs/heads/{branch}", repo.get_branch("main").commit.sha)
    for name in ("one", "två filer"):
        repo.create_file(f"{branch}/{name}.txt", f"Add {name}", "a\nb\n", branch=branch)
    return repo.create_pull(base="main", head=branch, title=branch, body=body)


def people(org, repo):
    assert login("author").get_user().login == "author"
    assert [found.full_name for found in org.get_repos()] == ["acme/shop"]
    assert [found.name for found in login("reader").get_user().get_repos()] == ["shop"]
    team = org.get_team_by_slug("platform")
    assert [member.login for member in team.get_members()] == ["reviewer"]
    assert team.get_team_membership("reviewer").state == "active"
    levels = [repo.get_collaborator_permission(name) for name in ("author", "reader", "outsider")]
    assert levels == ["write", "read", "none"]

    guests = org.create_team("Guest Writers")
    guests.add_membership(login("admin").get_user("outsider"))
    guests.update_team_repository(repo, "push")
    assert repo.get_collaborator_permission("outsider") == "write"
    assert [found.slug for found in org.get_teams()] == ["platform", "guest-writers"]


def files(repo):
    readme = repo.get_contents("README.md")
    repo.update_file("README.md", "Edit", "Shop\n", readme.sha)
    assert refusal(lambda: repo.update_file("README.md", "Edit", "Stale\n", readme.sha)) == 409
    assert repo.get_readme().decoded_content == b"Shop\n"

    main = repo.get_git_ref("heads/main")
    parent = repo.get_git_commit(main.object.sha)
    blob = repo.create_git_blob("#!/bin/sh\n", "utf-8")
    elements = [
        InputGitTreeElement("bin/run", "100755", "blob", sha=blob.sha),
        InputGitTreeElement("bin.txt", "100644", "blob", content="x"),
    ]
    tree = repo.create_git_tree(elements, parent.tree)
    main.edit(repo.create_git_commit("Add a script", tree, [parent]).sha)
    assert [entry.path for entry in repo.get_contents("")] == ["README.md", "bin.txt", "bin"]
    repo.delete_file("bin.txt", "Remove", repo.get_contents("bin.txt").sha)
    assert [file.status for file in repo.get_commit("main").files] == ["removed"]


def conversation(repo):
    issue = repo.create_issue("Broken", "It is.", labels=["bug"])
    pull = propose(repo, "feature/talk", body=f"Fixes #{issue.number}")
    assert (pull.mergeable, pull.commits, pull.changed_files, pull.additions) == (True, 2, 2, 4)
    assert [file.filename for file in pull.get_files()][1] == "feature/talk/två filer.txt"

    as_reader = login("reader").get_repo("acme/shop").get_pull(pull.number)
    comments = [as_reader.create_issue_comment(text) for text in "abc"]
    comments[0].edit("stackhook plan")
    assert [found.body for found in pull.get_issue_comments()] == ["stackhook plan", "b", "c"]
    assert repo.get_issues_comments(since=comments[0].created_at).totalCount == 3
    assert refusal(as_reader.merge) == 404

    login("reviewer").get_repo("acme/shop").get_pull(pull.number).create_review(event="APPROVE")
    assert [(r.state, r.commit_id) for r in pull.get_reviews()] == [("APPROVED", pull.head.sha)]
    head = repo.get_commit(pull.head.sha)
    head.create_status("success", context="build", description="Built")
    assert head.get_combined_status().state == "success"
    assert [status.context for status in head.get_statuses()] == ["build"]

    pull.edit(state="closed")
    assert list(repo.get_pulls()) == []
    pull.edit(state="open")
    assert pull.merge(delete_branch=True).merged
    assert repo.get_issue(issue.number).state == "closed"
    assert [found.number for found in repo.get_issues(state="closed")] == [2, 1]
    assert [branch.name for branch in repo.get_branches()] == ["main"]


def merges(repo):
    pulls = {method: propose(repo, method) for method in ("merge", "squash", "rebase")}
    for method, added, parents in (("merge", 3, 2), ("squash", 1, 1), ("rebase", 2, 1)):
        before = repo.get_branch("main").commit.sha
        merged = pulls[method].merge(merge_method=method)
        assert repo.get_pull(pulls[method].number).merge_commit_sha == merged.sha
        assert repo.compare(before, "main").ahead_by == added
        assert len(repo.get_commit(merged.sha).parents) == parents

    clash = propose(repo, "clash")
    repo.create_file("clash/one.txt", "Get there first", "other\n")
    assert repo.get_pull(clash.number).mergeable is False
    assert refusal(clash.merge) == 405

    git("clone", "--quiet", repo.clone_url.replace("://", f"://{ACCESS['tokens']['reader']}@"))
    git("-C", "shop", "fsck", "--strict")
    assert all(Path(f"shop/{method}/två filer.txt").exists() for method in pulls)


def fork(repo):
    upstream = login("reader").get_repo("acme/shop")
    copy = upstream.create_fork()
    copy.create_file("forked.txt", "Add a file", "x")
    pull = upstream.create_pull(base="main", head="reader:main", title="From a fork")
    assert (pull.head.repo.full_name, copy.parent.id) == ("reader/shop", repo.id)
    assert repo.get_contents("forked.txt", ref=pull.head.sha).decoded_content == b"x"


def hooks(repo):
    received = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    config = {"url": url, "secret": "s3cret", "content_type": "json"}
    hook = repo.create_hook("web", config, ["push"], active=True)
    assert refusal(lambda: repo.create_hook("web", config)) == 422

    headers, body = received.get(timeout=60)
    signature = hmac.new(b"s3cret", body, hashlib.sha256).hexdigest()
    assert headers["X-GitHub-Event"] == "ping"
    assert headers["X-Hub-Signature-256"] == f"sha256={signature}"
    hook.delete()
    assert list(repo.get_hooks()) == []


def app():
    identity, key = ACCESS["app"]["id"], ACCESS["app"]["key_pem"]
    integration = GithubIntegration(auth=Auth.AppAuth(identity, key), **SETTINGS)
    assert integration.get_app().slug == "stackhook"
    installation = integration.get_repo_installation("acme", "shop")
    assert [repo.name for repo in installation.get_repos()] == ["shop"]

    bot = Github(auth=Auth.Token(integration.get_access_token(installation.id).token), **SETTINGS)
    issue = bot.get_repo("acme/shop").get_issue(1)
    assert issue.create_comment("Planned").user.login == "stackhook[bot]"
    assert refusal(lambda: bot.get_user().login) == 403

    order = json.dumps(["*", "ExpireInstallationTokens"]).encode()
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(ACCESS["control_url"], order, headers))
    assert refusal(lambda: issue.create_comment("Too late")) == 401

    now = int(time.time())
    for issued, expires, status in (
        (-60, 500, 200),
        (-60, 3600, 401),
        (-600, -1, 401),
        (300, 400, 401),
    ):
        claims = {"iss": str(identity), "iat": now + issued, "exp": now + expires}
        caller = Github(auth=Auth.AppAuthToken(jwt.encode(claims, key, "RS256")), **SETTINGS)
        assert caller.requester.requestJson("GET", "/app")[0] == status


def main():
    org = login("admin").get_organization("acme")
    as_admin = org.create_repo("shop", private=True, auto_init=True)
    as_author = login("author").get_repo("acme/shop")
    people(org, as_admin)
    files(as_author)
    conversation(as_author)
    merges(as_author)
    fork(as_author)
    hooks(as_admin)
    app()


if __name__ == "__main__":
    main()
