package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

// waiting starts a Lease and returns once it sleeps. The store must hold a
// delayed or leased item in "q", since that is what puts a timer on the clock.
func (f fixture) waiting(want store.Want) <-chan string {
	f.Helper()
	want.Queues, want.TTL, want.Wait = []string{"q"}, ttl, time.Hour
	ids := make(chan string, 1)
	go func() {
		lease, _ := f.s.Lease(f.Context(), want)
		ids <- lease.ID
	}()
	is(f, f.clock.BlockUntilContext(f.Context(), 1), nil)
	return ids
}

func TestWaiting(t *testing.T) {
	contract(t, func(f fixture) {
		f.enqueue(store.Item{ID: "delayed", Delay: time.Hour})
		got := f.waiting(store.Want{Prefix: "jobs/"})
		f.enqueue(store.Item{Queue: "jobs/new", ID: "in a new queue"})
		equal(f, <-got, "in a new queue")

		f.enqueue(store.Item{ID: "first"})
		f.enqueue(store.Item{ID: "capped"})
		first := f.lease()
		got = f.waiting(store.Want{Cap: func(string) int { return 1 }})
		is(f, f.s.Ack(f.Context(), first.Fence), nil)
		equal(f, <-got, "capped")

		got = f.waiting(store.Want{})
		f.clock.Advance(ttl)
		equal(f, <-got, "capped")
	})
}

func TestWaitingEnds(t *testing.T) {
	contract(t, func(f fixture) {
		want := store.Want{Queues: []string{"q"}, TTL: ttl, Wait: 10 * time.Millisecond}
		is(f, errOf(f.s.Lease(f.Context(), want)), store.ErrNoWork)

		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		want.Wait = time.Hour
		is(f, errOf(f.s.Lease(ctx, want)), context.Canceled)
	})
}

func TestWaitingAcrossReplicas(t *testing.T) {
	t.Parallel()
	server, clock := storetest.StartRedis(t, storetest.RedisOptions{}), newClock()
	one, other := fixture{t, server.Open(clock), clock}, fixture{t, server.Open(clock), clock}
	one.enqueue(store.Item{ID: "delayed", Delay: time.Hour})
	got := other.waiting(store.Want{})
	one.enqueue(store.Item{ID: "a"})
	equal(t, <-got, "a")
}
