package fakegithub

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A blob is a download behind a signed URL.
type blob struct {
	content     []byte
	contentType string
	expires     time.Time
}

// redirect sends the caller to another host, for a minute.
func (s *Server) redirect(content []byte, contentType string) reply {
	now, signature := s.now(), secret("")
	maps.DeleteFunc(s.blobs, func(_ string, b blob) bool { return now.After(b.expires) })
	s.blobs[signature] = blob{content, contentType, now.Add(time.Minute)}
	return reply{status: http.StatusFound}.with("Location", s.blobURL+"/actions-results?sig="+signature)
}

func (s *Server) serveBlob(w http.ResponseWriter, r *http.Request) {
	b := read(s, func() blob { return s.blobs[r.URL.Query().Get("sig")] })
	switch {
	case r.Header.Get("Authorization") != "":
		http.Error(w, "InvalidAuthenticationInfo: a signed URL takes no Authorization header", http.StatusBadRequest)
	case s.now().After(b.expires):
		http.Error(w, "AuthenticationFailed: the signature is not valid at this time", http.StatusForbidden)
	default:
		w.Header().Set("Content-Type", b.contentType)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(b.content))
	}
}

type artifact struct {
	id      int64
	name    string
	content []byte
	expired bool
	created time.Time
}

func (run *WorkflowRun) upload(artifacts []Artifact) (err error) {
	s := run.repo.s
	for _, a := range artifacts {
		if a.Raw == nil {
			if a.Raw, err = archive(a.Files); err != nil {
				return fmt.Errorf("artifact %s: %w", a.Name, err)
			}
		}
		run.artifacts = append(run.artifacts, &artifact{s.nextID(), a.Name, a.Raw, a.Expired, s.now()})
	}
	return nil
}

func archive(files Files) ([]byte, error) {
	var content bytes.Buffer
	w := zip.NewWriter(&content)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := w.Create(name)
		if err != nil {
			return nil, err
		}
		if _, err := io.Copy(file, strings.NewReader(files[name])); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return content.Bytes(), err
}

func listArtifacts(c *call, run *WorkflowRun) reply {
	r := c.repo
	named := filter(run.artifacts, func(a *artifact) bool { return c.wants("name", a.name) })
	return paged(c, "artifacts", named, func(a *artifact) object {
		return object{"id": a.id, "name": a.name, "size_in_bytes": len(a.content), "expired": a.expired,
			"digest":     fmt.Sprintf("sha256:%x", sha256.Sum256(a.content)),
			"created_at": stamp(a.created), "expires_at": stamp(a.created.AddDate(0, 0, 90)),
			"archive_download_url": r.apiURL("/actions/artifacts/%d/zip", a.id),
			"workflow_run": object{"id": run.ID, "repository_id": r.ID, "head_repository_id": run.headRepo().ID,
				"head_branch": run.branch, "head_sha": run.HeadSHA}}
	})
}

func downloadArtifact(c *call) reply {
	if !c.token.covers(c.repo) {
		return forbidden()
	}
	id := c.id("id")
	for _, run := range c.repo.runs {
		a := find(run.artifacts, func(a *artifact) bool { return a.id == id })
		if a != nil && a.expired {
			return refuse(http.StatusGone, "Artifact has expired")
		}
		if a != nil {
			return c.s.redirect(a.content, "application/octet-stream")
		}
	}
	return notFound()
}
