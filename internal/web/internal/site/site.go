// Package site knows the addresses of this server and of its GitHub.
package site

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v60/github"
)

const (
	publicAPI = "https://api.github.com"
	// CallbackPath is where GitHub sends a reader back after sign-in.
	CallbackPath = "/auth/callback"
	// Patience is the time limit on a call to GitHub.
	Patience = 20 * time.Second
)

// Address is the root of a web site. It has no final slash.
type Address struct{ url url.URL }

// Parse accepts an http or https URL, which may have a path.
func Parse(text string) (Address, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return Address{}, fmt.Errorf("%q is not a plain http or https URL", text)
	}
	u.Host = strings.ToLower(u.Host)
	return Address{*u}, nil
}

func (a Address) String() string { return a.url.String() }

// Origin is the scheme, host and port.
func (a Address) Origin() string { return a.url.Scheme + "://" + a.url.Host }

// Hostname is the host without its port.
func (a Address) Hostname() string { return a.url.Hostname() }

// Path turns a route into a link that works under any name of the host.
func (a Address) Path(route string) string { return a.url.EscapedPath() + route }

// Secure says whether browsers reach the site over TLS.
func (a Address) Secure() bool { return a.url.Scheme == "https" }

// GitHub is github.com, an enterprise under ghe.com or an Enterprise Server.
type GitHub struct{ Web, API Address }

// ByAPI finds the pages that belong to a REST API. An empty URL means github.com.
func ByAPI(apiURL string) (GitHub, error) {
	api, err := Parse(cmp.Or(apiURL, publicAPI))
	if err != nil {
		return GitHub{}, fmt.Errorf("GitHub's API URL: %w", err)
	}
	web := api
	if root, server := strings.CutSuffix(api.url.Path, "/api/v3"); server {
		web.url.Path = root
	} else {
		web.url.Host = strings.TrimPrefix(api.url.Host, "api.")
	}
	return GitHub{web, api}, nil
}

// ByWeb finds the REST API that belongs to any page of a GitHub.
func ByWeb(page string) (GitHub, error) {
	web, err := Parse(page)
	if err != nil {
		return GitHub{}, err
	}
	host := strings.TrimPrefix(web.url.Host, "www.")
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return ByAPI("https://api." + host)
	}
	return ByAPI(web.Origin() + "/api/v3")
}

// IsPublic says that this is github.com, where the whole world can read a public repository.
func (g GitHub) IsPublic() bool { return g.API.String() == publicAPI }

// Client returns a client that sends the token, if there is one, to this GitHub alone.
func (g GitHub) Client(token string) *github.Client {
	client := github.NewClient(&http.Client{Timeout: Patience, CheckRedirect: g.stayHome})
	if token != "" {
		client = client.WithAuthToken(token)
	}
	root := g.API.url
	root.Path += "/"
	client.BaseURL = &root
	return client
}

func (g GitHub) stayHome(next *http.Request, via []*http.Request) error {
	if len(via) > 3 || next.URL.Scheme != g.API.url.Scheme || next.URL.Host != g.API.url.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
