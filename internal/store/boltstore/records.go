package boltstore

import (
	"bytes"
	"context"

	bolt "go.etcd.io/bbolt"

	"github.com/retrial-ci/retrial/internal/store"
)

func record(key, stored []byte) store.Record {
	return store.Record{Key: string(key), Version: number(stored), Value: bytes.Clone(stored[8:])}
}

// Get implements store.Records.
func (s *Store) Get(ctx context.Context, key string) (rec store.Record, err error) {
	err = s.view(ctx, func(tx *bolt.Tx) error {
		stored := tx.Bucket([]byte(recordsBucket)).Get([]byte(key))
		if stored == nil {
			return store.ErrNotFound
		}
		rec = record([]byte(key), stored)
		return nil
	})
	return rec, err
}

// Put implements store.Records.
func (s *Store) Put(ctx context.Context, key string, value []byte, version int64) (int64, error) {
	if err := store.CheckNames(key); err != nil {
		return 0, err
	}
	return updateTo(ctx, s, func(t *txn) (int64, error) {
		records := t.root(recordsBucket)
		if version != store.AnyVersion && version != number(records.Get([]byte(key))) {
			return 0, store.ErrConflict
		}
		next := t.next()
		t.changed(records.Put([]byte(key), append(ordered(next), value...)))
		return next, nil
	})
}

// Delete implements store.Records.
func (s *Store) Delete(ctx context.Context, key string, version int64) error {
	return s.update(ctx, func(t *txn) error {
		records := t.root(recordsBucket)
		stored := records.Get([]byte(key))
		if stored == nil {
			return nil
		}
		if version != store.AnyVersion && version != number(stored) {
			return store.ErrConflict
		}
		t.changed(records.Delete([]byte(key)))
		return nil
	})
}

// Scan implements store.Records.
func (s *Store) Scan(ctx context.Context, r store.Range) (page []store.Record, err error) {
	err = s.view(ctx, func(tx *bolt.Tx) error {
		c := tx.Bucket([]byte(recordsBucket)).Cursor()
		step := c.Next
		if r.Reverse {
			step = c.Prev
		}
		for k, v := seek(c, r); k != nil && bytes.HasPrefix(k, []byte(r.Prefix)); k, v = step() {
			if page = append(page, record(k, v)); len(page) == r.Limit {
				break
			}
		}
		return nil
	})
	return page, err
}

// seek moves to the first key of the page. Keys hold neither 0x00 nor 0xff.
func seek(c *bolt.Cursor, r store.Range) (key, value []byte) {
	if !r.Reverse {
		return c.Seek([]byte(max(r.Prefix, r.After+"\x00")))
	}
	end := r.Prefix + "\xff"
	if r.After != "" {
		end = min(end, r.After)
	}
	if k, _ := c.Seek([]byte(end)); k == nil {
		return c.Last()
	}
	return c.Prev()
}

func (s *Store) names(ctx context.Context, root, prefix string) (names []string, err error) {
	err = s.view(ctx, func(tx *bolt.Tx) error {
		c := tx.Bucket([]byte(root)).Cursor()
		for k, _ := c.Seek([]byte(prefix)); k != nil && bytes.HasPrefix(k, []byte(prefix)); k, _ = c.Next() {
			names = append(names, string(k))
		}
		return nil
	})
	return names, err
}
