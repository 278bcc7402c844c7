package boltstore

import (
	"slices"

	"github.com/retrial-ci/retrial/internal/store"
)

// forgetBatch bounds how many done items one call forgets.
const forgetBatch = 100

// schedule links an item as ready, or as delayed until at.
func (q *queue) schedule(it *item, at int64) {
	state := store.Ready
	if at > q.now {
		state = store.Delayed
	}
	q.link(it, state, at)
	q.signal()
}

// restart schedules an unlinked item as new work.
func (q *queue) restart(it *item, priority store.Priority, delay int64) {
	it.Priority, it.Enqueued, it.Attempts, it.LastError, it.Again = priority, q.now, 0, "", nil
	q.schedule(it, q.now+delay)
}

// requeue schedules an unlinked item whose lease ended with the work undone.
// The next attempt also serves any further run that it was owed.
func (q *queue) requeue(it *item, at int64) {
	if it.Again != nil {
		it.Priority, it.Again = max(it.Priority, it.Again.Priority), nil
	}
	q.schedule(it, at)
}

// settled returns the queue once every delay and lease that has run out is
// ended, or nil if it holds nothing.
func (t *txn) settled(name string) *queue {
	q := t.queue(name)
	if q == nil {
		return nil
	}
	for it := q.takeDue(store.Delayed); it != nil; it = q.takeDue(store.Delayed) {
		q.link(it, store.Ready, it.At)
	}
	for it := q.takeDue(store.Leased); it != nil; it = q.takeDue(store.Leased) {
		it.LastError = store.LeaseExpired
		q.requeue(it, it.At)
	}
	for range forgetBatch {
		it := q.takeDue(store.Done)
		if it == nil {
			break
		}
		q.erase(it)
	}
	if q.dropIfEmpty() {
		return nil
	}
	return q
}

// takeDue unlinks and returns an item whose time in the state is up, or nil.
func (q *queue) takeDue(state store.State) *item {
	id, at := q.first(state)
	if id == "" || at > q.now {
		return nil
	}
	it := q.load(id)
	if it != nil {
		q.unlink(it)
	}
	return it
}

// find returns a nil item if there is none.
func (t *txn) find(name, id string) (*queue, *item) {
	q := t.queue(name)
	if q == nil {
		return nil, nil
	}
	return q, q.load(id)
}

// held returns a nil item unless f is a live lease.
func (t *txn) held(f store.Fence) (*queue, *item) {
	q, it := t.find(f.Queue, f.ID)
	if it == nil || it.State != store.Leased || it.Token == 0 || it.Token != f.Token || it.At <= t.now {
		return nil, nil
	}
	return q, it
}

func (q *queue) enqueue(in store.Item) bool {
	delay := max(in.Delay.Milliseconds(), 0)
	it := q.load(in.ID)
	switch {
	case it == nil:
		it = &item{id: in.ID}
	case it.State == store.Parked, it.State == store.Done && it.At <= q.now:
		q.unlink(it)
	case it.Once > 0:
		return false
	default:
		q.setPayload(it, in.Payload)
		return q.merge(it, in.Priority, delay)
	}
	it.Group, it.Once = in.Group, max(in.Once.Milliseconds(), 0)
	q.setPayload(it, in.Payload)
	q.restart(it, in.Priority, delay)
	return true
}

// merge folds a duplicate into a waiting or leased item, and reports whether
// that adds a run.
func (q *queue) merge(it *item, priority store.Priority, delay int64) bool {
	if it.State == store.Leased {
		owed := it.Again
		if owed != nil {
			priority, delay = max(priority, owed.Priority), min(delay, owed.Delay)
		}
		it.Again = &again{Priority: priority, Delay: delay}
		q.save(it)
		return owed == nil
	}
	at := it.At
	if it.Attempts == 0 || priority > it.Priority {
		at = min(at, q.now+delay)
	}
	if at == it.At && priority <= it.Priority {
		q.save(it)
		return false
	}
	q.unlink(it)
	it.Priority = max(it.Priority, priority)
	q.schedule(it, at)
	return false
}

// take leases the first item of the lane, which then goes to the back of the ring.
func (q *queue) take(lane []byte, ttl int64) *item {
	lane = slices.Clone(lane)
	it := q.load(q.head(lane))
	if it == nil {
		return nil
	}
	q.unlink(it)
	if q.head(lane) != "" {
		q.leaveRing(lane)
		q.joinRing(lane)
	}
	// Tokens follow the clock, so a store restored from a backup repeats none.
	meta := q.root(metaBucket)
	it.Token = max(number(meta.Get([]byte(tokenKey)))+1, q.now*1000)
	q.changed(meta.Put([]byte(tokenKey), ordered(it.Token)))
	it.Attempts++
	q.link(it, store.Leased, q.now+ttl)
	return it
}
