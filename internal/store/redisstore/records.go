package redisstore

import (
	"context"
	"strconv"

	"github.com/retrial-ci/retrial/internal/store"
)

// scanBatch bounds how long one script keeps the server busy.
const scanBatch = 500

// Get implements store.Records.
func (s *Store) Get(ctx context.Context, key string) (store.Record, error) {
	fields, err := s.client.HMGet(ctx, "retrial:record:"+key, "version", "value").Result()
	if err != nil {
		return store.Record{}, s.translate(err)
	}
	if row(fields).text(0) == "" {
		return store.Record{}, store.ErrNotFound
	}
	version, err := strconv.ParseInt(row(fields).text(0), 10, 64)
	return store.Record{Key: key, Value: []byte(row(fields).text(1)), Version: version}, s.translate(err)
}

// Put implements store.Records.
func (s *Store) Put(ctx context.Context, key string, value []byte, version int64) (int64, error) {
	if err := store.CheckNames(key); err != nil {
		return 0, err
	}
	return s.run(ctx, recordsScript, "put", key, value, version).Int64()
}

// Delete implements store.Records.
func (s *Store) Delete(ctx context.Context, key string, version int64) error {
	return s.run(ctx, recordsScript, "delete", key, version).Err()
}

// Scan implements store.Records.
func (s *Store) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	var page []store.Record
	for {
		limit := scanBatch
		if r.Limit > 0 {
			limit = min(limit, r.Limit-len(page))
		}
		command, from, to := bounds(r)
		rows, err := s.run(ctx, recordsScript, "scan", command, from, to, limit).Slice()
		if err != nil {
			return nil, err
		}
		for _, reply := range rows {
			fields := asRow(reply)
			page = append(page, store.Record{Key: fields.text(0), Version: fields.number(1), Value: []byte(fields.text(2))})
		}
		if len(rows) < limit || len(page) == r.Limit {
			return page, nil
		}
		r.After = page[len(page)-1].Key
	}
}

// bounds puts a range in Redis's terms. Keys hold neither 0x00 nor 0xff.
func bounds(r store.Range) (command, from, to string) {
	low, high := r.Prefix, r.Prefix+"\xff"
	if !r.Reverse {
		return "ZRANGEBYLEX", "[" + max(low, r.After+"\x00"), "(" + high
	}
	if r.After != "" {
		high = min(high, r.After)
	}
	return "ZREVRANGEBYLEX", "(" + high, "[" + low
}

func (s *Store) names(ctx context.Context, index, prefix string) ([]string, error) {
	command, from, to := bounds(store.Range{Prefix: prefix})
	names, err := s.client.Do(ctx, command, index, from, to).StringSlice()
	return names, s.translate(err)
}
