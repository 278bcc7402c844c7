package boltstore

import (
	"context"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
)

// QueueNames implements store.QueueAdmin.
func (s *Store) QueueNames(ctx context.Context, prefix string) ([]string, error) {
	return s.names(ctx, queuesBucket, prefix)
}

// Stats implements store.QueueAdmin.
func (s *Store) Stats(ctx context.Context, queue string) (store.Stats, error) {
	return updateTo(ctx, s, func(t *txn) (store.Stats, error) {
		q := t.settled(queue)
		if q == nil {
			return store.Stats{}, nil
		}
		stats := store.Stats{
			Ready: q.count(store.Ready), Delayed: q.count(store.Delayed),
			Leased: q.count(store.Leased), Parked: q.count(store.Parked),
		}
		if id, since := q.first(store.Ready); id != "" {
			stats.Oldest = time.Duration(max(t.now-since, 0)) * time.Millisecond
		}
		return stats, nil
	})
}

// Inspect implements store.QueueAdmin.
func (s *Store) Inspect(ctx context.Context, queue, id string) (store.Queued, error) {
	return updateTo(ctx, s, func(t *txn) (store.Queued, error) {
		t.settled(queue)
		q, it := t.find(queue, id)
		if it == nil {
			return store.Queued{}, store.ErrNotFound
		}
		return q.describe(it), nil
	})
}

// Items implements store.QueueAdmin.
func (s *Store) Items(ctx context.Context, queue string, state store.State, offset, limit int) ([]store.Queued, error) {
	if err := state.Check(); err != nil {
		return nil, err
	}
	return updateTo(ctx, s, func(t *txn) (page []store.Queued, _ error) {
		q := t.settled(queue)
		if q == nil {
			return nil, nil
		}
		c := q.index(state).Cursor()
		place, id := c.First()
		for skipped := 0; place != nil && skipped < offset; skipped++ {
			place, id = c.Next()
		}
		for ; place != nil && (limit <= 0 || len(page) < limit); place, id = c.Next() {
			if it := q.load(string(id)); it != nil {
				page = append(page, q.describe(it))
			}
		}
		return page, nil
	})
}

// Unpark implements store.QueueAdmin.
func (s *Store) Unpark(ctx context.Context, queue, id string) error {
	return s.update(ctx, func(t *txn) error {
		q, it := t.find(queue, id)
		if it == nil || it.State != store.Parked {
			return store.ErrNotFound
		}
		q.unlink(it)
		q.restart(it, it.Priority, 0)
		return nil
	})
}

// Restore implements store.QueueAdmin.
func (s *Store) Restore(ctx context.Context, in store.Queued) error {
	if err := in.Check(); err != nil {
		return err
	}
	return s.update(ctx, func(t *txn) error {
		q := t.ensureQueue(in.Queue)
		if q == nil {
			return nil
		}
		if old := q.load(in.ID); old != nil {
			q.unlink(old)
			q.erase(old)
		}
		it := &item{
			id: in.ID, Priority: in.Priority, Group: in.Group, Once: in.Once.Milliseconds(),
			Enqueued: in.Enqueued.UnixMilli(), Attempts: in.Attempts, LastError: in.LastError,
		}
		q.setPayload(it, in.Payload)
		q.link(it, in.State, max(in.At.UnixMilli(), 0))
		q.signal()
		return nil
	})
}
