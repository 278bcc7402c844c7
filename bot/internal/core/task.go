package core

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/ledger"
)

// The bot's queues, beside store.DeliveryQueue.
const (
	TaskQueue = "tasks"
	// JobQueues starts the name of every queue from which runners lease.
	JobQueues = "jobs/"
)

// Verb says what a task does.
type Verb string

// The tasks. Each reads the ledger and does what is then due, so that it can be
// repeated, and no two with the same verb and key run at once.
const (
	// Advance takes the investigation with the key to its next state. Wake does so after a wait.
	Advance Verb = "advance"
	Wake    Verb = "wake"
	// Publish brings the comment and check run of the thread with the key up to date.
	Publish Verb = "publish"
	// Rerun asks GitHub to run a check again. The key is an investigation's, a slash, and the check's id.
	Rerun Verb = "rerun"
	// Sweep applies the retention, and Recover looks for missed deliveries. They have no key.
	Sweep   Verb = "sweep"
	Recover Verb = "recover"
)

// Task is a piece of background work.
type Task struct {
	Verb Verb
	Key  string
}

// ParseTask reads the payload of an item of TaskQueue.
func ParseTask(payload []byte) Task {
	verb, key, _ := strings.Cut(string(payload), "/")
	return Task{Verb(verb), key}
}

// Item returns the task as an item that is due after a delay.
func (t Task) Item(group string, delay time.Duration) store.Item {
	id := string(t.Verb) + "/" + t.Key
	return store.Item{Queue: TaskQueue, ID: id, Payload: []byte(id), Group: group, Delay: max(delay, 0)}
}

// Enqueue adds an item to its queue.
func (c *Core) Enqueue(ctx context.Context, item store.Item) error {
	if _, err := c.Store.Enqueue(ctx, item); err != nil {
		return fmt.Errorf("queue %s: %w", item.ID, err)
	}
	return nil
}

// Advance has the investigations looked at soon.
func (c *Core) Advance(ctx context.Context, repository ledger.Repository, keys ...string) error {
	for _, key := range keys {
		if err := c.Enqueue(ctx, Task{Advance, key}.Item(repository.Name, 0)); err != nil {
			return err
		}
	}
	return nil
}

// Publish has a thread shown anew, after the delay that gathers changes.
func (c *Core) Publish(ctx context.Context, repository ledger.Repository, thread string) error {
	return c.Enqueue(ctx, Task{Publish, thread}.Item(repository.Name, c.CommentDelay))
}
