package fakegithub_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-github/v60/github"
	"github.com/jonboulle/clockwork"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

const owner, name = "acme", "ledger"

// A world is a private repository with one pull request, and an App made of the real client libraries.
type world struct {
	*testing.T
	gh          *fakegithub.Server
	clock       *clockwork.FakeClock
	repo        *fakegithub.Repo
	pull        *fakegithub.Pull
	app, client *github.Client

	mu     sync.Mutex
	events []any
}

func newWorld(t *testing.T, changes ...func(*fakegithub.Options)) *world {
	t.Parallel()
	w := &world{T: t, clock: clockwork.NewFakeClockAt(time.Now())}
	hook := httptest.NewServer(http.HandlerFunc(w.receive))
	t.Cleanup(hook.Close)
	options := fakegithub.Options{
		Permissions: map[string]string{"checks": "write", "pull_requests": "write", "actions": "write", "contents": "read", "issues": "read"},
		Events:      []string{"check_run", "issue_comment", "pull_request", "workflow_run"},
		HookURL:     hook.URL, Now: w.clock.Now, Fail: t.Fatal,
	}
	for _, change := range changes {
		change(&options)
	}
	w.gh = must(fakegithub.Start(options))
	t.Cleanup(func() { w.ok(w.gh.Close()) })
	w.repo = w.gh.CreateRepo(owner+"/"+name, fakegithub.RepoOptions{Private: true})
	w.repo.Commit("main", "Start", fakegithub.Files{"a.txt": "a\n", "docs/old.txt": "old\n"})
	w.repo.Commit("topic", "Change", fakegithub.Files{"run.sh": "#!/bin/sh\n", "docs/old.txt": fakegithub.Deleted})
	w.pull = w.repo.OpenPull(fakegithub.PullOptions{Head: "topic"})
	if app := w.gh.App(); app.ID != 0 {
		w.app = w.clientOver(must(ghinstallation.NewAppsTransport(http.DefaultTransport, app.ID, app.PrivateKey)))
		installed := must(ghinstallation.New(http.DefaultTransport, app.ID, w.repo.InstallationID(), app.PrivateKey))
		installed.BaseURL = w.gh.APIURL()
		w.client = w.clientOver(installed)
	}
	return w
}

func (w *world) receive(response http.ResponseWriter, request *http.Request) {
	payload, err := github.ValidatePayload(request, []byte(w.gh.App().WebhookSecret))
	var event any
	if err == nil {
		event, err = github.ParseWebHook(github.WebHookType(request), payload)
	}
	if err != nil {
		w.Errorf("a %s delivery: %v", github.WebHookType(request), err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
	response.WriteHeader(http.StatusAccepted)
}

func events[T any](w *world) []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []T
	for _, event := range w.events {
		if e, ok := event.(T); ok {
			found = append(found, e)
		}
	}
	return found
}

func last[T any](w *world) T {
	w.Helper()
	all := events[T](w)
	if len(all) == 0 {
		w.Fatalf("no %T was delivered", *new(T))
	}
	return all[len(all)-1]
}

func (w *world) clientOver(transport http.RoundTripper) *github.Client {
	client := github.NewClient(&http.Client{Transport: transport})
	client.BaseURL = must(url.Parse(w.gh.APIURL() + "/"))
	return client
}

func (w *world) withToken(token string) *github.Client {
	return w.clientOver(http.DefaultTransport).WithAuthToken(token)
}

func (w *world) token(options *github.InstallationTokenOptions) string {
	return got(w.app.Apps.CreateInstallationToken(w.Context(), w.repo.InstallationID(), options)).GetToken()
}

func (w *world) wait(condition func() bool) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	w.ok(w.gh.Wait(ctx, condition))
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// A visit is the answer to a plain request, with no redirect followed.
type visit struct {
	status   int
	body     string
	location *url.URL
}

func (w *world) visit(method, address string, header http.Header) visit {
	request := must(http.NewRequestWithContext(w.Context(), method, address, nil))
	request.Header = header
	if header == nil {
		request.Header = http.Header{}
	}
	return w.send(request)
}

func (w *world) send(request *http.Request) visit {
	w.Helper()
	response, err := http.DefaultTransport.RoundTrip(request)
	w.ok(err)
	defer response.Body.Close()
	return visit{response.StatusCode, string(must(io.ReadAll(response.Body))), must(url.Parse(response.Header.Get("Location")))}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func got[T any](value T, _ *github.Response, err error) T { return must(value, err) }

// status is that of a call's response, or zero if there was none.
func status[T any](_ T, response *github.Response, err error) int { return statusOf(response, err) }

func statusOf(response *github.Response, err error) int {
	var refused *ghinstallation.HTTPError
	switch {
	case response != nil:
		return response.StatusCode
	case errors.As(err, &refused) && refused.Response != nil:
		return refused.Response.StatusCode
	}
	return 0
}
