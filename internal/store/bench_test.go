package store_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

// BenchmarkLease leases from a queue of 100 items and one of 10,000, each in a
// store of its own, by turns, so that both meet the same load on the machine.
func BenchmarkLease(b *testing.B) {
	for _, backEnd := range []struct {
		name string
		open func(testing.TB) store.Store
	}{
		{"bbolt", func(tb testing.TB) store.Store { return storetest.Bolt(tb, nil) }},
		{"redis-fsync-always", func(tb testing.TB) store.Store {
			return storetest.StartRedis(tb, storetest.RedisOptions{Persist: true}).Open(nil)
		}},
	} {
		b.Run(backEnd.name, func(b *testing.B) {
			short, long := queueOf(b, backEnd.open(b), 100), queueOf(b, backEnd.open(b), 10_000)
			var shortTime, longTime time.Duration
			for b.Loop() {
				shortTime += timeLease(b, short)
				longTime += timeLease(b, long)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(shortTime.Microseconds())/float64(b.N), "µs/lease-of-100")
			b.ReportMetric(float64(longTime.Microseconds())/float64(b.N), "µs/lease-of-10000")
			b.ReportMetric(float64(longTime)/float64(shortTime), "ratio")
		})
	}
}

func queueOf(b *testing.B, s store.Store, items int) store.Store {
	inParallel(b, items, func(i int) error {
		return errOf(s.Enqueue(b.Context(), store.Item{Queue: "q", ID: fmt.Sprint(i), Group: fmt.Sprint(i % 50), Payload: make([]byte, 200)}))
	})
	return s
}

// timeLease times one lease, and puts the item back.
func timeLease(b *testing.B, s store.Store) time.Duration {
	start := time.Now()
	lease := must(s.Lease(b.Context(), store.Want{Queues: []string{"q"}, TTL: ttl}))
	took := time.Since(start)
	is(b, s.Retry(b.Context(), lease.Fence, 0, ""), nil)
	return took
}

// BenchmarkWake times an item from its enqueueing to its lease by one of 200
// idle waiters, who on Redis are in another replica.
func BenchmarkWake(b *testing.B) {
	b.Run("bbolt", func(b *testing.B) {
		s := storetest.Bolt(b, nil)
		benchmarkWake(b, s, s)
	})
	b.Run("redis-fsync-always", func(b *testing.B) {
		server := storetest.StartRedis(b, storetest.RedisOptions{Persist: true})
		benchmarkWake(b, server.Open(nil), server.Open(nil))
	})
}

func benchmarkWake(b *testing.B, producer, consumer store.Store) {
	ctx, cancel := context.WithCancel(b.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()
	leased := make(chan struct{}, 1)
	for range 200 {
		waiters.Go(func() {
			for ctx.Err() == nil {
				if _, err := consumer.Lease(ctx, store.Want{Prefix: "jobs/", TTL: time.Hour, Wait: time.Hour}); err == nil {
					leased <- struct{}{}
				}
			}
		})
	}
	var slowest time.Duration
	for i := 0; b.Loop(); i++ {
		start := time.Now()
		must(producer.Enqueue(ctx, store.Item{Queue: "jobs/gpu", ID: fmt.Sprint(i)}))
		<-leased
		slowest = max(slowest, time.Since(start))
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
