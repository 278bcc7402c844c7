package checkout

import (
	"context"
	"os"
)

// Extras are what a workspace holds beyond one commit's files.
type Extras struct {
	Submodules, LFS, FullHistory bool
}

// Workspace checks a commit out in dir. The result holds no credential and needs
// neither the mirror nor the source.
func (s *Source) Workspace(ctx context.Context, commit, dir string, extras Extras) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	g, err := s.git(ctx)
	if err != nil {
		return err
	}
	ref := "refs/retrial/" + commit
	if _, err := g.run(ctx, s.dir, "update-ref", ref, commit); err != nil {
		return err
	}
	fetch := []string{"-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head"}
	if !extras.FullHistory {
		fetch = append(fetch, "--depth=1")
	}
	commands := [][]string{
		{"init", "--quiet"},
		{"remote", "add", "--", "origin", s.remote.URL},
		append(fetch, "--", s.dir, ref+":refs/retrial/checkout"),
		{"checkout", "--quiet", "--detach", commit},
	}
	if extras.FullHistory {
		commands = append(commands, []string{"fetch", "--quiet", "--tags", "origin"})
	}
	if extras.Submodules {
		// .gitmodules is pull-request code: it may not reach this host's files or its SSH keys.
		commands = append(commands, []string{
			"-c", "protocol.allow=never", "-c", "protocol.https.allow=always", "-c", "protocol.http.allow=always",
			"-c", "protocol.ssh.allow=never", "-c", "protocol.git.allow=never", "-c", "protocol.file.allow=never",
			"-c", "url.https://github.com/.insteadOf=git@github.com:",
			"submodule", "update", "--quiet", "--init", "--recursive",
		})
	}
	if extras.LFS {
		commands = append(commands, []string{"lfs", "install", "--local", "--skip-repo"}, []string{"lfs", "pull"})
	}
	return g.all(ctx, dir, commands...)
}
