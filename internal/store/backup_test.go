package store_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

// fill stores n of everything, and an item in each state. It returns the live lease.
func (f fixture) fill(logs store.Logs, n int) store.Lease {
	ctx := f.Context()
	f.enqueue(store.Item{ID: "done", Once: time.Hour})
	is(f, f.s.Ack(ctx, f.lease().Fence), nil)
	f.enqueue(store.Item{ID: "parked", Payload: []byte("p"), Group: "g", Priority: store.Urgent})
	is(f, f.s.Park(ctx, f.lease().Fence, "broken"), nil)
	f.enqueue(store.Item{ID: "leased"})
	lease := f.lease()
	f.enqueue(store.Item{ID: "delayed", Delay: time.Hour})
	inParallel(f, n, func(i int) error {
		id, value := fmt.Sprint(i), []byte{byte(i), 0xff, '\n'}
		must(f.s.Put(ctx, id, value, store.Absent))
		must(f.s.Append(ctx, "list", store.Entry{ID: id, Value: value}, nil))
		return errOf(f.s.Enqueue(ctx, store.Item{Queue: "ready", ID: id, Payload: value}))
	})
	is(f, logs.Put(ctx, "a/empty.log", strings.NewReader("")), nil)
	is(f, logs.Put(ctx, "a/b/trial.log", strings.NewReader("{\"end\":0}\n\xff")), nil)
	return lease
}

func logContents(t *testing.T, logs store.Logs) map[string]string {
	texts := map[string]string{}
	for log, err := range logs.List(t.Context(), "") {
		r := must(logs.Open(t.Context(), must(log, err).Key))
		texts[log.Key] = string(must(io.ReadAll(r)))
		is(t, r.Close(), nil)
	}
	return texts
}

func export(t *testing.T, s store.Store, logs store.Logs) *bytes.Buffer {
	var backup bytes.Buffer
	is(t, store.Export(t.Context(), s, logs, &backup), nil)
	return &backup
}

func TestBackupMovesBetweenBackEnds(t *testing.T) {
	t.Parallel()
	clock := newClock()
	s, logs := storetest.Bolt(t, clock), storetest.Folder(t)
	lease := fixture{t, s, clock}.fill(logs, 105)
	want, wantLogs := contents(t, s), logContents(t, logs)
	for _, next := range []store.Store{storetest.Redis(t, clock), storetest.Bolt(t, clock)} {
		backup := export(t, s, logs)
		s, logs = next, storetest.Folder(t)
		is(t, store.Import(t.Context(), s, logs, backup), nil)
		equal(t, contents(t, s), want)
		equal(t, logContents(t, logs), wantLogs)
		is(t, s.Ack(t.Context(), lease.Fence), store.ErrLeaseLost)
		is(t, s.Ack(t.Context(), store.Fence{Queue: "q", ID: "leased"}), store.ErrLeaseLost)
	}
	clock.Advance(ttl)
	equal(t, fixture{t, s, clock}.lease().ID, "leased")
}

func TestDamagedBackupWritesNothing(t *testing.T) {
	t.Parallel()
	clock := newClock()
	source, sourceLogs := storetest.Bolt(t, clock), storetest.Folder(t)
	fixture{t, source, clock}.fill(sourceLogs, 1)
	whole := export(t, source, sourceLogs).Bytes()

	s, logs := storetest.Bolt(t, clock), storetest.Folder(t)
	const gzipHeader = 10 // holds a time and a system's name, which nothing checks
	for i := range whole {
		is(t, store.Import(t.Context(), s, logs, bytes.NewReader(whole[:i])), store.ErrBadBackup)
		if i >= gzipHeader && i%5 == 0 {
			flipped := bytes.Clone(whole)
			flipped[i] ^= 0xff
			is(t, store.Import(t.Context(), s, logs, bytes.NewReader(flipped)), store.ErrBadBackup)
		}
	}
	const start = `{"retrial_backup":1}` + "\n" + `{"record":{"key":"k"}}` + "\n"
	for text, want := range map[string]error{
		`{"retrial_backup":2}`: store.ErrNewerFormat,
		`{"end":0}`:            store.ErrBadBackup,
		start + `{"end":2}`:    store.ErrBadBackup,

		start + `{"log":{"key":"../x","size":0}}` + "\n" + `{"end":2}`:               store.ErrBadBackup,
		start + `{"log":{"key":"x","size":99}}` + "\n" + `{"end":2}`:                 store.ErrBadBackup,
		start + `{"item":{"queue":"q","id":"a","state":"odd"}}` + "\n" + `{"end":2}`: store.ErrBadBackup,
	} {
		is(t, store.Import(t.Context(), s, logs, zipped(text+"\n")), want)
	}
	equal(t, contents(t, s), holdings{})
	equal(t, logContents(t, logs), map[string]string{})
}

func zipped(text string) io.Reader {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return &b
}

// Every later build must read this.
const firstFormat = `{"retrial_backup":1}
{"item":{"queue":"q","id":"a","payload":"cA==","priority":100,"group":"g","once_ns":1000000000,"state":"parked","attempts":2,"last_error":"e","enqueued":"2026-01-02T03:04:05Z","at":"2026-01-02T03:04:05Z"}}
{"record":{"key":"k","value":"dg=="}}
{"entry":{"list":"l","id":"1","value":"dg=="}}
{"log":{"key":"a/b.log","size":4}}
text{"end":4}
`

func TestImportOfTheFirstFormat(t *testing.T) {
	contract(t, func(f fixture) {
		logs := storetest.Folder(f)
		is(f, store.Import(f.Context(), f.s, logs, zipped(firstFormat)), nil)
		equal(f, contents(f.T, f.s), holdings{
			Records: map[string]string{"k": "v"},
			Lists:   map[string][]store.Entry{"l": {{ID: "1", Value: []byte("v")}}},
			Items: []store.Queued{{
				Queue: "q", ID: "a", Payload: []byte("p"), Priority: store.Urgent, Group: "g", Once: time.Second,
				State: store.Parked, Attempts: 2, LastError: "e", Enqueued: f.clock.Now(), At: f.clock.Now(),
			}},
		})
		equal(f, logContents(f.T, logs), map[string]string{"a/b.log": "text"})
	})
}

func TestImportRefusesAStoreInUse(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for _, use := range []func(store.Store) error{
		func(s store.Store) error { return errOf(s.Put(ctx, "x", nil, store.Absent)) },
		func(s store.Store) error { return errOf(s.Append(ctx, "x", store.Entry{ID: "1"}, nil)) },
		func(s store.Store) error { return errOf(s.Enqueue(ctx, store.Item{Queue: "x", ID: "1"})) },
	} {
		s := storetest.Bolt(t, nil)
		is(t, use(s), nil)
		is(t, store.Import(ctx, s, storetest.Folder(t), zipped(firstFormat)), store.ErrNotEmpty)
	}
}
