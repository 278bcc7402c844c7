package store

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// exportPage is how many values an export holds in memory at once.
const exportPage = 100

// Export streams a backup of s and logs to w, in a form that any back end can
// import. It is not a snapshot: stop the servers first for an exact copy.
func Export(ctx context.Context, s Store, logs Logs, w io.Writer) error {
	zipped := gzip.NewWriter(w)
	e := &exporter{store: s, logs: logs, w: zipped, json: json.NewEncoder(zipped)}
	if err := e.json.Encode(line{Format: backupFormat}); err != nil {
		return fmt.Errorf("export: %w", err)
	}
	// Work goes before its results, so that an export beside live servers tends
	// to repeat work rather than lose it.
	for _, part := range []func(context.Context) error{e.queues, e.records, e.lists, e.logFiles} {
		if err := part(ctx); err != nil {
			return fmt.Errorf("export: %w", err)
		}
	}
	if err := errors.Join(e.json.Encode(line{End: &e.lines}), zipped.Close()); err != nil {
		return fmt.Errorf("export: %w", err)
	}
	return nil
}

type exporter struct {
	store Store
	logs  Logs
	w     io.Writer
	json  *json.Encoder
	lines int
}

func (e *exporter) write(l line) error {
	e.lines++
	return e.json.Encode(l)
}

// writePages writes a line for each value that fetch returns, until a page is short.
func writePages[T any](e *exporter, fetch func(offset int) ([]T, error), toLine func(T) line) error {
	for offset := 0; ; offset += exportPage {
		page, err := fetch(offset)
		if err != nil {
			return err
		}
		for _, value := range page {
			if err := e.write(toLine(value)); err != nil {
				return err
			}
		}
		if len(page) < exportPage {
			return nil
		}
	}
}

func (e *exporter) records(ctx context.Context) error {
	next := Range{Limit: exportPage}
	return writePages(e,
		func(int) ([]Record, error) { return e.store.Scan(ctx, next) },
		func(rec Record) line {
			next.After = rec.Key
			return line{Record: &savedRecord{Key: rec.Key, Value: rec.Value}}
		})
}

func (e *exporter) lists(ctx context.Context) error {
	names, err := e.store.ListNames(ctx, "")
	for i := 0; err == nil && i < len(names); i++ {
		err = writePages(e,
			func(offset int) ([]Entry, error) { return e.store.Entries(ctx, names[i], offset, exportPage) },
			func(entry Entry) line {
				return line{Entry: &savedEntry{List: names[i], ID: entry.ID, Value: entry.Value}}
			})
	}
	return err
}

func (e *exporter) queues(ctx context.Context) error {
	names, err := e.store.QueueNames(ctx, "")
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := e.queue(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// queue writes a queue's items. Time alone moves items, even with no server
// running, so it takes each timed state whole and before the ready one: an item
// that moves meanwhile is written twice rather than never, and the later line wins.
func (e *exporter) queue(ctx context.Context, name string) error {
	toLine := func(q Queued) line { return line{Item: (*savedItem)(&q)} }
	for _, state := range []State{Done, Leased, Delayed} {
		items, err := e.store.Items(ctx, name, state, 0, 0)
		for i := 0; err == nil && i < len(items); i++ {
			err = e.write(toLine(items[i]))
		}
		if err != nil {
			return err
		}
	}
	for _, state := range []State{Ready, Parked} {
		fetch := func(offset int) ([]Queued, error) { return e.store.Items(ctx, name, state, offset, exportPage) }
		if err := writePages(e, fetch, toLine); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) logFiles(ctx context.Context) error {
	for log, err := range e.logs.List(ctx, "") {
		if err != nil {
			return err
		}
		// Retention may remove a log between the listing and the reading.
		if err := e.logFile(ctx, log.Key); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func (e *exporter) logFile(ctx context.Context, key string) error {
	r, err := e.logs.Open(ctx, key)
	if err != nil {
		return err
	}
	defer r.Close()
	size, err := r.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = r.Seek(0, io.SeekStart)
	}
	if err == nil {
		err = e.write(line{Log: &savedLog{Key: key, Size: size}})
	}
	if err == nil {
		_, err = io.CopyN(e.w, r, size)
	}
	if err != nil {
		return fmt.Errorf("log %s: %w", key, err)
	}
	return nil
}
