package fakegithub_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-github/v60/github"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

func git(dir string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_TERMINAL_PROMPT=0", "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

func TestGitFetchesAForksOldMergeCommitBySHA(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	fork := w.repo.Fork("alice")
	head := fork.CommitFS("fix", "Fix", fstest.MapFS{`odd "name".sh`: {Data: []byte("#!/bin/sh\n")}})
	base := w.repo.Commit("main", "Move on", fakegithub.Files{"b.txt": "b\n"})
	pull := w.repo.OpenPull(fakegithub.PullOptions{From: fork, Head: "fix"})
	merge := pull.MergeSHA()
	newer := pull.Push("More", fakegithub.Files{"b.txt": "a conflict\n"})
	w.equal("the push", last[*github.PullRequestEvent](w).GetAfter(), newer)
	w.equal("the merge of a conflict", pull.MergeSHA(), "")

	must(git(dir, "init"))
	as := func(token string) string {
		return strings.Replace(w.repo.CloneURL(), "//", "//x-access-token:"+token+"@", 1)
	}
	checksOnly := w.token(&github.InstallationTokenOptions{Permissions: &github.InstallationPermissions{Checks: github.String("read")}})
	for _, remote := range []string{w.repo.CloneURL(), as("wrong"), as(checksOnly)} {
		if _, err := git(dir, "fetch", remote, merge); err == nil {
			t.Errorf("%s could fetch a private repository", remote)
		}
	}
	remote := as(w.token(nil))
	must(git(dir, "fetch", "--depth=2", remote, merge))
	w.equal("parents", must(git(dir, "log", "-1", "--format=%P", merge)), base+" "+head)
	w.equal("modes", must(git(dir, "ls-tree", "--format=%(objectmode)", merge)), "100644\n100644\n040000\n100755")
	w.equal("refs", must(git(dir, "-c", "protocol.version=0", "ls-remote", remote, "refs/pull/2/*")), newer+"\trefs/pull/2/head")
	if _, err := git(dir, "push", remote, merge+":refs/heads/main"); err == nil {
		t.Error("the App could push")
	}
}

func TestContentsCommitsAndComparisons(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	first, head := w.repo.Head("main"), w.pull.HeadSHA()
	long := strings.Repeat("budget: 1m\n", 20)
	base := w.repo.Commit("main", "Configure", fakegithub.Files{".github/retrial.yml": long})

	file, _, _, err := w.client.Repositories.GetContents(ctx, owner, name, ".github/retrial.yml", nil)
	w.ok(err)
	w.equal("content", must(file.GetContent()), long)
	_, folder, _, err := w.client.Repositories.GetContents(ctx, owner, name, ".github", nil)
	w.ok(err)
	w.equal("folder", folder[0].GetPath(), ".github/retrial.yml")
	_, _, response, err := w.client.Repositories.GetContents(ctx, owner, name, ".github/retrial.yml", &github.RepositoryContentGetOptions{Ref: head})
	w.equal("on an older commit", statusOf(response, err), 404)

	merge := got(w.client.Git.GetCommit(ctx, owner, name, w.pull.MergeSHA()))
	w.equal("the merge follows the base", []string{merge.Parents[0].GetSHA(), merge.Parents[1].GetSHA()}, []string{base, head})
	w.equal("a short SHA", got(w.client.Repositories.GetCommit(ctx, owner, name, head[:8], nil)).GetSHA(), head)
	w.equal("an unknown SHA", status(w.client.Repositories.GetCommit(ctx, owner, name, strings.Repeat("a", 40), nil)), 422)
	compared := got(w.client.Repositories.CompareCommits(ctx, owner, name, "main", head, nil))
	w.equal("comparison", []any{compared.GetStatus(), compared.GetMergeBaseCommit().GetSHA(), compared.GetAheadBy(), compared.GetBehindBy()},
		[]any{"diverged", first, 1, 1})
	var files []string
	for _, f := range got(w.client.PullRequests.ListFiles(ctx, owner, name, 1, nil)) {
		files = append(files, f.GetStatus()+" "+f.GetFilename())
	}
	w.equal("files", files, []string{"removed docs/old.txt", "added run.sh"})

	copied := w.pull.Copy()
	w.equal("the copy", got(w.client.Repositories.GetCommit(ctx, owner, name, copied, nil)).GetSHA(), head)
	w.pull.Merge()
	w.equal("after the merge", []any{w.repo.Head("main"), w.repo.Head(copied), last[*github.PullRequestEvent](w).GetPullRequest().GetMerged()},
		[]any{merge.GetSHA(), "", true})
}

func TestCommentsArePagedLimitedAndAnnounced(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	var asked int64
	for range 30 {
		asked = w.pull.Comment("alice", "/retest-isolated")
	}
	event := last[*github.IssueCommentEvent](w)
	w.equal("event", []any{event.GetIssue().IsPullRequest(), event.GetSender().GetLogin(), event.GetInstallation().GetID()},
		[]any{true, "alice", w.repo.InstallationID()})
	w.equal("reaction", status(w.client.Reactions.CreateIssueCommentReaction(ctx, owner, name, asked, "eyes")), 201)
	w.equal("the same again", status(w.client.Reactions.CreateIssueCommentReaction(ctx, owner, name, asked, "eyes")), 200)
	w.equal("reactions", w.pull.Reactions(asked), []string{"eyes"})

	body := func(n int) *github.IssueComment {
		return &github.IssueComment{Body: github.String(strings.Repeat("é", n))}
	}
	w.equal("too long", status(w.client.Issues.CreateComment(ctx, owner, name, 1, body(65537))), 422)
	ours := got(w.client.Issues.CreateComment(ctx, owner, name, 1, body(65536)))
	got(w.client.Issues.EditComment(ctx, owner, name, ours.GetID(), body(1)))
	page, response, err := w.client.Issues.ListComments(ctx, owner, name, 1, nil)
	w.ok(err)
	w.equal("first page", []int{len(page), response.NextPage}, []int{30, 2})
	page = got(w.client.Issues.ListComments(ctx, owner, name, 1, &github.IssueListCommentsOptions{ListOptions: github.ListOptions{Page: 2}}))
	w.equal("ours", []any{page[0].GetBody(), page[0].GetUser().GetType(), w.pull.AppComments()[0].Edits}, []any{"é", "Bot", 1})
	w.equal("counts", []int{w.gh.Calls()["POST /issues/{n}/comments"], w.gh.Calls().Reads()}, []int{2, 2})
	w.pull.DeleteComment(ours.GetID())
	w.equal("deleted", status(w.client.Issues.EditComment(ctx, owner, name, ours.GetID(), body(2))), 404)

	w.repo.SetPermission("bob", "maintain")
	for user, want := range map[string]string{"bob": "write", "alice": "none"} {
		w.equal(user, got(w.client.Repositories.GetPermissionLevel(ctx, owner, name, user)).GetPermission(), want)
	}
}

func TestCheckRunsKeepGitHubsLimits(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	head := w.pull.HeadSHA()
	output := func(summary, annotations int) *github.CheckRunOutput {
		o := &github.CheckRunOutput{Title: github.String("Title"), Summary: github.String(strings.Repeat("x", summary))}
		for range annotations {
			o.Annotations = append(o.Annotations, &github.CheckRunAnnotation{Path: github.String("a.txt"), StartLine: github.Int(1),
				EndLine: github.Int(1), AnnotationLevel: github.String("warning"), Message: github.String("flaky")})
		}
		return o
	}
	id := got(w.client.Checks.CreateCheckRun(ctx, owner, name, github.CreateCheckRunOptions{Name: "Retrial", HeadSHA: head,
		Output: output(65535, 50), Actions: []*github.CheckRunAction{{Label: "Retest", Description: "Again", Identifier: "retest"}}})).GetID()
	for what, options := range map[string]github.UpdateCheckRunOptions{
		"no name":        {},
		"a long summary": {Name: "Retrial", Output: output(65536, 0)},
		"51 annotations": {Name: "Retrial", Output: output(1, 51)},
		"no conclusion":  {Name: "Retrial", Status: github.String("completed")},
		"a long label":   {Name: "Retrial", Actions: []*github.CheckRunAction{{Label: strings.Repeat("x", 21), Description: "d", Identifier: "i"}}},
	} {
		w.equal(what, status(w.client.Checks.UpdateCheckRun(ctx, owner, name, id, options)), 422)
	}
	update := github.UpdateCheckRunOptions{Name: "Retrial", Conclusion: github.String("neutral"), Output: output(1, 2)}
	got(w.client.Checks.UpdateCheckRun(ctx, owner, name, id, update))
	run := w.repo.CheckRuns(head)[0]
	w.equal("ours", []any{run.Status, len(run.Annotations)}, []any{"completed", 52})
	w.wait(func() bool { return len(events[*github.CheckRunEvent](w)) == 2 })
	w.repo.PressButton(id, "retest", "bob")
	w.equal("button", last[*github.CheckRunEvent](w).GetRequestedAction().Identifier, "retest")

	other := w.repo.RecordCheck(head, fakegithub.Check{Name: "gpu", Text: "FAILED"})
	check := last[*github.CheckRunEvent](w).GetCheckRun()
	w.equal("another system's", []any{check.GetApp().GetSlug(), check.GetOutput().GetText(), len(check.PullRequests)}, []any{"buildkite", "FAILED", 1})
	w.equal("editing it", status(w.client.Checks.UpdateCheckRun(ctx, owner, name, other, update)), 403)
	w.equal("listed", got(w.client.Checks.ListCheckRunsForRef(ctx, owner, name, head, nil)).GetTotal(), 2)
}
