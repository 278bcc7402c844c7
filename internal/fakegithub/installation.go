package fakegithub

import (
	"fmt"
	"slices"
	"strings"
)

type account struct {
	id           int64
	organization bool
}

func (s *Server) account(login string) *account {
	if s.accounts[login] == nil {
		s.accounts[login] = &account{id: s.nextID()}
	}
	return s.accounts[login]
}

func (s *Server) userJSON(login string) object {
	a, kind := s.account(login), "User"
	if a.organization {
		kind = "Organization"
	} else if strings.HasSuffix(login, "[bot]") {
		kind = "Bot"
	}
	return object{"login": login, "id": a.id, "type": kind, "site_admin": false, "html_url": s.url + "/" + login}
}

// An installation is the App on some of one owner's repositories.
type installation struct {
	id        int64
	owner     string
	repos     []*Repo
	suspended bool
	// requests and writes count toward the rate limits.
	requests, writes window
}

func (s *Server) installationByID(id int64) *installation {
	return find(s.installations, func(in *installation) bool { return in.id == id })
}

// Install adds the repository to its owner's installation, which it creates if need be.
func (r *Repo) Install() { r.s.step(r.install) }

func (r *Repo) install() error {
	s := r.s
	if s.app.ID == 0 {
		return fmt.Errorf("install on %s: no App is registered", r.FullName())
	}
	if r.installation != nil {
		return nil
	}
	r.installation = find(s.installations, func(in *installation) bool { return in.owner == r.Owner })
	if in := r.installation; in != nil {
		in.repos = append(in.repos, r)
		s.emitSelection(in, "added", []*Repo{r}, nil)
		return nil
	}
	r.installation = &installation{id: s.nextID(), owner: r.Owner, repos: []*Repo{r}}
	s.installations = append(s.installations, r.installation)
	s.emitInstallation(r.installation, "created")
	return nil
}

// InstallationID is zero where the App is not installed.
func (r *Repo) InstallationID() int64 {
	return read(r.s, func() int64 {
		if r.installation == nil {
			return 0
		}
		return r.installation.id
	})
}

// Deselect takes this repository out of its installation, which stays.
func (r *Repo) Deselect() {
	r.withInstallation(func(in *installation) {
		in.repos = filter(in.repos, func(other *Repo) bool { return other != r })
		r.installation = nil
		r.s.emitSelection(in, "removed", nil, []*Repo{r})
	})
}

// Uninstall deletes the whole installation that the repository is part of.
func (r *Repo) Uninstall() {
	r.withInstallation(func(in *installation) {
		r.s.emitInstallation(in, "deleted")
		r.s.installations = filter(r.s.installations, func(other *installation) bool { return other != in })
		for _, repo := range in.repos {
			repo.installation = nil
		}
	})
}

// Suspend suspends the repository's installation: it gets no events and its tokens are refused.
func (r *Repo) Suspend() {
	r.withInstallation(func(in *installation) {
		in.suspended = true
		r.s.emitInstallation(in, "suspend")
	})
}

// Unsuspend undoes Suspend.
func (r *Repo) Unsuspend() {
	r.withInstallation(func(in *installation) {
		in.suspended = false
		r.s.emitInstallation(in, "unsuspend")
	})
}

func (r *Repo) withInstallation(f func(*installation)) {
	r.s.step(func() error {
		if r.installation == nil {
			return fmt.Errorf("the App is not installed on %s", r.FullName())
		}
		f(r.installation)
		return nil
	})
}

func (s *Server) emitInstallation(in *installation, action string) {
	s.enqueue("installation", action, in, 0, object{"installation": s.installationJSON(in),
		"repositories": each(in.repos, (*Repo).briefJSON), "sender": s.userJSON(in.owner)})
}

func (s *Server) emitSelection(in *installation, action string, added, removed []*Repo) {
	s.enqueue("installation_repositories", action, in, 0, object{"installation": s.installationJSON(in),
		"repository_selection": "selected", "sender": s.userJSON(in.owner),
		"repositories_added": each(added, (*Repo).briefJSON), "repositories_removed": each(removed, (*Repo).briefJSON)})
}

func (s *Server) installationJSON(in *installation) object {
	body := object{"id": in.id, "account": s.userJSON(in.owner), "app_id": s.app.ID, "app_slug": s.app.Slug,
		"target_id": s.account(in.owner).id, "repository_selection": "selected",
		"permissions": s.app.Permissions, "events": list(s.app.Events), "suspended_at": nil,
		"access_tokens_url": fmt.Sprintf("%s/app/installations/%d/access_tokens", s.APIURL(), in.id)}
	if in.suspended {
		body["suspended_at"] = stamp(s.now())
	}
	return body
}

func (s *Server) listInstallations(c *call) reply {
	return paged(c, "", s.installations, s.installationJSON)
}

func (s *Server) getInstallation(c *call) reply {
	in := find(s.installations, func(in *installation) bool {
		return in.id == c.id("id") || slices.Contains(in.repos, c.repo)
	})
	if in == nil {
		return notFound()
	}
	return ok(s.installationJSON(in))
}

func (s *Server) listInstallationRepos(c *call) reply {
	if c.token.installation == nil {
		return forbidden()
	}
	return paged(c, "repositories", filter(c.token.installation.repos, c.token.covers), (*Repo).json)
}
