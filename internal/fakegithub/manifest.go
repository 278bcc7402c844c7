package fakegithub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"
	"unicode/utf8"
)

const maxAppName = 34

type manifest struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	Hook struct {
		URL string `json:"url"`
	} `json:"hook_attributes"`
	RedirectURL  string            `json:"redirect_url"`
	SetupURL     string            `json:"setup_url"`
	CallbackURLs []string          `json:"callback_urls"`
	Events       []string          `json:"default_events"`
	Permissions  map[string]string `json:"default_permissions"`
}

// A draft is a manifest on its way to being an App.
type draft struct {
	manifest
	owner, state string
	// code is set once the owner has agreed.
	code    string
	expires time.Time
}

// check takes a hook on loopback, which GitHub would refuse.
func (m manifest) check() error {
	for name, address := range map[string]string{"url": m.URL, "hook_attributes.url": m.Hook.URL, "redirect_url": m.RedirectURL} {
		if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return fmt.Errorf("%s must be a web address", name)
		}
	}
	if utf8.RuneCountInString(m.Name) > maxAppName {
		return errors.New("name cannot be longer than 34 characters")
	}
	return checkGrants(m.Permissions, m.Events)
}

// draftApp shows the manifest that a browser has posted.
func (s *Server) draftApp(request *http.Request) reply {
	d := &draft{owner: cmp.Or(request.PathValue("org"), s.visitor), state: request.FormValue("state"), expires: s.now().Add(time.Hour)}
	if err := cmp.Or(json.Unmarshal([]byte(request.PostFormValue("manifest")), &d.manifest), d.check()); err != nil {
		return errorPage(http.StatusUnprocessableEntity, "Invalid GitHub App configuration: "+err.Error())
	}
	if request.PathValue("org") != "" {
		s.account(d.owner).organization = true
	}
	id := secret("")
	s.drafts[id] = d
	return page("draft", object{"Title": "Create GitHub App", "ID": id, "Name": d.Name, "Owner": d.owner, "Permissions": d.Permissions})
}

func (s *Server) confirmApp(request *http.Request) reply {
	d := s.drafts[request.PostFormValue("draft")]
	if d == nil || d.code != "" {
		return errorPage(http.StatusNotFound, "This form was sent already.")
	}
	d.Name, d.code = cmp.Or(request.PostFormValue("name"), d.Name, "App"), secret("")
	return redirectTo(d.RedirectURL, map[string]string{"code": d.code, "state": d.state})
}

// convertManifest registers the App, in place of any earlier one. A code works once.
func (s *Server) convertManifest(c *call) reply {
	for id, d := range s.drafts {
		if d.code != c.PathValue("code") || s.now().After(d.expires) {
			continue
		}
		delete(s.drafts, id)
		if err := s.register(App{Name: d.Name, Owner: d.owner, HookURL: d.Hook.URL, SetupURL: d.SetupURL,
			CallbackURLs: d.CallbackURLs, Permissions: d.Permissions, Events: d.Events}); err != nil {
			return broken(err)
		}
		app := s.appJSON(s.app.ID, s.app.Slug)
		maps.Copy(app, object{"pem": string(s.app.PrivateKey), "webhook_secret": s.app.WebhookSecret, "client_secret": s.app.ClientSecret})
		return created(app)
	}
	return notFound()
}

// installable are the repositories of the App's owner, or all if it has none.
func (s *Server) installable() []*Repo {
	all := each(slices.Sorted(maps.Keys(s.repos)), func(name string) *Repo { return s.repos[name] })
	if own := filter(all, func(r *Repo) bool { return r.Owner == s.app.Owner }); own != nil {
		return own
	}
	return filter(all, func(r *Repo) bool { return r.parent == nil })
}

func (s *Server) showInstall(request *http.Request) reply {
	if request.PathValue("slug") != s.app.Slug {
		return errorPage(http.StatusNotFound, "There is no such App.")
	}
	return page("install", object{"Title": "Install " + s.app.Name, "Repos": each(s.installable(), (*Repo).FullName)})
}

func (s *Server) installApp(request *http.Request) reply {
	if request.PathValue("slug") != s.app.Slug || request.ParseForm() != nil {
		return errorPage(http.StatusNotFound, "There is no such App.")
	}
	chosen := filter(s.installable(), func(r *Repo) bool { return slices.Contains(request.PostForm["repository"], r.FullName()) })
	if chosen == nil {
		return errorPage(http.StatusUnprocessableEntity, "Select at least one repository.")
	}
	for _, r := range chosen {
		if err := r.install(); err != nil {
			return errorPage(http.StatusInternalServerError, err.Error())
		}
	}
	return redirectTo(cmp.Or(s.app.SetupURL, s.url), map[string]string{
		"installation_id": fmt.Sprint(chosen[0].installation.id), "setup_action": "install", "state": request.FormValue("state")})
}
