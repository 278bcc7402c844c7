package redisstore

import (
	"context"
	"strings"

	"github.com/retrial-ci/retrial/internal/store"
)

// Append implements store.Lists.
func (s *Store) Append(ctx context.Context, list string, e store.Entry, fence *store.Fence) (bool, error) {
	if err := store.CheckNames(list, e.ID); err != nil {
		return false, err
	}
	args := []any{list, e.ID, e.Value}
	if fence != nil {
		args = append(args, fence.Queue, fence.ID, fence.Token)
	}
	return s.run(ctx, listsScript, "append", args...).Bool()
}

// Entries implements store.Lists.
func (s *Store) Entries(ctx context.Context, list string, offset, limit int) ([]store.Entry, error) {
	from, to := span(offset, limit)
	stored, err := s.client.LRange(ctx, "retrial:list:"+list, from, to).Result()
	var entries []store.Entry
	for _, entry := range stored {
		id, value, _ := strings.Cut(entry, "\x00")
		entries = append(entries, store.Entry{ID: id, Value: []byte(value)})
	}
	return entries, s.translate(err)
}

// DeleteList implements store.Lists.
func (s *Store) DeleteList(ctx context.Context, list string) error {
	return s.run(ctx, listsScript, "delete", list).Err()
}

// ListNames implements store.Lists.
func (s *Store) ListNames(ctx context.Context, prefix string) ([]string, error) {
	return s.names(ctx, "retrial:lists", prefix)
}
