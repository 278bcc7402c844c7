// Package logstore keeps logs in a folder or an S3 bucket.
package logstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"github.com/retrial-ci/retrial/internal/store"
)

// Open opens a location that is an s3:// URL, a file:// URL or a folder's path.
func Open(ctx context.Context, location string) (store.Logs, error) {
	if location == "" {
		return nil, errors.New("the location of the logs is empty")
	}
	if !strings.Contains(location, "://") {
		return OpenFolder(location)
	}
	u, err := url.Parse(location)
	switch {
	case err != nil:
		return nil, errors.New("the logs' URL is malformed: want s3://bucket/prefix or file:///folder")
	case u.User != nil:
		return nil, errors.New("the logs' URL must not hold credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Scheme == "file" && u.Host == "" && u.Path != "":
		return OpenFolder(u.Path)
	case u.Scheme != "s3" || u.Host == "":
		return nil, fmt.Errorf("the logs' URL %q: want s3://bucket/prefix or file:///folder", u)
	}
	b, err := newBucket(u)
	if err != nil {
		return nil, fmt.Errorf("the logs' URL %q: %w", u, err)
	}
	if err := b.Ping(ctx); err != nil {
		return nil, err
	}
	return b, nil
}

// walker visits the logs with a prefix until visit returns false.
type walker func(ctx context.Context, prefix string, visit func(store.LogInfo) bool) error

func list(ctx context.Context, prefix string, walk walker) iter.Seq2[store.LogInfo, error] {
	return func(yield func(store.LogInfo, error) bool) {
		err := checkPrefix(prefix, true)
		if err == nil {
			err = walk(ctx, prefix, func(log store.LogInfo) bool { return yield(log, nil) })
		}
		if err != nil {
			yield(store.LogInfo{}, fmt.Errorf("list logs: %w", err))
		}
	}
}

func deleteEach(ctx context.Context, logs store.Logs, prefix string, remove func(key string) error) error {
	if err := checkPrefix(prefix, false); err != nil {
		return err
	}
	for log, err := range logs.List(ctx, prefix) {
		if err != nil {
			return err
		}
		if err := remove(log.Key); err != nil {
			return fmt.Errorf("delete log %s: %w", log.Key, err)
		}
	}
	return nil
}

// checkPrefix accepts the leading part of a valid key, and "" only if all is set.
func checkPrefix(prefix string, all bool) error {
	if prefix == "" && all {
		return nil
	}
	return store.CheckLogKey(strings.TrimSuffix(prefix, "/"))
}
