// Package storetest opens real stores for tests, and closes them afterwards.
package storetest

import (
	"path/filepath"
	"testing"

	"github.com/jonboulle/clockwork"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/boltstore"
	"github.com/retrial-ci/retrial/internal/store/logstore"
)

// Bolt returns an empty store in a temporary file. A nil clock is the real one.
func Bolt(tb testing.TB, clock clockwork.Clock) store.Store {
	tb.Helper()
	s, err := boltstore.Open(filepath.Join(tb.TempDir(), "retrial.db"), boltstore.Options{Clock: clock})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

// Folder returns empty logs in a temporary folder.
func Folder(tb testing.TB) store.Logs {
	tb.Helper()
	logs, err := logstore.OpenFolder(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	return logs
}
