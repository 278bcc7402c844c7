// Package site describes a workspace that is ready for trials, and keeps the
// states to which they return.
package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/rerun/internal/cell"
	"github.com/retrial-ci/retrial/rerun/internal/snapshot"
)

// Layout says where a site's files are and how its processes run.
type Layout struct {
	// Root is the checkout, and Exclude the paths in it that are never restored.
	Root    string
	Exclude []string
	// Home is the job's own home folder, restored like Root. It is empty where the home is a person's.
	Home string
	// State is a folder for snapshots, which tests do not see.
	State string
	// Keep takes what trials write in Root, a folder for each. Without it that is deleted.
	Keep string
	// Scratch holds the temporary folder and the cells. Its path should be short,
	// as tests make sockets below it. The site deletes it.
	Scratch string

	Sandbox *cell.Sandbox
	// Wrapper is a command prefix behind which every command runs.
	Wrapper    []string
	WrapperEnv []string
}

// Site is one commit, checked out and set up for one check.
type Site struct {
	Layout
	// Command is the check's test command.
	Command framework.Command
	// Origin is the folder in which a person would paste a command that reproduces a failure.
	Origin string
	// Ambient is the part of the command's environment that such a person has without asking.
	Ambient []string
	// Vary says whether a variable of Ambient may be tried without.
	Vary bool

	workspace, private *snapshot.Store
	current            *Checkpoint
}

// Checkpoint is a state of the workspace, the home folder and the temporary folder.
type Checkpoint struct {
	workspace, private *snapshot.Snapshot
}

// WorkspaceStore returns the folder below Layout.State that holds the checkout's snapshots.
func WorkspaceStore(state string) string { return filepath.Join(state, "workspace") }

// Open makes the site's folders.
func Open(layout Layout) (*Site, error) {
	s := &Site{Layout: layout}
	roots := []string{s.Temp()}
	if s.Home != "" {
		roots = append(roots, s.Home)
	}
	for _, dir := range append([]string{s.State}, roots...) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	var err error
	if s.workspace, err = snapshot.Open(WorkspaceStore(s.State), s.Root); err != nil {
		return nil, fmt.Errorf("save the workspace: %w", err)
	}
	s.workspace.Exclude(s.Exclude...)
	if Within(s.Root, s.Scratch) {
		s.workspace.Exclude(s.Scratch)
	}
	if s.private, err = snapshot.Open(filepath.Join(s.State, "private"), roots...); err != nil {
		return nil, errors.Join(fmt.Errorf("save the temporary folder: %w", err), s.workspace.Close())
	}
	return s, nil
}

// Temp is the commands' TMPDIR.
func (s *Site) Temp() string { return filepath.Join(s.Scratch, "tmp") }

// Checkpoint saves the present state.
func (s *Site) Checkpoint() (*Checkpoint, error) {
	workspace, err := s.workspace.Take()
	if err != nil {
		return nil, fmt.Errorf("save the workspace: %w", err)
	}
	private, err := s.private.Take()
	if err != nil {
		return nil, fmt.Errorf("save the home and temporary folders: %w", err)
	}
	s.current = &Checkpoint{workspace, private}
	return s.current, nil
}

// Touch notes that a command may have changed the site.
func (s *Site) Touch() { s.current = nil }

// Restore returns to a checkpoint. What differs in the workspace is kept under the given name.
func (s *Site) Restore(checkpoint *Checkpoint, name string) error {
	if s.current == checkpoint {
		return nil
	}
	s.current = nil
	moveTo := ""
	if s.Keep != "" {
		moveTo = filepath.Join(s.Keep, name)
	}
	if _, err := s.workspace.Restore(checkpoint.workspace, moveTo); err != nil {
		return fmt.Errorf("restore the workspace: %w", err)
	}
	if _, err := s.private.Restore(checkpoint.private, ""); err != nil {
		return fmt.Errorf("restore the home and temporary folders: %w", err)
	}
	s.current = checkpoint
	return nil
}

// Close deletes the snapshots and the scratch folder. If the workspace could not
// be restored its snapshots stay, and the error says so.
func (s *Site) Close() error {
	_ = s.private.Close() // its folders are deleted whatever state they are in
	err := errors.Join(snapshot.RemoveAll(filepath.Join(s.State, "private")), snapshot.RemoveAll(s.Scratch))
	if closeErr := s.workspace.Close(); closeErr != nil {
		return errors.Join(closeErr, err)
	}
	return errors.Join(err, snapshot.RemoveAll(s.State))
}
