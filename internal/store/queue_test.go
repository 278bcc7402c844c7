package store_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
)

func TestLeaseAndAck(t *testing.T) {
	contract(t, func(f fixture) {
		f.idle()
		equal(f, f.enqueue(store.Item{ID: "a", Payload: []byte("old"), Group: "g"}), true)
		equal(f, f.enqueue(store.Item{ID: "a", Payload: []byte("new\x00\xff"), Group: "g"}), false)
		lease := f.lease()
		equal(f, lease, store.Lease{
			Fence: store.Fence{Queue: "q", ID: "a", Token: lease.Token}, Payload: []byte("new\x00\xff"),
			Group: "g", Attempts: 1, Enqueued: f.clock.Now(), Expires: f.clock.Now().Add(ttl),
		})
		f.idle()
		is(f, f.s.Ack(f.Context(), lease.Fence), nil)
		is(f, f.s.Ack(f.Context(), lease.Fence), store.ErrLeaseLost)
		equal(f, must(f.s.QueueNames(f.Context(), "")), []string{})
	})
}

func TestAnExpiredLeaseWritesNothing(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		f.enqueue(store.Item{ID: "a"})
		stale := f.lease().Fence
		f.clock.Advance(ttl - time.Millisecond)
		equal(f, must(f.s.Extend(ctx, stale, ttl)), f.clock.Now().Add(ttl))
		f.clock.Advance(ttl - time.Millisecond)
		f.idle()
		equal(f, must(f.s.Append(ctx, "trials", store.Entry{ID: "1"}, &stale)), true)

		refused := func() {
			f.Helper()
			is(f, errOf(f.s.Append(ctx, "trials", store.Entry{ID: "late"}, &stale)), store.ErrLeaseLost)
			is(f, errOf(f.s.Extend(ctx, stale, ttl)), store.ErrLeaseLost)
			is(f, f.s.Ack(ctx, stale), store.ErrLeaseLost)
			is(f, f.s.Retry(ctx, stale, 0, "x"), store.ErrLeaseLost)
			is(f, f.s.Park(ctx, stale, "x"), store.ErrLeaseLost)
		}
		f.clock.Advance(time.Millisecond)
		refused()
		next := f.lease()
		equal(f, []any{next.Attempts, next.LastError, next.Token > stale.Token}, []any{2, store.LeaseExpired, true})
		refused()
		equal(f, must(f.s.Append(ctx, "trials", store.Entry{ID: "1"}, &next.Fence)), false)
		equal(f, must(f.s.Entries(ctx, "trials", 0, 0)), []store.Entry{{ID: "1"}})
	})
}

func TestEnqueueWhileLeasedRunsOnceMore(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		for _, end := range []func(store.Fence) error{
			func(l store.Fence) error { return f.s.Ack(ctx, l) },
			func(l store.Fence) error { return f.s.Park(ctx, l, "broken") },
			func(l store.Fence) error { return f.s.Retry(ctx, l, time.Second, "broken") },
			func(store.Fence) error { f.clock.Advance(ttl); return nil },
		} {
			f.enqueue(store.Item{ID: "a"})
			first := f.lease()
			equal(f, f.enqueue(store.Item{ID: "a", Priority: store.Urgent, Delay: time.Second}), true)
			equal(f, f.enqueue(store.Item{ID: "a", Payload: []byte("latest"), Delay: time.Hour}), false)
			f.idle()
			is(f, end(first.Fence), nil)
			f.clock.Advance(time.Second)
			second := f.lease()
			equal(f, []any{string(second.Payload), second.Priority}, []any{"latest", store.Urgent})
			is(f, f.s.Ack(ctx, second.Fence), nil)
			equal(f, f.stats(), store.Stats{})
		}
	})
}

func TestOnce(t *testing.T) {
	contract(t, func(f fixture) {
		it := store.Item{ID: "a", Payload: []byte("x"), Once: time.Hour}
		equal(f, []bool{f.enqueue(it), f.enqueue(it)}, []bool{true, false})
		lease := f.lease()
		equal(f, f.enqueue(it), false)
		is(f, f.s.Ack(f.Context(), lease.Fence), nil)
		equal(f, f.enqueue(it), false)
		equal(f, f.stats().Pending(), 0)

		f.clock.Advance(time.Hour)
		equal(f, f.enqueue(it), true)
		is(f, f.s.Ack(f.Context(), f.lease().Fence), nil)
		f.clock.Advance(time.Hour)
		f.idle()
		equal(f, must(f.s.QueueNames(f.Context(), "")), []string{})
	})
}

func TestTheEarlierTimeWins(t *testing.T) {
	contract(t, func(f fixture) {
		for _, delay := range []time.Duration{time.Hour, time.Second, time.Minute} {
			f.enqueue(store.Item{ID: "a", Delay: delay})
		}
		f.clock.Advance(time.Second - time.Millisecond)
		f.idle()
		f.clock.Advance(time.Millisecond)
		equal(f, f.lease().ID, "a")
	})
}

func TestRetry(t *testing.T) {
	contract(t, func(f fixture) {
		f.enqueue(store.Item{ID: "a"})
		is(f, f.s.Retry(f.Context(), f.lease().Fence, 0, ""), nil)
		is(f, f.s.Retry(f.Context(), f.lease().Fence, time.Hour, "rate limit"), nil)
		f.enqueue(store.Item{ID: "a"})
		f.idle()
		f.enqueue(store.Item{ID: "a", Priority: store.Urgent})
		lease := f.lease()
		equal(f, []any{lease.Attempts, lease.LastError}, []any{2, "rate limit"})
	})
}

func TestParking(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		for _, id := range []string{"b", "a"} {
			f.enqueue(store.Item{ID: id, Payload: []byte(id)})
			is(f, f.s.Unpark(ctx, "q", id), store.ErrNotFound)
			is(f, f.s.Park(ctx, f.lease().Fence, "broken"), nil)
		}
		equal(f, must(f.s.Items(ctx, "q", store.Parked, 1, 5)), []store.Queued{{
			Queue: "q", ID: "a", Payload: []byte("a"), State: store.Parked,
			Attempts: 1, LastError: "broken", Enqueued: f.clock.Now(), At: f.clock.Now(),
		}})
		f.clock.Advance(time.Hour)
		f.idle()
		is(f, f.s.Unpark(ctx, "q", "a"), nil)
		equal(f, f.enqueue(store.Item{ID: "b"}), true)
		for _, id := range []string{"a", "b"} {
			lease := f.lease()
			equal(f, []any{lease.ID, lease.Attempts, lease.LastError}, []any{id, 1, ""})
		}
	})
}

func TestRemoveEndsTheLease(t *testing.T) {
	contract(t, func(f fixture) {
		f.enqueue(store.Item{ID: "a"})
		removed := f.lease()
		is(f, f.s.Remove(f.Context(), "q", "a"), nil)
		is(f, f.s.Remove(f.Context(), "q", "a"), nil)
		is(f, errOf(f.s.Inspect(f.Context(), "q", "a")), store.ErrNotFound)
		f.enqueue(store.Item{ID: "a"})
		f.lease()
		is(f, f.s.Ack(f.Context(), removed.Fence), store.ErrLeaseLost)
	})
}

func TestPriorityThenTurns(t *testing.T) {
	contract(t, func(f fixture) {
		for _, id := range strings.Fields("a3 a2 a1 a4 b1 b2 c1") {
			f.enqueue(store.Item{Queue: map[bool]string{true: "other"}[id == "c1"], ID: id, Group: id[:1]})
		}
		f.enqueue(store.Item{Queue: "other", ID: "top", Priority: 255})
		f.enqueue(store.Item{ID: "a4", Group: "a", Priority: store.Urgent})
		equal(f, f.drain(from("q", "other", "missing")), strings.Fields("top a4 a3 b1 c1 a2 b2 a1"))
	})
}

func TestChoosingQueuesAndGroups(t *testing.T) {
	contract(t, func(f fixture) {
		for _, group := range strings.Fields("x/secret acme/a acme2/a y/b y/bb") {
			f.enqueue(store.Item{ID: group, Group: group})
		}
		equal(f, f.drain(store.Want{Queues: []string{"q"}, Groups: []string{"acme/*", "y/b"}}), []string{"acme/a", "y/b"})

		for _, queue := range strings.Fields("jobs/gpu jobs/cpu jobs/gpu,arm") {
			f.enqueue(store.Item{Queue: queue, ID: queue})
		}
		equal(f, must(f.s.QueueNames(f.Context(), "jobs/")), strings.Fields("jobs/cpu jobs/gpu jobs/gpu,arm"))
		gpus := store.Want{Prefix: "jobs/", Accept: func(queue string) bool { return strings.Contains(queue, "gpu") }}
		equal(f, f.drain(gpus), strings.Fields("jobs/gpu jobs/gpu,arm"))
	})
}

func TestCap(t *testing.T) {
	contract(t, func(f fixture) {
		for _, id := range strings.Fields("a b c d") {
			f.enqueue(store.Item{ID: id})
		}
		capped := store.Want{Queues: []string{"q"}, Cap: func(string) int { return 2 }}
		first := f.lease()
		equal(f, f.drain(capped), []string{"b"})
		is(f, f.s.Ack(f.Context(), first.Fence), nil)
		equal(f, f.drain(capped), []string{"c"})
		f.clock.Advance(ttl)
		equal(f, f.drain(capped), []string{"d", "b"})
	})
}

func TestStats(t *testing.T) {
	contract(t, func(f fixture) {
		f.enqueue(store.Item{ID: "parked"})
		is(f, f.s.Park(f.Context(), f.lease().Fence, "x"), nil)
		f.enqueue(store.Item{ID: "leased"})
		f.lease()
		f.enqueue(store.Item{ID: "soon", Delay: time.Second})
		f.enqueue(store.Item{ID: "later", Delay: time.Hour})
		f.clock.Advance(5 * time.Second)
		f.enqueue(store.Item{ID: "ready"})
		equal(f, f.stats(), store.Stats{Ready: 2, Delayed: 1, Leased: 1, Parked: 1, Oldest: 4 * time.Second})
		equal(f, f.stats().Pending(), 5)
	})
}

func TestNoItemIsLeasedTwice(t *testing.T) {
	contract(t, func(f fixture) {
		const items = 60
		inParallel(f, 2*items, func(i int) error {
			return errOf(f.s.Enqueue(f.Context(), store.Item{Queue: "q", ID: fmt.Sprint(i / 2), Group: fmt.Sprint(i % 7)}))
		})
		ids := make([]string, 2*items)
		inParallel(f, len(ids), func(i int) error {
			lease, err := f.tryLease()
			if ids[i] = lease.ID; errors.Is(err, store.ErrNoWork) {
				return nil
			}
			return err
		})
		leases := map[string]int{}
		for _, id := range ids {
			leases[id]++
		}
		equal(f, []int{len(leases), leases[""]}, []int{items + 1, items})
	})
}
