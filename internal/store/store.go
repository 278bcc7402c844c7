// Package store defines what the server keeps: records, append-only lists,
// queues with leases, and logs. The back ends are in boltstore, redisstore and
// logstore.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("the record was changed by another writer")
	ErrLeaseLost   = errors.New("the lease has expired or was taken away")
	ErrNoWork      = errors.New("no item is ready")
	ErrNewerFormat = errors.New("written by a newer version of Retrial")
	ErrInvalidName = errors.New("invalid name")
)

// Store is a back end. It is safe for concurrent use, and every write is atomic.
// A write that ends in a time-out or a broken connection may have happened.
type Store interface {
	Records
	Lists
	Queues
	QueueAdmin
	// Ping fails if the store cannot take writes.
	Ping(ctx context.Context) error
	Close() error
}

// Versions with a special meaning for Put and Delete.
const (
	Absent     int64 = 0  // the record must not exist
	AnyVersion int64 = -1 // do not compare
)

// Record is a value under a key. A key never has the same Version twice, even
// after a deletion.
type Record struct {
	Key     string
	Value   []byte
	Version int64
}

// Range selects a page of records in the byte order of their keys.
type Range struct {
	Prefix  string
	After   string // the last key of the previous page, in either direction
	Limit   int    // zero means all
	Reverse bool
}

// Records holds versioned values. Kind is the typed way to use it.
type Records interface {
	// Get returns the record or ErrNotFound.
	Get(ctx context.Context, key string) (Record, error)
	// Put writes the record if it has the given version, and returns the new
	// version or ErrConflict.
	Put(ctx context.Context, key string, value []byte, version int64) (int64, error)
	// Delete removes the record if it has the given version, or returns
	// ErrConflict. To delete a missing record is no error.
	Delete(ctx context.Context, key string, version int64) error
	Scan(ctx context.Context, r Range) ([]Record, error)
}

// Entry is an element of a list.
type Entry struct {
	ID    string
	Value []byte
}

// Lists holds append-only lists. A list exists while it has entries.
type Lists interface {
	// Append adds the entry unless the list has its ID, and reports whether it
	// did. Given a fence that is not a live lease, it returns ErrLeaseLost and
	// writes nothing.
	Append(ctx context.Context, list string, e Entry, fence *Fence) (bool, error)
	// Entries skips offset entries and returns up to limit; zero means all.
	Entries(ctx context.Context, list string, offset, limit int) ([]Entry, error)
	DeleteList(ctx context.Context, list string) error
	// ListNames returns the names with the prefix, sorted.
	ListNames(ctx context.Context, prefix string) ([]string, error)
}

// MaxName is the longest key, name or ID, in bytes.
const MaxName = 8192

// CheckNames returns ErrInvalidName unless each name can be a key, name or ID:
// UTF-8 text of 1 to MaxName bytes, without NUL.
func CheckNames(names ...string) error {
	for _, name := range names {
		switch {
		case name == "":
			return fmt.Errorf("%w: it is empty", ErrInvalidName)
		case len(name) > MaxName:
			return fmt.Errorf("%w: %.40q is longer than %d bytes", ErrInvalidName, name, MaxName)
		case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
			return fmt.Errorf("%w: %.40q is not UTF-8 text", ErrInvalidName, name)
		}
	}
	return nil
}
