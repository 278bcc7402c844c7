package boltstore

import (
	"bytes"
	"context"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/retrial-ci/retrial/internal/store"
)

// A list is one bucket, whose sequence is its length, with two kinds of key.
const (
	entryTag = "e" // + position, from 1 → ID, NUL, value
	idTag    = "i" // + ID → position
)

func entryKey(position int64) []byte { return append([]byte(entryTag), ordered(position)...) }

// Append implements store.Lists.
func (s *Store) Append(ctx context.Context, list string, e store.Entry, fence *store.Fence) (bool, error) {
	if err := store.CheckNames(list, e.ID); err != nil {
		return false, err
	}
	return updateTo(ctx, s, func(t *txn) (bool, error) {
		if fence != nil {
			if _, it := t.held(*fence); it == nil {
				return false, store.ErrLeaseLost
			}
		}
		b := t.root(listsBucket).Bucket([]byte(list))
		if b == nil {
			b = t.create(listsBucket, list)
		}
		if b == nil || b.Get([]byte(idTag+e.ID)) != nil {
			return false, nil
		}
		position, err := b.NextSequence()
		t.changed(err)
		t.changed(b.Put([]byte(idTag+e.ID), ordered(int64(position))))
		t.changed(b.Put(entryKey(int64(position)), slices.Concat([]byte(e.ID), []byte{0}, e.Value)))
		return true, nil
	})
}

// Entries implements store.Lists.
func (s *Store) Entries(ctx context.Context, list string, offset, limit int) (entries []store.Entry, err error) {
	err = s.view(ctx, func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte(listsBucket)).Bucket([]byte(list))
		if b == nil {
			return nil
		}
		c := b.Cursor()
		for k, v := c.Seek(entryKey(int64(max(offset, 0)) + 1)); bytes.HasPrefix(k, []byte(entryTag)); k, v = c.Next() {
			id, value, _ := bytes.Cut(v, []byte{0})
			if entries = append(entries, store.Entry{ID: string(id), Value: bytes.Clone(value)}); len(entries) == limit {
				break
			}
		}
		return nil
	})
	return entries, err
}

// DeleteList implements store.Lists.
func (s *Store) DeleteList(ctx context.Context, list string) error {
	return s.update(ctx, func(t *txn) error {
		if lists := t.root(listsBucket); lists.Bucket([]byte(list)) != nil {
			t.changed(lists.DeleteBucket([]byte(list)))
		}
		return nil
	})
}

// ListNames implements store.Lists.
func (s *Store) ListNames(ctx context.Context, prefix string) ([]string, error) {
	return s.names(ctx, listsBucket, prefix)
}
