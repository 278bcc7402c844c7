package store

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Priority orders the ready items of a queue: higher goes first.
type Priority uint8

// The priorities in use.
const (
	Normal Priority = 0   // automatic work
	Urgent Priority = 100 // a person is waiting
)

// Item is work to enqueue.
type Item struct {
	Queue    string
	ID       string
	Payload  []byte
	Priority Priority
	// Group is the fairness key. Within a priority, groups take turns, and each
	// group's items go in the order in which they became ready.
	Group string
	Delay time.Duration
	// Once, if positive, makes the item run once: a duplicate is dropped while
	// the item is waiting or leased, and for this long after it is acknowledged.
	Once time.Duration
}

// Check returns ErrInvalidName if the item cannot be stored.
func (it Item) Check() error {
	if it.Group == "" {
		return CheckNames(it.Queue, it.ID)
	}
	return CheckNames(it.Queue, it.ID, it.Group)
}

// Fence identifies one lease on one item. Tokens rise with each lease. They can
// be guessed, so a fence is not a credential.
type Fence struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
	Token int64  `json:"token"`
}

// Lease is the sole right to work on an item until it expires.
type Lease struct {
	Fence
	Payload   []byte
	Priority  Priority
	Group     string
	Attempts  int // this one included; an expired lease counts
	LastError string
	Enqueued  time.Time
	Expires   time.Time
}

// LeaseExpired is the LastError of an item whose holder vanished.
const LeaseExpired = "the lease expired"

// Want says what to lease. Among several queues, priority and turns decide as
// they do within one.
type Want struct {
	Queues []string
	// Prefix, if set, adds every queue whose name starts with it and passes
	// Accept, even one that first appears during the wait.
	Prefix string
	// Accept may be nil. It must be quick and safe for concurrent use.
	Accept func(queue string) bool
	// Groups, unless empty, limits the lease to items of these groups. A name
	// that ends in "*" stands for every group that starts with the rest.
	Groups []string
	// Cap, if set, gives the most leases a queue may have at once; zero is no cap.
	Cap func(queue string) int
	TTL time.Duration
	// Wait is how long to wait for work, in real time whatever the store's clock.
	Wait time.Duration
}

// Queues hands out work under leases, which expire by the store's clock. Calls
// that take a Fence return ErrLeaseLost unless it is a live lease.
type Queues interface {
	// Enqueue adds the item and reports whether that adds a run. If the queue
	// has the ID already, the new payload replaces the old, and an item that is
	//   - ready or delayed keeps the higher priority and the earlier time, though
	//     only a higher priority cuts short the delay of a failed attempt;
	//   - leased runs once more, Delay after it is acknowledged or parked;
	//   - parked starts afresh.
	Enqueue(ctx context.Context, it Item) (bool, error)
	// Lease takes the next ready item, or returns ErrNoWork.
	Lease(ctx context.Context, w Want) (Lease, error)
	// Extend makes the lease last ttl from now, and returns when it expires.
	Extend(ctx context.Context, f Fence, ttl time.Duration) (time.Time, error)
	// Ack ends the lease: the work is done.
	Ack(ctx context.Context, f Fence) error
	// Retry ends the lease and makes the item ready after the delay. With an
	// empty cause the attempt does not count.
	Retry(ctx context.Context, f Fence, delay time.Duration, cause string) error
	// Park ends the lease and sets the item aside until Unpark or Enqueue.
	Park(ctx context.Context, f Fence, cause string) error
	// Remove deletes an item in any state, and so ends its lease. To remove a
	// missing item is no error.
	Remove(ctx context.Context, queue, id string) error
}

// State is where an item stands.
type State string

// The states of an item.
const (
	Ready   State = "ready"
	Delayed State = "delayed"
	Leased  State = "leased"
	Parked  State = "parked"
	Done    State = "done" // acknowledged, and remembered because of Item.Once
)

// States lists every state.
func States() []State { return []State{Ready, Delayed, Leased, Parked, Done} }

// Check fails for an unknown state.
func (s State) Check() error {
	if !slices.Contains(States(), s) {
		return fmt.Errorf("unknown item state %q", s)
	}
	return nil
}

// Queued is an item as it stands in its queue.
type Queued struct {
	Queue     string
	ID        string
	Payload   []byte
	Priority  Priority
	Group     string
	Once      time.Duration
	State     State
	Attempts  int
	LastError string
	Enqueued  time.Time
	// At is when a ready or parked item became so, or when any other state ends.
	At time.Time
}

// Check fails if the item cannot be restored.
func (q Queued) Check() error {
	if err := q.State.Check(); err != nil {
		return err
	}
	return Item{Queue: q.Queue, ID: q.ID, Group: q.Group}.Check()
}

// Lease returns a leased item as its holder sees it.
func (q Queued) Lease(token int64) Lease {
	return Lease{
		Fence:   Fence{Queue: q.Queue, ID: q.ID, Token: token},
		Payload: q.Payload, Priority: q.Priority, Group: q.Group, Attempts: q.Attempts,
		LastError: q.LastError, Enqueued: q.Enqueued, Expires: q.At,
	}
}

// Stats counts a queue's items.
type Stats struct {
	Ready, Delayed, Leased, Parked int
	// Oldest is the longest that a ready item has been ready.
	Oldest time.Duration
}

// Pending counts the items that have not been acknowledged.
func (s Stats) Pending() int { return s.Ready + s.Delayed + s.Leased + s.Parked }

// QueueAdmin looks into queues and mends them.
type QueueAdmin interface {
	// QueueNames returns the sorted names, with the prefix, of queues that hold items.
	QueueNames(ctx context.Context, prefix string) ([]string, error)
	Stats(ctx context.Context, queue string) (Stats, error)
	// Inspect returns one item or ErrNotFound.
	Inspect(ctx context.Context, queue, id string) (Queued, error)
	// Items pages through the items in a state, ordered by At. A limit of zero means all.
	Items(ctx context.Context, queue string, state State, offset, limit int) ([]Queued, error)
	// Unpark makes a parked item ready with no attempts counted, or returns ErrNotFound.
	Unpark(ctx context.Context, queue, id string) error
	// Restore writes an item from a backup. Nobody holds a restored lease.
	Restore(ctx context.Context, q Queued) error
}
