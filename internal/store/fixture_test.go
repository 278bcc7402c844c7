package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jonboulle/clockwork"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

const ttl = time.Minute

func newClock() *clockwork.FakeClock {
	return clockwork.NewFakeClockAt(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
}

// fixture is an empty store with a fake clock. Its helpers use the queue "q".
type fixture struct {
	*testing.T
	s     store.Store
	clock *clockwork.FakeClock
}

// contract runs a test against every back end.
func contract(t *testing.T, test func(f fixture)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, open func(testing.TB, clockwork.Clock) store.Store) {
		clock := newClock()
		test(fixture{T: t, s: open(t, clock), clock: clock})
	})
}

// must panics on an error, which fails the test with the call's place.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func equal(tb testing.TB, got, want any) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Fatalf("-want +got:\n%s", diff)
	}
}

func is(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got error %v, want %v", err, want)
	}
}

func (f fixture) enqueue(it store.Item) bool {
	if it.Queue == "" {
		it.Queue = "q"
	}
	return must(f.s.Enqueue(f.Context(), it))
}

func (f fixture) tryLease() (store.Lease, error) {
	return f.s.Lease(f.Context(), store.Want{Queues: []string{"q"}, TTL: ttl})
}

func (f fixture) lease() store.Lease {
	f.Helper()
	lease, err := f.tryLease()
	is(f, err, nil)
	return lease
}

func (f fixture) idle() {
	f.Helper()
	is(f, errOf(f.tryLease()), store.ErrNoWork)
}

func (f fixture) stats() store.Stats { return must(f.s.Stats(f.Context(), "q")) }

// drain leases all that it can, and returns the IDs in order.
func (f fixture) drain(want store.Want) (ids []string) {
	f.Helper()
	want.TTL = ttl
	for {
		lease, err := f.s.Lease(f.Context(), want)
		if err != nil {
			is(f, err, store.ErrNoWork)
			return ids
		}
		ids = append(ids, lease.ID)
	}
}

func from(queues ...string) store.Want { return store.Want{Queues: queues} }
