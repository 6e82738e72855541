"""Uses the GitLab stand-in through python-gitlab. Reads access.json and authority.pem."""

import json
import subprocess
import warnings
from pathlib import Path

from gitlab import Gitlab, GitlabError

ACCESS = json.loads(Path("access.json").read_text())
AUTHORITY = str(Path("authority.pem").resolve())
PATH = "acme/teams/shop"


def login(name):
    client = Gitlab(ACCESS["url"], ACCESS["tokens"][name], ssl_verify=AUTHORITY, per_page=2)
    client.auth()
    return client


def refusal(action):
    try:
        action()
    except GitlabError as error:
        return error.response_code
    return None


def git(*arguments):
    command = ["git", "-c", f"http.sslCAInfo={AUTHORITY}", *arguments]
    return subprocess.check_output(command, text=True).strip()


def propose(project, branch, **fields):
    actions = [
        {"action": "create", "file_path": f"{branch}/{name}.txt", "content": "a\n"}
        for name in ("one", "två filer")
    ]
    commit = {"branch": branch, "start_branch": "main", "commit_message": "Add", "actions": actions}
    project.commits.create(commit)
    request = {"source_branch": branch, "target_branch": "main", "title": branch}
    return project.mergerequests.create(request | fields)


def people(admin, project):
    group = admin.groups.get("acme")
    assert group.projects.list(get_all=True) == []
    nested = group.projects.list(include_subgroups=True, get_all=True)
    assert [found.path_with_namespace for found in nested] == [PATH]
    team = admin.groups.get("acme/platform")
    assert [member.username for member in team.members.list(get_all=True)] == ["reviewer"]

    author, outsider = (admin.users.list(username=name)[0] for name in ("author", "outsider"))
    assert project.members_all.get(author.id).access_level == 30
    assert refusal(lambda: project.members.get(author.id)) == 404
    assert refusal(lambda: login("outsider").projects.get(PATH)) == 404
    project.members.create({"user_id": outsider.id, "access_level": 20})
    assert [found.id for found in login("outsider").projects.list(membership=True)] == [project.id]


def files(project):
    change = {"branch": "main", "commit_message": "Edit"}
    project.files.create({"file_path": "a b/c.txt", "content": "one", **change})
    file = project.files.get("a b/c.txt", ref="main")
    file.content = "two"
    file.save(**change)
    assert project.files.raw("a b/c.txt", ref="main") == b"two"
    tree = project.repository_tree(recursive=True, get_all=True)
    assert [entry["path"] for entry in tree] == ["a b", "README.md", "a b/c.txt"]
    assert project.repository_raw_blob(tree[2]["id"]) == b"two"
    project.files.delete("a b/c.txt", **change)
    assert len(project.commits.list(get_all=True)) == 4


def conversation(project):
    issue = project.issues.create({"title": "Broken", "description": "It is."})
    issue.notes.create({"body": "Looking."})
    request = propose(project, "feature/talk", title="Draft: Talk", description="Closes #1")
    assert (issue.iid, request.iid, request.work_in_progress) == (1, 1, True)
    assert refusal(request.merge) == 405
    request.title = "Talk"
    request.save()

    as_reader = login("reader").projects.get(PATH).mergerequests.get(1)
    notes = [as_reader.notes.create({"body": text}) for text in "abc"]
    notes[0].body = "stackhook plan"
    notes[0].save()
    login("reviewer").projects.get(PATH).mergerequests.get(1).approve(sha=request.sha)
    said = [note.body for note in request.notes.list(get_all=True)]
    assert said == ["approved this merge request", "c", "b", "stackhook plan"]
    assert len(request.discussions.list(get_all=True)) == 4
    assert request.approvals.get().approved_by[0]["user"]["username"] == "reviewer"
    events = project.events.list(action="commented", after="2020-01-01", get_all=True)
    assert [event.note["noteable_type"] for event in events] == ["MergeRequest"] * 3 + ["Issue"]

    head = project.commits.get(request.sha)
    head.statuses.create({"state": "success", "name": "build"})
    assert [(job.name, job.status) for job in head.statuses.list()] == [("build", "success")]
    assert project.mergerequests.get(1).head_pipeline["status"] == "success"

    for event, state in (("close", "closed"), ("reopen", "opened")):
        request.state_event = event
        request.save()
        assert [found.iid for found in project.mergerequests.list(state=state)] == [1]
    request.merge(should_remove_source_branch=True)
    assert project.issues.get(1).state == "closed"
    assert [branch.name for branch in project.branches.list()] == ["main"]


def merges(project, settings):
    squashed, rebased = propose(project, "squash", squash=True), propose(project, "rebase")
    fork_point = project.branches.get("main").commit["id"]
    merged = squashed.merge()
    parents = project.commits.get(merged["merge_commit_sha"]).parent_ids
    assert parents == [fork_point, merged["squash_commit_sha"]]
    assert project.commits.get(parents[1]).merge_requests()[0]["iid"] == squashed.iid
    assert project.repository_merge_base(["main", "rebase"])["id"] == fork_point

    settings.merge_method = "ff"
    settings.save()
    rebased.rebase()
    merged = rebased.merge()
    tip = project.branches.get("main").commit["id"]
    assert (merged["merge_commit_sha"], merged["sha"]) == (None, tip)

    credentials = f"://oauth2:{ACCESS['tokens']['reader']}@"
    git("clone", "--quiet", project.http_url_to_repo.replace("://", credentials))
    git("-C", "shop", "fsck", "--strict")
    assert all(Path(f"shop/{name}/två filer.txt").exists() for name in ("squash", "rebase"))


def fork(project):
    reader = login("reader")
    copy = reader.projects.get(reader.projects.get(PATH).forks.create({}).id)
    copy.branches.create({"branch": "spare", "ref": "main"})
    request = propose(copy, "forked", target_project_id=project.id)
    seen = project.mergerequests.get(request.iid)
    assert (seen.source_project_id, copy.path_with_namespace) == (copy.id, "reader/shop")
    assert project.files.raw("forked/one.txt", ref=seen.sha) == b"a\n"


def hooks(project):
    # It is deleted before any event, so nothing is sent to this address.
    hook = project.hooks.create({"url": ACCESS["url"], "token": "s3cret", "note_events": True})
    assert (hook.push_events, hook.note_events, hook.merge_requests_events) == (True, True, False)
    hook.delete()
    assert project.hooks.list() == []


def main():
    # The library only warns when a server's links do not match its address.
    warnings.simplefilter("error", UserWarning)
    admin = login("admin")
    parent = admin.groups.get("acme").id
    group = admin.groups.create({"name": "Teams", "path": "teams", "parent_id": parent})
    fields = {"name": "shop", "namespace_id": group.id, "initialize_with_readme": True}
    as_admin = admin.projects.create(fields)
    as_author = login("author").projects.get(PATH)
    people(admin, as_admin)
    files(as_author)
    conversation(as_author)
    merges(as_author, as_admin)
    fork(as_author)
    hooks(as_admin)


if __name__ == "__main__":
    main()
