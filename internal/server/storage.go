package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/boltstore"
	"github.com/retrial-ci/retrial/internal/store/logstore"
	"github.com/retrial-ci/retrial/internal/store/redisstore"
)

// Storage says where a server keeps its state. What has no URL goes in DataDir.
type Storage struct {
	DataDir, RedisURL, LogsURL string
}

// Stores are a Storage, open.
type Stores struct {
	Store store.Store
	Logs  store.Logs
}

// Close closes the store. The logs hold nothing open.
func (s Stores) Close() error { return s.Store.Close() }

// Open opens the store and the logs.
func (s Storage) Open(ctx context.Context, logger *slog.Logger) (stores Stores, err error) {
	if err := os.MkdirAll(s.DataDir, 0o700); err != nil {
		return stores, fmt.Errorf("--data-dir: %w", err)
	}
	if stores.Logs, err = logstore.Open(ctx, cmp.Or(s.LogsURL, filepath.Join(s.DataDir, "logs"))); err != nil {
		return stores, err
	}
	if s.RedisURL == "" {
		stores.Store, err = boltstore.Open(filepath.Join(s.DataDir, "retrial.db"), boltstore.Options{})
		return stores, err
	}
	redisstore.RouteClientLogs(logger)
	stores.Store, err = redisstore.Open(ctx, s.RedisURL, redisstore.Options{Logger: logger})
	return stores, err
}

func adminTokenPath(dataDir string) string { return filepath.Join(dataDir, "admin-token") }

// AdminToken reads the token that a server made in its data folder.
func AdminToken(dataDir string) (string, error) {
	token, err := os.ReadFile(adminTokenPath(dataDir))
	return strings.TrimSpace(string(token)), err
}

func ensureAdminToken(dataDir string) (string, error) {
	token, err := AdminToken(dataDir)
	if token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = rand.Text() + rand.Text()
	return token, os.WriteFile(adminTokenPath(dataDir), []byte(token+"\n"), 0o600)
}
