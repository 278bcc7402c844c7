// Package snapshot saves folders and brings them back, so that every trial starts from the same state.
//
// Content, modes, owners, links, empty folders and modification times come back.
// A file that has to be rewritten loses its extended attributes and hard links.
package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

var (
	// ErrUnrecovered says that a store's folder holds a snapshot from a run that did not finish. Recover restores it.
	ErrUnrecovered = errors.New("an earlier run left a snapshot that was not restored")
	// ErrBusy says that a live process is using a store's folder.
	ErrBusy = errors.New("another process is using the snapshot store")

	errClosed = errors.New("the snapshot store is closed")
)

// Store holds the snapshots of a set of folders. It is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	dir     string
	lock    *os.File
	objects *objects
	roots   []string
	// excluded holds the absolute paths to leave alone.
	excluded map[string]bool
	// excludedNames join excluded wherever the first Take finds them.
	excludedNames []string
	// known is what each root held when last seen. It is nil before the first Take.
	known []*node
	// torn says that the last Restore failed, so that the store may hold the only copy of a file.
	torn bool
}

// Snapshot is the state of a store's roots at one time.
type Snapshot struct {
	store *Store
	roots []*node
}

// Open makes a store in storeDir for the given roots, which need not exist yet.
func Open(storeDir string, roots ...string) (*Store, error) {
	if storeDir == "" || len(roots) == 0 || slices.Contains(roots, "") {
		return nil, errors.New("a snapshot store needs a folder of its own and one to save")
	}
	dir := resolve(storeDir)
	roots = outermost(roots)
	if slices.Contains(roots, dir) {
		return nil, fmt.Errorf("cannot keep snapshots of %s in that same folder", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the snapshot store: %w", err)
	}
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, lock: lock, roots: roots, excluded: map[string]bool{dir: true}}
	if _, err = os.Lstat(filepath.Join(dir, manifestName)); err == nil {
		err = fmt.Errorf("%w in %s", ErrUnrecovered, dir)
	} else if err = os.RemoveAll(filepath.Join(dir, objectsName)); err == nil {
		s.objects, err = openObjects(filepath.Join(dir, objectsName))
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return s, nil
}

// Exclude names paths that are neither saved nor restored. Call it before the first
// Take. A bare name, such as ".git", stands for every entry of that name that the
// first Take finds, at any depth. The store's own folder is always excluded.
func (s *Store) Exclude(paths ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range paths {
		if strings.ContainsRune(path, filepath.Separator) {
			s.excludePath(path)
		} else if path != "" {
			s.excludedNames = append(s.excludedNames, path)
		}
	}
}

// excludePath excludes a path and, if it is a link, what it leads to.
func (s *Store) excludePath(path string) {
	path = filepath.Clean(path)
	s.excluded[resolve(path)] = true
	s.excluded[filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))] = true
}

// Take saves the roots as they are. It copies only what has changed since they were last seen.
func (s *Store) Take() (*Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil, errClosed
	}
	roots, err := s.scan(true)
	if err == nil && s.known == nil {
		err = s.writeManifest(roots)
	}
	if err != nil {
		return nil, fmt.Errorf("take a snapshot: %w", err)
	}
	s.known, s.excludedNames = roots, nil
	return &Snapshot{store: s, roots: roots}, nil
}

// Restore brings the roots back to a snapshot, and returns the absolute paths that
// differed, sorted. A folder that came or went stands for all that is in it.
//
// Whatever is in the way is moved below moveTo, or deleted if moveTo is empty. It
// keeps its path from the root, after the root's name if there are several. Nothing in
// moveTo is overwritten: a name that is taken gets a number.
func (s *Store) Restore(snap *Snapshot, moveTo string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil, errClosed
	}
	if snap == nil || snap.store != s {
		return nil, errors.New("the snapshot is not from this store")
	}
	if moveTo != "" {
		if moveTo = resolve(moveTo); slices.Contains(s.roots, moveTo) {
			return nil, fmt.Errorf("cannot move changes to %s, the folder that they are in", moveTo)
		}
		s.excluded[moveTo] = true
	}
	s.torn = true
	current, err := s.scan(false)
	if err != nil {
		return nil, fmt.Errorf("restore a snapshot: %w", err)
	}
	p := newPlan(s, moveTo)
	for i, root := range s.roots {
		current[i] = p.compare(root, current[i], snap.roots[i])
	}
	if err := p.apply(); err != nil {
		return p.changedPaths(), fmt.Errorf("restore a snapshot: %w", err)
	}
	s.known, s.torn = current, false
	return p.changedPaths(), nil
}

// Close deletes the snapshots and leaves the roots as they are. If the last Restore
// failed it keeps them for Recover, and returns ErrUnrecovered.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil
	}
	defer func() { _, s.lock = s.lock.Close(), nil }()
	_ = s.objects.pack.Close()
	if s.torn {
		return fmt.Errorf("%w in %s", ErrUnrecovered, s.dir)
	}
	return removeStore(s.dir)
}

// removeStore deletes only what a store puts in its folder, the manifest first.
func removeStore(dir string) error {
	for _, name := range []string{manifestName, objectsName} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("delete the snapshots: %w", err)
		}
	}
	_ = os.Remove(dir)
	return nil
}

// resolve makes a path absolute and follows the links in the part of it that exists.
func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// outermost resolves the roots, and drops those that another contains.
func outermost(roots []string) []string {
	var kept []string
	for _, root := range roots {
		root = resolve(root)
		if !slices.ContainsFunc(kept, func(other string) bool { return contains(other, root) }) {
			kept = append(slices.DeleteFunc(kept, func(other string) bool { return contains(root, other) }), root)
		}
	}
	return kept
}

// contains reports whether path is dir or below it.
func contains(dir, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
