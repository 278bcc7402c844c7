package store

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
	"unicode"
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

// These leave room within S3's limit on a key and a file system's on a name.
const (
	maxLogKey  = 768
	maxLogPart = 255
)

// CheckLogKey returns ErrInvalidName unless every back end can hold the key.
func CheckLogKey(key string) error {
	if err := CheckNames(key); err != nil {
		return fmt.Errorf("log key: %w", err)
	}
	invalid := func(why string) error {
		return fmt.Errorf("log key: %w: %.80q %s", ErrInvalidName, key, why)
	}
	if len(key) > maxLogKey {
		return invalid("is too long")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return unicode.IsControl(r) || r == '\\' }) {
		return invalid("has a backslash or a control character")
	}
	for part := range strings.SplitSeq(key, "/") {
		if part == "" || part == "." || part == ".." || len(part) > maxLogPart {
			return invalid(`has a part that is empty, ".", ".." or too long`)
		}
	}
	return nil
}
