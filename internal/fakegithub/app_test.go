package fakegithub_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v60/github"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

func TestTheAppsJWTIsChecked(t *testing.T) {
	w := newWorld(t)
	w.equal("slug", got(w.app.Apps.Get(t.Context(), "")).GetSlug(), "retrial")
	key, now := must(jwt.ParseRSAPrivateKeyFromPEM(w.gh.App().PrivateKey)), time.Now().Unix()
	sign := func(claims jwt.MapClaims) string {
		return must(jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key))
	}
	id := w.gh.App().ID
	good := sign(jwt.MapClaims{"iss": id, "iat": now - 60, "exp": now + 540})
	w.equal("a numeric issuer", status(w.withToken(good).Apps.Get(t.Context(), "")), 200)
	for what, token := range map[string]string{
		"expired":            sign(jwt.MapClaims{"iss": id, "iat": now - 120, "exp": now - 60}),
		"too long":           sign(jwt.MapClaims{"iss": id, "iat": now - 60, "exp": now + 3600}),
		"no expiry":          sign(jwt.MapClaims{"iss": id, "iat": now - 60}),
		"another App":        sign(jwt.MapClaims{"iss": id + 1, "iat": now - 60, "exp": now + 540}),
		"a broken signature": good[:len(good)-8] + "AAAAAAAA",
		"an access token":    w.token(nil),
	} {
		w.equal(what, status(w.withToken(token).Apps.Get(t.Context(), "")), 401)
	}
}

func TestATokenIsHeldToItsScopeAndLife(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.gh.CreateRepo("acme/other", fakegithub.RepoOptions{Private: true})
	token := w.token(&github.InstallationTokenOptions{Repositories: []string{name},
		Permissions: &github.InstallationPermissions{Contents: github.String("read")}})
	narrow := w.withToken(token)
	repos, permissions := w.gh.TokenScope(token)
	w.equal("scope", []any{repos, permissions}, []any{[]string{"acme/ledger"}, map[string]string{"contents": "read", "metadata": "read"}})
	w.equal("its repository", status(narrow.Repositories.GetBranch(ctx, owner, name, "main", 0)), 200)
	w.equal("another repository", status(narrow.Repositories.Get(ctx, owner, "other")), 404)
	w.equal("another permission", status(narrow.PullRequests.Get(ctx, owner, name, 1)), 403)
	w.equal("no token", status(w.clientOver(http.DefaultTransport).Repositories.Get(ctx, owner, name)), 404)
	w.equal("more than the App has", status(w.app.Apps.CreateInstallationToken(ctx, w.repo.InstallationID(),
		&github.InstallationTokenOptions{Permissions: &github.InstallationPermissions{Contents: github.String("write")}})), 422)

	w.repo.Suspend()
	w.equal("suspended", status(narrow.Repositories.Get(ctx, owner, name)), 403)
	w.equal("event", last[*github.InstallationEvent](w).GetAction(), "suspend")
	w.repo.Unsuspend()
	w.clock.Advance(time.Hour)
	w.equal("after an hour", status(narrow.Repositories.Get(ctx, owner, name)), 401)
	fresh := w.withToken(w.token(nil))
	w.repo.Uninstall()
	w.equal("uninstalled", status(fresh.Repositories.Get(ctx, owner, name)), 401)
}

func TestAnEventNeedsItsPermission(t *testing.T) {
	_, err := fakegithub.Start(fakegithub.Options{Permissions: map[string]string{"pull_requests": "write"}, Events: []string{"issue_comment"}})
	if err == nil || !strings.Contains(err.Error(), "needs the permission issues") {
		t.Errorf("Start: %v", err)
	}
}

func TestAMistakeInAScenarioIsReported(t *testing.T) {
	var told []any
	w := newWorld(t, func(o *fakegithub.Options) { o.Fail = func(args ...any) { told = args } })
	w.repo.OpenPull(fakegithub.PullOptions{Head: "missing"})
	if err := w.gh.Err(); err == nil || !strings.Contains(err.Error(), `"missing"`) || len(told) != 1 {
		t.Errorf("Err is %v, and Fail was told %v", err, told)
	}
}

func TestDroppedDeliveriesCanBeFoundAndRedelivered(t *testing.T) {
	w := newWorld(t)
	w.gh.DropDeliveries(true)
	w.pull.Comment("alice", "missed")
	w.gh.DropDeliveries(false)
	held := w.gh.Hold(func() { w.pull.Comment("alice", "late") })
	w.equal("comments heard", len(events[*github.IssueCommentEvent](w)), 0)
	w.equal("the hook's answer", w.gh.Deliver(held[0]), 202)

	var missed []*github.HookDelivery
	options, listed := &github.ListCursorOptions{PerPage: 1}, 0
	for more := true; more; more = options.Cursor != "" {
		page, response, err := w.app.Apps.ListHookDeliveries(t.Context(), options)
		w.ok(err)
		if listed++; page[0].GetStatusCode() == 0 {
			missed = append(missed, page[0])
		}
		options.Cursor = response.Cursor
	}
	w.equal("listed and missed", []int{listed, len(missed)}, []int{4, 1})
	w.equal("redelivery", status(w.app.Apps.RedeliverHookDelivery(t.Context(), missed[0].GetID())), 202)
	w.wait(func() bool { return len(w.gh.Deliveries()) == 5 })
	again := w.gh.Deliveries()[4]
	w.equal("the same delivery", []any{again.GUID, again.Redelivery, last[*github.IssueCommentEvent](w).GetComment().GetBody()},
		[]any{missed[0].GetGUID(), true, "missed"})
}
