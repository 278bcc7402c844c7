package fakegithub_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-github/v60/github"
	"golang.org/x/oauth2"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

func (w *world) submit(path string, form url.Values) visit {
	request := must(http.NewRequestWithContext(w.Context(), "POST", w.gh.URL()+path, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return w.send(request)
}

func TestAManifestBecomesAnInstalledApp(t *testing.T) {
	for path, wantOwner := range map[string]string{"/settings/apps/new": "octocat", "/organizations/acme/settings/apps/new": "acme"} {
		t.Run(wantOwner, func(t *testing.T) {
			var hook string
			w := newWorld(t, func(o *fakegithub.Options) { o.Unregistered, hook = true, o.HookURL })
			manifest := strings.ReplaceAll(`{"name":"Retrial CI","url":"HOOK","hook_attributes":{"url":"HOOK"},"redirect_url":"HOOK/done",
				"setup_url":"HOOK/installed","default_events":["check_run"],"default_permissions":{"checks":"write"}}`, "HOOK", hook)
			w.equal("an event without its permission", w.submit(path, url.Values{"manifest": {strings.Replace(manifest, "check_run", "push", 1)}}).status, 422)
			form := w.submit(path+"?state=s", url.Values{"manifest": {manifest}}).body
			draft := regexp.MustCompile(`name="draft" value="(\w+)"`).FindStringSubmatch(form)[1]
			back := w.submit("/settings/apps", url.Values{"draft": {draft}}).location
			w.equal("redirect", []string{back.Path, back.Query().Get("state")}, []string{"/done", "s"})

			apps := w.clientOver(http.DefaultTransport).Apps
			config := got(apps.CompleteAppManifest(t.Context(), back.Query().Get("code")))
			app := w.gh.App()
			w.equal("credentials", []string{config.GetSlug(), config.GetOwner().GetLogin(), config.GetPEM(), config.GetWebhookSecret()},
				[]string{"retrial-ci", wantOwner, string(app.PrivateKey), app.WebhookSecret})
			w.equal("the code again", status(apps.CompleteAppManifest(t.Context(), back.Query().Get("code"))), 404)

			w.equal("offered", strings.Contains(w.visit("GET", config.GetHTMLURL()+"/installations/new", nil).body, "acme/ledger"), true)
			back = w.submit("/apps/retrial-ci/installations/new", url.Values{"repository": {"acme/ledger"}}).location
			w.equal("installed", back.Query().Get("installation_id"), strconv.FormatInt(w.repo.InstallationID(), 10))
			w.wait(func() bool { return len(events[*github.InstallationEvent](w)) == 1 })
		})
	}
}

func TestAUsersTokenReadsWhatTheUserMay(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	app := w.gh.App()
	config := oauth2.Config{ClientID: app.ClientID, ClientSecret: app.ClientSecret, RedirectURL: app.HookURL + "/back",
		Endpoint: oauth2.Endpoint{AuthURL: w.gh.URL() + "/login/oauth/authorize", TokenURL: w.gh.URL() + "/login/oauth/access_token"}}
	w.gh.SetCallbackURLs(app.HookURL + "/elsewhere")
	w.equal("an unlisted callback", w.visit("GET", config.AuthCodeURL("s"), nil).status, 400)
	w.gh.SetCallbackURLs(config.RedirectURL)
	w.repo.SetPermission("alice", "read")
	for user, want := range map[string]int{"alice": 200, "bob": 404} {
		w.gh.SignIn(user)
		verifier := oauth2.GenerateVerifier()
		code := w.visit("GET", config.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier)), nil).location.Query().Get("code")
		client := w.withToken(must(config.Exchange(ctx, code, oauth2.VerifierOption(verifier))).AccessToken)
		w.equal("login", got(client.Users.Get(ctx, "")).GetLogin(), user)
		w.equal(user+" reads", status(client.Repositories.Get(ctx, owner, name)), want)
		if _, err := config.Exchange(ctx, code, oauth2.VerifierOption(verifier)); err == nil {
			t.Error("a code worked twice")
		}
	}
}

func TestThePullRequestPageRendersSafeMarkdown(t *testing.T) {
	w := newWorld(t)
	w.pull.Comment("alice", "<!-- marker -->\n\n|a|\n|-|\n|`b`|\n\n<details onclick=x><summary>More</summary>\n\n[c](javascript:x) <script>d</script></div></article>\n\n</details>")
	w.equal("a stranger", w.visit("GET", w.pull.URL(), nil).status, 404)
	w.repo.SetPermission("octocat", "read")
	page := w.visit("GET", w.pull.URL(), nil).body
	for text, want := range map[string]int{"<td><code>b</code></td>": 1, "<details><summary>More": 1, "</article>": 1,
		"marker": 0, "onclick": 0, "javascript": 0, "<script": 0} {
		w.equal(text, strings.Count(page, text), want)
	}
	w.equal("the index links to it", strings.Contains(w.visit("GET", w.gh.URL(), nil).body, w.pull.URL()), true)
}
