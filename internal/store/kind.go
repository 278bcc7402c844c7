package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// ErrUnchanged tells Kind.Update that there is nothing to write.
var ErrUnchanged = errors.New("unchanged")

// Kind reads and writes values of one type as JSON that carries a format
// version. Raise Format when an older build would misread or damage the value.
// Values in an older format are decoded into T as they are.
type Kind[T any] struct {
	Format int
}

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Encode returns the stored form of v, for a record, a list entry or a payload.
func (k Kind[T]) Encode(v T) ([]byte, error) {
	return json.Marshal(envelope[*T]{Format: k.Format, Data: &v})
}

// Decode reverses Encode. It returns ErrNewerFormat for a format above k's.
func (k Kind[T]) Decode(data []byte) (T, error) {
	var e envelope[*T]
	var zero T
	// Unmarshal carries on past a field of the wrong type, so the format is
	// known even if the data has a shape that T cannot hold.
	err := json.Unmarshal(data, &e)
	switch {
	case e.Format > k.Format:
		return zero, newerFormat(e.Format, k.Format)
	case err != nil:
		return zero, fmt.Errorf("decode %T: %w", zero, err)
	case e.Format < 1 && k.Format > 0:
		return zero, fmt.Errorf("decode %T: it has no format version", zero)
	case e.Data == nil:
		return zero, nil
	}
	return *e.Data, nil
}

func newerFormat(found, known int) error {
	return fmt.Errorf("%w (format %d; this build reads up to %d)", ErrNewerFormat, found, known)
}

// Get returns the value under key, or ErrNotFound.
func (k Kind[T]) Get(ctx context.Context, s Records, key string) (T, error) {
	v, _, err := k.load(ctx, s, key)
	return v, err
}

func (k Kind[T]) load(ctx context.Context, s Records, key string) (v T, version int64, err error) {
	rec, err := s.Get(ctx, key)
	if err == nil {
		v, err = k.Decode(rec.Value)
	}
	if err != nil {
		return v, Absent, fmt.Errorf("record %q: %w", key, err)
	}
	return v, rec.Version, nil
}

// Put writes v whatever is there.
func (k Kind[T]) Put(ctx context.Context, s Records, key string, v T) error {
	return k.save(ctx, s, key, v, AnyVersion)
}

// Create writes v, or returns ErrConflict if the key exists.
func (k Kind[T]) Create(ctx context.Context, s Records, key string, v T) error {
	return k.save(ctx, s, key, v, Absent)
}

func (k Kind[T]) save(ctx context.Context, s Records, key string, v T, version int64) error {
	data, err := k.Encode(v)
	if err == nil {
		_, err = s.Put(ctx, key, data, version)
	}
	if err != nil {
		return fmt.Errorf("record %q: %w", key, err)
	}
	return nil
}

// Update applies change to the value under key, or to a zero value if there is
// none, and returns the result. It starts again whenever another writer gets in
// first, so change may run several times. If change returns an error nothing is
// written, and Update returns that error unless it is ErrUnchanged.
func (k Kind[T]) Update(ctx context.Context, s Records, key string, change func(v *T, exists bool) error) (T, error) {
	const longestPause = 50 * time.Millisecond
	var zero T
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		v, version, err := k.load(ctx, s, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return zero, err
		}
		if err := change(&v, version != Absent); errors.Is(err, ErrUnchanged) {
			return v, nil
		} else if err != nil {
			return zero, err
		}
		if err := k.save(ctx, s, key, v, version); err == nil {
			return v, nil
		} else if !errors.Is(err, ErrConflict) {
			return zero, err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return zero, ctx.Err()
		}
	}
}

// Keyed is a decoded record.
type Keyed[T any] struct {
	Key   string
	Value T
}

// Scan returns a page of decoded records.
func (k Kind[T]) Scan(ctx context.Context, s Records, r Range) ([]Keyed[T], error) {
	records, err := s.Scan(ctx, r)
	if err != nil {
		return nil, err
	}
	page := make([]Keyed[T], len(records))
	for i, rec := range records {
		page[i].Key = rec.Key
		if page[i].Value, err = k.Decode(rec.Value); err != nil {
			return nil, fmt.Errorf("record %q: %w", rec.Key, err)
		}
	}
	return page, nil
}

// Append is Lists.Append for a typed value.
func (k Kind[T]) Append(ctx context.Context, s Lists, list, id string, v T, fence *Fence) (bool, error) {
	data, err := k.Encode(v)
	if err != nil {
		return false, fmt.Errorf("list %q, entry %q: %w", list, id, err)
	}
	return s.Append(ctx, list, Entry{ID: id, Value: data}, fence)
}

// Entries returns a list's decoded values from offset to the end.
func (k Kind[T]) Entries(ctx context.Context, s Lists, list string, offset int) ([]T, error) {
	entries, err := s.Entries(ctx, list, offset, 0)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(entries))
	for i, e := range entries {
		if values[i], err = k.Decode(e.Value); err != nil {
			return nil, fmt.Errorf("list %q, entry %q: %w", list, e.ID, err)
		}
	}
	return values, nil
}
