package agent

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/retrial-ci/retrial/internal/protocol"
)

// pool shares the host's cards between jobs. A host without cards runs one job at a time.
type pool struct {
	cardless bool
	// changed has room for one signal that a job has ended.
	changed chan struct{}

	mu              sync.Mutex
	inService, free []protocol.GPU
	running         int
}

func newPool(cards []protocol.GPU) *pool {
	return &pool{cardless: len(cards) == 0, changed: make(chan struct{}, 1), inService: cards, free: slices.Clone(cards)}
}

var errNoCards = errors.New("every GPU is out of service after a fault: check the host, then start the runner again")

// await waits until there is room for a job.
func (p *pool) await(ctx context.Context) (inService []protocol.GPU, free int, err error) {
	for {
		p.mu.Lock()
		inService, free = slices.Clone(p.inService), len(p.free)
		idle := p.running == 0
		p.mu.Unlock()
		switch {
		case free > 0 || p.cardless && idle:
			return inService, free, ctx.Err()
		case idle:
			return nil, 0, errNoCards
		}
		select {
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case <-p.changed:
		}
	}
}

// take claims up to n cards, and at least one if there are any.
func (p *pool) take(n int) []protocol.GPU {
	p.mu.Lock()
	defer p.mu.Unlock()
	n = min(max(n, 1), len(p.free))
	cards := slices.Clone(p.free[:n])
	p.free = p.free[n:]
	p.running++
	return cards
}

// give returns a job's cards. The broken ones leave the service.
func (p *pool) give(cards, broken []protocol.GPU) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isBroken := func(card protocol.GPU) bool {
		return slices.ContainsFunc(broken, func(b protocol.GPU) bool { return b.UUID == card.UUID })
	}
	p.free = slices.DeleteFunc(slices.Concat(p.free, cards), isBroken)
	p.inService = slices.DeleteFunc(p.inService, isBroken)
	p.running--
	select {
	case p.changed <- struct{}{}:
	default:
	}
}
