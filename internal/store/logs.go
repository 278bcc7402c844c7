package store

import (
	"context"
	"io"
	"iter"
	"time"
)

// LogInfo describes a stored log.
type LogInfo struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Logs holds blobs under keys such as "inv/42/trial-003.log": parts joined by
// slashes, none of them empty, "." or "..". A key must not also be the folder
// of another. A prefix is any leading part of a key, so end it with a slash to
// mean a folder.
type Logs interface {
	// Put stores all of r, replacing any log under key. If it fails, readers
	// still see what was there before.
	Put(ctx context.Context, key string, r io.Reader) error
	// Open returns the log, fit for http.ServeContent, or ErrNotFound.
	Open(ctx context.Context, key string) (io.ReadSeekCloser, error)
	// List yields the logs with the prefix in no set order, and stops at an error.
	List(ctx context.Context, prefix string) iter.Seq2[LogInfo, error]
	// DeletePrefix removes the logs with the prefix, which must not be empty.
	DeletePrefix(ctx context.Context, prefix string) error
	// Ping fails if the logs cannot be reached.
	Ping(ctx context.Context) error
}
