package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gin-gonic/gin"
	"github.com/google/go-github/v60/github"
	"go.yaml.in/yaml/v3"

	"github.com/retrial-ci/retrial"
	"github.com/retrial-ci/retrial/internal/web/internal/layout"
	"github.com/retrial-ci/retrial/internal/web/internal/site"
)

const maxAppName = 34

var (
	accountName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,38}$`)
	plainCode   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// form is the admin's choices.
type form struct {
	Organization, Name, GitHub string
	// Fixed says that the server's settings name the GitHub.
	Fixed bool
}

// manifest is app.yml with the server's addresses.
type manifest struct {
	Name        string            `json:"name" yaml:"name"`
	Description string            `json:"description" yaml:"description"`
	Public      bool              `json:"public" yaml:"public"`
	Events      []string          `json:"default_events" yaml:"default_events"`
	Permissions map[string]string `json:"default_permissions" yaml:"default_permissions"`

	URL  string `json:"url"`
	Hook struct {
		URL string `json:"url"`
	} `json:"hook_attributes"`
	RedirectURL  string   `json:"redirect_url"`
	SetupURL     string   `json:"setup_url"`
	CallbackURLs []string `json:"callback_urls"`
}

func newManifest(public site.Address) (manifest, error) {
	var m manifest
	if err := yaml.Unmarshal(retrial.Manifest(), &m); err != nil {
		return m, fmt.Errorf("app.yml: %w", err)
	}
	root := public.String()
	m.URL, m.Hook.URL, m.CallbackURLs = root, root+"/webhook", []string{root + site.CallbackPath}
	m.RedirectURL, m.SetupURL = root+callbackPath, root+installedPath
	return m, nil
}

func (s *Setup) blankForm() view {
	hub, _ := site.ByAPI(s.config.APIURL) // New has checked it
	return view{Form: form{GitHub: hub.Web.String(), Fixed: s.config.APIURL != ""}, Problem: unreachable(s.site, hub)}
}

func (s *Setup) showForm(c *gin.Context, status int, v view) {
	v.Step, v.Next = "register", s.site.Path(registerPath)
	s.show(c, status, v)
}

// register checks the choices, and answers with the form that takes the manifest to GitHub.
func (s *Setup) register(c *gin.Context) {
	if s.app != nil {
		layout.Redirect(c, s.site.Path(homePath))
		return
	}
	f := s.blankForm().Form
	f.Organization, f.Name = strings.TrimSpace(c.PostForm("organization")), strings.TrimSpace(c.PostForm("name"))
	if !f.Fixed {
		f.GitHub = cmp.Or(strings.TrimSpace(c.PostForm("github")), f.GitHub)
	}
	hub, problem := s.check(f)
	m, err := newManifest(s.site)
	if err != nil {
		problem = err.Error()
	}
	if problem != "" {
		s.showForm(c, http.StatusUnprocessableEntity, view{Form: f, Problem: problem})
		return
	}
	// Names are unique in a GitHub, so the plain one is likely to be taken.
	suggested := m.Name + " " + cmp.Or(f.Organization, s.site.Hostname())
	m.Name = cmp.Or(f.Name, fmt.Sprintf("%.*s", maxAppName, suggested))
	target := hub.Web.String()
	if f.Organization != "" {
		target += "/organizations/" + f.Organization
	}
	encoded, _ := json.Marshal(m) // plain data
	s.show(c, http.StatusOK, view{
		Step: "confirm", Name: m.Name, Text: string(encoded), Grants: m.Permissions, Form: f, Skip: s.site.Path(homePath),
		Next: target + "/settings/apps/new?" + url.Values{"state": {s.states.Seal(hub.API.String())}}.Encode(),
		// Browsers apply the policy to redirects too, and GitHub may send the admin on to any identity provider.
		formTargets: hub.Web.Origin() + " https:",
	})
}

// check returns the chosen GitHub, or a sentence about what is wrong.
func (s *Setup) check(f form) (hub site.GitHub, problem string) {
	hub, err := site.ByAPI(s.config.APIURL)
	if !f.Fixed {
		hub, err = site.ByWeb(f.GitHub)
	}
	switch {
	case err != nil:
		return hub, "GitHub's address must look like `https://github.example.com`."
	case f.Organization != "" && !accountName.MatchString(f.Organization):
		return hub, "Give the organisation's name as it is in its address on GitHub, such as `acme`."
	case utf8.RuneCountInString(f.Name) > maxAppName:
		return hub, fmt.Sprintf("GitHub allows an App's name %d characters at most.", maxAppName)
	}
	return hub, unreachable(s.site, hub)
}

// unreachable explains why a GitHub could not deliver webhooks to the public URL, where its form alone shows that.
func unreachable(public site.Address, hub site.GitHub) string {
	address, _ := netip.ParseAddr(public.Hostname())
	var why string
	switch {
	case isLoopback(public) && !isLoopback(hub.Web):
		why = "a loopback address"
	case hub.IsPublic() && (address.IsPrivate() || address.IsLinkLocalUnicast()):
		why = "an address in a private network"
	default:
		return ""
	}
	return fmt.Sprintf("%s could not send webhooks to `%s`, which is %s. Put this server behind a reverse proxy or a tunnel, "+
		"and start it again with `RETRIAL_PUBLIC_URL` set to that address.", hub.Web.Hostname(), public, why)
}

func isLoopback(a site.Address) bool {
	address, _ := netip.ParseAddr(a.Hostname())
	return address.IsLoopback() || address.IsUnspecified() || strings.HasSuffix("."+a.Hostname(), ".localhost")
}

// callback trades GitHub's code for the credentials.
func (s *Setup) callback(c *gin.Context) {
	if s.app != nil {
		layout.Redirect(c, s.site.Path(homePath))
		return
	}
	again := layout.Link{Text: "Start again", URL: s.site.Path(homePath)}
	apiURL, ok := s.states.Open(c.Query("state"))
	if !ok || !plainCode.MatchString(c.Query("code")) {
		layout.Notice{Status: http.StatusBadRequest, Title: "This registration did not start here", Text: "Its state or code is wrong or has expired.", Next: again}.Show(c)
		return
	}
	// GitHub answers once, so a browser that hangs up must not cut the call short.
	app, err := convert(context.WithoutCancel(c.Request.Context()), apiURL, c.Query("code"))
	if err != nil {
		layout.Notice{
			Status: http.StatusBadGateway, Title: "GitHub did not hand over the App", Next: again,
			Text: "The cause: " + err.Error() + ". Reload this page to try again. If that does not help, delete the new App in GitHub's developer settings and start again.",
		}.Show(c)
		return
	}
	s.app = &app
	s.config.Logger.Info("the GitHub App is registered", "app", app.Slug, "id", app.AppID)
	if s.activate(c) {
		layout.Redirect(c, s.site.Path(homePath))
	}
}

func convert(ctx context.Context, apiURL, code string) (Credentials, error) {
	hub, err := site.ByAPI(apiURL)
	if err != nil {
		return Credentials{}, err
	}
	app, _, err := hub.Client("").Apps.CompleteAppManifest(ctx, code)
	if answer, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return Credentials{}, fmt.Errorf("it answered %s", answer.Response.Status)
	} else if err != nil {
		return Credentials{}, err
	}
	if app.GetID() == 0 || app.GetPEM() == "" {
		return Credentials{}, errors.New("its answer holds no App")
	}
	return Credentials{
		AppID: app.GetID(), Slug: app.GetSlug(), Owner: app.GetOwner().GetLogin(), URL: app.GetHTMLURL(), APIURL: apiURL,
		PrivateKey: app.GetPEM(), WebhookSecret: app.GetWebhookSecret(), ClientID: app.GetClientID(), ClientSecret: app.GetClientSecret(),
	}, nil
}
