package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/retrial-ci/retrial/internal/client"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/rerun/internal/loop"
	"github.com/retrial-ci/retrial/rerun/internal/scrub"
	"github.com/retrial-ci/retrial/rerun/internal/session"
	"github.com/retrial-ci/retrial/rerun/internal/snapshot"
	"github.com/retrial-ci/retrial/rerun/internal/workspace"
)

const (
	// finishLimit bounds the last word to the server. Without it the lease just lapses.
	finishLimit = 15 * time.Second
	// abandonAfter is how long a job goes on without reaching the server, which by then has given it away.
	abandonAfter = 10 * time.Minute
)

var errLeaseLost = errors.New("the job was cancelled, or its lease has lapsed")

// job is one lease at work.
type job struct {
	*client.Job
	logger   *slog.Logger
	dir      string
	scrubber scrub.Scrubber
	// revision is that of the case which the loop has.
	revision int
	broken   []protocol.GPU
}

// work runs a job to its end and gives its cards back.
func (a *agent) work(ctx context.Context, leased *client.Job, cards []protocol.GPU) error {
	j := &job{Job: leased, logger: a.Logger.With("job", leased.ID, "repository", leased.Repository)}
	defer func() { a.cards.give(cards, j.broken) }()
	j.logger.Info("job taken", "commit", j.Commit.Tested, "gpus", len(cards))

	held, lose := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	beating.Go(func() { j.keepLease(held, lose) })
	outcome, err := a.investigate(held, j, cards)
	lost := errors.Is(context.Cause(held), errLeaseLost) || client.Refused(err, http.StatusConflict)
	lose(nil)
	beating.Wait()
	if lost {
		j.logger.Warn("job dropped", "reason", errLeaseLost)
		return nil
	}

	finish := protocol.Finish{Revision: j.revision, NextHost: outcome.NextHost, Release: outcome.Drained || ctx.Err() != nil, Fault: outcome.Fault}
	if refusal := (*loop.RefusalError)(nil); errors.As(err, &refusal) {
		finish.Refusal, err = refusal.Reason, nil
	} else if err != nil && !finish.Release {
		finish.Fault = err.Error()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishLimit)
	defer cancel()
	_, finishErr := persist(last, j.logger, func() (struct{}, error) { return struct{}{}, j.Finish(last, finish) })
	if !client.Refused(finishErr, http.StatusConflict) {
		err = errors.Join(err, finishErr)
	}
	if err != nil {
		j.logger.Error("job failed", "error", err)
		return err
	}
	j.logger.Info("job finished", "next_host", finish.NextHost, "released", finish.Release, "fault", finish.Fault, "refusal", finish.Refusal)
	return nil
}

func (j *job) keepLease(ctx context.Context, lose context.CancelCauseFunc) {
	// Beats also bring the news of a cancellation, so they come often even under a long lease.
	every := min(max(time.Duration(j.LeaseSeconds*float64(time.Second))/4, 50*time.Millisecond), 5*time.Second)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for heard := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if _, err := j.Heartbeat(ctx); err == nil {
			heard = time.Now()
		} else if !client.Passing(err) || time.Since(heard) > abandonAfter {
			lose(errLeaseLost)
		}
	}
}

func (a *agent) investigate(ctx context.Context, j *job, cards []protocol.GPU) (outcome loop.Outcome, err error) {
	mustSandbox := j.Sandbox || j.Fork && !a.SingleUse || a.Sandbox == SandboxRequired
	if mustSandbox && a.sandbox == nil {
		return loop.Outcome{Fault: "The runner " + a.Name + " has no sandbox and is not single-use, so it may not run this job."}, nil
	}
	dossier, err := persist(ctx, j.logger, func() (protocol.Dossier, error) { return j.Dossier(ctx) })
	if err != nil {
		return outcome, fmt.Errorf("get the case: %w", err)
	}
	j.revision = dossier.Case.Revision
	if j.dir, err = os.MkdirTemp(a.jobsDir(), "j"); err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, snapshot.RemoveAll(j.dir)) }()

	builder := a.builder(j, cards, dossier.Case)
	builder.MustSandbox = mustSandbox
	host := a.host
	host.GPUs = cards
	l := loop.New(loop.Config{
		Name: a.Name, Host: host, MustBeCIHost: !a.SingleUse, Rig: builder.Rig, Sites: builder, Sink: j,
		QuietWait: a.QuietWait, Drain: a.Drain, Doing: func(activity string) { j.logger.Debug(builder.Rig.Redactor.String(activity)) },
	})
	outcome, err = l.Run(ctx, dossier)
	j.broken = outcome.Broken
	if closeErr := l.Close(); closeErr != nil {
		j.logger.Warn("the job's folders were not all removed", "error", closeErr)
	}
	return outcome, err
}

func (a *agent) builder(j *job, cards []protocol.GPU, c protocol.Case) *workspace.Builder {
	env := a.jobEnv()
	if len(cards) > 0 {
		var ids []string
		for _, card := range cards {
			ids = append(ids, card.UUID)
		}
		env = framework.Setenv(env, "CUDA_VISIBLE_DEVICES", strings.Join(ids, ","))
	}
	credentials := map[string]string{}
	for _, name := range a.Credentials {
		if value := framework.Getenv(a.Env, name); value != "" {
			credentials[name] = value
		}
	}
	known := slices.Clone(a.Env)
	for _, check := range c.Checks {
		for _, settings := range []map[string]string{check.Env, check.Recipe.Env} {
			for name, value := range settings {
				known = append(known, name+"="+value)
			}
		}
	}
	j.scrubber = scrub.New(known, append(slices.Collect(maps.Values(credentials)), a.Token)...)
	lock, _ := a.repositories.LoadOrStore(j.Repository, &sync.Mutex{})
	return &workspace.Builder{
		Job: j.Job.Job, Server: j, Dir: j.dir, Env: env, Credentials: credentials, Sandbox: a.sandbox, Engine: a.Engine,
		Rig:         session.Rig{LogDir: j.dir, GPUs: a.gpus, Cards: cards, Redactor: j.scrubber.Redactor()},
		Repository:  filepath.Join(a.Dir, "repositories", url.PathEscape(j.Repository)),
		Lock:        lock.(*sync.Mutex),
		SetupBudget: time.Duration(c.SetupBudget * float64(time.Second)),
	}
}

// GitToken outlasts a restart of the server.
func (j *job) GitToken(ctx context.Context) (string, error) {
	return persist(ctx, j.logger, func() (string, error) { return j.Job.GitToken(ctx) })
}

// Record sends a record after its log, and fetches the case again if it has grown.
func (j *job) Record(ctx context.Context, record protocol.Record) (*protocol.Dossier, error) {
	if record.Log != "" {
		path := filepath.Join(j.dir, record.Log)
		log, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if _, err := persist(ctx, j.logger, func() (struct{}, error) { return struct{}{}, j.PutLog(ctx, record.Log, log) }); err != nil {
			return nil, err
		}
	}
	record = j.scrubber.Record(record)
	beat, err := persist(ctx, j.logger, func() (protocol.Heartbeat, error) { return j.Job.Record(ctx, record) })
	if err != nil || beat.Revision == j.revision {
		return nil, err
	}
	dossier, err := persist(ctx, j.logger, func() (protocol.Dossier, error) { return j.Dossier(ctx) })
	if err != nil {
		return nil, err
	}
	j.revision = dossier.Case.Revision
	return &dossier, nil
}
