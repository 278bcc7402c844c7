package fakegithub

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const gitConfig = `[core]
	repositoryformatversion = 0
	bare = true
	fsync = none
[uploadpack]
	allowAnySHA1InWant = true
	allowFilter = true
[gc]
	auto = 0
`

// initGit makes a bare repository. As on GitHub, forks share their parent's objects.
func (r *Repo) initGit() error {
	if err := os.MkdirAll(filepath.Join(r.dir, "refs"), 0o700); err != nil {
		return err
	}
	for name, text := range map[string]string{"config": gitConfig, "HEAD": "ref: refs/heads/" + r.DefaultBranch + "\n"} {
		if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	if r.parent != nil {
		return os.Symlink(filepath.Join(r.parent.dir, "objects"), filepath.Join(r.dir, "objects"))
	}
	return os.Mkdir(filepath.Join(r.dir, "objects"), 0o700)
}

// command prepares git to run without the user's configuration and variables.
func (r *Repo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.dir
	cmd.Env = append(filter(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "GIT_") || strings.HasPrefix(entry, "GIT_EXEC_PATH=")
	}), "GIT_DIR="+r.dir, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1", "LC_ALL=C",
		"GIT_AUTHOR_NAME=GitHub", "GIT_AUTHOR_EMAIL=noreply@github.com",
		"GIT_COMMITTER_NAME=GitHub", "GIT_COMMITTER_EMAIL=noreply@github.com")
	return cmd
}

func (r *Repo) gitBytes(input io.Reader, args ...string) ([]byte, error) {
	cmd := r.command(r.s.closing, args...)
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = input, &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("git %s in %s: %w: %s", args[0], r.FullName(), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output, nil
}

func (r *Repo) git(args ...string) (string, error) {
	output, err := r.gitBytes(nil, args...)
	return strings.TrimSpace(string(output)), err
}

// setRef moves a ref, or deletes it if sha is empty.
func (r *Repo) setRef(ref, sha string) (err error) {
	if sha == "" {
		delete(r.refs, ref)
		_, err = r.git("update-ref", "-d", ref)
	} else if _, err = r.git("update-ref", ref, sha); err == nil {
		r.refs[ref], r.known[sha] = sha, true
	}
	return err
}

// resolve returns the commit that a branch, ref or SHA names, or "".
func (r *Repo) resolve(name string) string {
	for _, prefix := range []string{"refs/heads/", "refs/", ""} {
		if sha := r.refs[prefix+name]; sha != "" {
			return sha
		}
	}
	if r.known[name] {
		return name
	}
	if len(name) < 7 || strings.Trim(name, "0123456789abcdef") != "" {
		return ""
	}
	sha, _ := r.git("rev-parse", "--verify", "--quiet", name+"^{commit}")
	return sha
}

// writeCommit stores the files on top of parent and moves the branch there.
func (r *Repo) writeCommit(branch, parent, message string, files Files) (string, error) {
	var script bytes.Buffer
	ref := "refs/heads/" + branch
	fmt.Fprintf(&script, "commit %s\nmark :1\ncommitter %s <%[2]s@example.com> %d +0000\ndata %d\n%s\n",
		ref, r.Owner, r.s.now().Unix(), len(message), message)
	if parent != "" {
		fmt.Fprintf(&script, "from %s\n", parent)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		content, mode := files[path], "100644"
		if content == Deleted {
			fmt.Fprintf(&script, "D \"%s\"\n", quote.Replace(path))
			continue
		}
		if strings.HasPrefix(content, "#!") {
			mode = "100755"
		}
		fmt.Fprintf(&script, "M %s inline \"%s\"\ndata %d\n%s\n", mode, quote.Replace(path), len(content), content)
	}
	script.WriteString("\nget-mark :1\n")
	output, err := r.gitBytes(&script, "fast-import", "--quiet", "--force")
	if err != nil {
		return "", err
	}
	sha := strings.TrimSpace(string(output))
	r.refs[ref], r.known[sha] = sha, true
	return sha, nil
}

// merge returns a merge commit of head into base, or "" if they conflict.
func (r *Repo) merge(base, head string) (string, error) {
	tree := head + "^{tree}"
	// Where the base has not moved, this spares the need for git 2.38.
	if common, _ := r.git("merge-base", base, head); common != base {
		cmd := r.command(r.s.closing, "merge-tree", "--write-tree", base, head)
		output, err := cmd.Output()
		if cmd.ProcessState.ExitCode() == 1 {
			return "", nil
		}
		if err != nil {
			return "", fmt.Errorf("git merge-tree, which needs git 2.38: %w", err)
		}
		tree = strings.TrimSpace(string(output))
	}
	return r.git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge "+head+" into "+base)
}

// serveGit speaks the smart HTTP protocol, for fetching only.
func (s *Server) serveGit(w http.ResponseWriter, request *http.Request) {
	var r *Repo
	status := read(s, func() int {
		r = s.repo(request.PathValue("owner"), strings.TrimSuffix(request.PathValue("repo"), ".git"))
		return s.gitStatus(r, request)
	})
	if status != http.StatusOK {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		http.Error(w, http.StatusText(status), status)
		return
	}
	version := request.Header.Get("Git-Protocol")
	cmd := r.command(request.Context(), "upload-pack", "--stateless-rpc")
	cmd.Env = append(cmd.Env, "GIT_PROTOCOL="+version)
	w.Header().Set("Cache-Control", "no-cache")
	if request.Method == http.MethodGet {
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		if !strings.Contains(version, "version=2") {
			fmt.Fprint(w, "001e# service=git-upload-pack\n0000")
		}
		cmd.Args = append(cmd.Args, "--advertise-refs")
	} else {
		wants, err := gitRequest(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
		cmd.Stdin = bytes.NewReader(wants)
	}
	cmd.Args, cmd.Stdout = append(cmd.Args, r.dir), w
	// upload-pack tells the client of its errors in the stream.
	_ = cmd.Run()
}

func gitRequest(request *http.Request) (_ []byte, err error) {
	body := request.Body
	if request.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(io.LimitReader(body, maxRequestBytes))
}

func (s *Server) gitStatus(r *Repo, request *http.Request) int {
	_, password, _ := request.BasicAuth()
	t := s.validToken(password)
	switch {
	case t == nil && (request.Header.Get("Authorization") != "" || r == nil || r.private):
		return http.StatusUnauthorized
	case r == nil || r.private && !t.covers(r):
		return http.StatusNotFound
	case r.private && (!allows(t.permissions, "contents:read") || r.installation.suspended),
		request.Method == http.MethodGet && request.URL.Query().Get("service") != "git-upload-pack":
		return http.StatusForbidden
	}
	return http.StatusOK
}
