package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

func TestCompareAndSwap(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		is(f, errOf(f.s.Get(ctx, "k")), store.ErrNotFound)
		is(f, errOf(f.s.Put(ctx, "k", nil, 7)), store.ErrConflict)
		first := must(f.s.Put(ctx, "k", nil, store.Absent))
		equal(f, must(f.s.Get(ctx, "k")), store.Record{Key: "k", Version: first})
		is(f, errOf(f.s.Put(ctx, "k", nil, store.Absent)), store.ErrConflict)

		second := must(f.s.Put(ctx, "k", []byte("\x00\xff"), first))
		is(f, errOf(f.s.Put(ctx, "k", nil, first)), store.ErrConflict)
		is(f, f.s.Delete(ctx, "k", first), store.ErrConflict)
		equal(f, must(f.s.Get(ctx, "k")), store.Record{Key: "k", Value: []byte("\x00\xff"), Version: second})

		is(f, f.s.Delete(ctx, "k", second), nil)
		is(f, f.s.Delete(ctx, "k", second), nil)
		equal(f, must(f.s.Scan(ctx, store.Range{})), []store.Record{})

		// A version from before the deletion must not match the new record.
		must(f.s.Put(ctx, "k", nil, store.AnyVersion))
		is(f, errOf(f.s.Put(ctx, "k", nil, first)), store.ErrConflict)
		is(f, f.s.Ping(ctx), nil)
	})
}

func TestScan(t *testing.T) {
	contract(t, func(f fixture) {
		for _, key := range strings.Fields("b/2 a b/ b/é c b/1 b0 b/*") {
			must(f.s.Put(f.Context(), key, []byte(key), store.Absent))
		}
		for r, want := range map[store.Range]string{
			{}:                                     "a b/ b/* b/1 b/2 b/é b0 c",
			{Reverse: true, Limit: 2}:              "c b0",
			{Prefix: "b/"}:                         "b/ b/* b/1 b/2 b/é",
			{Prefix: "b/*"}:                        "b/*",
			{Prefix: "b/", After: "b/*", Limit: 2}: "b/1 b/2",
			{Prefix: "b/", After: "a", Limit: 1}:   "b/",
			{Prefix: "b/", After: "c"}:             "",
			{Prefix: "x"}:                          "",
			{Prefix: "x", Reverse: true}:           "",

			{Prefix: "b/", Reverse: true}:                       "b/é b/2 b/1 b/* b/",
			{Prefix: "b/", Reverse: true, After: "b/1"}:         "b/* b/",
			{Prefix: "b/", Reverse: true, After: "z", Limit: 1}: "b/é",
			{Prefix: "b/", Reverse: true, After: "a"}:           "",
		} {
			var values []string
			for _, rec := range must(f.s.Scan(f.Context(), r)) {
				values = append(values, string(rec.Value))
			}
			if got := strings.Join(values, " "); got != want {
				f.Errorf("%+v: got %q, want %q", r, got, want)
			}
		}
	})
}

// inParallel calls do for 0 to n-1, many at a time.
func inParallel(tb testing.TB, n int, do func(i int) error) {
	tb.Helper()
	var g errgroup.Group
	g.SetLimit(32)
	for i := range n {
		g.Go(func() error { return do(i) })
	}
	is(tb, g.Wait(), nil)
}

func TestLongScan(t *testing.T) {
	contract(t, func(f fixture) {
		inParallel(f, 520, func(i int) error { return errOf(f.s.Put(f.Context(), fmt.Sprintf("%03d", i), nil, store.Absent)) })
		all := must(f.s.Scan(f.Context(), store.Range{}))
		equal(f, []any{len(all), all[519].Key}, []any{520, "519"})
		some := must(f.s.Scan(f.Context(), store.Range{Reverse: true, Limit: 510}))
		equal(f, []any{len(some), some[509].Key}, []any{510, "010"})
	})
}

func TestInvalidNames(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		for _, name := range []string{"", "a\x00b", "\xff", strings.Repeat("x", store.MaxName+1)} {
			is(f, errOf(f.s.Put(ctx, name, nil, store.Absent)), store.ErrInvalidName)
			is(f, errOf(f.s.Append(ctx, "l", store.Entry{ID: name}, nil)), store.ErrInvalidName)
			is(f, errOf(f.s.Enqueue(ctx, store.Item{Queue: name, ID: "a"})), store.ErrInvalidName)
			is(f, errOf(f.s.Get(ctx, name)), store.ErrNotFound)
			is(f, f.s.Ack(ctx, store.Fence{Queue: name, ID: name}), store.ErrLeaseLost)
		}
		longest := strings.Repeat("x", store.MaxName)
		f.enqueue(store.Item{Queue: longest, ID: longest, Group: longest})
		equal(f, f.drain(from(longest)), []string{longest})
	})
}

func TestEndedContextAndClosedStore(t *testing.T) {
	contract(t, func(f fixture) {
		ended, cancel := context.WithCancel(f.Context())
		cancel()
		is(f, errOf(f.s.Put(ended, "k", nil, store.Absent)), context.Canceled)
		is(f, errOf(f.s.Get(f.Context(), "k")), store.ErrNotFound)
		is(f, f.s.Close(), nil)
		if f.s.Ping(f.Context()) == nil {
			f.Error("a closed store answered Ping")
		}
	})
}

type counter struct{ N int }

func TestUpdateLosesNoChange(t *testing.T) {
	contract(t, func(f fixture) {
		kind := store.Kind[counter]{Format: 1}
		inParallel(f, 20, func(int) error {
			return errOf(kind.Update(f.Context(), f.s, "k", func(c *counter, _ bool) error { c.N++; return nil }))
		})
		equal(f, must(kind.Scan(f.Context(), f.s, store.Range{})), []store.Keyed[counter]{{Key: "k", Value: counter{20}}})
	})
}

func TestUpdateCanDecline(t *testing.T) {
	s, kind, refusal := storetest.Bolt(t, nil), store.Kind[counter]{Format: 1}, errors.New("no")
	for returned, want := range map[error]error{store.ErrUnchanged: nil, refusal: refusal} {
		_, err := kind.Update(t.Context(), s, "k", func(_ *counter, exists bool) error {
			equal(t, exists, false)
			return returned
		})
		is(t, err, want)
		is(t, errOf(kind.Get(t.Context(), s, "k")), store.ErrNotFound)
	}
}

func TestFormats(t *testing.T) {
	ctx, s := t.Context(), storetest.Bolt(t, nil)
	old, current, future := store.Kind[counter]{Format: 1}, store.Kind[counter]{Format: 2}, store.Kind[[]string]{Format: 3}
	is(t, old.Create(ctx, s, "k", counter{4}), nil)
	is(t, old.Create(ctx, s, "k", counter{5}), store.ErrConflict)
	equal(t, string(must(s.Get(ctx, "k")).Value), `{"format":1,"data":{"N":4}}`)
	equal(t, must(current.Get(ctx, s, "k")), counter{4})

	is(t, future.Put(ctx, s, "k", []string{"another shape"}), nil)
	is(t, errOf(current.Get(ctx, s, "k")), store.ErrNewerFormat)
	is(t, errOf(current.Update(ctx, s, "k", func(*counter, bool) error { return nil })), store.ErrNewerFormat)
	must(future.Append(ctx, s, "l", "1", nil, nil))
	is(t, errOf(current.Entries(ctx, s, "l", 0)), store.ErrNewerFormat)

	for _, broken := range []string{"", "{", `{"N":4}`, `{"format":1,"data":"text"}`} {
		if _, err := current.Decode([]byte(broken)); err == nil {
			t.Errorf("decoded %q", broken)
		}
	}
}

func TestLists(t *testing.T) {
	contract(t, func(f fixture) {
		ctx := f.Context()
		a, b, c := store.Entry{ID: "z", Value: []byte("a\x00a")}, store.Entry{ID: "y"}, store.Entry{ID: "x", Value: []byte("c")}
		for _, e := range []store.Entry{a, b, c} {
			equal(f, must(f.s.Append(ctx, "l/1", e, nil)), true)
			equal(f, must(f.s.Append(ctx, "l/1", store.Entry{ID: e.ID, Value: []byte("again")}, nil)), false)
		}
		must(f.s.Append(ctx, "m", a, nil))
		equal(f, must(f.s.Entries(ctx, "l/1", 0, 0)), []store.Entry{a, b, c})
		equal(f, must(f.s.Entries(ctx, "l/1", 1, 1)), []store.Entry{b})
		equal(f, must(f.s.Entries(ctx, "l/1", 3, 0)), []store.Entry{})
		equal(f, must(f.s.ListNames(ctx, "l/")), []string{"l/1"})

		is(f, f.s.DeleteList(ctx, "l/1"), nil)
		equal(f, must(f.s.ListNames(ctx, "")), []string{"m"})
		equal(f, must(f.s.Append(ctx, "l/1", c, nil)), true)
		equal(f, must(f.s.Entries(ctx, "l/1", 0, 0)), []store.Entry{c})
	})
}
